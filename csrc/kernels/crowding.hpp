// How many boxes lie on each other, which decides how hard NMS goes about a large class.
#pragma once

#include "arena.hpp"
#include "block.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// About how many boxes a box touches: dozens in a detector's clusters, thousands among region proposals.
template <class T>
__attribute__((noinline)) double crowding(Arena& arena, const Box<T>* boxes, const u32* rows, u32 count) {
    Arena::Scope scope(arena);
    const u32 blocks = u32(std::sqrt(double(count)) / kLanes) + 2, size = blocks * kLanes;
    u32* sample = arena.take<u32>(size);
    for (u64 i = 0; i < size; ++i) sample[i] = rows[(i * i * 0x9e3779b97f4a7c15 >> 32) * count >> 32];
    Block<T>* packed = arena.take<Block<T>>(blocks);
    fill_blocks(packed, boxes, sample, size);
    u64 touching = 0, pairs = 0;
    for (u32 i = kLanes; i < size; ++i) {
        const Block<T> one = Block<T>::filled_with(boxes[sample[i]]);
        for (const Block<T>* others = packed; others < packed + i / kLanes; ++others, pairs += kLanes)
            touching += __builtin_popcount((intersection(one, *others) > T(0)).lanes());
    }
    return double(touching) / double(pairs) * count;
}

// Whether sizes tell the boxes apart better than places do. A search by size has a higher fixed cost.
template <class Shape>
bool is_crowded(Arena& arena, const Shape* boxes, const u32* rows, u32 count) {
    if constexpr (Shape::kGeometry != Geometry::upright) return false;
    else return count >= 4000 && crowding(arena, boxes, rows, count) > 500;
}

}  // namespace boxsieve::BOXSIEVE_ISA
