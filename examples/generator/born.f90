! The routines that POWHEG BOX and MadGraph call for a squared amplitude, on an exported surrogate.
!
!     treelevel export ggzz --name ggzz -o ggzz && make -C ggzz all fortran
!     gfortran -Iggzz born.f90 ggzz/ggzz_mod.o ggzz/libggzz.a
!
! The module run_card and the program at the end stand in for the generator.
module run_card
  implicit none
  double precision :: alpha_s = 0.118d0, mu_r = 91.1876d0
  double precision :: m_z = 91.1876d0, m_top = 173d0
end module

! MadGraph style: |M|^2, averaged and summed, with the 1/2 for identical particles.
subroutine smatrix(p, ans)
  use ggzz_mod
  use run_card
  implicit none
  double precision, intent(in) :: p(0:3, 4)
  double precision, intent(out) :: ans
  type(ggzz_result) :: answer
  integer, save :: id = 0

  if (id == 0) then
    ! Tell the library the run's parameters, so that it can refuse others than it was trained on.
    if (ggzz_set_parameter("mass(23)", m_z) /= 0) error stop 1
    if (ggzz_set_parameter("mass(6)", m_top) /= 0) error stop 1
    id = ggzz_register("21 21 -> 23 23", ggzz_loop_induced)
    if (id < 1) error stop 1
  end if
  if (ggzz_amplitude(id, p, alpha_s, mu_r, answer) /= 0) error stop "tighten the generation cuts"
  ans = answer%born
end subroutine

! POWHEG style, for a run with `bornonly 1`. The gluons are each other's only colour partners.
! The surrogate is summed over helicities, so it has no spin correlations to put in bmunu.
subroutine setborn(p, bflav, born, bornjk, bmunu)
  implicit none
  double precision, intent(in) :: p(0:3, 4)
  integer, intent(in) :: bflav(4)
  double precision, intent(out) :: born, bornjk(4, 4), bmunu(0:3, 0:3, 4)
  double precision, parameter :: c_a = 3

  if (any(bflav /= [0, 0, 23, 23])) error stop "only gg -> ZZ"
  call smatrix(p, born)
  bornjk = 0
  bornjk(1, 2) = c_a * born
  bornjk(2, 1) = c_a * born
  bmunu = 0
end subroutine

program generator
  use run_card
  implicit none
  double precision, parameter :: e = 250, cos_theta = 0.6d0
  double precision :: p(0:3, 4), k, born, bornjk(4, 4), bmunu(0:3, 0:3, 4)

  k = sqrt(e**2 - m_z**2)
  p(:, 1) = [e, 0d0, 0d0, e]
  p(:, 2) = [e, 0d0, 0d0, -e]
  p(:, 3) = [e, k * sqrt(1 - cos_theta**2), 0d0, k * cos_theta]
  p(:, 4) = p(:, 1) + p(:, 2) - p(:, 3)
  call setborn(p, [0, 0, 23, 23], born, bornjk, bmunu)
  print "(a, es23.16)", "|M|^2 at sqrt_s = 500 GeV, cos_theta = 0.6: ", born
end program
