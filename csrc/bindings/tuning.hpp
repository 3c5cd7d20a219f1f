// Matching and weighted AP, over many pictures.
#pragma once

#include <limits>

#include "../tuning/matching.hpp"
#include "../tuning/precision.hpp"
#include "features.hpp"
#include "tables.hpp"

namespace boxsieve::tuning {

inline void check_thresholds(std::int64_t thresholds) {
    if (thresholds < 1 || thresholds > kMaxThresholds)
        throw nb::value_error("too few or too many thresholds");
}

inline nb::tuple match_detections(Boxes boxes, Doubles scores, Integers labels, Integers offsets,
                                  Boxes truth_boxes, Integers truth_labels, In<std::uint8_t, -1> roles,
                                  Integers truth_offsets, Doubles thresholds, std::int64_t limit,
                                  bool exclusive) {
    const std::size_t pictures = offsets.size() - 1, count = scores.size();
    check_parts(offsets, pictures, {boxes.shape(0), count, labels.size()});
    check_parts(truth_offsets, pictures, {truth_boxes.shape(0), truth_labels.size(), roles.size()});
    check_thresholds(thresholds.size());
    auto hits = new_table<std::uint16_t>({count}), skipped = new_table<std::uint16_t>({count});
    auto target = new_table<std::int64_t>({count});
    {
        nb::gil_scoped_release unlocked;
        const UprightShapes found{boxes.data()}, known{truth_boxes.data()};
        Matcher<UprightShapes> matcher({boxes.data(),
                                        scores.data(),
                                        labels.data(),
                                        truth_boxes.data(),
                                        truth_labels.data(),
                                        reinterpret_cast<const Role*>(roles.data()),
                                        {thresholds.data(), thresholds.data() + thresholds.size()},
                                        limit,
                                        exclusive},
                                       found, known, {hits.data(), skipped.data(), target.data()});
        for (std::size_t i = 0; i < pictures; ++i)
            matcher.match_picture(offsets(i), offsets(i + 1), truth_offsets(i), truth_offsets(i + 1));
    }
    return nb::make_tuple(hits, skipped, target);
}

inline auto box_areas(Boxes boxes) {
    auto areas = new_table<double>({boxes.shape(0)});
    for (std::size_t row = 0; row < boxes.shape(0); ++row)
        areas.data()[row] = UprightShapes{boxes.data()}.area(row);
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
