// What the boxes around a box say about it. Only the features that are asked for are worked out.
#pragma once

#include "check.hpp"
#include "classes.hpp"
#include "field.hpp"
#include "shapes.hpp"
#include "votes.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// `Shape` is of doubles. The pictures give the other columns; `current` has at least one box.
template <class Shape>
class Neighbourhoods {
public:
    Neighbourhoods(Arena& arena, const Shape* boxes, const Picture<double>& current,
                   const Shape* candidate_boxes, const Picture<double>& candidates)
        : table(arena, current.count),
          arena_(arena),
          boxes_(boxes),
          candidate_boxes_(candidate_boxes),
          current_(current),
          candidates_(candidates),
          ours_(arena, current.labels, current.count, first_rows(arena, current.count), current.count),
          theirs_(arena, candidates.labels, candidates.count, first_rows(arena, candidates.count),
                  candidates.count),
          places_(arena.take<Place>(current.count)),
          best_(u32(std::max_element(current.scores, current.scores + current.count) - current.scores)) {
        for (u32 row = 0; row < current.count; ++row) places_[row] = Place::of(boxes[row]);
    }

    // The search for the closest pair may stop above `close_enough`.
    __attribute__((noinline)) void describe(FeatureSet wanted, double close_enough) {
        if (wanted & set_of(Feature::closest_pair))
            table.fill(Feature::closest_pair, closest_pair(close_enough));
        if (wanted & set_of(Feature::lowest_score)) {
            double lowest = kInfinity<double>;
            for (u32 row = 0; row < candidates_.count; ++row)
                lowest = std::min(lowest, candidates_.scores[row]);
            table.fill(Feature::lowest_score, lowest);
        }
        const auto each_row = [&](Feature feature, auto value_of) {
            if (!(wanted & set_of(feature))) return;
            double* column = table[feature];
#pragma GCC unroll 1
            for (u32 row = 0; row < current_.count; ++row) column[row] = value_of(row);
        };
        if (wanted & kLayoutFeatures) lay_out();
        if (wanted & kVoteFeatures) describe_support(wanted);
        if (wanted & set_of(Feature::overlap, Feature::rival)) describe_competition();
        if (wanted & set_of(Feature::score, Feature::relative_score)) describe_scores();
        each_row(Feature::aspect,
                 [&](u32 row) { return std::log(places_[row].solid_width() / places_[row].solid_height()); });
        each_row(Feature::edge,
                 [&](u32 row) { return gap_to_edge(boxes_[row].tight_bounds(), width(), current_.height); });
        const bool tiled = current_.tiles && candidates_.tiles && wanted & set_of(Feature::cut);
        const Box<double> picture = tiled ? picture_bounds(candidates_) : Box<double>{};
        each_row(Feature::cut, [&](u32 row) {
            if (!tiled) return 0.0;
            return __builtin_popcount(cut_sides(boxes_[row].tight_bounds(),
                                                Box<double>::at(current_.tiles, row), picture, kEdgeMargin)) /
                   4.0;
        });
    }

    const FeatureTable table;

private:
    using Packed = BlockOf<Shape>;
    static constexpr bool kRotated = Shape::kGeometry == Geometry::rotated;
    static constexpr u32 kLeaders = 16;

    // A tree pays only if it is asked often enough.
    static u32 scan_limit(u32 queries) { return queries < 8 ? ~0u : 48; }
    double width() const {
        return current_.width > 0 ? current_.width : std::numeric_limits<double>::quiet_NaN();
    }

    void lay_out() {
        if (std::exchange(laid_out_, true)) return;
        describe_layout(arena_, table, places_, current_.scores, current_.scores[best_], width(),
                        current_.height);
    }

    // None, if the tuner describes boxes that aren't from these candidates.
    const ClassRows* candidates_of(std::int64_t label) const {
        const ClassRows* found =
            std::lower_bound(theirs_.begin(), theirs_.end(), label,
                             [](const ClassRows& one, std::int64_t wanted) { return one.label < wanted; });
        return found != theirs_.end() && found->label == label ? found : nullptr;
    }

