// What the boxes around a box say about it. Only the features that are asked for are worked out.
#pragma once

#include "candidates.hpp"
#include "check.hpp"
#include "shapes.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// `Shape` is of doubles. `current` gives the other columns, and has at least one box. The candidates are
// prepared for its `classes`. A box with a score up to `faint` has no say in the features of a better one.
template <class Shape>
class Neighbourhoods {
public:
    Neighbourhoods(Arena& arena, const Shape* boxes, const Picture<double>& current, const ByClass& classes,
                   Candidates<Shape>& candidates, double faint = -kInfinity<double>)
        : table(arena, current.count),
          arena_(arena),
          boxes_(boxes),
          current_(current),
          ours_(classes),
          candidates_(candidates),
          faint_(faint),
          places_(arena.take<Place>(current.count)),
          best_(u32(std::max_element(current.scores, current.scores + current.count) - current.scores)) {
        for (u32 row = 0; row < current.count; ++row) places_[row] = Place::of(boxes[row]);
    }

    // The search for the closest pair may stop above `close_enough`.
    __attribute__((noinline)) void describe(FeatureSet wanted, double close_enough) {
        if (wanted & set_of(Feature::closest_pair))
            table.fill(Feature::closest_pair,
                       candidates_.closest_pair(current_.labels ? current_.labels[best_] : 0, close_enough));
        if (wanted & set_of(Feature::lowest_score))
            table.fill(Feature::lowest_score, candidates_.lowest_score);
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
        const bool tiled = current_.tiles && candidates_.columns.tiles && wanted & set_of(Feature::cut);
        const Box<double> picture = tiled ? picture_bounds(candidates_.columns) : Box<double>{};
        each_row(Feature::cut, [&](u32 row) {
            if (!tiled) return 0.0;
            return __builtin_popcount(cut_sides(boxes_[row].tight_bounds(),
                                                Box<double>::at(current_.tiles, row), picture, kEdgeMargin)) /
                   4.0;
        });
    }

    const FeatureTable table;

private:
    static constexpr bool kRotated = Shape::kGeometry == Geometry::rotated;

    double width() const {
        return current_.width > 0 ? current_.width : std::numeric_limits<double>::quiet_NaN();
    }

    void lay_out() {
        if (std::exchange(laid_out_, true)) return;
        describe_layout(arena_, table, places_, current_.scores, current_.scores[best_], faint_, width(),
                        current_.height);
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
            const ClassRows* others = candidates_.rows_of(one.label);
            Arena::Scope scope(arena_);
            Ballot ballot(arena_, others ? packs_for(others->count) : 0);
            const auto* indexed = others ? &candidates_.of(others) : nullptr;
            for (const u32* row = one.rows; row < one.rows + one.count; ++row) {
                const Shape& box = boxes_[*row];
                if (indexed)
                    each_touching(
                        arena_, *indexed->field,
                        box, [&](u32 block, Doubles shared, Doubles either) __attribute__((always_inline)) {
                            ballot.add(indexed->voters[block], shared / either, (shared > 0.0).lanes());
                        });
                const auto count =
                    wanted & kMoveFeatures ? &Ballot::count<kRotated, true> : &Ballot::count<kRotated, false>;
                if constexpr (kRotated)
                    (ballot.*count)(table, *row, places_[*row], box.radians, box.cos, box.sin);
                else (ballot.*count)(table, *row, places_[*row], 0, 1, 0);
            }
        }
        Ballot::finish_votes(table, wanted);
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
        Field<Shape> field(arena_, boxes_, first_rows(arena_, count), count, scan_limit_for(count), 0,
                           Order::ignored);
        const Doubles *scores = field.gather(arena_, current_.scores),
                      *kinds = field.gather(arena_, class_of);
        Told* told = arena_.zeros<Told>(field.block_count());
        for (u32 slot = 0; slot < count; ++slot) {
            const u32 row = field.row(slot);
            const double score = current_.scores[row], area = std::max(boxes_[row].area(), kLeastArea);
            if (!(score > 0)) continue;
            const bool is_rival = has_rivals && score > faint_;
            each_touching(
                arena_, field,
                boxes_[row], [&](u32 block, Doubles shared, Doubles either) __attribute__((always_inline)) {
                    const Doubles behind = score - max(scores[block], 0.0);
                    const Mask<double> same = kinds[block] == class_of[row], near = shared > 0.0;
                    const Lanes led = (same & near & (behind > 0.0)).lanes();
                    if (!led && !(is_rival && near.lanes() & ~same.lanes())) return;
                    const Doubles u = shared / either;
                    Told& t = told[block];
                    if (is_rival) t.rival = max(t.rival, where(same, 0.0, u * score));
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

    Arena& arena_;
    const Shape* boxes_;
    const Picture<double> current_;
    const ByClass& ours_;
    Candidates<Shape>& candidates_;
    const double faint_;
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
        const ByClass classes(arena, current.labels, current.count, first_rows(arena, current.count),
                              current.count);
        Candidates<Shape> indexed(arena, Shape::read(arena, candidates), candidates);
        indexed.prepare(classes, false);
        Neighbourhoods<Shape> around(arena, Shape::read(arena, current), current, classes, indexed);
        around.describe(~FeatureSet{0}, 1);
        for (std::size_t feature = 0; feature < kFeatures; ++feature)
            std::copy_n(around.table[Feature(feature)], current.count, features + feature * stride);
    });
    return true;
}

}  // namespace boxsieve::BOXSIEVE_ISA
