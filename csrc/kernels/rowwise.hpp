// Steps that look at each box alone.
#pragma once

#include "block.hpp"
#include "scene.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class Shape, class T = NumberOf<Shape>>
void drop_low_scores(Scene<Shape>& scene, const PerClass& threshold) {
    const T* scores = scene.scores;
    if (!threshold.labels.empty())
        return scene.keep_if([&](u32 row) { return scores[row] > T(threshold.of(scene.label(row))); });
    scene.keep_if([scores, floor = T(threshold.fallback)](u32 row) { return scores[row] > floor; });
}

template <class Shape>
void keep_best(Scene<Shape>& scene, u32 count) {
    if (scene.count <= count) return;
    scene.rank();
    scene.count = count;
}

// Settings: the centre's shift in x and y as shares of the box's width and height, then their scales.
template <class Shape, class T = NumberOf<Shape>>
void calibrate(Scene<Shape>& scene, const Step& step) {
    Shape* boxes = scene.edit_boxes();
    for (u32 i = 0; i < scene.count; ++i) {
        const u32 row = scene.rows[i];
        const auto setting = [&](int index) { return T(step.settings[index].of(scene.label(row))); };
        const Adjustment<T> by{setting(0), setting(1), (setting(2) - 1) * T(0.5), (setting(3) - 1) * T(0.5),
                               0};
        boxes[row] = boxes[row].adjusted(by);
    }
}

}  // namespace boxsieve::BOXSIEVE_ISA
