// The upright box, and sixteen of them held coordinate by coordinate.
//
// The methods are templates of a shape. A shape has the members of Box from Number to adjusted, and its
// Packed form derives from Block, which then holds its upright bounds and its own area.
#pragma once

#include <array>
#include <cmath>
#include <limits>

#include "../core.hpp"
#include "arena.hpp"
#include "pack.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

template <class T>
struct Block;

// A change of a box, in shares of its own width and height. It grows on both sides.
template <class T>
struct Adjustment {
    T shift_x, shift_y, growth_x, growth_y, turn;
};

template <class T>
struct Box {
    T x1, y1, x2, y2;

    using Number = T;
    using Packed = Block<T>;
    using Offsets = std::array<double, 4>;
    using Wide = Box<double>;
    static constexpr Geometry kGeometry = Geometry::upright;
    // A shape covered by more than t is cut into by min(t, this) of its bounds' width and height.
    static constexpr T kDeepestInset = 1;
    // What a margin that holds for upright boxes must be for this shape, as a share of the bounds.
    static T growth_for(T growth) { return growth; }

    static const Box* read(Arena&, const Picture<T>& picture) { return list(picture.boxes); }
    BOXSIEVE_INLINE void put(T* boxes, std::size_t row) const {
        std::memcpy(boxes + 4 * row, this, sizeof *this);
    }
    Wide widened() const { return {x1, y1, x2, y2}; }

    Box bounds() const { return *this; }  // may be a little too large
    Box tight_bounds() const { return *this; }
    T width() const { return x2 - x1; }
    T height() const { return y2 - y1; }
    T area() const { return width() * height(); }
    T centre_x() const { return (x1 + x2) * T(0.5); }
    T centre_y() const { return (y1 + y2) * T(0.5); }
    T angle() const { return 0; }

    // For means.
    BOXSIEVE_INLINE Offsets offsets_from(Box first) const {
        return {double(x1) - first.x1, double(y1) - first.y1, double(x2) - first.x2, double(y2) - first.y2};
    }
    BOXSIEVE_INLINE Box moved(Offsets by) const {
        return ordered(T(x1 + by[0]), T(y1 + by[1]), T(x2 + by[2]), T(y2 + by[3]));
    }
    template <class U>
    Box adjusted(Adjustment<U> by) const {
        const U w = U(x2) - x1, h = U(y2) - y1;
        return ordered(T(x1 + (by.shift_x - by.growth_x) * w), T(y1 + (by.shift_y - by.growth_y) * h),
                       T(x2 + (by.shift_x + by.growth_x) * w), T(y2 + (by.shift_y + by.growth_y) * h));
    }

    static BOXSIEVE_INLINE Box at(const T* boxes, std::size_t row) {
        const T* box = boxes + 4 * row;
        return {box[0], box[1], box[2], box[3]};
    }
    static const Box* list(const T* boxes) { return reinterpret_cast<const Box*>(boxes); }
    static Box ordered(T x1, T y1, T x2, T y2) { return {x1, y1, std::max(x1, x2), std::max(y1, y2)}; }
    Box grown(T x, T y) const { return {x1 - x, y1 - y, x2 + x, y2 + y}; }
};

template <class Shape>
using NumberOf = typename Shape::Number;
template <class Shape>
using BlockOf = typename Shape::Packed;

// Reads the four numbers at place_of(lane), for every lane.
template <class T, class PlaceOf>
BOXSIEVE_INLINE void load_columns(Pack<T>& first, Pack<T>& second, Pack<T>& third, Pack<T>& fourth,
                                  PlaceOf place_of) {
#ifdef __SSE2__
    BOXSIEVE_EACH_PART(T) {
        // Sixteen bytes from a row for each quarter of a vector. The quarters are transposed in their places.
        const auto quarters = [&](u32 row, u32 column) __attribute__((always_inline)) {
            const auto load = [&](u32 quarter) {
                const T* from = place_of(i * kWidth<T> + row + quarter * (16 / sizeof(T))) + column;
                return _mm_loadu_ps(reinterpret_cast<const float*>(from));
            };
#if defined(__AVX512F__)
            return (Vector<T>)_mm512_insertf32x8(_mm512_castps256_ps512(_mm256_set_m128(load(1), load(0))),
                                                 _mm256_set_m128(load(3), load(2)), 1);
#elif defined(__AVX2__)
            return (Vector<T>)_mm256_set_m128(load(1), load(0));
#else
            return (Vector<T>)load(0);
#endif
        };
        if constexpr (kIsFloat<T>) {
            const auto a = quarters(0, 0), b = quarters(1, 0), c = quarters(2, 0), d = quarters(3, 0);
            const auto low_ac = BOXSIEVE_X86_CALL(unpacklo_ps)(a, c),
                       low_bd = BOXSIEVE_X86_CALL(unpacklo_ps)(b, d);
            const auto high_ac = BOXSIEVE_X86_CALL(unpackhi_ps)(a, c),
                       high_bd = BOXSIEVE_X86_CALL(unpackhi_ps)(b, d);
            first.part[i] = BOXSIEVE_X86_CALL(unpacklo_ps)(low_ac, low_bd);
            second.part[i] = BOXSIEVE_X86_CALL(unpackhi_ps)(low_ac, low_bd);
            third.part[i] = BOXSIEVE_X86_CALL(unpacklo_ps)(high_ac, high_bd);
            fourth.part[i] = BOXSIEVE_X86_CALL(unpackhi_ps)(high_ac, high_bd);
        } else {
            const auto a = quarters(0, 0), b = quarters(1, 0), c = quarters(0, 2), d = quarters(1, 2);
            first.part[i] = BOXSIEVE_X86_CALL(unpacklo_pd)(a, b);
            second.part[i] = BOXSIEVE_X86_CALL(unpackhi_pd)(a, b);
            third.part[i] = BOXSIEVE_X86_CALL(unpacklo_pd)(c, d);
            fourth.part[i] = BOXSIEVE_X86_CALL(unpackhi_pd)(c, d);
        }
    }
    return;
#elif defined(__aarch64__)
    if constexpr (kIsFloat<T>) {
        BOXSIEVE_EACH_PART(T) {
            const auto row = [&](u32 lane) { return vld1q_f32(place_of(i * kWidth<T> + lane)); };
            const float32x4x2_t ac = vzipq_f32(row(0), row(2)), bd = vzipq_f32(row(1), row(3));
            const float32x4x2_t low = vzipq_f32(ac.val[0], bd.val[0]), high = vzipq_f32(ac.val[1], bd.val[1]);
            first.part[i] = low.val[0], second.part[i] = low.val[1];
            third.part[i] = high.val[0], fourth.part[i] = high.val[1];
        }
        return;
    }
#endif
    for (u32 lane = 0; lane < kLanes; ++lane) {
        const T* row = place_of(lane);
        first[lane] = row[0], second[lane] = row[1], third[lane] = row[2], fourth[lane] = row[3];
    }
}

