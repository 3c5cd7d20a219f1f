// The pixels of polygons, as COCO's tools choose them. Corners go to a grid five times as fine as the
// pixels, and edges become staircases on it. A column of pixels changes sides wherever a staircase
// crosses its middle.
#pragma once

#include <cmath>

#include "runs.hpp"

namespace boxsieve {

class PolygonFiller {
public:
    PolygonFiller(std::uint32_t height, std::uint32_t width) : height_(height), width_(width) {}

    // x, y, x, y, ...
    void add(const double* numbers, std::size_t count) {
        if (count % 2) throw std::invalid_argument("a polygon has an odd number of coordinates");
        if (!std::all_of(numbers, numbers + count, [](double value) { return std::abs(value) <= kFarthest; }))
            throw std::invalid_argument("a polygon has a coordinate that is not a number within 1e8 of 0");
        const auto corner = [&](std::size_t at) {
            return Point{on_grid(kFine * numbers[at]), on_grid(kFine * numbers[at + 1])};
        };
        borders_.clear();
        for (std::size_t at = 0; at < count; at += 2) add_edge(corner(at), corner((at + 2) % count));
        append_spans_between(borders_, spans_);
    }

    // The union of all that were added.
    void append_to(Runs& runs) {
        std::sort(spans_.begin(), spans_.end(), [](Span a, Span b) { return a.begin < b.begin; });
        append_runs(spans_, std::uint32_t(height_ * width_), runs);
    }

private:
    using Step = std::int64_t;
    struct Point {
        Step x, y;
    };
    static constexpr Step kFine = 5, kMiddle = 2;  // a pixel's middle lies between its steps 2 and 3
    static constexpr double kFarthest = 1e8;

    // Cuts towards 0 after adding a half, which is not rounding for a negative value.
    static Step on_grid(double value) { return Step(value + 0.5); }

    // The first pixel whose middle lies past this step.
    static Step pixel_after(Step step, Step size) {
        return std::clamp<Step>((step - kMiddle + kFine - 1) / kFine, 0, size);
    }

    // Only the picture's own columns are visited, so a far corner costs nothing.
    void add_edge(Point from, Point to) {
        const bool steep = std::abs(to.y - from.y) > std::abs(to.x - from.x);
        if (steep ? from.y > to.y : from.x > to.x) std::swap(from, to);
        const Step end = pixel_after(std::max(from.x, to.x), width_);
        for (Step column = pixel_after(std::min(from.x, to.x), width_); column < end; ++column) {
            const Step x = kFine * column + kMiddle;
            const Step y = steep ? steep_crossing(from, to, x) : shallow_crossing(from, to, x);
            borders_.push_back(std::uint32_t(column * height_ + pixel_after(y, height_)));
        }
    }

    // Both give the lesser y of the two stairs between which x goes to x + 1.
    static Step shallow_crossing(Point from, Point to, Step x) {
        const double slope = double(to.y - from.y) / double(to.x - from.x);
        return on_grid(double(from.y) + slope * double(x + (slope < 0) - from.x));
    }

    static Step steep_crossing(Point from, Point to, Step x) {
        const double slope = double(to.x - from.x) / double(to.y - from.y);
        const auto has_crossed = [&](Step stair) {
            return (on_grid(double(from.x) + slope * double(stair)) > x) == (slope > 0);
        };
        Step stair = Step((double(x - from.x) + 0.5) / slope);
        while (has_crossed(stair)) --stair;
        while (!has_crossed(stair + 1)) ++stair;
        return from.y + stair;
    }

    Step height_, width_;
    std::vector<std::uint32_t> borders_;
    std::vector<Span> spans_;
};

}  // namespace boxsieve
