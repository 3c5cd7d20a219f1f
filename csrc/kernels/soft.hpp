// Soft-NMS. Settings: sigma, IoU threshold, score threshold. Option: the decay.
#pragma once

#include "exp.hpp"
#include "rowwise.hpp"
#include "tournament.hpp"

namespace boxsieve::BOXSIEVE_ISA {

constexpr u32 kDecayScanLimit = 64;  // a decay costs enough that the tree pays early

template <Decay Kind, class Shape, class T = NumberOf<Shape>>
void soften_class(Scene<Shape>& scene, const Step& step, const u32* rows, u32 count, std::int64_t label,
                  T* final_scores, std::uint8_t* kept) {
    if (count == 1) return void(kept[rows[0]] = 1);
    const T rate = gaussian_rate<T>(step.settings[0].of(label)), floor = T(step.settings[2].of(label));
    const OverlapTest<Shape> test(Overlap::iou, Kind == Decay::linear ? step.settings[1].of(label) : 0);
    Field<Shape> field(scene.arena, scene.boxes, rows, count, kDecayScanLimit, 0, Order::ignored);
    Pack<T>* scores = field.gather(scene.arena, scene.scores);
    const BlockOf<Shape>* blocks = &field.block(0);
    Trace<T>* trace = scene.trace;
    Tournament<Shape> tournament(scene.arena, field);
    for (u32 block = 0; block < field.block_count(); ++block)
        tournament.update(block, scores[block], field.live(block));

    auto* taken = scene.arena.template zeros<std::uint16_t>(field.block_count());
    const bool vast = Shape::kGeometry == Geometry::upright && field.is_vast();
    u32 last = 0, fetched[2] = {};
    for (u32 left = step.limit; left; --left) {
        const auto winner = tournament.best();
        if (winner.score < 0) break;
        if (left % kLanes == 0) scene.arena.spend(kLanes * kQueryCost);
        const u32 slot = winner.slot;
        if (vast) {
            // In two steps, as the tree has to arrive before it can name the blocks.
            field.prefetch_within(test.reach(field.box(fetched[left & 1])), scores);
            const u32 soon = fetched[left & 1] = tournament.leader_around(std::exchange(last, slot));
            field.prefetch_way_to(soon);
            tournament.prefetch_way_to(soon);
        }
        const u32 own = slot / kLanes;
        taken[own] |= 1u << slot % kLanes;
        field.remove(slot);
        const Shape box = field.box(slot);
        const bool decays = test.can_pass(box);
        // An upright box's own block is always within its reach, and so is entered anew below.
        if (!decays || Shape::kGeometry != Geometry::upright)
            tournament.update(own, scores[own], field.live(own));
        if (!decays) continue;
        const auto picked = BlockOf<Shape>::filled_with(box);
        field.visit(
            test.reach(box), [&](u32 block, Lanes lanes) __attribute__((always_inline)) {
                const Pack<T> u = iou_with_solid(picked, blocks[block], lanes, test.threshold());
                const Pack<T> factor = Kind == Decay::gaussian ? exp_of_negative(u * u * rate)
                                                               : where(u > test.threshold(), T(1) - u, T(1));
                const Pack<T> decayed = scores[block] * where(Mask<T>::of(lanes), factor, T(1));
                if (__builtin_expect(trace != nullptr, 0))
                    each_bit((scores[block] > decayed).lanes(), [&, u](u32 lane) {
                        trace->decayed(field.row(block, lane), field.row(slot), u[lane]);
                    });
                scores[block] = decayed;
                const Lanes staying = lanes & (decayed > floor).lanes();
                tournament.update(block, decayed, staying);
                return ~staying;
            });
    }
    for (u32 block = 0; block < field.block_count(); ++block)
        each_bit(trace ? first_lanes(count - block * kLanes) : taken[block], [&](u32 lane) {
            final_scores[field.row(block, lane)] = scores[block][lane];
            kept[field.row(block, lane)] = taken[block] >> lane & 1;
        });
}

template <class Shape, class T = NumberOf<Shape>>
void soft_nms(Scene<Shape>& scene, const Step& step) {
    T* scores = scene.edit_scores();
    Arena::Scope scope(scene.arena);
    std::uint8_t* kept = scene.no_rows();
    drop_low_scores(scene, step.settings[2]);
    const auto soften = Decay(step.option) == Decay::gaussian ? soften_class<Decay::gaussian, Shape>
                                                              : soften_class<Decay::linear, Shape>;
    scene.each_class(step, [&](const u32* rows, u32 count, std::int64_t label) {
        soften(scene, step, rows, count, label, scores, kept);
    });
    scene.keep_rescored(kept);
}

}  // namespace boxsieve::BOXSIEVE_ISA
