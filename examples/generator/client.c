/* gg -> ZZ through both standard interfaces. The same source links against OpenLoops and against
 * an exported surrogate:
 *
 *     cc client.c -L$OPENLOOPS/lib -Wl,-rpath,$OPENLOOPS/lib -lopenloops -lm
 *     cc client.c libggzz.a -lm
 *
 * Run it beside order.lh. Each line of output is: "point", sqrt_s, cos_theta, alpha_s, then the
 * value and accuracy from ol_evaluate_loop2 and from OLP_EvalSubProcess2. */
#include <math.h>
#include <stdio.h>

void ol_setparameter_int(const char *key, int value);
void ol_setparameter_double(const char *key, double value);
int ol_register_process(const char *process, int type);
void ol_start(void);
void ol_evaluate_loop2(int id, const double *momenta, double *m2, double *accuracy);
void ol_finish(void);
void OLP_Start(const char *path, int *status);
void OLP_SetParameter(const char *key, const double *re, const double *im, int *status);
void OLP_EvalSubProcess2(const int *id, const double *momenta, const double *mu, double *rval,
    double *accuracy);

static const double M_Z = 91.1876;

/* Five numbers for each particle, in a frame that moves along the beam. */
static void fill(double sqrt_s, double cos_theta, double phi, double rapidity, double *momenta)
{
    const double e = sqrt_s / 2, p = sqrt(e * e - M_Z * M_Z);
    const double pt = p * sqrt(1 - cos_theta * cos_theta);
    for (int i = 0; i < 4; i++) {
        const double sign = i % 2 ? -1 : 1, pz = sign * (i < 2 ? e : p * cos_theta);
        double *q = momenta + 5 * i;
        q[0] = e * cosh(rapidity) + pz * sinh(rapidity);
        q[1] = i < 2 ? 0 : sign * pt * cos(phi);
        q[2] = i < 2 ? 0 : sign * pt * sin(phi);
        q[3] = e * sinh(rapidity) + pz * cosh(rapidity);
        q[4] = i < 2 ? 0 : M_Z;
    }
}

int main(void)
{
    ol_setparameter_double("mass(5)", 0.0);
    ol_setparameter_double("mass(6)", 173.0);
    ol_setparameter_double("mass(23)", M_Z);
    ol_setparameter_double("mass(24)", 80.379);
    ol_setparameter_double("mass(25)", 125.0);
    ol_setparameter_int("ew_scheme", 0);
    ol_setparameter_double("alpha_qed_0", 1 / 132.5);

    int status;
    OLP_Start("order.lh", &status);
    const int label = 1, id = ol_register_process("21 21 -> 23 23", 12);
    if (status != 1 || id < 1)
        return 1;
    ol_start();

    for (int i = 0; i < 200; i++) {
        const double sqrt_s = 185 * pow(2900 / 185.0, i / 199.0), cos_theta = 0.98 * sin(i);
        const double alpha_s = 0.09 + 0.0002 * i, zero = 0, mu = 100;
        double momenta[20], m2, accuracy, rval[4], blha_accuracy;
        fill(sqrt_s, cos_theta, 0.7 * i, 1.5 * cos(3.0 * i), momenta);
        OLP_SetParameter("alphas", &alpha_s, &zero, &status);
        ol_evaluate_loop2(id, momenta, &m2, &accuracy);
        OLP_EvalSubProcess2(&label, momenta, &mu, rval, &blha_accuracy);
        printf("point %.17g %.17g %.17g %.17g %.3g %.17g %.3g\n", sqrt_s, cos_theta, alpha_s, m2,
            accuracy, rval[0], blha_accuracy);
    }
    ol_finish();
    return 0;
}
