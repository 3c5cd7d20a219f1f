// Weighted boxes fusion. Settings: IoU threshold. Numbers: the models' weights.
#pragma once

#include "field.hpp"
#include "mean_box.hpp"
#include "scene.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class Shape>
struct Fused {
    MeanBox<Shape> mean;
    u32 members, rank;
};

// A fused box lives in the slot of the box that founded it. `rows` are by falling weighted score.
template <class Shape, class Weigh, class T = NumberOf<Shape>>
Fused<Shape>* fuse_class(Scene<Shape>& scene, Field<Shape>& field, const u32* rows, u32 count,
                         double threshold, Weigh weigh) {
    const OverlapTest<Shape> test(Overlap::iou, threshold);
    Fused<Shape>* by_slot = scene.arena.template take<Fused<Shape>>(count);
    field.clear();
    for (u32 rank = 0; rank < count; ++rank) {
        scene.arena.spend(kQueryCost);
        const u32 slot = field.slot_of_rank(rank);
        const Shape box = field.box(slot);
        u32 target = slot;
        T most = test.threshold();
        if (test.can_pass(box)) {
            const auto joining = BlockOf<Shape>::filled_with(box);
            field.visit(test.reach(box), [&](u32 block, Lanes lanes) {
                if (!lanes) return Lanes{0};
                const Pack<T> u = iou_with_solid(joining, field.block(block), lanes, test.threshold());
                each_bit(lanes & (u > test.threshold()).lanes(), [&, u](u32 lane) {
                    const u32 other = block * kLanes + lane;
                    if (u[lane] > most || (u[lane] == most && by_slot[other].rank < by_slot[target].rank))
                        most = u[lane], target = other;
                });
                return Lanes{0};
            });
        }
        by_slot[slot] = {MeanBox<Shape>(box, weigh(rows[rank])), 0, rank};
        if (target != slot) {
            by_slot[target].mean.add(box, weigh(rows[rank]));
            if (scene.trace) scene.trace->dropped(rows[rank], field.row(target), most);
        }
        ++by_slot[target].members;
        field.put(target, by_slot[target].mean.box());
    }
    return by_slot;
}

template <class Shape, class T = NumberOf<Shape>>
void fuse_boxes(Scene<Shape>& scene, const Step& step) {
    T* scores = scene.edit_scores();
    Shape* boxes = scene.edit_boxes();
    Arena::Scope scope(scene.arena);
    double total_weight = 0, voters = 0;
    for (double weight : step.numbers) total_weight += weight, voters += weight > 0;
    const auto weight_of = [&](u32 row) {
        const u64 model = scene.input.models ? scene.input.models[row] : 0;
        return model < step.numbers.size() ? step.numbers[model] : 0;
    };
    const auto weigh = [&](u32 row) { return scores[row] * weight_of(row); };

    std::uint8_t* voting = scene.no_rows();
    for (u32 i = 0; i < scene.count; ++i) voting[scene.rows[i]] = weight_of(scene.rows[i]) > 0;
    scene.keep_rescored(voting);
    sort_ids(scene.arena, scene.rows, scene.count, [&](u32 row) { return falling_key(weigh(row)); });

    std::uint8_t* kept = scene.no_rows();
    scene.each_class(step, [&](const u32* rows, u32 count, std::int64_t label) {
        Field<Shape> field(scene.arena, boxes, rows, count, kScanLimit<T> / 4);
        const Fused<Shape>* by_slot =
            fuse_class(scene, field, rows, count, step.settings[0].of(label), weigh);
        for (u32 slot = 0; slot < count; ++slot) {
            const double members = by_slot[slot].members;
            if (!members) continue;
            const u32 row = field.row(slot);
            const double mean_score = by_slot[slot].mean.weight() / members;
            scores[row] = T(std::min(1.0, mean_score * std::min(members, voters) / total_weight));
            boxes[row] = field.box(slot);
            kept[row] = 1;
        }
    });
    scene.keep_rescored(kept);
}

}  // namespace boxsieve::BOXSIEVE_ISA
