#include <array>
#include <iostream>

#include "model.h"

int main()
{
    std::array<double, MODEL_N_INPUTS> x;
    std::array<double, MODEL_N_OUTPUTS> y;
    std::cout.precision(17);
    while (std::cin >> x[0] >> x[1] >> x[2]) {
        const auto outside = model_eval_batch(1, x.data(), y.data());
        std::cout << outside << ' ' << y[0] << ' ' << y[1] << ' ' << y[2] << '\n';
    }
}
