// Orders boxes so that runs of them are close together and alike in size.
#pragma once

#include "block.hpp"
#include "sort.hpp"

namespace boxsieve::BOXSIEVE_ISA {

BOXSIEVE_INLINE Vector<u32> hilbert_curve(Vector<u32> x, Vector<u32> y, Vector<u32> key, int bits) {
    for (int bit = bits - 1; bit >= 0; --bit) {
        const Vector<u32> right = (x >> bit) & 1, up = (y >> bit) & 1, below = up - 1;
        key = key << 2 | right << 1 | (right ^ up);
        const Vector<u32> turn = ((x ^ y) ^ -right) & below;
        x ^= turn;
        y ^= turn;
    }
    return key;
}

// Seven bits of a side's logarithm: in octaves, or with enough boxes to fill them in halves of one.
BOXSIEVE_INLINE u32 fine_class(float side, u32 count) {
    u32 bits;
    std::memcpy(&bits, &side, sizeof bits);
    return bits >> (count > 30000 ? 22 : 23) & 127;
}

// The size classes of width and height, then the place on the curve. Large boxes go apart from
// small ones, or a few of them would stretch the bounds of every block. `by_size` makes the classes fine
// enough for a search to pass over those that are too large or too small.
template <class T>
void spatial_keys(const Block<T>* blocks, u32 count, u32* keys, bool by_size) {
    Pack<T> left = kInfinity<T>, top = left, right = -kInfinity<T>, bottom = right;
    for (u32 index = 0; index < packs_for(count); ++index) {
        const Pack<T> x = blocks[index].centre_x(), y = blocks[index].centre_y();
        left = min(left, x), right = max(right, x), top = min(top, y), bottom = max(bottom, y);
    }
    const T x0 = left.smallest(), y0 = top.smallest();
    const T extent = std::max(right.largest() - x0, bottom.largest() - y0);
    const int bits = std::clamp((bit_width(count) - (count > 4096)) / 2, 3, count >> 22 && !by_size ? 14 : 9);
    const T last_cell = T((1 << bits) - 1), scale = extent > 0 ? T(1 << bits) / extent : 0;
    const T spacing = extent * std::sqrt(T(kLanes) / count);

    for (u32 index = 0; index < packs_for(count); ++index) {
        const Block<T>& block = blocks[index];
        const Pack<T> x = min(max((block.centre_x() - x0) * scale, T(0)), last_cell);
        const Pack<T> y = min(max((block.centre_y() - y0) * scale, T(0)), last_cell);
        const Pack<T> width = block.x2 - block.x1, height = block.y2 - block.y1;
        Pack<T> size = T(0);
        for (T step : {T(4), T(16), T(64)})
            size = size + where(width > step * spacing, Pack<T>(4), T(0)) +
                   where(height > step * spacing, Pack<T>(1), T(0));
        Pack<u32> column, line, size_class;
        for (u32 lane = 0; lane < kLanes; ++lane)
            column[lane] = int(x[lane]), line[lane] = int(y[lane]), size_class[lane] = int(size[lane]);
        if (by_size)
            for (u32 lane = 0; lane < kLanes; ++lane)
                size_class[lane] = fine_class(width[lane], count) << 7 | fine_class(height[lane], count);
        BOXSIEVE_EACH_PART(u32)
            column.part[i] = hilbert_curve(column.part[i], line.part[i], size_class.part[i], bits);
        column.store(keys + index * kLanes);
    }
}

// Writes the positions of `rows` in spatial order. `scratch` has room for all their blocks.
template <class Shape, class T>
__attribute__((noinline)) void order_spatially(Arena& arena, const Shape* boxes, const u32* rows, u32 count,
                                               u32* order, Block<T>* scratch, bool by_size, int depth = 0) {
    constexpr u32 kCrowded = 256;
    constexpr int kDeepest = 12;
    Arena::Scope scope(arena);
    fill_blocks(scratch, boxes, rows, count);
    u32* keys = arena.take<u32>(packs_for(count) * kLanes);
    spatial_keys(scratch, count, keys, by_size);
    order_by(arena, keys, count, order);
    // A far outlier or a dense spot leaves many boxes in one cell, which then gets its own grid.
    for (u32 probe = 0; probe + kCrowded < count && depth < kDeepest; probe += kCrowded) {
        const u32 key = keys[order[probe]];
        u32 first = probe, end = probe + kCrowded;
        if (keys[order[end]] != key) continue;
        while (first && keys[order[first - 1]] == key) --first;
        while (end < count && keys[order[end]] == key) ++end;
        const u32 length = end - first;
        if (length == count) return;
        Arena::Scope cell(arena);
        u32 *run = order + first, *positions = arena.copy(run, length), *inside = arena.take<u32>(length);
        for (u32 i = 0; i < length; ++i) inside[i] = rows[positions[i]];
        order_spatially(arena, boxes, inside, length, run, scratch, by_size, depth + 1);
        for (u32 i = 0; i < length; ++i) run[i] = positions[run[i]];
        probe = end - kCrowded;
    }
}

}  // namespace boxsieve::BOXSIEVE_ISA
