// The two steps that the tuner fits. Both read each box's neighbourhood, and neither drops a box.
#pragma once

#include "neighbourhood.hpp"
#include "scene.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class T>
const double* as_doubles(Arena& arena, const T* values, std::size_t count) {
    if constexpr (!kIsFloat<T>) return values;
    double* copies = arena.take<double>(count);
    std::copy(values, values + count, copies);
    return copies;
}

// The features of scene.rows, in their order. They last as long as the caller's scope in the arena.
template <class T>
const double* describe_scene(Scene<Box<T>>& scene, bool with_competition) {
    Arena& arena = scene.arena;
    double* features = arena.take<double>(std::size_t{scene.count} * kFeatures);
    Arena::Scope scope(arena);
    double *boxes = arena.take<double>(4 * std::size_t{scene.count}),
           *scores = arena.take<double>(scene.count);
    auto* labels = arena.take<std::int64_t>(scene.count);
    for (u32 i = 0; i < scene.count; ++i) {
        const u32 row = scene.rows[i];
        std::copy_n(&scene.boxes[row].x1, 4, boxes + 4 * std::size_t{i});
        scores[i] = scene.scores[row];
        labels[i] = scene.label(row);
    }
    Picture<double> current, candidates;
    current.boxes = boxes, current.scores = scores, current.labels = labels, current.count = scene.count;
    current.height = scene.input.height, current.width = scene.input.width;
    candidates.count = scene.input.count, candidates.labels = scene.input.labels;
    candidates.boxes = as_doubles(arena, scene.input.boxes, 4 * std::size_t{candidates.count});
    candidates.scores = as_doubles(arena, scene.input.scores, candidates.count);
    Neighbourhoods neighbourhoods(arena, current, features);
    neighbourhoods.describe_support(candidates);
    neighbourhoods.describe_layout();
    if (with_competition) neighbourhoods.describe_competition();
    return features;
}

// A step's numbers list its cases, and a picture gets the first whose conditions it meets. A case is
// its counts of conditions, of settings and of own numbers; a feature, its lowest and its highest
// value for each condition; and the own numbers.
struct FittedCase {
    const PerClass* settings = nullptr;  // none if the step stands aside
    const double *begin = nullptr, *end = nullptr;
};

inline FittedCase case_for(const Step& step, const double* features) {
    const PerClass* settings = step.settings.data();
    for (const double *head = step.numbers.data(), *end = head + step.numbers.size(); head < end;) {
        const double* own = head + 3 + 3 * std::size_t(head[0]);
        bool met = true;
        for (const double* condition = head + 3; condition < own; condition += 3)
            met = met && features[int(condition[0])] >= condition[1] &&
                  features[int(condition[0])] <= condition[2];
        if (met) return {settings, own, own + std::size_t(head[2])};
        settings += std::size_t(head[1]);
        head = own + std::size_t(head[2]);
    }
    return {};
}

// A case's numbers: the features that it reads. Its settings: their lowest values, their highest,
// then for the shifts in x and y and the log scales of width and height the weights of 1, the two
// votes and the features.
template <class T>
void refine(Scene<Box<T>>& scene, const Step& step) {
    if (!scene.count) return;
    Box<T>* boxes = scene.edit_boxes();
    Arena::Scope scope(scene.arena);
    const double* features = describe_scene(scene, false);
    const FittedCase fitted = case_for(step, features);
    if (!fitted.settings) return;
    const int count = int(fitted.end - fitted.begin);
    // Every setting lists the same classes, so one search serves them all.
    const std::vector<std::int64_t>& listed = fitted.settings[0].labels;
    for (u32 i = 0; i < scene.count; ++i, features += kFeatures) {
        const u32 row = scene.rows[i];
        const std::size_t place =
            std::lower_bound(listed.begin(), listed.end(), scene.label(row)) - listed.begin();
        const bool own = place < listed.size() && listed[place] == scene.label(row);
        const auto setting = [&](int index) {
            return own ? fitted.settings[index].values[place] : fitted.settings[index].fallback;
        };
        double inputs[kFeatures], moves[4];
        for (int k = 0; k < count; ++k)
            inputs[k] = std::clamp(features[int(fitted.begin[k])], setting(k), setting(count + k));
        for (int axis = 0; axis < 4; ++axis) {
            const int weights = 2 * count + (3 + count) * axis;
            double move = setting(weights) + setting(weights + 1) * features[kWideVote + axis] +
                          setting(weights + 2) * features[kNarrowVote + axis];
            for (int k = 0; k < count; ++k) move += setting(weights + 3 + k) * inputs[k];
            moves[axis] = std::isnan(move) ? 0 : std::clamp(move, -1.0, 1.0);
        }
        const auto growth = [](double log_scale) { return (std::exp(log_scale) - 1) / 2; };
        boxes[row] = boxes[row].adjusted(
            Adjustment<double>{moves[0], moves[1], growth(moves[2]), growth(moves[3]), 0});
    }
}

// A case's setting: the bias. Its numbers: for each curve its feature and its count of points, then each
// point's place, its height and the slope to the next.
template <class T>
void rescore(Scene<Box<T>>& scene, const Step& step) {
    if (!scene.count) return;
    T* scores = scene.edit_scores();
    Arena::Scope scope(scene.arena);
    const double* features = describe_scene(scene, true);
    const FittedCase fitted = case_for(step, features);
    if (!fitted.settings) return;
    const u32 count = scene.count;
    double* sums = scene.arena.template take<double>(count);
    for (u32 i = 0; i < count; ++i) sums[i] = fitted.settings[0].of(scene.label(scene.rows[i]));
    for (const double* curve = fitted.begin; curve < fitted.end;) {
        const double* values = features + int(curve[0]);
        const u32 points = u32(curve[1]);
        curve += 2;
        for (u32 i = 0; i < count; ++i) {
            const double value = std::max(curve[0], values[std::size_t{i} * kFeatures]);
            u32 below = 0;
            for (u32 point = 1; point < points; ++point) below += value >= curve[3 * point];
            const double* start = curve + 3 * below;
            sums[i] += start[1] + start[2] * (std::min(value, curve[3 * (points - 1)]) - start[0]);
        }
        curve += 3 * points;
    }
    std::uint8_t* kept = scene.no_rows();
    for (u32 i = 0; i < count; ++i) {
        scores[scene.rows[i]] = T(1 / (1 + std::exp(-sums[i])));
        kept[scene.rows[i]] = 1;
    }
    scene.keep_rescored(kept);
}

}  // namespace boxsieve::BOXSIEVE_ISA
