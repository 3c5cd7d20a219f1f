// Matrix NMS without the matrix. Settings: sigma, score threshold. Option: the decay.
#pragma once

#include "soft.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// When a box's turn comes, all better boxes have had theirs, so its own largest overlap is known.
// Apart boxes give factors of 1 or more, and the best box gives at most 1, so they can be skipped.
template <class Shape, class T = NumberOf<Shape>>
void matrix_nms(Scene<Shape>& scene, const Step& step) {
    T* scores = scene.edit_scores();
    Arena::Scope scope(scene.arena);
    std::uint8_t* kept = scene.no_rows();
    const bool gaussian = Decay(step.option) == Decay::gaussian;
    drop_low_scores(scene, step.settings[1]);
    scene.rank();
    scene.each_class(step, [&](const u32* rows, u32 count, std::int64_t label) {
        if (count == 1) return void(kept[rows[0]] = 1);
        Field<Shape> field(scene.arena, scene.boxes, rows, count, kDecayScanLimit);
        Pack<T>* largest = scene.arena.template zeros<Pack<T>>(field.block_count());
        // The least factor; for a Gaussian, the least of c^2 - u^2.
        Pack<T>* least = scene.arena.template take<Pack<T>>(field.block_count());
        for (u32 block = 0; block < field.block_count(); ++block) least[block] = T(gaussian ? 0 : 1);
        field.each_live([&](u32 slot) {
            const Shape box = field.box(slot);
            if (!(box.area() > 0)) return true;
            const T own = largest[slot / kLanes][slot % kLanes];
            const auto better = BlockOf<Shape>::filled_with(box);
            field.visit(box.bounds(), [&](u32 block, Lanes lanes) {
                const Mask<T> later = Mask<T>::of(lanes);
                const Pack<T> u = iou_with_solid(better, field.block(block), lanes, T(0));
                largest[block] = where(later, max(largest[block], u), largest[block]);
                if (!gaussian && own >= 1) return Lanes{0};  // a copy of a better box, which speaks for it
                const Pack<T> factor = gaussian ? own * own - u * u : (T(1) - u) / (1 - own);
                const Mask<T> lower = later & (least[block] > factor);
                least[block] = where(lower, factor, least[block]);
                if (scene.trace)
                    each_bit(lower.lanes(), [&, u](u32 lane) {
                        scene.trace->dropped(field.row(block, lane), field.row(slot), u[lane]);
                    });
                return Lanes{0};
            });
            return true;
        });
        const T rate = -gaussian_rate<T>(step.settings[0].of(label)), floor = T(step.settings[1].of(label));
        if (gaussian)
            for (u32 block = 0; block < field.block_count(); ++block)
                least[block] = exp_of_negative(least[block] * rate);
        for (u32 slot = 0; slot < count; ++slot)
            kept[field.row(slot)] = (scores[field.row(slot)] *= least[slot / kLanes][slot % kLanes]) > floor;
    });
    scene.keep_rescored(kept);
}

}  // namespace boxsieve::BOXSIEVE_ISA
