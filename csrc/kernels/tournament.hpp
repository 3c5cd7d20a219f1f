// Finds the best live score of a field while scores keep falling.
#pragma once

#include "field.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class Shape, class T = NumberOf<Shape>>
class Tournament {
public:
    static constexpr T kNone = -1;  // below every score that can be decayed

    struct Entry {
        T score;
        u32 slot;
    };

    Tournament(Arena& arena, const Field<Shape>& field) : field_(field) {
        for (u32 entries = field.block_count();; entries = (entries + kFanOut - 1) / kFanOut) {
            const u32 packs = packs_for(entries);
            Round& round = rounds_[height_++];
            round = {arena.take<T>(packs * kLanes), arena.take<u32>(entries), packs};
            Pack<T>(kNone).store(round.scores + (packs - 1) * kLanes);
            if (entries <= kFanOut) break;
        }
        stale_ = arena.take<u32>(field.block_count() + 1);
    }

    // Enters a block's scores anew.
    BOXSIEVE_INLINE void update(u32 block, Pack<T> scores, Lanes live) {
        scores = where(Mask<T>::of(live), scores, kNone);
        const T best = scores.largest();
        const Lanes winners = (scores == best).lanes() & live;
        u32 slot = block * kLanes + lowest_bit(winners | 1u << (kLanes - 1));
        if (__builtin_expect(winners & (winners - 1), 0))
            each_bit(winners, [&](u32 lane) { slot = earlier(slot, block * kLanes + lane); });
        rounds_[0].scores[block] = best;
        rounds_[0].slots[block] = slot;
        if (height_ > 1) mark(block / kFanOut, stale_count_);
    }

    // The score is kNone when no box is live.
    BOXSIEVE_INLINE Entry best() {
        for (int level = 1; level < height_; ++level) {
            u32 stale_above = 0;
            for (u32 i = 0; i < stale_count_; ++i) {
                const u32 group = stale_[i];
                const Entry entry = winner(rounds_[level - 1], group);
                rounds_[level].scores[group] = entry.score;
                rounds_[level].slots[group] = entry.slot;
                field_.prefetch_row(entry.slot);  // for ties
                mark(group / kFanOut, stale_above);
            }
            stale_count_ = stale_above;
        }
        stale_count_ = 0;
        return winner(rounds_[height_ - 1], 0);
    }

    // The best slot in the same part of the field as this one. It will win before long.
    u32 leader_around(u32 slot) const {
        u32 entry = slot / kLanes;
        for (int level = 1; level < height_; ++level) entry /= kFanOut;
        return rounds_[height_ - 1].slots[entry];
    }

    void prefetch_way_to(u32 slot) const {
        const u32 first = slot / kLanes / kFanOut * kFanOut;
        for (u32 entry = first; entry < first + kFanOut; entry += kLanes)
            __builtin_prefetch(rounds_[0].scores + entry), __builtin_prefetch(rounds_[0].slots + entry);
    }

private:
    struct Round {
        T* scores;
        u32* slots;
        u32 packs;
    };

    BOXSIEVE_INLINE void mark(u32 group, u32& count) {
        if (!count || stale_[count - 1] != group) stale_[count++] = group;
    }

    u32 earlier(u32 slot, u32 other) const { return field_.row(other) < field_.row(slot) ? other : slot; }

    BOXSIEVE_INLINE Entry winner(const Round& round, u32 group) const {
        const T* scores = round.scores + group * kFanOut;
        const u32* slots = round.slots + group * kFanOut;
        const u32 packs = std::min(kFanOut / kLanes, round.packs - group * (kFanOut / kLanes));
        Pack<T> all = Pack<T>::load(scores);
        for (u32 pack = 1; pack < packs; ++pack) all = max(all, Pack<T>::load(scores + pack * kLanes));
        const T best = all.largest();
        u64 winners = 0;
        for (u32 pack = 0; pack < packs; ++pack)
            winners |= u64((Pack<T>::load(scores + pack * kLanes) == best).lanes()) << (pack * kLanes);
        if (!(best > kNone) || !winners) return {kNone, 0};
        u32 slot = slots[lowest_bit(winners)];
        if (__builtin_expect((winners & (winners - 1)) != 0, 0))
            each_bit(winners, [&](u32 entry) { slot = earlier(slot, slots[entry]); });
        return {best, slot};
    }

    const Field<Shape>& field_;
    Round rounds_[kTallestTree];
    int height_ = 0;
    u32 *stale_, stale_count_ = 0;  // groups of the first round whose winner may have changed
};

}  // namespace boxsieve::BOXSIEVE_ISA
