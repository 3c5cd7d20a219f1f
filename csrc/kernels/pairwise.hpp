// The overlap of every box of one list with every box of another.
#pragma once

#include "classes.hpp"
#include "overlap.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class T>
void pairwise_overlaps(const T* a, std::size_t rows, const T* b, std::size_t columns, Overlap kind,
                       double beta, T* out) {
    if (!columns) return;
    Arena& arena = Arena::of_this_thread();
    Arena::Scope scope(arena);
    const u32 block_count = packs_for(u32(columns));
    Block<T>* blocks = arena.take<Block<T>>(block_count);
    fill_blocks(blocks, Box<T>::list(b), first_rows(arena, u32(columns)), u32(columns));
    Pack<T>* aspects = arena.zeros<Pack<T>>(block_count);
    if (kind == Overlap::ciou)
        for (u32 row = 0; row < columns; ++row)
            aspects[row / kLanes][row % kLanes] = aspect_angle(Box<T>::at(b, row));

    for (std::size_t row = 0; row < rows; ++row, out += columns) {
        const Block<T> one = Block<T>::filled_with(Box<T>::at(a, row));
        const T aspect = kind == Overlap::ciou ? aspect_angle(Box<T>::at(a, row)) : 0;
        for (u32 block = 0; block < block_count; ++block) {
            const Pack<T> found = overlap_of(kind, T(beta), one, blocks[block], kAllLanes, T(-1),
                                             [&](Lanes) { return aspect - aspects[block]; });
            const std::size_t first = std::size_t{block} * kLanes;
            if (first + kLanes <= columns) found.store(out + first);
            else
                for (u32 lane = 0; first + lane < columns; ++lane) out[first + lane] = found[lane];
        }
    }
}

}  // namespace boxsieve::BOXSIEVE_ISA
