// One picture's shapes of any geometry, for code that compares them one pair at a time.
#pragma once

#include <array>

#include "../core.hpp"
#include "bits.hpp"
#include "rectangle.hpp"

namespace boxsieve {

class MeasuredShapes {
public:
    // `boxes` has four numbers a row, or five if rotated. Masks come as run lengths, and need no boxes.
    MeasuredShapes(Geometry geometry, const double* boxes, const MaskSource* masks, std::size_t count)
        : geometry_(geometry) {
        extents_.reserve(count);
        for (std::size_t row = 0; row < count; ++row) switch (geometry) {
                case Geometry::upright: add_upright(boxes + 4 * row); break;
                case Geometry::rotated: add_rotated(boxes + 5 * row); break;
                case Geometry::mask: add_mask(masks[row]); break;
            }
    }

    // x1, y1, x2, y2
    const double* bounds(std::size_t row) const { return extents_[row].bounds.data(); }
    double area(std::size_t row) const { return extents_[row].area; }

    double intersection(std::size_t row, const MeasuredShapes& others, std::size_t other) const {
        const double *a = bounds(row), *b = others.bounds(other);
        const double width = std::min(a[2], b[2]) - std::max(a[0], b[0]);
        const double height = std::min(a[3], b[3]) - std::max(a[1], b[1]);
        if (!(width > 0 && height > 0)) return 0;
        if (geometry_ == Geometry::upright) return width * height;
        if (geometry_ == Geometry::mask) return shared_pixels(masks_[row], others.masks_[other]);
        return rectangle::Pair<double>(rectangles_[row], others.rectangles_[other]).shared();
    }

private:
    struct Extent {
        std::array<double, 4> bounds;
        double area;
    };

    void add_upright(const double* box) {
        extents_.push_back({{box[0], box[1], box[2], box[3]}, (box[2] - box[0]) * (box[3] - box[1])});
    }

    void add_rotated(const double* box) {
        const auto [cos, sin] = rectangle::heading<double>(box[4]);
        rectangles_.push_back({box[0], box[1], box[2] / 2, box[3] / 2, cos, sin});
        const double x = rectangles_.back().reach_x(), y = rectangles_.back().reach_y();
        extents_.push_back({{box[0] - x, box[1] - y, box[0] + x, box[1] + y}, box[2] * box[3]});
    }

    void add_mask(const MaskSource& source) {
        masks_.push_back(pack_runs(source, [&](std::size_t count) {
            return words_.emplace_back(std::make_unique<std::uint64_t[]>(count)).get();
        }));
        const MaskExtent& e = masks_.back().extent;
        extents_.push_back({{double(e.x1), double(e.y1), double(e.x2), double(e.y2)}, double(e.area)});
    }

    Geometry geometry_;
    std::vector<Extent> extents_;
    std::vector<rectangle::Rectangle<double>> rectangles_;
    std::vector<BitMask> masks_;
    std::vector<std::unique_ptr<std::uint64_t[]>> words_;
};

}  // namespace boxsieve
