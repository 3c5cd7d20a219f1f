// The two steps that the tuner fits. Both read each box's neighbourhood, and neither drops a box.
#pragma once

#include "neighbourhood.hpp"
#include "scene.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// A step's numbers are the score up to which a box is faint, or 0 for none, and then its cases. A picture
// gets the first whose conditions it meets. A case is its counts of conditions, of settings and of own
// numbers; a feature, its lowest and its highest value for each condition; and the own numbers.
//
// Refine's own numbers are the features that it reads. Its settings are their lowest values, their
// highest, and for each axis the weights of 1, the two votes and the features. The axes are the shifts in
// x and y, the log scales of width and height, and perhaps the angle.
//
// Rescore's setting is the bias. Its own numbers are for each curve its feature and its count of points,
// then each point's place, its height and the slope to the next.
class FittedCase {
public:
    explicit FittedCase(const Step& step)
        : step_(step), settings_(step.settings.data()), head_(step.numbers.data() + 1) {}

    bool exists() const { return head_ < step_.numbers.data() + step_.numbers.size(); }
    void next() { settings_ += setting_count(), head_ = end(); }

    // Notes the features that the conditions read, and the last value at which the closest pair decides one.
    void add_conditions(FeatureSet& features, double& close_enough) const {
        for (const double* condition = head_ + 3; condition < begin(); condition += 3) {
            features |= set_of(Feature(int(condition[0])));
            if (Feature(int(condition[0])) == Feature::closest_pair)
                close_enough = std::max(close_enough, condition[2] < 1 ? condition[2] : condition[1]);
        }
    }

    bool is_met(const FeatureTable& table) const {
        for (const double* condition = head_ + 3; condition < begin(); condition += 3) {
            const double value = *table[Feature(int(condition[0]))];
            if (!(value >= condition[1] && value <= condition[2])) return false;
        }
        return true;
    }

    FeatureSet features() const {
        const bool refines = step_.method == Method::refine;
        FeatureSet features = refines ? kMoveFeatures : 0;
        for (const double* own = begin(); own < end(); own += refines ? 1 : 2 + 3 * std::size_t(own[1]))
            features |= set_of(Feature(int(*own)));
        return features;
    }

    __attribute__((noinline)) const Adjustment<double>* adjustments(Arena& arena, const FeatureTable& table,
                                                                    const std::int64_t* labels) const {
        const int inputs = int(end() - begin()), axes = (int(setting_count()) - 2 * inputs) / (3 + inputs);
        // Every setting lists the same classes, so one search serves them all.
        const std::vector<std::int64_t>& listed = settings_[0].labels;
        auto* found = arena.take<Adjustment<double>>(table.count());
        for (u32 pack = 0; pack < table.packs(); ++pack) {
            const Lanes all = first_lanes(table.count() - pack * kLanes);
            Doubles places = -1.0, moves[5] = {0.0, 0.0, 0.0, 0.0, 0.0};
            each_bit(listed.empty() ? 0 : all, [&](u32 lane) {
                const auto own = std::lower_bound(listed.begin(), listed.end(), labels[pack * kLanes + lane]);
                if (own != listed.end() && *own == labels[pack * kLanes + lane])
                    places[lane] = double(own - listed.begin());
            });
            for (Lanes left = all; left;) {
                const double place = places[lowest_bit(left)];
                const Mask<double> alike = places == place;
                const auto setting = [&](int index) {
                    return place < 0 ? settings_[index].fallback
                                     : settings_[index].values[std::size_t(place)];
                };
                const auto at = [&](Feature feature) { return table.packed(feature)[pack]; };
                for (int axis = 0, weights = 2 * inputs; axis < axes; ++axis, weights += 3 + inputs) {
                    Doubles move = setting(weights) + setting(weights + 1) * at(Feature::wide_x + axis) +
                                   setting(weights + 2) * at(Feature::narrow_x + axis);
                    for (int k = 0; k < inputs; ++k)
                        move = move +
                               setting(weights + 3 + k) *
                                   min(setting(inputs + k), max(setting(k), at(Feature(int(begin()[k])))));
                    moves[axis] = where(alike & (move == move), min(max(move, -1.0), 1.0), moves[axis]);
                }
                left &= ~alike.lanes();
            }
            each_bit(all, [&](u32 lane) {
                const auto growth = [lane](const Doubles& log_scales) {
                    return (std::exp(log_scales[lane]) - 1) / 2;
                };
                found[pack * kLanes + lane] = {moves[0][lane], moves[1][lane], growth(moves[2]),
                                               growth(moves[3]), moves[4][lane]};
            });
        }
        return found;
    }

