// What the boxes around a box say about it. docs/tuning.md defines each feature.
#pragma once

#include "../core.hpp"
#include "field.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// Always in double precision: the fitted curves can be steep, and would magnify rounding.
class Neighbourhoods {
public:
    Neighbourhoods(Arena& arena, const Picture<double>& current, double* features)
        : arena_(arena),
          current_(current),
          features_(features),
          best_(u32(std::max_element(current.scores, current.scores + current.count) - current.scores)) {}

    // From the candidates of a box's class, as they were before any stage.
    void describe_support(const Picture<double>& candidates) {
        Arena::Scope scope(arena_);
        const u32 *ours = by_class(current_), *theirs = by_class(candidates);
        u32 first = 0;
        double lowest = kInfinity<double>, closest = 0;
        for (u32 row = 0; row < candidates.count; ++row) lowest = std::min(lowest, candidates.scores[row]);
        each_class(ours, [&](const u32* rows, u32 count, std::int64_t label) {
            while (first < candidates.count && label_of(candidates, theirs[first]) < label) ++first;
            u32 end = first;
            while (end < candidates.count && label_of(candidates, theirs[end]) == label) ++end;
            if (end == first) {
                for (u32 i = 0; i < count; ++i) Votes(box_at(rows[i])).write(of(rows[i]));
                return;
            }
            Field<Box<double>> field(arena_, Box<double>::list(candidates.boxes), theirs + first, end - first,
                                     scan_limit(count));
            const Doubles* scores = field.gather(arena_, candidates.scores);
            if (label == label_of(current_, best_))
                closest = closest_pair(field, candidates, theirs + first, end - first);
            for (u32 i = 0; i < count; ++i) {
                Votes votes(box_at(rows[i]));
                touching(
                    field,
                    box_at(rows[i]), [&](u32 block, Doubles u, Doubles) __attribute__((always_inline)) {
                        votes.add(field.block(block), u, max(scores[block], 0.0));
                    });
                votes.write(of(rows[i]));
            }
        });
        for (u32 row = 0; row < current_.count; ++row)
            of(row)[kLowestScore] = lowest, of(row)[kClosestPair] = closest;
    }

    // From the confident boxes together, and from the picture's size. Needs describe_support.
    void describe_layout() {
        if (!current_.count) return;
        const double faint = 0.1 * std::max(current_.scores[best_], 0.0);
        const auto mean = [&](auto&& value) {
            double sum = 0, weights = 0;
            for (u32 row = 0; row < current_.count; ++row) {
                const double excess = current_.scores[row] - faint;
                if (excess > 0) sum += excess * excess * value(row), weights += excess * excess;
            }
            return weights > 0 ? sum / weights : 0;
        };
        const auto squared = [](double value) { return value * value; };
        const double size = mean([&](u32 row) { return of(row)[kSize]; }),
                     x = mean([&](u32 row) { return box_at(row).centre_x(); }),
                     y = mean([&](u32 row) { return box_at(row).centre_y(); });
        const double variety = std::sqrt(mean([&](u32 row) { return squared(of(row)[kSize] - size); }));
        const double spread = mean([&](u32 row) {
            const Box<double> box = box_at(row);
            return squared(box.centre_x() - x) + squared(box.centre_y() - y) +
                   (squared(box.width()) + squared(box.height())) / 12;
        });
        const double layout = std::log(std::max(spread, kLeastArea)) / 2;
        // Without the picture's size, what needs it is NaN, which no condition admits.
        const double unknown = std::numeric_limits<double>::quiet_NaN();
        const double width = current_.width > 0 ? current_.width : unknown, height = current_.height;
        const double picture = std::log(width * height) / 2, aspect = std::log(width / height);
        for (u32 row = 0; row < current_.count; ++row) {
            const Box<double> box = box_at(row);
            double* out = of(row);
            out[kRelativeSize] = out[kSize] - size;
            out[kSizeInLayout] = out[kSize] - layout;
            out[kSizeVariety] = variety;
            out[kSizeInPicture] = out[kSize] - picture;
            out[kUsualSizeInPicture] = size - picture;
            out[kPictureAspect] = aspect;
            const double gap_x = std::min(width - box.x2, box.x1) / std::max(box.width(), kLeastSide),
                         gap_y = std::min(height - box.y2, box.y1) / std::max(box.height(), kLeastSide);
            out[kEdge] = std::clamp(std::min(gap_x, gap_y), 0.0, 0.1);
        }
    }

