// The exponential in plain sums and products, so that every instruction set gives the same bits.
// export/steps/exp.py and the Triton kernels repeat it, operation for operation.
#pragma once

#include <limits>

#include "pack.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// exp(x) for x <= 0, within about one unit in the last place. exp(0) is exactly 1.
template <class T>
BOXSIEVE_INLINE Pack<T> exp_of_negative(Pack<T> x) {
    using Bits = Vector<std::make_unsigned_t<SameSizeInt<T>>>;
    constexpr int kMantissa = std::numeric_limits<T>::digits - 1;
    constexpr T kLowest = kIsFloat<T> ? -87 : -708;
    // Adding this rounds to a whole number, and leaves its biased exponent in the low bits.
    constexpr T kRounder = T(u64{3} << (kMantissa - 1)) + (std::numeric_limits<T>::max_exponent - 1);
    constexpr T kLog2High = kIsFloat<T> ? 0.693359375 : 0.693147180369123816490;
    constexpr T kLog2Low = kIsFloat<T> ? -2.12194440e-4 : 1.90821492927058770002e-10;

    const Mask<T> in_range = x >= kLowest;
    Pack<T> power = x * T(1.44269504088896340736) + kRounder;
    const Pack<T> whole = power - kRounder;
    const Pack<T> r = (x - whole * kLog2High) - whole * kLog2Low, r2 = r * r;
    BOXSIEVE_EACH_PART(T) power.part[i] = (Vector<T>)((Bits)power.part[i] << kMantissa);

    // Taylor's series, in pairs of terms to shorten the chain of dependent operations.
    Pack<T> high = r * T(1. / 5040) + T(1. / 720);
    if constexpr (!kIsFloat<T>) {
        const Pack<T> highest =
            (r * T(1. / 39916800) + T(1. / 3628800)) + r2 * (r * T(1. / 6227020800) + T(1. / 479001600));
        high = high + r2 * ((r * T(1. / 362880) + T(1. / 40320)) + r2 * highest);
    }
    const Pack<T> low = r + r2 * (r * T(1. / 6) + T(0.5));
    const Pack<T> rest = (r2 * r2) * ((r * T(1. / 120) + T(1. / 24)) + r2 * high);
    return where(in_range, ((low + rest) + T(1)) * power, T(0));
}

// The factor that turns a squared overlap into the exponent of a Gaussian decay.
template <class T>
T gaussian_rate(double sigma) {
    const double rate = 1 / sigma, most = std::numeric_limits<T>::max();
    return -T(rate < most ? rate : most);
}

}  // namespace boxsieve::BOXSIEVE_ISA