    __attribute__((noinline)) const double* scores(Arena& arena, const FeatureTable& table,
                                                   const std::int64_t* labels) const {
        Doubles* sums = arena.zeros<Doubles>(table.packs());
        double* scores = reinterpret_cast<double*>(sums);
        for (u32 row = 0; row < table.count(); ++row) scores[row] = settings_[0].of(labels[row]);
        for (const double* curve = begin(); curve < end(); curve += 2 + 3 * std::size_t(curve[1])) {
            const Doubles* values = table.packed(Feature(int(curve[0])));
            const double *first = curve + 2, *last = first + 3 * (std::size_t(curve[1]) - 1);
            for (u32 pack = 0; pack < table.packs(); ++pack) {
                const Doubles value = min(max(values[pack], *first), *last);
                Doubles adds = 0.0;
                for (const double* point = first; point <= last; point += 3)
                    adds = where(value >= point[0], point[1] + point[2] * (value - point[0]), adds);
                sums[pack] = sums[pack] + adds;
            }
        }
        for (u32 row = 0; row < table.count(); ++row) scores[row] = 1 / (1 + std::exp(-scores[row]));
        return scores;
    }

private:
    std::size_t setting_count() const { return std::size_t(head_[1]); }
    const double* begin() const { return head_ + 3 + 3 * std::size_t(head_[0]); }
    const double* end() const { return begin() + std::size_t(head_[2]); }

    const Step& step_;
    const PerClass* settings_;
    const double* head_;
};

// The step's case for this picture, with the features that it reads in the table.
template <class Shape>
__attribute__((noinline)) FittedCase chosen_case(const Step& step, Neighbourhoods<Shape>& around) {
    FeatureSet conditions = 0;
    double close_enough = 0;
    for (FittedCase each(step); each.exists(); each.next()) each.add_conditions(conditions, close_enough);
    around.describe(conditions, close_enough);
    FittedCase chosen(step);
    while (chosen.exists() && !chosen.is_met(around.table)) chosen.next();
    if (chosen.exists()) around.describe(chosen.features(), 1);
    return chosen;
}

// These rows of a column in double precision, or without `rows` its first ones. Null stays null.
template <class Value>
__attribute__((noinline)) auto widened(Arena& arena, const Value* column, const u32* rows, u32 count) {
    const auto widen = [](const Value& value) {
        if constexpr (std::is_floating_point_v<Value>) return double(value);
        else if constexpr (std::is_integral_v<Value>) return value;
        else return value.widened();
    };
    using Wide = decltype(widen(*column));
    if (!column) return static_cast<const Wide*>(nullptr);
    if constexpr (std::is_same_v<Wide, Value>)
        if (!rows) return column;
    Wide* wide = arena.take<Wide>(count);
    for (u32 i = 0; i < count; ++i) wide[i] = widen(column[rows ? rows[i] : i]);
    return static_cast<const Wide*>(wide);
}

template <class Shape, class T = NumberOf<Shape>>
void run_fitted(Scene<Shape>& scene, const Step& step) {
    if (!scene.count) return;
    Shape* boxes = step.method == Method::refine ? scene.edit_boxes() : nullptr;
    T* scores = boxes ? nullptr : scene.edit_scores();
    scene.order_by_row();  // sums must not depend on whether an earlier step had to rank
    const bool has_faint = step.numbers[0] > 0;
    const double faint = has_faint ? T(step.numbers[0]) : -kInfinity<double>;
    Arena& arena = scene.arena;
    const Picture<T>& input = scene.input;
    const auto columns = [&](const T* own_scores, const u32* rows, u32 count) {
        Picture<double> picture;
        picture.count = count, picture.height = input.height, picture.width = input.width;
        picture.scores = widened(arena, own_scores, rows, count);
        picture.labels = widened(arena, input.labels, rows, count);
        picture.tiles =
            reinterpret_cast<const double*>(widened(arena, Box<T>::list(input.tiles), rows, count));
        return picture;
    };
    const u32 *rows = scene.rows, count = scene.count;
    const Picture<double> current = columns(scene.scores, rows, count);
    const ByClass classes(arena, current.labels, count, first_rows(arena, count), count);
    using Wide = typename Shape::Wide;
    if (!scene.indexed_candidates)
        scene.indexed_candidates =
            arena.make<Candidates<Wide>>(arena, widened(arena, scene.candidates, nullptr, input.count),
                                         columns(input.scores, nullptr, input.count));
    scene.indexed_candidates->prepare(classes, has_faint);
    Arena::Scope scope(arena);  // only now, as the index outlasts this step
    Neighbourhoods<Wide> around(arena, widened(arena, scene.boxes, rows, count), current, classes,
                                *scene.indexed_candidates, faint);
    const FittedCase fitted = chosen_case(step, around);
    if (!fitted.exists()) return;
    const std::int64_t* labels = current.labels ? current.labels : arena.zeros<std::int64_t>(count);
    if constexpr (Shape::kGeometry != Geometry::mask)
        if (boxes) {
            const Adjustment<double>* by = fitted.adjustments(arena, around.table, labels);
            for (u32 i = 0; i < count; ++i) boxes[rows[i]] = boxes[rows[i]].adjusted(by[i]);
            return;
        }
    const double* found = fitted.scores(arena, around.table, labels);
    for (u32 i = 0; i < count; ++i)
        scores[rows[i]] = T(current.scores[i] > faint ? found[i] : std::min(found[i], faint));
}

}  // namespace boxsieve::BOXSIEVE_ISA
