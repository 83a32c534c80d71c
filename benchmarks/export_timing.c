/* Loops that make one call for each point, as a generator does. */
#include <stddef.h>

void exported(int (*eval)(const double *, double *), size_t n, size_t d, size_t k, const double *x,
    double *out)
{
    for (size_t i = 0; i < n; i++)
        eval(x + i * d, out + i * k);
}

/* Each point has its own booster. tl2cgen takes float32 entries, and adds to the result. */
void tl2cgen(void (**predict)(float *, int, float *), size_t n, size_t d, size_t k, float *x,
    float *out)
{
    for (size_t i = 0; i < n; i++) {
        for (size_t o = 0; o < k; o++)
            out[i * k + o] = 0;
        predict[i](x + i * d, 0, out + i * k);
    }
}

/* ol_evaluate_loop2, for the first process that was registered. */
void provider(void (*evaluate)(int, const double *, double *, double *), size_t n, size_t d, size_t k,
    const double *momenta, double *out)
{
    double accuracy;
    for (size_t i = 0; i < n; i++)
        evaluate(1, momenta + i * d, out + i * k, &accuracy);
}

/* XGBoosterPredictFromDense, the fastest call of its C interface. `array` describes `point`. */
typedef int (*predict_dense)(void *, const char *, const char *, void *, const void *, void *,
    const float **);
struct xgboost { predict_dense predict; void **boosters; const char *array, *config; double *point; };

void xgboost(const struct xgboost *call, size_t n, size_t d, size_t k, const double *x, double *out)
{
    for (size_t i = 0; i < n; i++) {
        const unsigned long *shape;
        unsigned long dimensions;
        const float *result;
        for (size_t j = 0; j < d; j++)
            call->point[j] = x[i * d + j];
        if (!call->predict(call->boosters[i], call->array, call->config, NULL, &shape, &dimensions, &result))
            out[i * k] = *result;
    }
}
