// Rotated rectangles, without branches or sorting. `Number` is a T or a pack of them, and the ONNX
// export repeats the same operations.
#pragma once

#include <cmath>
#include <type_traits>

#define BOXSIEVE_INLINE inline __attribute__((always_inline))

namespace boxsieve {

constexpr double kRightAngle = 1.57079632679489661923;
constexpr double kLargestAngle = 1e4;  // up to here, quarter turns come off exactly

namespace rectangle {

// What a pack has, for plain numbers.
template <class T>
using Plain = std::enable_if_t<std::is_floating_point_v<T>, T>;
template <class T>
BOXSIEVE_INLINE Plain<T> min(T a, T b) {
    return a < b ? a : b;
}
template <class T>
BOXSIEVE_INLINE Plain<T> max(T a, T b) {
    return a > b ? a : b;
}
template <class T>
BOXSIEVE_INLINE Plain<T> where(bool condition, T yes, T no) {
    return condition ? yes : no;
}
using std::abs;

template <class Number>
BOXSIEVE_INLINE Number clamp(Number value, Number low, Number high) {
    return min(max(value, low), high);
}

// The nearest whole number.
template <class T, class Number>
BOXSIEVE_INLINE Number rounded(Number value) {
    constexpr T kRounder = sizeof(T) == 4 ? 0x1.8p23 : 0x1.8p52;
    return (value + kRounder) - kRounder;
}

// Taylor's series of the sine (odd powers) or the cosine, from x^Power on, divided by x^Power.
template <class T, int Power, class Number>
BOXSIEVE_INLINE Number series(Number square) {
    constexpr T kCoefficient = [] {
        double factorial = 1;
        for (int k = 2; k <= Power; ++k) factorial *= k;
        return (Power / 2 % 2 ? -1 : 1) / factorial;
    }();
    if constexpr (Power >= (sizeof(T) == 4 ? 9 : 16)) return kCoefficient;
    else return series<T, Power + 2>(square) * square + kCoefficient;
}

template <class Number>
struct Heading {
    Number cos, sin;
};

// In plain sums and products, so that every machine gives the same bits.
template <class T, class Number>
BOXSIEVE_INLINE Heading<Number> heading(Number angle) {
    // A right angle in three parts, of which the first two are short enough to multiply exactly.
    constexpr double kHigh = 201. / 128, kMiddle = sizeof(T) == 4 ? 2029. / 4194304 : 0x1.fb54442dp-12;
    constexpr double kLow = (kRightAngle - kHigh - kMiddle) + 6.123233995736766e-17;
    const Number quarters = rounded<T>(angle * T(1 / kRightAngle));
    const Number rest = ((angle - quarters * T(kHigh)) - quarters * T(kMiddle)) - quarters * T(kLow);
    const Number square = rest * rest;
    const Number cos = series<T, 0>(square), sin = series<T, 1>(square) * rest;
    // The cosine and sine of the quarter turns are each -1, 0 or 1.
    const Number turn = quarters - rounded<T>(quarters * T(0.25)) * T(4);
    const Number turn_cos = T(1) - abs(turn), turn_sin = turn * (T(2) - abs(turn));
    return {cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin};
}

template <class Number>
struct Form {
    Number width, height, turn;
};

// Of a rectangle's spellings, the one that is turned least from another's angle. Not for packs.
template <class T, class Number>
BOXSIEVE_INLINE Form<Number> nearest_form(Number width, Number height, Number turn) {
    const Number quarters = rounded<T>(turn * T(1 / kRightAngle)), halves = quarters * T(0.5);
    const auto even = rounded<T>(halves) == halves;
    return {even ? width : height, even ? height : width, turn - quarters * T(kRightAngle)};
}

template <class Number>
struct Rectangle {
    Number x, y, half_width, half_height, cos, sin;

    // How far it reaches from its centre along +x and +y.
    BOXSIEVE_INLINE Number reach_x() const { return half_width * abs(cos) + half_height * abs(sin); }
    BOXSIEVE_INLINE Number reach_y() const { return half_width * abs(sin) + half_height * abs(cos); }
};

// One rectangle in the frame of another, its host, with the upright box around it there.
template <class T, class Number>
struct View {
    Number a, b;  // the host's half-sides
    Rectangle<Number> guest;
    Number reach_x, reach_y;

