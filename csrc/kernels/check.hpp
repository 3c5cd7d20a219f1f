// Whether a picture's input is sound. boxes/checks.py has the same rules, and words the errors.
#pragma once

#include "../core.hpp"
#include "../shapes/rectangle.hpp"
#include "block.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// Squares of distances stay finite up to here.
template <class T>
constexpr T kLargestCoordinate = T(kIsFloat<T> ? 1e18 : 1e150);

template <class T>
bool boxes_are_sound(const T* boxes, std::size_t count) {
    constexpr T kMost = kLargestCoordinate<T>;
    constexpr Lanes kCorners = 0x3333;  // the lanes of x1 and y1
    Lanes sound = kCorners;
    std::size_t row = 0;
    for (; row + kLanes / 4 < count; row += kLanes / 4) {
        const Pack<T> low = Pack<T>::load(boxes + 4 * row), high = Pack<T>::load(boxes + 4 * row + 2);
        sound &= ((low >= -kMost) & (high >= low) & (high <= kMost)).lanes();
    }
    for (; row < count; ++row) {
        const Box<T> b = Box<T>::at(boxes, row);
        if (!(b.x1 >= -kMost && b.x2 >= b.x1 && b.x2 <= kMost && b.y1 >= -kMost && b.y2 >= b.y1 &&
              b.y2 <= kMost))
            return false;
    }
    return sound == kCorners;
}

template <class T>
bool rotated_boxes_are_sound(const T* numbers, std::size_t count) {
    constexpr T kMost = kLargestCoordinate<T>, kAngle = kLargestAngle;
    constexpr T kLow[] = {-kMost, -kMost, 0, 0, -kAngle}, kHigh[] = {kMost, kMost, kMost, kMost, kAngle};
    T low[kLanes], high[kLanes];
    for (u32 i = 0; i < kLanes; ++i) low[i] = kLow[i % 5], high[i] = kHigh[i % 5];
    Lanes sound = kAllLanes;
    std::size_t index = 0;
    for (; index + kLanes <= 5 * count; index += 15) {  // three boxes at a time
        const Pack<T> pack = Pack<T>::load(numbers + index);
        sound &= ((pack >= Pack<T>::load(low)) & (pack <= Pack<T>::load(high))).lanes();
    }
    for (u32 i = 0; index + i < 5 * count; ++i)
        if (!(numbers[index + i] >= low[i] && numbers[index + i] <= high[i])) return false;
    return sound == kAllLanes;
}

// Masks may come without boxes.
template <class T>
bool shapes_are_sound(Geometry geometry, const Picture<T>& picture) {
    if (geometry == Geometry::rotated) return rotated_boxes_are_sound(picture.boxes, picture.count);
    return !picture.boxes || boxes_are_sound(picture.boxes, picture.count);
}

template <class T>
bool all_within(const T* values, std::size_t count, double lowest, double highest) {
    constexpr double kFinite = std::numeric_limits<T>::max();
    const T low = T(std::max(lowest, -kFinite)), high = T(std::min(highest, kFinite));
    Lanes sound = kAllLanes;
    std::size_t index = 0;
    for (; index + kLanes <= count; index += kLanes) {
        const Pack<T> pack = Pack<T>::load(values + index);
        sound &= ((pack >= low) & (pack <= high)).lanes();
    }
    for (; index < count; ++index)
        if (!(values[index] >= low && values[index] <= high)) return false;
    return sound == kAllLanes;
}

template <class T>
bool every_class_has_settings(const Program& program, const Picture<T>& picture) {
    if (!picture.labels) return !program.needs_labels || !picture.count;
    for (const Step& step : program.steps)
        for (const PerClass& setting : step.settings) {
            if (!std::isnan(setting.fallback)) continue;
            for (u32 row = 0; row < picture.count; ++row) {
                const std::int64_t label = picture.labels[row];
                if (std::isnan(setting.of(label)) && program.includes(step.scope, label)) return false;
            }
        }
    return true;
}

template <class T>
bool tiles_are_sound(const Program& program, const Picture<T>& picture) {
    if (picture.tiles) return boxes_are_sound(picture.tiles, picture.count);
    const auto stitches = [](const Step& step) { return step.method == Method::stitch; };
    return !picture.count || std::none_of(program.steps.begin(), program.steps.end(), stitches);
}

template <class T>
bool is_sound(const Program& program, const Picture<T>& picture) {
    return shapes_are_sound(program.geometry, picture) && tiles_are_sound(program, picture) &&
           all_within(picture.scores, picture.count, program.lowest_score, program.highest_score) &&
           every_class_has_settings(program, picture);
}

}  // namespace boxsieve::BOXSIEVE_ISA
