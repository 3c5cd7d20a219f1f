// Matching and weighted AP, over many pictures.
#pragma once

#include <limits>

#include "../tuning/matching.hpp"
#include "../tuning/precision.hpp"
#include "../tuning/shapes.hpp"
#include "features.hpp"
#include "masks.hpp"
#include "tables.hpp"

namespace boxsieve::tuning {

inline void check_thresholds(std::int64_t thresholds) {
    if (thresholds < 1 || thresholds > kMaxThresholds)
        throw nb::value_error("too few or too many thresholds");
}

// The shapes of a whole set: an (N, 4) or (N, 5) array, or the arrays of its masks.
class ShapeColumn {
public:
    ShapeColumn(Geometry geometry, nb::handle shapes) : geometry_(geometry) {
        if (geometry == Geometry::mask) {
            masks_ = MaskList(shapes);
            return;
        }
        boxes_ = nb::cast<In<double, -1, -1>>(shapes);
        if (boxes_.shape(1) != (geometry == Geometry::rotated ? 5 : 4))
            throw nb::value_error("the boxes don't fit the geometry");
    }

    std::size_t size() const { return geometry_ == Geometry::mask ? masks_.size() : boxes_.shape(0); }

    template <class Shapes>
    Shapes rows(std::int64_t begin, std::int64_t end) const {
        const std::size_t count = end - begin;
        if constexpr (Shapes::kFillsBounds) return {boxes_.data()};
        else if (geometry_ == Geometry::mask)
            return {{geometry_, nullptr, masks_.data() + begin, count}, begin};
        else return {{geometry_, boxes_.data() + 5 * begin, nullptr, count}, begin};
    }

private:
    Geometry geometry_;
    In<double, -1, -1> boxes_;
    MaskList masks_;
};

template <class Shapes>
void match_pictures(Matcher<Shapes> matcher, const ShapeColumn& found, const Integers& offsets,
                    const ShapeColumn& known, const Integers& truth_offsets) {
    nb::gil_scoped_release unlocked;
    for (std::size_t i = 0; i + 1 < offsets.size(); ++i) {
        const std::int64_t begin = offsets(i), end = offsets(i + 1), first = truth_offsets(i),
                           last = truth_offsets(i + 1);
        if (begin < end)
            matcher.match_picture(found.rows<Shapes>(begin, end), begin, end, known.rows<Shapes>(first, last),
                                  first, last);
    }
}

inline nb::tuple match_detections(int geometry, nb::handle shapes, Doubles scores, Integers labels,
                                  Integers offsets, nb::handle truth_shapes, Integers truth_labels,
                                  In<std::uint8_t, -1> roles, Integers truth_offsets, Doubles thresholds,
                                  std::int64_t limit, bool exclusive) {
    const ShapeColumn found(Geometry(geometry), shapes), known(Geometry(geometry), truth_shapes);
    const std::size_t pictures = offsets.size() - 1, count = scores.size();
    check_parts(offsets, pictures, {found.size(), count, labels.size()});
    check_parts(truth_offsets, pictures, {known.size(), truth_labels.size(), roles.size()});
    check_thresholds(thresholds.size());
    auto hits = new_table<std::uint16_t>({count}), skipped = new_table<std::uint16_t>({count});
    auto target = new_table<std::int64_t>({count});
    auto overlap = new_table<float>({count});
    const MatchInput input{scores.data(),
                           labels.data(),
                           truth_labels.data(),
                           reinterpret_cast<const Role*>(roles.data()),
                           {thresholds.data(), thresholds.data() + thresholds.size()},
                           limit,
                           exclusive};
    const MatchOutput output{hits.data(), skipped.data(), target.data(), overlap.data()};
    if (Geometry(geometry) == Geometry::upright)
        match_pictures<UprightRows>({input, output}, found, offsets, known, truth_offsets);
    else match_pictures<MeasuredRows>({input, output}, found, offsets, known, truth_offsets);
    return nb::make_tuple(hits, skipped, target, overlap);
}

inline auto box_areas(Boxes boxes) {
    auto areas = new_table<double>({boxes.shape(0)});
    for (std::size_t row = 0; row < boxes.shape(0); ++row)
        areas.data()[row] = UprightRows{boxes.data()}.area(row);
    return areas;
}

inline auto average_precisions(In<std::uint16_t, -1> hits, In<std::uint16_t, -1> skipped,
                               In<std::int32_t, -1> groups, Integers offsets, In<double, -1, -1> weights,
                               In<double, -1, -1> targets, int thresholds) {
    const std::size_t resamples = weights.shape(0), group_count = weights.shape(1),
                      classes = targets.shape(1);
    check_parts(offsets, classes, {hits.size(), skipped.size(), groups.size()});
    check_thresholds(thresholds);
    const auto is_known = [=](std::int32_t group) { return std::size_t(group) < group_count; };
    if (targets.shape(0) != resamples || !std::all_of(groups.data(), groups.data() + groups.size(), is_known))
        throw nb::value_error("the weights don't fit the groups or the targets");
    auto table = new_table<double>({resamples, classes});
    nb::gil_scoped_release unlocked;
    for (std::size_t kind = 0; kind < classes; ++kind) {
        const std::int64_t first = offsets(kind);
        PrecisionMeter meter(hits.data() + first, skipped.data() + first, groups.data() + first,
                             offsets(kind + 1) - first, group_count, thresholds);
        for (std::size_t draw = 0; draw < resamples; ++draw)
            table.data()[draw * classes + kind] = targets(draw, kind) > 0
                                                      ? meter.average(&weights(draw, 0), targets(draw, kind))
                                                      : std::numeric_limits<double>::quiet_NaN();
    }
    return table;
}

inline void bind(nb::module_& module, const std::atomic<const Kernels*>& active) {
    module.def("match_detections", match_detections);
    module.def("box_areas", box_areas);
    module.def("average_precisions", average_precisions);
    bind_features(module, active);
}

}  // namespace boxsieve::tuning
