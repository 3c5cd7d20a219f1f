// The rotated box as a shape: cx, cy, w, h, angle. block.hpp says what the members are for.
#pragma once

#include "../core.hpp"
#include "../shapes/rectangle.hpp"
#include "arena.hpp"
#include "block.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class T>
struct RotatedBlock;

template <class T>
struct RotatedBox {
    Box<T> around;  // a few roundings larger than the exact bounds
    T x, y, w, h;
    T cos, sin, radians, size;

    using Number = T;
    using Packed = RotatedBlock<T>;
    using Offsets = std::array<double, 5>;
    using Wide = RotatedBox<double>;
    static constexpr Geometry kGeometry = Geometry::rotated;
    // A rectangle is thickest in the middle of its bounds.
    static constexpr T kDeepestInset = 0.5;
    // The enclosing box may lie at 45 degrees to the bounds.
    static T growth_for(T growth) { return T(1.5) * (growth + T(0.5)); }

    static BOXSIEVE_INLINE RotatedBox of(T x, T y, T w, T h, T angle, rectangle::Heading<T> heading) {
        constexpr T kRounding = 4 * std::numeric_limits<T>::epsilon();
        RotatedBox box{{x, y, x, y}, x, y, w, h, heading.cos, heading.sin, angle, w * h};
        const T reach_x = box.outline().reach_x(), reach_y = box.outline().reach_y();
        box.around = box.around.grown(reach_x + (std::abs(x) + reach_x) * kRounding,
                                      reach_y + (std::abs(y) + reach_y) * kRounding);
        return box;
    }
    static __attribute__((noinline)) RotatedBox of(T x, T y, T w, T h, T angle) {
        return of(x, y, w, h, angle, rectangle::heading<T>(angle));
    }

    static const RotatedBox* read(Arena& arena, const Picture<T>& picture) {
        RotatedBox* boxes = arena.take<RotatedBox>(picture.count);
        for (u32 first = 0; first < picture.count; first += kLanes) {
            const u32 count = std::min(kLanes, picture.count - first);
            const T* row = picture.boxes + 5 * std::size_t{first};
            Pack<T> angles = T(0);
            for (u32 lane = 0; lane < count; ++lane) angles[lane] = row[5 * lane + 4];
            const auto [cos, sin] = rectangle::heading<T>(angles);
            for (u32 lane = 0; lane < count; ++lane, row += 5)
                boxes[first + lane] = of(row[0], row[1], row[2], row[3], row[4], {cos[lane], sin[lane]});
        }
        return boxes;
    }
    void put(T* boxes, std::size_t row) const {
        const T numbers[] = {x, y, w, h, radians};
        std::memcpy(boxes + 5 * row, numbers, sizeof numbers);
    }
    Wide widened() const { return Wide::of(x, y, w, h, radians); }

    Box<T> bounds() const { return around; }
    Box<T> tight_bounds() const { return Box<T>{x, y, x, y}.grown(outline().reach_x(), outline().reach_y()); }
    T width() const { return w; }
    T height() const { return h; }
    T area() const { return size; }
    T centre_x() const { return x; }
    T centre_y() const { return y; }
    T angle() const { return radians; }

    BOXSIEVE_INLINE Offsets offsets_from(const RotatedBox& first) const {
        const auto form = rectangle::nearest_form<double, double>(w, h, double(radians) - first.radians);
        return {double(x) - first.x, double(y) - first.y, form.width - first.w, form.height - first.h,
                form.turn};
    }
    RotatedBox moved(const Offsets& by) const {
        return of(T(x + by[0]), T(y + by[1]), std::max(T(w + by[2]), T(0)), std::max(T(h + by[3]), T(0)),
                  T(radians + by[4]));
    }
    template <class U>
    RotatedBox adjusted(Adjustment<U> by) const {
        const U along = by.shift_x * w, across = by.shift_y * h;
        return moved({along * cos - across * sin, along * sin + across * cos, 2 * by.growth_x * w,
                      2 * by.growth_y * h, by.turn});
    }

    rectangle::Rectangle<T> outline() const { return {x, y, w * T(0.5), h * T(0.5), cos, sin}; }
};