    void describe_scores() {
        double *own = table[Feature::score], *relative = table[Feature::relative_score];
        for (const ClassRows& one : ours_) {
            double best = 0;
            for (const u32* row = one.rows; row < one.rows + one.count; ++row)
                best = std::max(best, current_.scores[*row]);
            const double log_best = std::log(best + 1e-3);
            for (const u32* row = one.rows; row < one.rows + one.count; ++row)
                relative[*row] =
                    (own[*row] = std::log(std::max(current_.scores[*row], 0.0) + 1e-3)) - log_best;
        }
    }

    // From the candidates of a box's class, as they were before any stage.
    __attribute__((noinline)) void describe_support(FeatureSet wanted) {
        for (const ClassRows& one : ours_) {
            const ClassRows* others = candidates_of(one.label);
            Arena::Scope scope(arena_);
            Ballot ballot(arena_, others ? packs_for(others->count) : 0);
            if (others) collect_votes(one, *others, ballot);
            else
                for (u32 i = 0; i < one.count; ++i)
                    ballot.count<kRotated>(table, one.rows[i], places_[one.rows[i]], 0, 1, 0);
        }
        Ballot::finish_votes(table, wanted);
    }

    void collect_votes(const ClassRows& one, const ClassRows& others, Ballot& ballot) {
        Field<Shape> field(arena_, candidate_boxes_, others.rows, others.count, scan_limit(one.count));
        const Doubles* scores = field.gather(arena_, candidates_.scores);
        Voters* voters = arena_.take<Voters>(field.block_count());
        for (u32 block = 0; block < field.block_count(); ++block) {
            const Packed& b = field.block(block);
            Voters& v = voters[block];
            v.x = b.centre_x(), v.y = b.centre_y(), v.width = b.width(), v.height = b.height();
            v.score = max(scores[block], 0.0);
            if constexpr (kRotated) v.angle = b.radians;
        }
        for (const u32* row = one.rows; row < one.rows + one.count; ++row) {
            const Shape& box = boxes_[*row];
            touching(
                field, box, [&](u32 block, Doubles shared, Doubles either) __attribute__((always_inline)) {
                    ballot.add(voters[block], shared / either, (shared > 0.0).lanes());
                });
            if constexpr (kRotated)
                ballot.count<true>(table, *row, places_[*row], box.radians, box.cos, box.sin);
            else ballot.count<false>(table, *row, places_[*row], 0, 1, 0);
        }
    }

    // From the other current boxes. Each box tells those around it, which saves a search across lanes.
    __attribute__((noinline)) void describe_competition() {
        struct Told {
            Doubles overlap, covered, covers, rival;
        };
        Arena::Scope scope(arena_);
        const u32 count = current_.count;
        double* class_of = arena_.take<double>(count);
        for (const ClassRows& one : ours_)
            for (u32 i = 0; i < one.count; ++i) class_of[one.rows[i]] = double(&one - ours_.begin());
        const bool has_rivals = ours_.end() - ours_.begin() > 1;
        Field<Shape> field(arena_, boxes_, first_rows(arena_, count), count, scan_limit(count), 0,
                           Order::ignored);
        const Doubles *scores = field.gather(arena_, current_.scores),
                      *kinds = field.gather(arena_, class_of);
        Told* told = arena_.zeros<Told>(field.block_count());
        for (u32 slot = 0; slot < count; ++slot) {
            const u32 row = field.row(slot);
            const double score = current_.scores[row], area = std::max(boxes_[row].area(), kLeastArea);
            if (!(score > 0)) continue;
            touching(
                field,
                boxes_[row], [&](u32 block, Doubles shared, Doubles either) __attribute__((always_inline)) {
                    const Doubles behind = score - max(scores[block], 0.0);
                    const Mask<double> same = kinds[block] == class_of[row], near = shared > 0.0;
                    const Lanes led = (same & near & (behind > 0.0)).lanes();
                    if (!led && !(has_rivals && near.lanes() & ~same.lanes())) return;
                    const Doubles u = shared / either;
                    Told& t = told[block];
                    t.rival = max(t.rival, where(same, 0.0, u * score));
                    if (!led) return;
                    const Doubles lead =
                        where(Mask<double>::of(led), min(behind * 4.0 / (score + 1e-6), 1.0), 0.0);
                    const Doubles weighted = shared * lead * score;
                    t.overlap = max(t.overlap, u * lead), t.covered = max(t.covered, weighted);
                    t.covers = max(t.covers, weighted / area);
                });
        }
        for (u32 block = 0; block < field.block_count(); ++block) {
            const Told& t = told[block];
            const Doubles covered = t.covered / max(field.block(block).area, kLeastArea);
            each_bit(field.live(block), [&](u32 lane) {
                const u32 row = field.row(block, lane);
                table[Feature::overlap][row] = t.overlap[lane], table[Feature::covered][row] = covered[lane];
                table[Feature::covers][row] = t.covers[lane], table[Feature::rival][row] = t.rival[lane];
            });
        }
    }

