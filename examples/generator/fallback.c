/* The surrogate inside its domain, and OpenLoops outside it.
 *
 *     cc -Iggzz fallback.c ggzz/ggzz.o ggzz/ggzz_provider.o -L$OPENLOOPS/lib -lopenloops -lm
 *
 * ggzz_openloops.o and ggzz_blha.o are left out, so the ol_ functions are OpenLoops' own. */
#include <math.h>
#include <stdio.h>

#include "ggzz_olp.h"
#include "ggzz_provider.h"

static int exact(int id, const double *momenta, double alpha_s, double mu_r, ggzz_result *result,
    void *openloops_id)
{
    (void)id;
    (void)mu_r; /* a leading-order |M|^2 depends on it only through alpha_s */
    ol_setparameter_double("alpha_s", alpha_s);
    ol_evaluate_loop2(*(int *)openloops_id, momenta, &result->born, &result->accuracy);
    return !(result->born > 0);
}

int main(void)
{
    /* OpenLoops gets the parameters of the training. */
    const char *keys[] = {"mass(5)", "mass(6)", "mass(23)", "mass(24)", "mass(25)", "alpha_qed_0"};
    double value, m_z;
    ol_setparameter_int("ew_scheme", 0);
    ol_setparameter_int("order_ew", 2);
    for (int i = 0; i < 6; i++) {
        ggzz_get_parameter(keys[i], &value);
        ol_setparameter_double(keys[i], value);
    }
    int openloops_id = ol_register_process("21 21 -> 23 23", GGZZ_LOOP_INDUCED);
    ol_start();

    const int id = ggzz_register("21 21 -> 23 23", GGZZ_LOOP_INDUCED);
    ggzz_set_fallback(id, exact, &openloops_id);
    ggzz_get_parameter("mass(23)", &m_z);

    /* The model ends at pT = 1 GeV, so the last point goes to OpenLoops. */
    const double e = 100, p = sqrt(e * e - m_z * m_z);
    for (double pt = 20; pt > 0.5; pt /= 3) {
        const double pz = sqrt(p * p - pt * pt);
        const double momenta[] = {e, 0, 0, e, 0, e, 0, 0, -e, 0,
            e, pt, 0, pz, m_z, e, -pt, 0, -pz, m_z};
        ggzz_result result;
        ggzz_amplitude(id, momenta, 0.118, m_z, &result);
        printf("point %g %.17g %.17g\n", 2 * e, pz / p, result.born);
    }
    long fallbacks, refusals;
    ggzz_counts(&fallbacks, &refusals);
    printf("%ld to the fallback, %ld refused\n", fallbacks, refusals);
    return 0;
}