    // From the other current boxes.
    void describe_competition() {
        if (!current_.count) return;
        Arena::Scope scope(arena_);
        const u32* order = by_class(current_);
        double* class_of = arena_.take<double>(current_.count);
        double classes = 0;
        each_class(order, [&](const u32* rows, u32 count, std::int64_t) {
            double best = 0;
            for (u32 i = 0; i < count; ++i) best = std::max(best, current_.scores[rows[i]]);
            const double log_best = std::log(best + 1e-3);
            for (u32 i = 0; i < count; ++i) {
                double* out = of(rows[i]);
                out[kScore] = std::log(std::max(current_.scores[rows[i]], 0.0) + 1e-3);
                out[kRelativeScore] = out[kScore] - log_best;
                class_of[rows[i]] = classes;
            }
            ++classes;
        });
        Field<Box<double>> field(arena_, Box<double>::list(current_.boxes), order, current_.count,
                                 scan_limit(current_.count));
        const Doubles *scores = field.gather(arena_, current_.scores),
                      *kinds = field.gather(arena_, class_of);
        for (u32 row = 0; row < current_.count; ++row) {
            const double own = std::max(current_.scores[row], 0.0);
            Doubles overlap = 0.0, covered = 0.0, covers = 0.0, rival = 0.0;
            touching(
                field, box_at(row), [&](u32 block, Doubles u, Doubles shared) __attribute__((always_inline)) {
                    const Doubles score = max(scores[block], 0.0);
                    const Mask<double> same = kinds[block] == Doubles(class_of[row]);
                    const Doubles lead =
                        where(same, min(max((score - own) * 4.0 / (score + 1e-6), 0.0), 1.0), 0.0);
                    const Doubles weighted = shared * lead * score;
                    overlap = max(overlap, u * lead);
                    covered = max(covered, weighted);
                    covers = max(covers, weighted / max(field.block(block).area, kLeastArea));
                    rival = max(rival, where(same, 0.0, u * score));
                });
            double* out = of(row);
            out[kOverlap] = overlap.largest();
            out[kCovered] = covered.largest() / std::max(box_at(row).area(), kLeastArea);
            out[kCovers] = covers.largest();
            out[kRival] = rival.largest();
        }
    }

private:
    using Doubles = Pack<double>;
    static constexpr double kLeastSide = 1e-6, kLeastArea = 1e-12;
    static constexpr u32 kLeaders = 16;

    // Weighted sums of the candidates' offsets from one box, under a wide and a narrow kernel.
    class Votes {
    public:
        explicit Votes(Box<double> box)
            : x_(box.centre_x()),
              y_(box.centre_y()),
              width_(std::max(box.width(), kLeastSide)),
              height_(std::max(box.height(), kLeastSide)),
              per_width_(1 / width_),
              per_height_(1 / height_) {}

        BOXSIEVE_INLINE void add(const Block<double>& others, Doubles u, Doubles scores) {
            const Doubles u4 = (u * u) * (u * u), wide = scores * u, narrow = scores * u4;
            // A far lane has no weight, but its offset squared may be infinite.
            const Mask<double> near = u > Doubles(0.0);
            const Doubles offsets[] = {where(near, (others.centre_x() - x_) * per_width_, 0.0),
                                       where(near, (others.centre_y() - y_) * per_height_, 0.0),
                                       where(near, (others.x2 - others.x1 - width_) * per_width_, 0.0),
                                       where(near, (others.y2 - others.y1 - height_) * per_height_, 0.0)};
            wide_.add(wide, offsets);
            narrow_.add(narrow, offsets);
            tight_ = tight_ + narrow * u4;
            peak_ = max(peak_, narrow);
        }

        void write(double* out) const {
            wide_.write(out + kWideVote, out[kWideSpread]);
            const double weight = narrow_.write(out + kNarrowVote, out[kNarrowSpread]);
            out[kPeak] = peak_.largest();
            out[kSupport] = std::log(weight + 1e-3);
            out[kAgreement] = (total(tight_) + 1e-6) / weight;
            out[kAspect] = std::log(width_ / height_);
            out[kSize] = std::log(width_ * height_) / 2;
        }

    private:
        struct Kernel {
            Doubles weight = 0.0, squares = 0.0, sums[4] = {0.0, 0.0, 0.0, 0.0};

