/* The Born and the Laurent series of u u~ -> ZZ at one point, for several scales and couplings. */
#include <math.h>
#include <stdio.h>

void ol_setparameter_int(const char *, int);
void ol_setparameter_double(const char *, double);
int ol_register_process(const char *, int);
void ol_start(void);
void ol_evaluate_loop(int, const double *, double *, double *, double *);

int main(void)
{
    const double e = 140, m = 91.1876, p = sqrt(e * e - m * m);
    const double momenta[] = {e, 0, 0, e, 0, e, 0, 0, -e, 0,
        e, 0.8 * p, 0, 0.6 * p, m, e, -0.8 * p, 0, -0.6 * p, m};
    ol_setparameter_double("mass(6)", 173);
    ol_setparameter_double("mass(24)", 80.379);
    ol_setparameter_int("ew_scheme", 0);
    ol_setparameter_double("alpha_qed_0", 1 / 132.5);
    ol_setparameter_int("order_ew", 2);
    const int id = ol_register_process("-2 2 -> 23 23", 11);
    ol_start();
    for (int i = 0; i < 6; i++) {
        double born, loop[3], accuracy;
        ol_setparameter_double("mu", 20 * pow(2, i));
        ol_setparameter_double("alpha_s", 0.15 - 0.01 * i);
        ol_evaluate_loop(id, momenta, &born, loop, &accuracy);
        printf("point %.17g %.17g %.17g %.17g\n", born, loop[0], loop[1], loop[2]);
    }
    return 0;
}
