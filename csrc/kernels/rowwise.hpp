// Steps that look at each box alone.
#pragma once

#include "block.hpp"
#include "scene.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class T>
void drop_low_scores(Scene<T>& scene, const PerClass& threshold) {
    const T* scores = scene.scores;
    if (!threshold.labels.empty())
        return scene.keep_if([&](u32 row) { return scores[row] > T(threshold.of(scene.label(row))); });
    scene.keep_if([scores, floor = T(threshold.fallback)](u32 row) { return scores[row] > floor; });
}

template <class T>
void keep_best(Scene<T>& scene, u32 count) {
    if (scene.count <= count) return;
    scene.rank();
    scene.count = count;
}

// Settings: the centre's shift in x and y as shares of the box's width and height, then their scales.
template <class T>
void calibrate(Scene<T>& scene, const Step& step) {
    T* boxes = scene.edit_boxes();
    for (u32 i = 0; i < scene.count; ++i) {
        const u32 row = scene.rows[i];
        const auto setting = [&](int index) { return T(step.settings[index].of(scene.label(row))); };
        const Box<T> box = Box<T>::at(boxes, row);
        const T shift_x = setting(0), shift_y = setting(1);
        const T grow_x = (setting(2) - 1) * T(0.5), grow_y = (setting(3) - 1) * T(0.5);
        const T x1 = box.x1 + (shift_x - grow_x) * box.width(),
                y1 = box.y1 + (shift_y - grow_y) * box.height();
        const T x2 = box.x2 + (shift_x + grow_x) * box.width(),
                y2 = box.y2 + (shift_y + grow_y) * box.height();
        Box<T>{x1, y1, std::max(x1, x2), std::max(y1, y2)}.put(boxes, row);
    }
}

}  // namespace boxsieve::BOXSIEVE_ISA