            BOXSIEVE_INLINE void add(Doubles weights, const Doubles (&offsets)[4]) {
                weight = weight + weights;
                for (int axis = 0; axis < 4; ++axis) {
                    const Doubles weighted = weights * offsets[axis];
                    sums[axis] = sums[axis] + weighted;
                    squares = squares + weighted * offsets[axis];
                }
            }
            BOXSIEVE_INLINE double write(double* votes, double& spread) const {
                const double whole = total(weight) + 1e-6;
                for (int axis = 0; axis < 4; ++axis) votes[axis] = total(sums[axis]) / whole;
                spread = std::log(total(squares) / whole + 0.01);
                return whole;
            }
        };

        // Adds in the same order whatever the vector width, so that every build agrees.
        static BOXSIEVE_INLINE double total(const Doubles& values) {
            double half[8];
            for (u32 lane = 0; lane < 8; ++lane) half[lane] = values[lane] + values[lane + 8];
            return ((half[0] + half[4]) + (half[2] + half[6])) + ((half[1] + half[5]) + (half[3] + half[7]));
        }

        double x_, y_, width_, height_, per_width_, per_height_;
        Kernel wide_, narrow_;
        Doubles tight_ = 0.0, peak_ = 0.0;
    };

    // The highest IoU of one of the best candidates with another. An earlier NMS caps it.
    double closest_pair(Field<Box<double>>& field, const Picture<double>& candidates, const u32* rows,
                        u32 count) {
        u32 leaders[kLeaders];
        const u32* end =
            std::partial_sort_copy(rows, rows + count, leaders, leaders + kLeaders, [&](u32 a, u32 b) {
                return candidates.scores[a] != candidates.scores[b]
                           ? candidates.scores[a] > candidates.scores[b]
                           : a < b;
            });
        double closest = 0;
        for (const u32* leader = leaders; leader < end; ++leader)
            touching(field, Box<double>::at(candidates.boxes, *leader), [&](u32 block, Doubles u, Doubles) {
                each_bit((u > Doubles(closest)).lanes(), [&](u32 lane) {
                    if (field.row(block, lane) != *leader) closest = std::max(closest, u[lane]);
                });
            });
        return closest;
    }

    // A tree pays only if it is asked often enough.
    static u32 scan_limit(u32 queries) { return queries < 8 ? ~0u : 48; }
    static std::int64_t label_of(const Picture<double>& boxes, u32 row) {
        return boxes.labels ? boxes.labels[row] : 0;
    }
    Box<double> box_at(u32 row) const { return Box<double>::at(current_.boxes, row); }
    double* of(u32 row) const { return features_ + std::size_t{row} * kFeatures; }

    const u32* by_class(const Picture<double>& boxes) {
        u32* rows = arena_.take<u32>(boxes.count);
        for (u32 row = 0; row < boxes.count; ++row) rows[row] = row;
        if (boxes.labels && !std::is_sorted(boxes.labels, boxes.labels + boxes.count))
            sort_ids(arena_, rows, boxes.count,
                     [&](u32 row) { return u64(boxes.labels[row]) ^ u64 { 1 } << 63; });
        return rows;
    }

    template <class Work>
    void each_class(const u32* rows, Work&& work) {
        for (u32 begin = 0, end = 0; begin < current_.count; begin = end) {
            const std::int64_t label = label_of(current_, rows[begin]);
            while (end < current_.count && label_of(current_, rows[end]) == label) ++end;
            work(rows + begin, end - begin, label);
        }
    }

    // Calls see(block, IoU, intersection) for each block with a box that overlaps this one.
    template <class See>
    BOXSIEVE_INLINE void touching(Field<Box<double>>& field, Box<double> box, See&& see) {
        if (!(box.area() > 0)) return;
        const Block<double> own = Block<double>::filled_with(box);
        field.visit(
            box, [&](u32 block, Lanes lanes) __attribute__((always_inline)) {
                const Block<double>& others = field.block(block);
                const Doubles shared = where(Mask<double>::of(lanes), intersection(own, others), 0.0);
                if ((shared > Doubles(0.0)).lanes())
                    see(block, shared / (own.area + others.area - shared), shared);
                return Lanes{0};
            });
    }

    Arena& arena_;
    const Picture<double>& current_;
    double* features_;
    u32 best_;
};

inline void describe_boxes(const Picture<double>& current, const Picture<double>& candidates,
                           double* features) {
    Neighbourhoods neighbourhoods(Arena::of_this_thread(), current, features);
    neighbourhoods.describe_support(candidates);
    neighbourhoods.describe_layout();
    neighbourhoods.describe_competition();
}

}  // namespace boxsieve::BOXSIEVE_ISA
