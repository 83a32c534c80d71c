#include <stdio.h>

#include "model.h"

int main(void)
{
    double x[MODEL_N_INPUTS], y[MODEL_N_OUTPUTS];
    while (scanf("%lf %lf %lf", &x[0], &x[1], &x[2]) == 3) {
        const int status = model_eval(x, y);
        printf("%d %.17g %.17g %.17g\n", status, y[0], y[1], y[2]);
    }
    return 0;
}
