// A picture's candidates as they were before any stage, indexed once for all its fitted steps.
#pragma once

#include "classes.hpp"
#include "field.hpp"
#include "votes.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// A tree pays only if it is asked often enough.
constexpr u32 scan_limit_for(u32 queries) { return queries < 8 ? ~0u : 48; }

// Calls see(block, intersections, unions) for the blocks near this box. Dead lanes share nothing.
template <class Shape, class See>
BOXSIEVE_INLINE void each_touching(Arena& arena, Field<Shape>& field, const Shape& box, See&& see) {
    if (!(box.area() > 0)) return;
    arena.spend(kQueryCost);
    const auto own = BlockOf<Shape>::filled_with(box);
    field.visit(
        box.bounds(), [&](u32 block, Lanes lanes) __attribute__((always_inline)) {
            const BlockOf<Shape>& others = field.block(block);
            const Doubles shared = where(Mask<double>::of(lanes), intersection(own, others, lanes, 0.0), 0.0);
            see(block, shared, own.area + others.area - shared);
            return Lanes{0};
        });
}

// `Shape` is of doubles. It lasts as long as the scope in the arena that it is made and prepared in.
template <class Shape>
class Candidates {
public:
    struct OfClass {
        Field<Shape>* field;
        Voters* voters;  // for each block
    };

    __attribute__((noinline)) Candidates(Arena& arena, const Shape* boxes, const Picture<double>& columns)
        : columns(columns),
          arena_(arena),
          boxes_(boxes),
          classes_(arena, columns.labels, columns.count, first_rows(arena, columns.count), columns.count),
          indexed_(arena.zeros<OfClass>(classes_.end() - classes_.begin())) {
        for (u32 row = 0; row < columns.count; ++row)
            lowest_score = std::min(lowest_score, columns.scores[row]);
    }

    // Indexes the classes that boxes will ask about. Sums follow the index, so it must be `steady` if they
    // are not to depend on how many boxes ask.
    __attribute__((noinline)) void prepare(const ByClass& asking, bool steady) {
        for (const ClassRows& one : asking) {
            const ClassRows* own = rows_of(one.label);
            if (own && !of(own).field)
                indexed_[own - classes_.begin()] = indexed(*own, steady ? ~0u : one.count);
        }
    }

    // None, if the tuner describes boxes that aren't from these candidates.
    const ClassRows* rows_of(std::int64_t label) const {
        const ClassRows* found =
            std::lower_bound(classes_.begin(), classes_.end(), label,
                             [](const ClassRows& one, std::int64_t wanted) { return one.label < wanted; });
        return found != classes_.end() && found->label == label ? found : nullptr;
    }
    const OfClass& of(const ClassRows* rows) const { return indexed_[rows - classes_.begin()]; }

    // The highest IoU of one of a class's best candidates with another. An earlier NMS caps it.
    __attribute__((noinline)) double closest_pair(std::int64_t label, double close_enough) {
        const ClassRows* own = rows_of(label);
        if (!own) return 0;
        Arena::Scope scope(arena_);
        Field<Shape>& field = *of(own).field;
        const u32 packs = field.block_count();
        Doubles* waiting = arena_.take<Doubles>(packs);
        double* by_rank = reinterpret_cast<double*>(waiting);
        waiting[packs - 1] = -kInfinity<double>;
        for (u32 rank = 0; rank < own->count; ++rank) by_rank[rank] = columns.scores[own->rows[rank]];
        double closest = 0;
        for (u32 left = std::min(kLeaders, own->count); left && !(closest > close_enough); --left) {
            const u32 rank = first_of_largest(waiting, packs), leader = field.slot_of_rank(rank);
            by_rank[rank] = -kInfinity<double>;
            Doubles highest = 0.0;
            each_touching(
                arena_, field, field.box(leader),
                [&](u32 block, Doubles shared, Doubles either) __attribute__((always_inline)) {
                    const auto itself = Mask<double>::of(Lanes(block == leader / kLanes) << leader % kLanes);
                    highest = where(itself, highest, max(highest, shared / either));
                });
            closest = std::max(closest, highest.largest());
        }
        return closest;
    }

    const Picture<double> columns;
    double lowest_score = kInfinity<double>;

private:
    static constexpr u32 kLeaders = 16;

    static u32 first_of_largest(const Doubles* values, u32 packs) {
        Doubles all = values[0];
        for (u32 pack = 1; pack < packs; ++pack) all = max(all, values[pack]);
        const double largest = all.largest();
        for (u32 pack = 0; pack < packs; ++pack)
            if (const Lanes found = (values[pack] == largest).lanes())
                return pack * kLanes + lowest_bit(found);
        return 0;
    }

    OfClass indexed(const ClassRows& own, u32 queries) {
        Field<Shape>* field =
            arena_.make<Field<Shape>>(arena_, boxes_, own.rows, own.count, scan_limit_for(queries));
        const Doubles* scores = field->gather(arena_, columns.scores);
        Voters* voters = arena_.take<Voters>(field->block_count());
        for (u32 block = 0; block < field->block_count(); ++block) {
            const BlockOf<Shape>& b = field->block(block);
            Voters& v = voters[block];
            v.x = b.centre_x(), v.y = b.centre_y(), v.width = b.width(), v.height = b.height();
            v.score = max(scores[block], 0.0);
            if constexpr (Shape::kGeometry == Geometry::rotated) v.angle = b.radians;
        }
        return {field, voters};
    }

    Arena& arena_;
    const Shape* boxes_;
    const ByClass classes_;
    OfClass* indexed_;
};

}  // namespace boxsieve::BOXSIEVE_ISA
