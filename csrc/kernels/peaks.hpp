// Hard NMS for huge pictures, in the order of space instead of scores, so that the work stays in
// the cache. A live box that no better live box overlaps too much is a peak. Greedy NMS would keep
// it and drop what it overlaps, so that can be done at once.
#pragma once

#include "field.hpp"
#include "scene.hpp"

namespace boxsieve::BOXSIEVE_ISA {

constexpr u32 kPeaksFrom = 8192;

// For thresholds of 0 or more.
template <class T, bool PlainIou>
class PeakSearch {
public:
    PeakSearch(Scene<Box<T>>& scene, const u32* rows, u32 count, const OverlapTest<Box<T>>& test,
               std::uint8_t* kept)
        : arena_(scene.arena),
          field_(scene.arena, scene.boxes, rows, count, 0, 0, Order::ignored),
          test_(test),
          kept_(kept),
          scores_(field_.gather(scene.arena, scene.scores)),
          waiting_(scene.arena.template take<u32>(count)),
          around_(scene.arena.template take<Hit>(field_.block_count())),
          elsewhere_(scene.arena.template take<Hit>(field_.block_count())) {}

    void run() {
        for (u32 block = 0; block < field_.block_count(); ++block) {
            if (!field_.live(block)) continue;
            arena_.spend(4 * kQueryCost);
            // One look into the tree serves all the boxes of a block.
            Hit* end = find_blocks(reach_of(block), around_);
            const bool compact = end - around_ <= kCompact;
            while (const Lanes live = field_.live(block)) {
                const Hit own{block, live};
                const T best = where(Mask<T>::of(live), scores_[block], -kInfinity<T>).largest();
                const u32 slot = first_with(best, &own, &own + 1);
                const u32 better = compact ? keep_if_peak(slot, around_, end) : slot;
                if (better != kNobody) climb_from(better);
            }
        }
    }

private:
    struct Hit {
        u32 block;
        Lanes lanes;
    };
    static constexpr u32 kNobody = ~0u;
    static constexpr int kCompact = 24;

    BOXSIEVE_INLINE Box<T> reach_of(u32 index) const {
        const Block<T> reach = test_.reach(field_.block(index));
        const Mask<T> live =
            Mask<T>::of(test_.threshold() < 1 ? field_.live(index) : 0) & (reach.area > T(0));
        return {
            where(live, reach.x1, kInfinity<T>).smallest(), where(live, reach.y1, kInfinity<T>).smallest(),
            where(live, reach.x2, -kInfinity<T>).largest(), where(live, reach.y2, -kInfinity<T>).largest()};
    }

    BOXSIEVE_INLINE Hit* find_blocks(Box<T> reach, Hit* end) {
        field_.visit(
            reach, [&](u32 block, Lanes lanes) __attribute__((always_inline)) {
                end->block = block;
                end += lanes != 0;
                return Lanes{0};
            });
        return end;
    }

    // Of the hits that have this score, the slot of the lowest row.
    BOXSIEVE_INLINE u32 first_with(T score, const Hit* hit, const Hit* end) const {
        u32 slot = kNobody;
        for (; hit != end; ++hit)
            each_bit(hit->lanes & (scores_[hit->block] == score).lanes(), [&](u32 lane) {
                if (slot == kNobody || field_.row(hit->block, lane) < field_.row(slot))
                    slot = hit->block * kLanes + lane;
            });
        return slot;
    }

    // Returns the best box that overlaps this one too much and beats it, or kNobody after keeping it.
    BOXSIEVE_INLINE u32 keep_if_peak(u32 slot, Hit* hits, Hit* end) {
        const Box<T> box = field_.box(slot);
        if (test_.can_pass(box)) {
            const Block<T> candidate = Block<T>::filled_with(box);
            const Pack<T> score = scores_[slot / kLanes][slot % kLanes], threshold = test_.threshold();
            Pack<T> best = score;
            u32 as_good = 0;  // it meets itself too
            for (Hit* hit = hits; hit != end; ++hit) {
                const u32 block = hit->block;
                const Lanes live = field_.live(block);
                const Pack<T> overlaps = PlainIou ? iou_with_solid(candidate, field_.block(block), live, T(0))
                                                  : test_.overlaps(candidate, field_.block(block), live);
                const Mask<T> near = Mask<T>::of(live) & (overlaps > threshold);
                best = where(near, max(best, scores_[block]), best);
                as_good += __builtin_popcount((near & (scores_[block] >= score)).lanes());
                hit->lanes = near.lanes();
                field_.remove(block, hit->lanes);  // undone below, but most boxes tried are peaks
            }
            if (as_good > 1)
                if (const u32 better = first_with(best.largest(), hits, end); better != slot) {
                    for (const Hit* hit = hits; hit != end; ++hit) field_.restore(hit->block, hit->lanes);
                    return better;
                }
        }
        field_.remove(slot);
        kept_[field_.row(slot)] = 1;
        return kNobody;
    }

    // Each waiting box is beaten by the one after it.
    void climb_from(u32 start) {
        waiting_[0] = start;
        for (u32 depth = 1; depth;) {
            arena_.spend(kQueryCost);
            const u32 slot = waiting_[depth - 1];
            u32 better = kNobody;
            if (field_.is_live(slot)) {
                const Box<T> box = field_.box(slot);
                better = keep_if_peak(
                    slot, elsewhere_,
                    test_.can_pass(box) ? find_blocks(test_.reach(box), elsewhere_) : elsewhere_);
            }
            if (better == kNobody) --depth;
            else waiting_[depth++] = better;
        }
    }

    Arena& arena_;
    Field<Box<T>> field_;
    const OverlapTest<Box<T>> test_;
    std::uint8_t* kept_;
    const Pack<T>* scores_;
    u32* waiting_;
    Hit *around_, *elsewhere_;
};

}  // namespace boxsieve::BOXSIEVE_ISA
