// The direction of the body that a box lies on, estimated from the picture.
#pragma once

#include "../core.hpp"
#include "../shapes/rectangle.hpp"
#include "arena.hpp"
#include "block.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class Shape>
double long_side_angle(const Shape& box) {
    return box.angle() + (box.width() >= box.height() ? 0 : kRightAngle);
}

// Both estimators read one table of running sums, so a box costs the same whatever its size.
class Compass {
public:
    Compass(Arena& arena, const Image& image, Direction direction)
        : width_(image.width),
          height_(image.height),
          by_tensor_(direction == Direction::tensor),
          sums_(arena.take<double>((width_ + 1) * (height_ + 1))) {
        double *line = arena.take<double>(width_), *below = arena.take<double>(width_);
        std::memset(sums_, 0, (width_ + 1) * sizeof(double));
        read_grey(image, 0, line);
        for (std::int64_t y = 0; y < height_; ++y, std::swap(line, below)) {
            read_grey(image, std::min(y + 1, height_ - 1), below);
            if (!by_tensor_) turn_into_angles(line, below);
            const double* above = sums_ + y * (width_ + 1);
            double *sums = sums_ + (y + 1) * (width_ + 1), run = sums[0] = 0;
            for (std::int64_t x = 0; x < width_; ++x) sums[x + 1] = above[x + 1] + (run += line[x]);
        }
    }

    // A box off the picture, or on a flat part of it, gets the direction of its long side.
    template <class Shape>
    double angle(const Shape& box) const {
        const auto bounds = box.bounds();
        const Box<double> exact{bounds.x1, bounds.y1, bounds.x2, bounds.y2};
        const double found = by_tensor_ ? tensor_angle(exact) : mean_gradient_angle(exact);
        return std::isnan(found) ? long_side_angle(box) : found;
    }

private:
    static constexpr int kCells = 16;
    static constexpr double kSpan = 3, kUnknown = std::numeric_limits<double>::quiet_NaN();

    // The sum of the colours, which is the same for RGB and BGR.
    template <class Value>
    static void read_grey_as(const Image& image, std::int64_t y, double* line) {
        const char* pixel = image.pixels + y * image.row_stride;
        const std::int64_t step = image.column_stride, colour = image.channel_stride, width = image.width;
        using Sum = std::conditional_t<std::is_integral_v<Value>, int, double>;
        const auto at = [](const char* place) { return Sum(*reinterpret_cast<const Value*>(place)); };
        if (image.channels < 3)
            for (std::int64_t x = 0; x < width; ++x, pixel += step) line[x] = at(pixel);
        else
            for (std::int64_t x = 0; x < width; ++x, pixel += step)
                line[x] = at(pixel) + at(pixel + colour) + at(pixel + 2 * colour);
    }

    static void read_grey(const Image& image, std::int64_t y, double* line) {
        if (image.sample == Sample::uint8) read_grey_as<std::uint8_t>(image, y, line);
        else if (image.sample == Sample::uint16) read_grey_as<std::uint16_t>(image, y, line);
        else read_grey_as<float>(image, y, line);
    }

    void turn_into_angles(double* line, const double* below) const {
        for (std::int64_t x = 0; x < width_; ++x) {
            const double gx = line[std::min(x + 1, width_ - 1)] - line[x], gy = below[x] - line[x];
            line[x] = gy == 0 ? 0 : std::atan(gy / gx);
        }
    }

    static std::int64_t pixel_edge(double position, std::int64_t size) {
        const double nearest = std::floor(position + 0.5);
        return nearest > 0 ? (nearest < double(size) ? std::int64_t(nearest) : size) : 0;
    }

    double mean(std::int64_t x1, std::int64_t y1, std::int64_t x2, std::int64_t y2) const {
        const double *top = sums_ + y1 * (width_ + 1), *bottom = sums_ + y2 * (width_ + 1);
        const double pixels = double((x2 - x1) * (y2 - y1));
        return pixels > 0 ? ((bottom[x2] - top[x2]) - (bottom[x1] - top[x1])) / pixels : kUnknown;
    }

    double mean_gradient_angle(Box<double> box) const {
        return mean(pixel_edge(box.x1, width_), pixel_edge(box.y1, height_), pixel_edge(box.x2, width_),
                    pixel_edge(box.y2, height_));
    }

    // The means of a grid of cells blur the picture in step with the box's size, so that ribs and
    // texture fade and the body's edges remain.
    double tensor_angle(Box<double> box) const {
        const double side = std::max(kSpan * std::max(box.width(), box.height()), double(kCells));
        std::int64_t xs[kCells + 1], ys[kCells + 1];
        for (int edge = 0; edge <= kCells; ++edge) {
            const double offset = side * (double(edge) / kCells - 0.5);
            xs[edge] = pixel_edge(box.centre_x() + offset, width_);
            ys[edge] = pixel_edge(box.centre_y() + offset, height_);
        }
        double cells[kCells][kCells];
        for (int y = 0; y < kCells; ++y)
            for (int x = 0; x < kCells; ++x) cells[y][x] = mean(xs[x], ys[y], xs[x + 1], ys[y + 1]);

        double cross = 0, spread = 0, brightness = 0;
        for (int y = 1; y < kCells - 1; ++y)
            for (int x = 1; x < kCells - 1; ++x) {
                const double dx = x - 7.5, dy = y - 7.5, weight = 49 - (dx * dx + dy * dy);  // a round window
                const auto cell = [&](int down, int right) { return cells[y + down][x + right]; };
                // Scharr's weights, which favour no direction.
                const double gx = 3 * (cell(-1, 1) - cell(-1, -1) + cell(1, 1) - cell(1, -1)) +
                                  10 * (cell(0, 1) - cell(0, -1));
                const double gy = 3 * (cell(1, -1) - cell(-1, -1) + cell(1, 1) - cell(-1, 1)) +
                                  10 * (cell(1, 0) - cell(-1, 0));
                if (weight <= 0 || std::isnan(gx)) continue;
                cross += weight * gx * gy;
                spread += weight * (gy * gy - gx * gx);
                brightness += weight * cell(0, 0) * cell(0, 0);
            }
        const bool flat = std::abs(cross) + std::abs(spread) <= 1e-12 * brightness;
        return flat ? kUnknown : 0.5 * std::atan2(-2 * cross, spread);
    }

    std::int64_t width_, height_;
    bool by_tensor_;
    double* sums_;
};

template <class T>
void estimate_angles(const Image& image, const T* boxes, std::size_t count, Direction direction,
                     double* out) {
    Arena& arena = Arena::of_this_thread();
    Arena::Scope scope(arena);
    const Compass compass(arena, image, direction);
    for (std::size_t row = 0; row < count; ++row) out[row] = compass.angle(Box<T>::at(boxes, row));
}

}  // namespace boxsieve::BOXSIEVE_ISA