    // The highest IoU of one of the best candidates with another. An earlier NMS caps it.
    __attribute__((noinline)) double closest_pair(double close_enough) {
        const ClassRows* own = candidates_of(current_.labels ? current_.labels[best_] : 0);
        if (!own) return 0;
        Field<Shape> field(arena_, candidate_boxes_, own->rows, own->count, ~0u);
        double* waiting = reinterpret_cast<double*>(field.gather(arena_, candidates_.scores));
        double closest = 0;
        for (u32 left = std::min(kLeaders, own->count); left && !(closest > close_enough); --left) {
            const u32 leader = u32(std::max_element(waiting, waiting + own->count) - waiting);
            waiting[leader] = -kInfinity<double>;
            field.remove(leader);  // its pairs with later leaders are met now
            Doubles highest = 0.0;
            touching(
                field,
                field.box(leader), [&](u32, Doubles shared, Doubles either) __attribute__((always_inline)) {
                    highest = max(highest, shared / either);
                });
            closest = std::max(closest, highest.largest());
        }
        return closest;
    }

    // Calls see(block, intersections, unions) for the blocks near this box. Dead lanes share nothing.
    template <class See>
    BOXSIEVE_INLINE void touching(Field<Shape>& field, const Shape& box, See&& see) {
        if (!(box.area() > 0)) return;
        arena_.spend(kQueryCost);
        const Packed own = Packed::filled_with(box);
        field.visit(
            box.bounds(), [&](u32 block, Lanes lanes) __attribute__((always_inline)) {
                const Packed& others = field.block(block);
                const Doubles shared =
                    where(Mask<double>::of(lanes), intersection(own, others, lanes, 0.0), 0.0);
                see(block, shared, own.area + others.area - shared);
                return Lanes{0};
            });
    }

    Arena& arena_;
    const Shape *boxes_, *candidate_boxes_;
    const Picture<double> current_, candidates_;
    const ByClass ours_, theirs_;
    Place* places_;
    u32 best_;
    bool laid_out_ = false;
};

// Every feature of every box, each feature `stride` after the last.
inline bool describe_boxes(Geometry geometry, const Picture<double>& current,
                           const Picture<double>& candidates, double* features, std::size_t stride) {
    if (!shapes_are_sound(geometry, current) || !shapes_are_sound(geometry, candidates)) return false;
    if (!current.count) return true;
    if (geometry == Geometry::mask && candidates.count)
        check_alike(*candidates.masks, *current.masks, "a detection");
    Arena& arena = Arena::of_this_thread();
    Arena::Scope scope(arena);
    with_shape<double>(geometry, [&](auto shape) {
        using Shape = decltype(shape);
        Neighbourhoods<Shape> around(arena, Shape::read(arena, current), current,
                                     Shape::read(arena, candidates), candidates);
        around.describe(~FeatureSet{0}, 1);
        for (std::size_t feature = 0; feature < kFeatures; ++feature)
            std::copy_n(around.table[Feature(feature)], current.count, features + feature * stride);
    });
    return true;
}

}  // namespace boxsieve::BOXSIEVE_ISA