template <class T>
struct RotatedBlock : Block<T> {
    Pack<T> x, y, w, h, cos, sin, radians;

    static BOXSIEVE_INLINE RotatedBlock filled_with(const RotatedBox<T>& box) {
        const Box<T> b = box.around;
        return {
            {b.x1, b.y1, b.x2, b.y2, box.size}, box.x, box.y, box.w, box.h, box.cos, box.sin, box.radians};
    }
    BOXSIEVE_INLINE RotatedBox<T> box(u32 i) const {
        return {Block<T>::box(i), x[i], y[i], w[i], h[i], cos[i], sin[i], radians[i], this->area[i]};
    }
    void set(u32 i, const RotatedBox<T>& box) {
        Block<T>::set(i, box.around);
        x[i] = box.x, y[i] = box.y, w[i] = box.w, h[i] = box.h;
        cos[i] = box.cos, sin[i] = box.sin, radians[i] = box.radians, this->area[i] = box.size;
    }
    template <class PlaceOf>
    BOXSIEVE_INLINE void load(PlaceOf place_of) {
        Block<T>::load(place_of);
        load_columns(x, y, w, h, [&](u32 lane) { return &place_of(lane)->x; });
        load_columns(cos, sin, radians, this->area, [&](u32 lane) { return &place_of(lane)->cos; });
    }
    void find_areas() {}
    BOXSIEVE_INLINE Pack<T> width() const { return w; }
    BOXSIEVE_INLINE Pack<T> height() const { return h; }
    BOXSIEVE_INLINE Pack<T> centre_x() const { return x; }
    BOXSIEVE_INLINE Pack<T> centre_y() const { return y; }

    BOXSIEVE_INLINE rectangle::Rectangle<Register<T>> outlines(int i) const {
        return {x.part[i], y.part[i], w.part[i] * T(0.5), h.part[i] * T(0.5), cos.part[i], sin.part[i]};
    }
};

// Out of line: it is long, and every method shares it.
template <class T>
__attribute__((noinline)) Pack<T> exact_intersection(const RotatedBlock<T>& a, const RotatedBlock<T>& b,
                                                     Lanes lanes, T floor) {
    Pack<T> shared = T(0);
    while (lanes) {
        const int i = lowest_bit(lanes) / kWidth<T>;
        const Lanes own = first_lanes(kWidth<T>) << i * kWidth<T>;
        const rectangle::Pair<T, Register<T>> pair(a.outlines(i), b.outlines(i));
        Pack<T> most;
        BOXSIEVE_EACH_PART(T) most.part[i] = pair.shared_at_most().all;
        if (lanes & own & may_pass<T>(a, b, most, floor)) shared.part[i] = pair.shared().all;
        lanes &= ~own;
    }
    return min(shared, intersection<T>(static_cast<const Block<T>&>(a), b));
}

template <class T>
BOXSIEVE_INLINE Pack<T> intersection(const RotatedBlock<T>& a, const RotatedBlock<T>& b, Lanes lanes,
                                     T floor) {
    lanes &= may_pass_by_bounds<T>(a, b, floor);
    return lanes ? exact_intersection(a, b, lanes, floor) : T(0);
}

// In either one's own frame, so that it doesn't change when the picture turns.
template <class T>
__attribute__((noinline)) Enclosure<T> enclosure(const RotatedBlock<T>& a, const RotatedBlock<T>& b) {
    Pack<T> widths[2], heights[2];
    for (int i = 0; i < kParts<T>; ++i) {
        const rectangle::Pair<T, Register<T>> pair(a.outlines(i), b.outlines(i));
        widths[0].part[i] = pair.first.joint_width().all, heights[0].part[i] = pair.first.joint_height().all;
        widths[1].part[i] = pair.second.joint_width().all,
        heights[1].part[i] = pair.second.joint_height().all;
    }
    Enclosure<T> least(widths[0], heights[0]);
    const Enclosure<T> other(widths[1], heights[1]);
    least.area = min(least.area, other.area);
    least.squared_diagonal = min(least.squared_diagonal, other.squared_diagonal);
    return least;
}

}  // namespace boxsieve::BOXSIEVE_ISA