    BOXSIEVE_INLINE View(const Rectangle<Number>& host, const Rectangle<Number>& other)
        : a(host.half_width), b(host.half_height) {
        const Number dx = other.x - host.x, dy = other.y - host.y, zero = T(0), one = T(1);
        const Number cos = host.cos * other.cos + host.sin * other.sin;
        const Number sin = host.cos * other.sin - host.sin * other.cos;
        const Number y = dy * host.cos - dx * host.sin;
        // Mirroring the pair and giving the guest half a turn change no area, and clear both signs.
        guest = {dx * host.cos + dy * host.sin,
                 where(zero > cos * sin, zero - y, y),
                 other.half_width,
                 other.half_height,
                 where(sin == zero, one, abs(cos)),
                 where(cos == zero, one, abs(sin))};
        reach_x = guest.half_width * guest.cos + guest.half_height * guest.sin;
        reach_y = guest.half_width * guest.sin + guest.half_height * guest.cos;
    }

    // What the host shares with the box around the guest.
    BOXSIEVE_INLINE Number shared_at_most() const {
        return shared_length(a, reach_x, guest.x) * shared_length(b, reach_y, guest.y);
    }
    // At most 0 if the guest lies within the host.
    BOXSIEVE_INLINE Number overhang() const {
        return max(abs(guest.x) + reach_x - a, abs(guest.y) + reach_y - b);
    }
    // The sides of the box around both.
    BOXSIEVE_INLINE Number joint_width() const { return joint_length(a, reach_x, guest.x); }
    BOXSIEVE_INLINE Number joint_height() const { return joint_length(b, reach_y, guest.y); }

    // The shared area is the integral of clamp(x, -a, a) d clamp(y, -b, b) around the guest.
    BOXSIEVE_INLINE Number integral() const {
        const Number least = T(sizeof(T) == 4 ? 1e-18 : 1e-150), zero = T(0);
        const Number cos = guest.cos, sin = guest.sin, p = guest.half_width, q = guest.half_height;
        const Number per_cos = T(1) / max(cos, least), per_sin = T(1) / max(sin, least);
        const Number x = guest.x, y = guest.y, mirrored = zero - x;
        const Number along = edge(x + q * sin, y - q * cos, p, cos, per_cos, per_sin) -
                             edge(x - q * sin, y + q * cos, p, cos, per_cos, per_sin);
        const Number across = edge(mirrored + p * cos, y - p * sin, q, sin, per_sin, per_cos) -
                              edge(mirrored - p * cos, y + p * sin, q, sin, per_sin, per_cos);
        return along * sin + across * cos;
    }

private:
    static BOXSIEVE_INLINE Number shared_length(Number half, Number other_half, Number apart) {
        return clamp<Number>(half + other_half - abs(apart), T(0), min(half, other_half) * T(2));
    }
    static BOXSIEVE_INLINE Number joint_length(Number half, Number other_half, Number apart) {
        return max(half + other_half + abs(apart), max(half, other_half) * T(2));
    }

    // The integral of clamp(x, -a, a) along the part of an edge with y from -b to b. The edge has its
    // middle at (x, y), and x and y both rise along it, by dx and dy for each unit of length.
    BOXSIEVE_INLINE Number edge(Number x, Number y, Number half_length, Number dx, Number per_dx,
                                Number per_dy) const {
        const Number zero = T(0), back = zero - half_length;
        const Number start = clamp((zero - b - y) * per_dy, back, half_length);
        const Number end = clamp((b - y) * per_dy, back, half_length);
        const Number enters = clamp((zero - a - x) * per_dx, start, end);
        const Number leaves = clamp((a - x) * per_dx, start, end);
        return a * ((end - leaves) - (enters - start)) +
               (leaves - enters) * (x + dx * ((enters + leaves) * T(0.5)));
    }
};

// Two rectangles, each as the other sees it.
template <class T, class Number = T>
struct Pair {
    View<T, Number> first, second;

    BOXSIEVE_INLINE Pair(const Rectangle<Number>& a, const Rectangle<Number>& b)
        : first(a, b), second(b, a) {}

    // 0 for rectangles that lie apart, and exact for parallel or nested ones.
    BOXSIEVE_INLINE Number shared_at_most() const {
        return min(first.shared_at_most(), second.shared_at_most());
    }

    BOXSIEVE_INLINE Number shared() const {
        const Number zero = T(0), most = shared_at_most();
        const Number skew = min(first.guest.cos, first.guest.sin);
        const Number crossing = min(skew, min(first.overhang(), second.overhang()));
        return where(crossing > zero, clamp(first.integral(), zero, most), most);
    }
};

}  // namespace rectangle
}  // namespace boxsieve
