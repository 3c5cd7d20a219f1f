// The overlap of every shape of one list with every shape of another.
#pragma once

#include "check.hpp"
#include "classes.hpp"
#include "field.hpp"
#include "shapes.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class Shape, class T>
void overlaps_of_all_pairs(Arena& arena, const Shape* a, u32 rows, const Shape* b, u32 columns, Overlap kind,
                           T beta, T* out) {
    const u32 block_count = packs_for(columns);
    auto* blocks = arena.take<BlockOf<Shape>>(block_count);
    fill_blocks(blocks, b, first_rows(arena, columns), columns);
    Pack<T>* aspects = arena.zeros<Pack<T>>(block_count);
    if (kind == Overlap::ciou)
        for (u32 row = 0; row < columns; ++row) aspects[row / kLanes][row % kLanes] = aspect_angle(b[row]);

    for (u32 row = 0; row < rows; ++row, out += columns) {
        arena.spend(Shape::kGeometry == Geometry::mask ? columns * kLanes : columns / kLanes + 1);
        const auto one = BlockOf<Shape>::filled_with(a[row]);
        const T aspect = kind == Overlap::ciou ? aspect_angle(a[row]) : 0;
        for (u32 block = 0; block < block_count; ++block) {
            const u32 first = block * kLanes;
            const Pack<T> found = overlap_of(kind, beta, one, blocks[block], first_lanes(columns - first),
                                             T(-1), [&](Lanes) { return aspect - aspects[block]; });
            if (first + kLanes <= columns) found.store(out + first);
            else
                for (u32 lane = 0; first + lane < columns; ++lane) out[first + lane] = found[lane];
        }
    }
}

// For overlaps that are 0 between shapes that lie apart. In spatial order, few blocks need exact work.
template <class Shape, class T>
void overlaps_of_near_pairs(Arena& arena, const Shape* a, u32 rows, const Shape* b, u32 columns, Overlap kind,
                            T* out) {
    Field<Shape> field(arena, b, first_rows(arena, columns), columns, kLanes, 0, Order::ignored);
    for (u32 row = 0; row < rows; ++row, out += columns) {
        std::fill_n(out, columns, T(0));
        const auto one = BlockOf<Shape>::filled_with(a[row]);
        field.visit(
            a[row].bounds(), [&](u32 block, Lanes lanes) __attribute__((always_inline)) {
                const auto& others = field.block(block);
                const Pack<T> shared = intersection(one, others, lanes, T(0));
                const Pack<T> found = kind == Overlap::ios ? ratio(shared, min(one.area, others.area))
                                                           : ratio(shared, one.area + others.area - shared);
                each_bit(lanes & (found > T(0)).lanes(),
                         [&](u32 lane) { out[field.row(block, lane)] = found[lane]; });
                return Lanes{0};
            });
    }
}

template <class T>
bool pairwise_overlaps(Geometry geometry, const Picture<T>& first, const Picture<T>& second, Overlap kind,
                       double beta, T* out) {
    if (!shapes_are_sound(geometry, first) || !shapes_are_sound(geometry, second)) return false;
    if (!first.count || !second.count) return true;
    if (geometry == Geometry::mask) check_alike(first.masks[0], second.masks[0], "the masks of b");
    Arena& arena = Arena::of_this_thread();
    Arena::Scope scope(arena);
    with_shape<T>(geometry, [&](auto shape) {
        using Shape = decltype(shape);
        const Shape *a = Shape::read(arena, first), *b = Shape::read(arena, second);
        if constexpr (Shape::kGeometry == Geometry::rotated)
            if ((kind == Overlap::iou || kind == Overlap::ios) && first.count >= kLanes)
                return overlaps_of_near_pairs(arena, a, first.count, b, second.count, kind, out);
        overlaps_of_all_pairs(arena, a, first.count, b, second.count, kind, T(beta), out);
    });
    return true;
}

}  // namespace boxsieve::BOXSIEVE_ISA