template <class T>
struct Block {
    Pack<T> x1, y1, x2, y2, area;

    static BOXSIEVE_INLINE Block filled_with(Box<T> box) {
        return {box.x1, box.y1, box.x2, box.y2, box.area()};
    }
    BOXSIEVE_INLINE Box<T> box(u32 lane) const { return {x1[lane], y1[lane], x2[lane], y2[lane]}; }
    BOXSIEVE_INLINE void set(u32 lane, Box<T> box) {
        x1[lane] = box.x1, y1[lane] = box.y1, x2[lane] = box.x2, y2[lane] = box.y2, area[lane] = box.area();
    }
    // Copies the shapes at place_of(0), ..., place_of(15). find_areas completes the block.
    template <class PlaceOf>
    BOXSIEVE_INLINE void load(PlaceOf place_of) {
        load_columns(x1, y1, x2, y2, [&](u32 lane) { return reinterpret_cast<const T*>(place_of(lane)); });
    }
    BOXSIEVE_INLINE void find_areas() { area = width() * height(); }
    BOXSIEVE_INLINE Pack<T> width() const { return x2 - x1; }
    BOXSIEVE_INLINE Pack<T> height() const { return y2 - y1; }
    BOXSIEVE_INLINE Pack<T> centre_x() const { return (x1 + x2) * T(0.5); }
    BOXSIEVE_INLINE Pack<T> centre_y() const { return (y1 + y2) * T(0.5); }
};

// The shared areas. Other shapes may give 0 outside `lanes`, and where IoU can't be above `floor`.
template <class T>
BOXSIEVE_INLINE Pack<T> intersection(const Block<T>& a, const Block<T>& b, Lanes /*lanes*/ = kAllLanes,
                                     T /*floor*/ = 0) {
    return max(min(a.x2, b.x2) - max(a.x1, b.x1), T(0)) * max(min(a.y2, b.y2) - max(a.y1, b.y1), T(0));
}

// The lanes whose IoU could be above `floor` with this much shared, with a margin for rounding.
template <class T>
BOXSIEVE_INLINE Lanes may_pass(const Block<T>& a, const Block<T>& b, Pack<T> shared, T floor) {
    return (shared > (a.area + b.area - shared) * (floor * T(0.999))).lanes();
}

template <class T>
BOXSIEVE_INLINE Lanes may_pass_by_bounds(const Block<T>& a, const Block<T>& b, T floor) {
    return may_pass(a, b, min(intersection(a, b), min(a.area, b.area)), floor);
}

// Of the box around two shapes.
template <class T>
struct Enclosure {
    Pack<T> area, squared_diagonal;

    BOXSIEVE_INLINE Enclosure(Pack<T> width, Pack<T> height)
        : area(width * height), squared_diagonal(width * width + height * height) {}
};

template <class T>
BOXSIEVE_INLINE Enclosure<T> enclosure(const Block<T>& a, const Block<T>& b) {
    return {max(a.x2, b.x2) - min(a.x1, b.x1), max(a.y2, b.y2) - min(a.y1, b.y1)};
}

template <class Object>
BOXSIEVE_INLINE void prefetch(const Object& object) {
    for (std::size_t byte = 0; byte < sizeof object; byte += 64)
        __builtin_prefetch(reinterpret_cast<const char*>(&object) + byte);
}

// Copies the shapes of these rows. The last block's spare lanes repeat the last one.
template <class Packed, class Shape>
void fill_blocks(Packed* blocks, const Shape* shapes, const u32* rows, u32 count) {
    constexpr u32 kCachedRows = 1 << 14, kAhead = 4 * kLanes;
    u32 last[kLanes];
    for (u32 first = 0; first < count; first += kLanes, ++blocks) {
        const u32* own = rows + first;
        if (count - first < kLanes) {
            for (u32 lane = 0; lane < kLanes; ++lane) last[lane] = rows[std::min(first + lane, count - 1)];
            own = last;
        } else if (count > kCachedRows && count - first >= kAhead + kLanes) {
            for (u32 lane = 0; lane < kLanes; ++lane) __builtin_prefetch(shapes + own[kAhead + lane]);
        }
        blocks->load([&](u32 lane) { return shapes + own[lane]; });
        if (first) blocks[-1].find_areas();  // a block later, when its corners have landed
    }
    if (count) blocks[-1].find_areas();
}

}  // namespace boxsieve::BOXSIEVE_ISA
