// The shapes of one picture as the matching sees them, addressed by their rows in the whole set.
#pragma once

#include <cstdint>

#include "../shapes/measured.hpp"

namespace boxsieve {

// (x + w) - x is not always w. Files hold short decimals, and with those restored an overlap that
// lies exactly on a threshold falls to the same side as in pycocotools, which keeps x, y, w, h.
inline double side_as_written(double low, double high) {
    const double side = high - low;
    if (!(side > 0 && side < 1e6)) return side;
    const double decimal = double(std::int64_t(side * 1e9 + 0.5)) / 1e9;
    return low + decimal == high ? decimal : side;
}

struct UprightRows {
    static constexpr bool kFillsBounds = true;
    const double* boxes;

    const double* bounds(std::int64_t row) const { return boxes + 4 * row; }
    double area(std::int64_t row) const {
        const double* box = bounds(row);
        return side_as_written(box[0], box[2]) * side_as_written(box[1], box[3]);
    }
    double intersection(std::int64_t, const UprightRows&, std::int64_t, double of_bounds) const {
        return of_bounds;
    }
};

struct MeasuredRows {
    static constexpr bool kFillsBounds = false;
    MeasuredShapes shapes;
    std::int64_t first;

    const double* bounds(std::int64_t row) const { return shapes.bounds(row - first); }
    double area(std::int64_t row) const { return shapes.area(row - first); }
    double intersection(std::int64_t row, const MeasuredRows& others, std::int64_t other, double) const {
        return shapes.intersection(row - first, others.shapes, other - others.first);
    }
};

}  // namespace boxsieve
