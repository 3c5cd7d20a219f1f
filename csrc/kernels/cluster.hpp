// Cluster-NMS without the matrix. Settings: IoU threshold, sigma, score threshold. Option: its forms.
#pragma once

#include "mean_box.hpp"
#include "soft.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// At the fixed point, the matrix has the rows of the boxes that hard NMS keeps, and zeros elsewhere.
// One greedy pass meets those rows in turn.
template <class Shape, class T = NumberOf<Shape>>
void cluster_class(Scene<Shape>& scene, const Step& step, const u32* rows, u32 count, std::int64_t label,
                   T* scores, Shape* means, std::uint8_t* kept) {
    constexpr T kMergedAbove = T(0.8), kDistancePower = T(0.6);
    const bool penalty = step.option & kScorePenalty;
    const T threshold = T(step.settings[0].of(label)), rate = gaussian_rate<T>(step.settings[1].of(label));
    const OverlapTest<Shape> test(Overlap::iou, penalty ? 0 : std::min(threshold, kMergedAbove));
    Field<Shape> field(scene.arena, scene.boxes, rows, count, kDecayScanLimit);
    Pack<T>* current = field.gather(scene.arena, scores);
    auto* suppressed = scene.arena.template zeros<std::uint16_t>(field.block_count());
    Trace<T>* trace = scene.trace;

    const auto decay = [&](const BlockOf<Shape>& head, u32 keeper, u32 block, Lanes lanes, Pack<T> u) {
        lanes &= (u > T(0)).lanes();
        Pack<T> factor = where(Mask<T>::of(lanes), exp_of_negative(u * u * rate), T(1));
        if (step.option & kDistance) {
            const Pack<T> distance = centre_distance(head, field.block(block));
            // A power below 1 only raises the distance, so these lanes are at 1 already.
            const Lanes open = lanes & ~(factor + distance >= T(1)).lanes();
            factor = where(Mask<T>::of(open), factor, T(1));
            each_bit(open, [&](u32 lane) {
                factor[lane] = std::min(T(1), factor[lane] + std::pow(distance[lane], kDistancePower));
            });
        }
        if (trace)
            each_bit((T(1) > factor).lanes(),
                     [&](u32 lane) { trace->decayed(field.row(block, lane), keeper, u[lane]); });
        current[block] = current[block] * factor;
    };

    field.each_live([&](u32 slot) {
        const Shape box = field.box(slot);
        if (suppressed[slot / kLanes] >> slot % kLanes & 1 || !test.can_pass(box)) return true;
        const u32 keeper = field.row(slot);
        const auto head = BlockOf<Shape>::filled_with(box);
        MeanBox<Shape> mean(box, scores[keeper]);
        field.visit(test.reach(box), [&](u32 block, Lanes lanes) {
            const Pack<T> u = iou_with_solid(head, field.block(block), lanes, test.threshold());
            const Lanes losing = lanes & (u > threshold).lanes() & ~suppressed[block];
            suppressed[block] |= losing;
            if (penalty) decay(head, keeper, block, lanes, u);
            else if (trace)
                each_bit(losing,
                         [&, u](u32 lane) { trace->dropped(field.row(block, lane), keeper, u[lane]); });
            if (means)
                each_bit(lanes & (u > kMergedAbove).lanes(), [&, u](u32 lane) {
                    mean.add(field.block(block).box(lane), double(scores[field.row(block, lane)]) * u[lane]);
                });
            return Lanes{0};
        });
        if (means) means[keeper] = mean.box();
        return true;
    });

    const T floor = T(step.settings[2].of(label));
    for (u32 slot = 0; slot < count; ++slot) {
        const u32 row = field.row(slot), block = slot / kLanes, lane = slot % kLanes;
        scores[row] = current[block][lane];
        kept[row] = penalty ? scores[row] > floor : !(suppressed[block] >> lane & 1);
    }
}

template <class Shape, class T = NumberOf<Shape>>
void cluster_nms(Scene<Shape>& scene, const Step& step) {
    T* scores = scene.edit_scores();
    Shape* means = step.option & kWeighted ? scene.edit_boxes() : nullptr;
    Arena::Scope scope(scene.arena);
    std::uint8_t* kept = scene.no_rows();
    drop_low_scores(scene, step.settings[2]);
    scene.rank();
    scene.each_class(step, [&](const u32* rows, u32 count, std::int64_t label) {
        cluster_class(scene, step, rows, count, label, scores, means, kept);
    });
    scene.keep_rescored(kept);
}

}  // namespace boxsieve::BOXSIEVE_ISA
