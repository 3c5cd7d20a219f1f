// Reads a head's numbers where they lie, whatever their type and strides.
#pragma once

#include "../head.hpp"
#include "exp.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class To, class From>
BOXSIEVE_INLINE To same_bits(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

template <class Stored>
BOXSIEVE_INLINE Stored stored_at(const char* place) {
    Stored value;
    std::memcpy(&value, place, sizeof value);
    return value;
}

constexpr u32 kHalfShift = 13, kHalfBias = 112 << 23;  // from float16's bits to float32's

// Without branches, so that it vectorises, and without subnormal float32, which is slow.
BOXSIEVE_INLINE float from_half(std::uint16_t half) {
    const u32 magnitude = half & 0x7fff, bits = (magnitude << kHalfShift) + kHalfBias;
    const u32 tiny = -u32(magnitude < 0x0400), endless = -u32(magnitude >= 0x7c00);
    const float value = same_bits<float>(bits + (tiny & 1 << 23) + (endless & kHalfBias)) -
                        same_bits<float>(tiny & same_bits<u32>(0x1p-14f));
    return same_bits<float>(same_bits<u32>(value) | u32(half & 0x8000) << 16);
}

template <class Stored, bool Vectorised, class T, class Convert>
BOXSIEVE_INLINE void convert_each(const char* from, std::ptrdiff_t stride, std::size_t count,
                                  T* __restrict to, Convert convert) {
    if (Vectorised && stride == sizeof(Stored))
        for (std::size_t i = 0; i < count; ++i) to[i] = convert(stored_at<Stored>(from + i * sizeof(Stored)));
    else
        for (std::size_t i = 0; i < count; ++i, from += stride) to[i] = convert(stored_at<Stored>(from));
}

// Only the common types get vector loops, which are slow to compile.
template <class T>
__attribute__((noinline)) void read_numbers(const Channels& part, const char* from, std::ptrdiff_t stride,
                                            std::size_t count, T* to) {
    const auto cast = [](auto value) { return T(value); };
    const auto scaled = [zero = T(part.zero_point), scale = T(part.scale)](auto value) {
        return (T(value) - zero) * scale;
    };
    constexpr bool kCommon = kIsFloat<T>;
    switch (part.number) {
        case Number::float32: return convert_each<float, kCommon>(from, stride, count, to, cast);
        case Number::float64: return convert_each<double, !kCommon>(from, stride, count, to, cast);
        case Number::float16:
            return convert_each<std::uint16_t, kCommon>(from, stride, count, to,
                                                        [](std::uint16_t half) { return from_half(half); });
        case Number::int8: return convert_each<std::int8_t, kCommon>(from, stride, count, to, scaled);
        case Number::uint8: return convert_each<std::uint8_t, kCommon>(from, stride, count, to, scaled);
        case Number::int16: return convert_each<std::int16_t, false>(from, stride, count, to, scaled);
        case Number::uint16: return convert_each<std::uint16_t, false>(from, stride, count, to, scaled);
        case Number::int32: return convert_each<std::int32_t, false>(from, stride, count, to, scaled);
        case Number::int64: return convert_each<std::int64_t, false>(from, stride, count, to, scaled);
    }
}

// For a few numbers, which are mostly in the working type already, a call would cost more than the work.
template <class T>
BOXSIEVE_INLINE void read_few(const Channels& part, const char* from, std::size_t count, T* to) {
    if (part.number != (kIsFloat<T> ? Number::float32 : Number::float64))
        return read_numbers(part, from, part.channel_stride, count, to);
    for (std::size_t i = 0; i < count; ++i, from += part.channel_stride) to[i] = stored_at<T>(from);
}

template <class T>
void read_channels(const Channels& part, std::size_t anchor, T* to) {
    read_numbers(part, part.at(anchor), part.channel_stride, part.count, to);
}

inline double number_at(const Channels& part, std::size_t anchor, std::size_t channel = 0) {
    double value;
    read_numbers(part, part.at(anchor, channel), 0, 1, &value);
    return value;
}

template <class T>
BOXSIEVE_INLINE Pack<T> sigmoid(Pack<T> x) {
    const Pack<T> small = exp_of_negative(min(x, T(0) - x));
    return where(x == x, where(x > T(0), Pack<T>(T(1)), small) / (small + T(1)), x);
}

template <class T>
BOXSIEVE_INLINE Pack<T> exponential(Pack<T> x) {
    const Pack<T> small = exp_of_negative(min(x, T(0) - x));
    return where(x == x, where(x > T(0), T(1) / small, small), x);
}

}  // namespace boxsieve::BOXSIEVE_ISA
