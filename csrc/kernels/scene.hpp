// One picture's candidates on their way through a program.
#pragma once

#include "../core.hpp"
#include "block.hpp"
#include "classes.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// What became of each input row. Absent unless an explanation is wanted.
template <class T>
struct Trace {
    std::int64_t *stage, *by, *part_of;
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

template <class Shape>
class Candidates;

template <class Shape, class T = NumberOf<Shape>>
class Scene {
public:
    Scene(Arena& arena, const Picture<T>& input, const Shape* candidates, Trace<T>* trace)
        : arena(arena),
          input(input),
          trace(trace),
          candidates(candidates),
          boxes(candidates),
          scores(input.scores),
          rows(first_rows(arena, input.count)),
          count(input.count) {}

    Arena& arena;
    const Picture<T>& input;
    Trace<T>* trace;
    const Shape* candidates;  // as they were given
    const Shape* boxes;       // as they are now, by input row
    const T* scores;
    u32* rows;  // those still there: ascending, or best first after rank()
    u32 count;
    Candidates<typename Shape::Wide>* indexed_candidates = nullptr;  // from the first fitted step on

    std::int64_t label(u32 row) const { return input.labels ? input.labels[row] : 0; }

    // Private copies, made on first use. Ask before opening a scope in the arena.
    Shape* edit_boxes() {
        if (!own_boxes_) boxes = own_boxes_ = arena.copy(boxes, input.count);
        return own_boxes_;
    }
    // A step that writes scores ends with keep_rescored, or begins with order_by_row.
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
    __attribute__((noinline)) void keep_rescored(const std::uint8_t* marked) {
        u32 *list = rows, kept = 0;
        for (u32 row = 0, end = input.count; row < end; ++row) {
            list[kept] = row;
            kept += marked[row];
        }
        count = kept;
        ranked_ = false;
    }

    __attribute__((noinline)) void order_by_row() {
        ranked_ = false;
        if (std::is_sorted(rows, rows + count)) return;
        Arena::Scope scope(arena);
        std::uint8_t* present = no_rows();
        for (u32 i = 0; i < count; ++i) present[rows[i]] = 1;
        keep_rescored(present);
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

    __attribute__((noinline)) void rank() {
        if (std::exchange(ranked_, true)) return;
        const T* current = scores;
        if (count < input.count) return void(sort_by_score(rows, count));
        Arena::Scope scope(arena);
        auto* keys = arena.take<decltype(falling_key(T()))>(count);
        for (u32 row = 0, end = count; row < end; ++row) keys[row] = falling_key(current[row]);
        order_by(arena, keys, count, rows);
    }

    // Lasts as long as the caller's scope in the arena.
    __attribute__((noinline)) const u32* ranked_copy(const u32* some, u32 length) {
        return sort_by_score(arena.copy(some, length), length);
    }

    // Calls work(rows, count, label) for each class or group of classes, with its rows in their present
    // order.
    template <class Work>
    void each_class(const Step& step, Work&& work) {
        if (!count) return;
        Arena::Scope scope(arena);
        const std::int64_t* labels = step.across_classes ? nullptr : input.labels;
        if (labels && !step.class_groups.labels.empty()) {
            auto* groups = arena.take<std::int64_t>(input.count);
            for (u32 row = 0; row < input.count; ++row) groups[row] = step.class_groups.of(labels[row]);
            labels = groups;
        }
        for (const ClassRows& one : ByClass(arena, labels, input.count, rows, count))
            work(one.rows, one.count, labels ? one.label : label(rows[0]));
    }

private:
    u32* sort_by_score(u32* list, u32 length) {
        sort_ids(arena, list, length, [current = scores](u32 row) { return falling_key(current[row]); });
        return list;
    }

    Shape* own_boxes_ = nullptr;
    T* own_scores_ = nullptr;
    std::uint8_t* hidden_ = nullptr;
    bool ranked_ = false;
};

}  // namespace boxsieve::BOXSIEVE_ISA
