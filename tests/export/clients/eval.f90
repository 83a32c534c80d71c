program client
  use, intrinsic :: iso_c_binding, only: c_double, c_size_t
  use model_mod
  implicit none
  real(c_double) :: x(model_n_inputs, 50), y(model_n_outputs, 50), single(model_n_outputs)
  integer :: i, status

  read (*, *) x
  if (model_eval_batch(size(x, 2, c_size_t), x, y) /= 1) error stop "expected one point outside"
  do i = 1, size(x, 2)
    status = model_eval(x(:, i), single)
    print "(i2, 3es26.17e3)", status, single(1), y(2:, i)
  end do
end program
