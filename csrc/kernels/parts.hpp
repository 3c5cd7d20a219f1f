// What stitching asks of each shape: areas within a window, its span along a seam, and a union of parts.
#pragma once

#include "shapes.hpp"
#include "tiles.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class T>
struct Interval {
    T low, high;

    T length() const { return std::max(high - low, T(0)); }
    Interval operator&(Interval other) const {
        return {std::max(low, other.low), std::min(high, other.high)};
    }
};

// A line of constant y if `across`, and else of constant x.
template <class T>
struct Line {
    bool across;
    T at;
};

template <class T>
T area_within(const Box<T>& box, Box<T> window) {
    const Box<T> both = within_both(box, window);
    return std::max(both.width(), T(0)) * std::max(both.height(), T(0));
}

template <class T>
T shared_area(const Box<T>& a, const Box<T>& b) {
    return area_within(a, b);
}

// For a line that crosses the bounds.
template <class T>
Interval<T> span_on(const Box<T>& box, Line<T> line) {
    return line.across ? Interval<T>{box.x1, box.x2} : Interval<T>{box.y1, box.y2};
}

template <class T>
Box<T> joined(Arena&, const Box<T>* parts, u32 count) {
    Box<T> all = parts[0];
    for (u32 i = 1; i < count; ++i) all = around_both(all, parts[i]);
    return all;
}

template <class T>
__attribute__((noinline)) T shared_area(const rectangle::Rectangle<T>& a, const rectangle::Rectangle<T>& b) {
    return rectangle::Pair<T>(a, b).shared();
}

template <class T>
T area_within(const RotatedBox<T>& box, Box<T> window) {
    const Box<T> w = within_both(box.bounds(), window);
    if (!(w.width() > 0 && w.height() > 0)) return 0;
    return shared_area(box.outline(), {w.centre_x(), w.centre_y(), w.width() / 2, w.height() / 2, 1, 0});
}

template <class T>
T shared_area(const RotatedBox<T>& a, const RotatedBox<T>& b) {
    return shared_area(a.outline(), b.outline());
}

template <class T>
Interval<T> span_on(const RotatedBox<T>& box, Line<T> line) {
    const T off = line.at - (line.across ? box.y : box.x), centre = line.across ? box.x : box.y;
    const T lean = line.across ? -box.sin : box.sin;
    const auto between_sides = [centre](T half, T start, T slope) {
        const T middle = centre - start / slope, reach = half / std::abs(slope);
        return slope != 0 ? Interval<T>{middle - reach, middle + reach}
                          : Interval<T>{-kInfinity<T>, kInfinity<T>};
    };
    const T first = line.across ? box.h : box.w, second = line.across ? box.w : box.h;
    return between_sides(first / 2, off * box.cos, lean) & between_sides(second / 2, -off * lean, box.cos);
}

// Along the mean angle of the parts that lie like the largest. Of one that lies otherwise, such as the
// box around a corner, only the centre is known to be on the object.
template <class T>
RotatedBox<T> joined(Arena&, const RotatedBox<T>* parts, u32 count) {
    constexpr double kAligned = 0.25;
    const RotatedBox<T>& largest =
        *std::max_element(parts, parts + count, [](auto& a, auto& b) { return a.area() < b.area(); });
    double turn = 0, weight = std::numeric_limits<double>::min();
    for (const RotatedBox<T>* part = parts; part < parts + count; ++part)
        if (const double own = part->offsets_from(largest)[4]; std::abs(own) <= kAligned)
            turn += own * part->area(), weight += part->area();
    turn /= weight;
    const auto [cos, sin] = rectangle::heading<double>(largest.angle() + turn);
    Box<double> all{};
    for (const RotatedBox<T>* part = parts; part < parts + count; ++part) {
        const auto [dx, dy, wider, higher, own] = part->offsets_from(largest);
        const double x = dx * cos + dy * sin, y = dy * cos - dx * sin,
                     half = std::abs(own) <= kAligned ? 0.5 : 0;
        all = around_both(
            all, Box<double>{x, y, x, y}.grown(half * (largest.w + wider), half * (largest.h + higher)));
    }
    const double x = all.centre_x(), y = all.centre_y();
    return largest.moved(
        {x * cos - y * sin, x * sin + y * cos, all.width() - largest.w, all.height() - largest.h, turn});
}

// The pixels whose centres are in the window.
template <class T>
T area_within(const MaskShape<T>& mask, Box<T> window) {
    const Box<T> w = within_both(mask.bounds(), window);
    if (!(w.width() > 0 && w.height() > 0)) return 0;
    const auto pixel = [](T edge) { return u32(edge + T(0.5)); };
    return T(pixels_within(*mask.bits, {pixel(w.x1), pixel(w.y1), pixel(w.x2), pixel(w.y2)}));
}

template <class T>
T shared_area(const MaskShape<T>& a, const MaskShape<T>& b) {
    return T(shared_pixels(*a.bits, *b.bits));
}

template <class T>
Interval<T> span_on(const MaskShape<T>& mask, Line<T> line) {
    const MaskExtent& e = mask.bits->extent;
    const u32 at =
        line.across ? std::clamp(u32(line.at), e.y1, e.y2 - 1) : std::clamp(u32(line.at), e.x1, e.x2 - 1);
    const auto has = [&](u32 along) {
        return line.across ? mask.bits->has(along, at) : mask.bits->has(at, along);
    };
    u32 low = line.across ? e.x1 : e.y1, high = line.across ? e.x2 : e.y2;
    while (low < high && !has(low)) ++low;
    while (low < high && !has(high - 1)) --high;
    return {T(low), T(high)};
}

template <class T>
MaskShape<T> joined(Arena& arena, const MaskShape<T>* parts, u32 count) {
    Box<T> all = parts[0];
    for (u32 i = 1; i < count; ++i) all = around_both<T>(all, parts[i]);
    BitMask* mask = arena.take<BitMask>(1);
    *mask = BitMask({u32(all.x1), u32(all.y1), u32(all.x2), u32(all.y2)}, parts[0].bits->by_columns);
    mask->words = arena.zeros<u64>(mask->word_count());
    for (u32 i = 0; i < count; ++i) mask->add(*parts[i].bits);
    mask->extent.area = shared_pixels(*mask, *mask);
    return MaskShape<T>::of(mask);
}

}  // namespace boxsieve::BOXSIEVE_ISA
