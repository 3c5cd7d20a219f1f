// Sixteen boxes, held coordinate by coordinate.
#pragma once

#include <cmath>
#include <limits>

#include "pack.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

template <class T>
struct Box {
    T x1, y1, x2, y2;

    static BOXSIEVE_INLINE Box at(const T* boxes, std::size_t row) {
        const T* box = boxes + 4 * row;
        return {box[0], box[1], box[2], box[3]};
    }
    BOXSIEVE_INLINE void put(T* boxes, std::size_t row) const {
        std::memcpy(boxes + 4 * row, this, sizeof *this);
    }
    T width() const { return x2 - x1; }
    T height() const { return y2 - y1; }
    T area() const { return width() * height(); }
    T centre_x() const { return (x1 + x2) * T(0.5); }
    T centre_y() const { return (y1 + y2) * T(0.5); }
    Box grown(T x, T y) const { return {x1 - x, y1 - y, x2 + x, y2 + y}; }
};

template <class T>
struct Block {
    Pack<T> x1, y1, x2, y2, area;

    static BOXSIEVE_INLINE Block filled_with(Box<T> box) {
        return {box.x1, box.y1, box.x2, box.y2, box.area()};
    }
    BOXSIEVE_INLINE Box<T> box(u32 lane) const { return {x1[lane], y1[lane], x2[lane], y2[lane]}; }
    BOXSIEVE_INLINE void set_corners(u32 lane, Box<T> box) {
        x1[lane] = box.x1, y1[lane] = box.y1, x2[lane] = box.x2, y2[lane] = box.y2;
    }
    BOXSIEVE_INLINE void find_areas() { area = (x2 - x1) * (y2 - y1); }
    BOXSIEVE_INLINE Pack<T> centre_x() const { return (x1 + x2) * T(0.5); }
    BOXSIEVE_INLINE Pack<T> centre_y() const { return (y1 + y2) * T(0.5); }
};

template <class Object>
BOXSIEVE_INLINE void prefetch(const Object& object) {
    for (std::size_t byte = 0; byte < sizeof object; byte += 64)
        __builtin_prefetch(reinterpret_cast<const char*>(&object) + byte);
}

// Copies the boxes at row_of(0), ..., row_of(15).
template <class T, class RowOf>
BOXSIEVE_INLINE void fill_block(Block<T>& block, const T* boxes, RowOf row_of) {
#ifdef __SSE2__
    if constexpr (kIsFloat<T>) {
        BOXSIEVE_EACH_PART(T) {
            // Each quarter of four vectors holds four boxes, and is transposed in its place.
            const auto every_fourth = [&](u32 first) __attribute__((always_inline)) {
                const auto load = [&](u32 lane) {
                    return _mm_loadu_ps(boxes + 4 * std::size_t{row_of(i * kWidth<T> + first + lane)});
                };
#if defined(__AVX512F__)
                return _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_set_m128(load(4), load(0))),
                                          _mm256_set_m128(load(12), load(8)), 1);
#elif defined(__AVX2__)
                return _mm256_set_m128(load(4), load(0));
#else
                return load(0);
#endif
            };
            const auto a = every_fourth(0), b = every_fourth(1), c = every_fourth(2), d = every_fourth(3);
            const auto low_ac = BOXSIEVE_X86_CALL(unpacklo_ps)(a, c),
                       low_bd = BOXSIEVE_X86_CALL(unpacklo_ps)(b, d);
            const auto high_ac = BOXSIEVE_X86_CALL(unpackhi_ps)(a, c),
                       high_bd = BOXSIEVE_X86_CALL(unpackhi_ps)(b, d);
            block.x1.part[i] = BOXSIEVE_X86_CALL(unpacklo_ps)(low_ac, low_bd);
            block.y1.part[i] = BOXSIEVE_X86_CALL(unpackhi_ps)(low_ac, low_bd);
            block.x2.part[i] = BOXSIEVE_X86_CALL(unpacklo_ps)(high_ac, high_bd);
            block.y2.part[i] = BOXSIEVE_X86_CALL(unpackhi_ps)(high_ac, high_bd);
        }
        return;
    }
#endif
    for (u32 lane = 0; lane < kLanes; ++lane) block.set_corners(lane, Box<T>::at(boxes, row_of(lane)));
}

// Copies the boxes at row_of(0), row_of(1), ... The last block's spare lanes repeat the last box.
template <class T, class RowOf>
BOXSIEVE_INLINE void fill_blocks(Block<T>* blocks, const T* boxes, u32 count, RowOf row_of) {
    constexpr u32 kCachedRows = 1 << 14, kAhead = 4;
    const u32 whole = count / kLanes;
    for (u32 index = 0; index < whole; ++index) {
        if (count > kCachedRows && index + kAhead < whole)
            for (u32 lane = 0; lane < kLanes; ++lane)
                __builtin_prefetch(boxes + 4 * std::size_t{row_of((index + kAhead) * kLanes + lane)});
        fill_block(blocks[index], boxes, [&](u32 lane) { return row_of(index * kLanes + lane); });
        if (index) blocks[index - 1].find_areas();  // a block later, when its corners have landed
    }
    if (count % kLanes) {
        blocks[whole] = Block<T>::filled_with(Box<T>::at(boxes, row_of(count - 1)));
        for (u32 lane = 0; lane + 1 < count % kLanes; ++lane)
            blocks[whole].set_corners(lane, Box<T>::at(boxes, row_of(whole * kLanes + lane)));
        blocks[whole].find_areas();
    }
    if (whole) blocks[whole - 1].find_areas();
}

}  // namespace boxsieve::BOXSIEVE_ISA
