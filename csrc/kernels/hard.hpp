// Greedy suppression by any overlap, and Weighted-NMS.
// Settings: threshold, beta. Option: the overlap.
#pragma once

#include "crowding.hpp"
#include "field.hpp"
#include "mean_box.hpp"
#include "peaks.hpp"
#include "scene.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// The common case has a loop of its own, with nothing in it but the test.
template <bool BySize, class Shape, class T = NumberOf<Shape>>
void keep_by_iou(Field<Shape>& field, const OverlapTest<Shape> test, u32 limit, std::uint8_t* kept) {
    const BlockOf<Shape>* blocks = &field.block(0);
    const Pack<T> threshold = test.threshold();
    field.each_live([&](u32 slot) __attribute__((always_inline)) {
        const Shape box = field.box(slot);
        kept[field.row(slot)] = 1;
        if (test.can_pass(box)) {
            const auto keeper = BlockOf<Shape>::filled_with(box);
            const auto among = [&](const BlockOf<Shape>& others, Lanes lanes) __attribute__((always_inline)) {
                return (iou_with_solid(keeper, others, lanes, test.threshold()) > threshold).lanes();
            };
            const auto too_close = [&](u32 block, Lanes lanes) __attribute__((always_inline)) {
                return among(blocks[block], lanes);
            };
            const auto may = [&](const Block<T>& others) {
                return may_pass_by_bounds<T>(keeper, others, test.threshold());
            };
            if constexpr (BySize) field.visit(Lookalikes<T>{keeper, test.threshold()}, too_close);
            else if constexpr (Shape::kGeometry != Geometry::rotated) field.visit(test.reach(box), too_close);
            else if (field.has_tree()) field.visit(test.reach(box), too_close);
            else field.sift(test.reach(box), may, among);
        }
        return --limit > 0;
    });
}

// Calls dropped(block, lanes, overlaps) for the live boxes that `box` overlaps too much.
template <class Shape, class Dropped, class T = NumberOf<Shape>>
BOXSIEVE_INLINE void suppress_around(Field<Shape>& field, const OverlapTest<Shape>& test, const Shape& box,
                                     Dropped&& dropped) {
    if (!test.can_pass(box)) return;
    const auto keeper = BlockOf<Shape>::filled_with(box);
    field.visit(
        test.reach(box), [&](u32 block, Lanes lanes) __attribute__((always_inline)) {
            const Pack<T> overlaps = test.overlaps(keeper, field.block(block), lanes);
            lanes &= (overlaps > test.threshold()).lanes();
            dropped(block, lanes, overlaps);
            return lanes;
        });
}

// `rows` are best first.
template <bool Weighted, class Shape, class T = NumberOf<Shape>>
__attribute__((noinline)) void suppress_class(Scene<Shape>& scene, const u32* rows, u32 count,
                                              const OverlapTest<Shape> test, u32 limit, std::uint8_t* kept,
                                              Shape* means) {
    if (count == 1) return void(kept[rows[0]] = 1);
    Trace<T>* trace = scene.trace;
    const bool plain = !Weighted && !trace && test.is_iou();
    // Sums follow the order of the blocks, which must not depend on the instruction set.
    const u32 scan_limit = Weighted ? 128 : kScanLimit<T> / (plain ? 1 : 4);
    const bool by_size = plain && is_crowded(scene.arena, scene.boxes, rows, count);
    Field<Shape> field(scene.arena, scene.boxes, rows, count, scan_limit, test.growth(), Order::followed,
                       by_size);
    if constexpr (!Weighted && Shape::kGeometry == Geometry::upright)
        if (by_size) return keep_by_iou<true>(field, test, limit, kept);
    if (plain) return keep_by_iou<false>(field, test, limit, kept);
    field.each_live([&](u32 slot) {
        const u32 keeper = field.row(slot);
        MeanBox<Shape> mean(field.box(slot), scene.scores[keeper]);
        suppress_around(field, test, field.box(slot), [&](u32 block, Lanes lanes, const Pack<T>& overlaps) {
            if (!Weighted && !trace) return;
            each_bit(lanes, [&](u32 lane) {
                const u32 row = field.row(block, lane);
                if (Weighted)
                    mean.add(field.block(block).box(lane), double(scene.scores[row]) * overlaps[lane]);
                if (trace) trace->dropped(row, keeper, overlaps[lane]);
            });
        });
        if (Weighted) means[keeper] = mean.box();
        kept[keeper] = 1;
        return --limit > 0;
    });
}

template <bool Weighted, class Shape, class T = NumberOf<Shape>>
void hard_nms(Scene<Shape>& scene, const Step& step) {
    Shape* means = Weighted ? scene.edit_boxes() : nullptr;
    Arena::Scope scope(scene.arena);
    std::uint8_t* kept = scene.no_rows();
    // Peaks find the same boxes, but not in turn, and not which keeper reaches a box first.
    constexpr bool kHasPeaks = !Weighted && std::is_same_v<Shape, Box<T>>;
    const bool by_peaks = kHasPeaks && !scene.trace && scene.count > kPeaksFrom &&
                          step.limit >= scene.count && !step.settings[0].has_negative();
    if (!by_peaks) scene.rank();
    scene.each_class(step, [&](const u32* rows, u32 count, std::int64_t label) {
        const OverlapTest<Shape> test(Overlap(step.option), step.settings[0].of(label),
                                      step.settings[1].of(label));
        Arena::Scope own(scene.arena);
        if constexpr (kHasPeaks)
            if (by_peaks) {
                if (count > kScanLimit<T> && !is_crowded(scene.arena, scene.boxes, rows, count))
                    return test.is_iou() ? PeakSearch<T, true>(scene, rows, count, test, kept).run()
                                         : PeakSearch<T, false>(scene, rows, count, test, kept).run();
                rows = scene.ranked_copy(rows, count);
            }
        suppress_class<Weighted>(scene, rows, count, test, step.limit, kept, means);
    });
    scene.keep(kept);
}

}  // namespace boxsieve::BOXSIEVE_ISA
