// The table of features, and those that need no look at other boxes. docs/fitted-stages.md defines each one.
// Always in double precision: the fitted curves can be steep, and would magnify rounding.
#pragma once

#include "tiles.hpp"

namespace boxsieve::BOXSIEVE_ISA {

using Doubles = Pack<double>;
using FeatureSet = u64;

constexpr double kLeastSide = 1e-6, kLeastArea = 1e-12;

constexpr FeatureSet set_of(Feature feature) { return FeatureSet{1} << int(feature); }
constexpr FeatureSet set_of(Feature first, Feature last) { return 2 * set_of(last) - set_of(first); }
constexpr Feature operator+(Feature first, int places) { return Feature(int(first) + places); }

// A column for each feature, in whole packs.
class FeatureTable {
public:
    FeatureTable(Arena& arena, u32 count)
        : count_(count),
          packs_(packs_for(count)),
          columns_(arena.take<Doubles>(std::size_t{packs_} * kFeatures)) {
        for (std::size_t column = 1; column <= kFeatures; ++column) columns_[column * packs_ - 1] = 0.0;
    }

    u32 count() const { return count_; }
    u32 packs() const { return packs_; }
    Doubles* packed(Feature feature) const { return columns_ + std::size_t(feature) * packs_; }
    double* operator[](Feature feature) const { return reinterpret_cast<double*>(packed(feature)); }

    // Sets a column to another plus a number.
    __attribute__((noinline)) void shift(Feature feature, Feature from, double by) const {
        for (u32 pack = 0; pack < packs_; ++pack) packed(feature)[pack] = packed(from)[pack] + by;
    }
    __attribute__((noinline)) void fill(Feature feature, double value) const {
        std::fill_n(packed(feature), packs_, Doubles(value));
    }
    __attribute__((noinline)) void take_logs(Feature feature) const {
        for (double *value = (*this)[feature], *end = value + count_; value < end; ++value)
            *value = std::log(*value);
    }

private:
    u32 count_, packs_;
    Doubles* columns_;
};

// A shape's own centre and sides.
struct Place {
    double x, y, width, height;

    template <class Shape>
    static Place of(const Shape& box) {
        return {box.centre_x(), box.centre_y(), box.width(), box.height()};
    }
    double solid_width() const { return std::max(width, kLeastSide); }
    double solid_height() const { return std::max(height, kLeastSide); }
};

constexpr FeatureSet kLayoutFeatures = set_of(Feature::relative_size, Feature::picture_aspect) |
                                       set_of(Feature::size) |
                                       set_of(Feature::usual_size_in_picture, Feature::usual_aspect);

// From the confident boxes together, and from the picture's size. Where that is NaN, so is what needs
// it, which no condition admits. Boxes up to `faint` count only if there are no others.
inline void describe_layout(Arena& arena, const FeatureTable& table, const Place* places,
                            const double* scores, double best_score, double faint, double width,
                            double height) {
    Arena::Scope scope(arena);
    const u32 count = table.count();
    const auto squared = [](double value) { return value * value; };
    double* sizes = table[Feature::size];
    u32 *confident = arena.take<u32>(count), *end = confident;
    const double base = 0.1 * std::max(best_score, 0.0);
    const double least = best_score > faint ? std::max(base, faint) : base;
    for (u32 row = 0; row < count; ++row) {
        sizes[row] = std::log(places[row].solid_width() * places[row].solid_height()) / 2;
        *end = row, end += scores[row] > least;
    }
    double weights = 0, size = 0, x = 0, y = 0, variety = 0, spread = 0, aspect = 0;
    for (const u32* row = confident; row < end; ++row) {
        const double weight = squared(scores[*row] - base);
        weights += weight, size += weight * sizes[*row], x += weight * places[*row].x,
            y += weight * places[*row].y;
    }
    const auto mean = [weights](double sum) { return weights > 0 ? sum / weights : 0; };
    size = mean(size), x = mean(x), y = mean(y);
    for (const u32* row = confident; row < end; ++row) {
        const double weight = squared(scores[*row] - base);
        const Place& p = places[*row];
        aspect += weight * std::log(p.solid_width() / p.solid_height());
        variety += weight * squared(sizes[*row] - size);
        spread +=
            weight * (squared(p.x - x) + squared(p.y - y) + (squared(p.width) + squared(p.height)) / 12);
    }
    const double picture = std::log(width * height) / 2;
    table.shift(Feature::relative_size, Feature::size, -size);
    table.shift(Feature::size_in_layout, Feature::size, -std::log(std::max(mean(spread), kLeastArea)) / 2);
    table.shift(Feature::size_in_picture, Feature::size, -picture);
    table.fill(Feature::size_variety, std::sqrt(mean(variety)));
    table.fill(Feature::usual_size_in_picture, size - picture);
    table.fill(Feature::usual_aspect, mean(aspect));
    table.fill(Feature::picture_aspect, std::log(width / height));
}

inline double gap_to_edge(Box<double> box, double width, double height) {
    const double across = std::min(width - box.x2, box.x1) / std::max(box.width(), kLeastSide),
                 down = std::min(height - box.y2, box.y1) / std::max(box.height(), kLeastSide);
    return std::clamp(std::min(across, down), 0.0, 0.1);
}

}  // namespace boxsieve::BOXSIEVE_ISA
