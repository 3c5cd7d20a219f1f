// Rows, grouped by their labels.
#pragma once

#include "sort.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// 0, 1, 2, ...
__attribute__((noinline)) inline u32* first_rows(Arena& arena, u32 count) {
    u32* rows = arena.take<u32>(count);
    for (u32 row = 0; row < count; ++row) rows[row] = row;
    return rows;
}

struct ClassRows {
    const u32* rows;
    u32 count;
    std::int64_t label;
};

// Lowest label first, each with its rows in their given order. It lasts as long as the caller's scope
// in the arena.
class ByClass {
public:
    // `rows` are some of the `labelled` ones. Without labels, they are all of class 0.
    __attribute__((noinline))
    ByClass(Arena& arena, const std::int64_t* labels, u32 labelled, const u32* rows, u32 count) {
        if (!count) return;
        std::int64_t least = labels ? labels[0] : 0, most = least;
        for (u32 row = 0; labels && row < labelled; ++row)
            least = std::min(least, labels[row]), most = std::max(most, labels[row]);
        const u64 span = u64(most) - u64(least);
        begin_ = end_ = arena.take<ClassRows>(std::min<u64>(span, count - 1) + 1);
        if (!span) {
            *end_++ = {rows, count, least};
            return;
        }
        u32* grouped = arena.take<u32>(count);
        const auto offset = [=](u32 row) { return u64(labels[row]) - u64(least); };
        if (span < kCountedClasses) {
            group_by_counting(arena, rows, count, grouped, least, u32(span) + 1, offset);
            return;
        }
        std::memcpy(grouped, rows, count * sizeof(u32));
        sort_ids(arena, grouped, count, offset);
        for (u32 begin = 0, end = 0; begin < count; begin = end) {
            while (end < count && labels[grouped[end]] == labels[grouped[begin]]) ++end;
            *end_++ = {grouped + begin, end - begin, labels[grouped[begin]]};
        }
    }

    const ClassRows* begin() const { return begin_; }
    const ClassRows* end() const { return end_; }

private:
    static constexpr u64 kCountedClasses = 2048;

    // The list is dealt with as four parts at once, each with its own counters, because with few classes
    // every count would wait for the one before it.
    template <class Offset>
    void group_by_counting(Arena& arena, const u32* rows, u32 count, u32* grouped, std::int64_t least,
                           u32 classes, Offset offset) {
        constexpr u32 kShares = 4;
        Arena::Scope scope(arena);
        u32* counters = arena.zeros<u32>(classes * kShares);
        auto* counter_of = arena.take<std::uint16_t>(count);
        const u32 length = count / kShares;
        const auto each_row = [=](auto&& visit) {
            for (u32 i = 0; i < length; ++i)
                for (u32 part = 0; part < kShares; ++part) visit(part * length + i, part);
            for (u32 i = kShares * length; i < count; ++i) visit(i, kShares - 1);
        };
        each_row([=](u32 i, u32 part) {
            ++counters[counter_of[i] = std::uint16_t(offset(rows[i]) * kShares + part)];
        });
        for (u32 index = 0, sum = 0; index < classes; ++index) {
            const u32 begin = sum;
            for (u32 part = 0; part < kShares; ++part)
                sum += std::exchange(counters[index * kShares + part], sum);
            if (sum > begin) *end_++ = {grouped + begin, sum - begin, least + index};
        }
        each_row([=](u32 i, u32) { grouped[counters[counter_of[i]]++] = rows[i]; });
    }

    ClassRows *begin_ = nullptr, *end_ = nullptr;
};

}  // namespace boxsieve::BOXSIEVE_ISA
