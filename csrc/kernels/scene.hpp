// One picture's candidates on their way through a program.
#pragma once

#include "../core.hpp"
#include "sort.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// What became of each input row. Absent unless an explanation is wanted.
template <class T>
struct Trace {
    std::int64_t *stage, *by;
    T* overlap;
    int current_stage;

    void dropped(u32 row, u32 cause, T with) {
        stage[row] = current_stage, by[row] = cause, overlap[row] = with;
    }
    // Of the boxes that lower a score in one stage, the most overlapping one is named.
    void decayed(u32 row, u32 cause, T with) {
        if (stage[row] != current_stage || with > overlap[row]) dropped(row, cause, with);
    }
};

template <class T>
class Scene {
public:
    Scene(Arena& arena, const Picture<T>& input, Trace<T>* trace)
        : arena(arena),
          input(input),
          trace(trace),
          boxes(input.boxes),
          scores(input.scores),
          rows(arena.take<u32>(input.count)),
          count(input.count) {
        u32* all = rows;
        for (u32 row = 0, end = count; row < end; ++row) all[row] = row;
    }

    Arena& arena;
    const Picture<T>& input;
    Trace<T>* trace;
    const T *boxes, *scores;  // as they are now, by input row
    u32* rows;                // those still there: ascending, or best first after rank()
    u32 count;

    std::int64_t label(u32 row) const { return input.labels ? input.labels[row] : 0; }

    // Private copies, made on first use. Ask before opening a scope in the arena.
    T* edit_boxes() {
        if (!own_boxes_) boxes = own_boxes_ = arena.copy(boxes, 4 * std::size_t{input.count});
        return own_boxes_;
    }
    // A step that writes scores ends with keep_rescored.
    T* edit_scores() {
        if (!own_scores_) scores = own_scores_ = arena.copy(scores, input.count);
        return own_scores_;
    }

    std::uint8_t* no_rows() { return arena.zeros<std::uint8_t>(input.count); }

    template <class Stays>
    void keep_if(Stays stays) {
        u32 *list = rows, kept = 0;
        for (u32 i = 0, end = count; i < end; ++i) {
            const u32 row = list[kept] = list[i];
            kept += stays(row);
        }
        count = kept;
    }

    void keep(const std::uint8_t* marked) {
        keep_if([marked](u32 row) { return marked[row]; });
    }

    // Goes back to ascending rows, so that the next ranking breaks ties by the caller's order.
    void keep_rescored(const std::uint8_t* marked) {
        u32 *list = rows, kept = 0;
        for (u32 row = 0, end = input.count; row < end; ++row) {
            list[kept] = row;
            kept += marked[row];
        }
        count = kept;
        ranked_ = false;
    }

    // Sets aside the boxes that aren't `visible`, until the next call. No scope may be open in the arena.
    template <class Visible>
    void show_only(Visible visible) {
        if (!hidden_) {
            hidden_ = no_rows();
        } else {
            for (u32 i = 0; i < count; ++i) hidden_[rows[i]] = 1;
            keep_rescored(hidden_);
        }
        keep_if([&](u32 row) { return !(hidden_[row] = !visible(row)); });
    }

    void rank() {
        if (std::exchange(ranked_, true)) return;
        const T* current = scores;
        if (count < input.count)
            return sort_ids(arena, rows, count, [=](u32 row) { return falling_key(current[row]); });
        Arena::Scope scope(arena);
        auto* keys = arena.take<decltype(falling_key(T()))>(count);
        for (u32 row = 0, end = count; row < end; ++row) keys[row] = falling_key(current[row]);
        order_by(arena, keys, count, rows);
    }

    // Calls work(rows, count, label) for each class or group of classes, with its rows in their present
    // order.
    template <class Work>
    void each_class(const Step& step, Work&& work) {
        if (!count) return;
        const std::int64_t* labels = input.labels;
        if (step.across_classes || !labels) return work(static_cast<const u32*>(rows), count, label(rows[0]));
        Arena::Scope scope(arena);
        if (!step.class_groups.labels.empty()) {
            auto* groups = arena.take<std::int64_t>(input.count);
            for (u32 row = 0; row < input.count; ++row) groups[row] = step.class_groups.of(labels[row]);
            labels = groups;
        }
        std::int64_t least = labels[0], most = least;
        for (u32 row = 0, end = input.count; row < end; ++row)
            least = std::min(least, labels[row]), most = std::max(most, labels[row]);
        if (least == most) return work(static_cast<const u32*>(rows), count, least);

        u32* grouped = arena.take<u32>(count);
        const auto offset = [=](u32 row) { return u64(labels[row]) - u64(least); };
        const u64 span = u64(most) - u64(least);
        if (span < kCountedClasses) {
            u32* ends = group_by_counting(grouped, u32(span) + 1, offset);
            for (u32 index = 0, begin = 0; index <= span; begin = ends[index++])
                if (ends[index] > begin)
                    work(static_cast<const u32*>(grouped + begin), ends[index] - begin, least + index);
            return;
        }
        std::memcpy(grouped, rows, count * sizeof(u32));
        sort_ids(arena, grouped, count, offset);
        for (u32 begin = 0, end = 0; begin < count; begin = end) {
            while (end < count && labels[grouped[end]] == labels[grouped[begin]]) ++end;
            work(static_cast<const u32*>(grouped + begin), end - begin, labels[grouped[begin]]);
        }
    }

private:
    static constexpr u64 kCountedClasses = 2048;

    // Returns where each class ends. The list is dealt with as four parts at once, each with its own
    // counters, because with few classes every count would wait for the one before it.
    template <class Offset>
    u32* group_by_counting(u32* grouped, u32 classes, Offset offset) {
        constexpr u32 kShares = 4;
        u32* ends = arena.take<u32>(classes);
        Arena::Scope scope(arena);
        u32* counters = arena.zeros<u32>(classes * kShares);
        auto* counter_of = arena.take<std::uint16_t>(count);
        const u32 *list = rows, total = count, length = total / kShares;
        const auto each_row = [=](auto&& visit) {
            for (u32 i = 0; i < length; ++i)
                for (u32 part = 0; part < kShares; ++part) visit(part * length + i, part);
            for (u32 i = kShares * length; i < total; ++i) visit(i, kShares - 1);
        };
        each_row([=](u32 i, u32 part) {
            ++counters[counter_of[i] = std::uint16_t(offset(list[i]) * kShares + part)];
        });
        for (u32 index = 0, sum = 0; index < classes * kShares; ++index) {
            const u32 rows_here = std::exchange(counters[index], sum);
            ends[index / kShares] = sum += rows_here;
        }
        each_row([=](u32 i, u32) { grouped[counters[counter_of[i]]++] = list[i]; });
        return ends;
    }

    T *own_boxes_ = nullptr, *own_scores_ = nullptr;
    std::uint8_t* hidden_ = nullptr;
    bool ranked_ = false;
};

}  // namespace boxsieve::BOXSIEVE_ISA
