// What the tuner calls: matching, weighted AP and neighbourhood features, over many pictures.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <atomic>
#include <limits>

#include "../core.hpp"
#include "../parallel.hpp"
#include "../tuning/matching.hpp"
#include "../tuning/precision.hpp"

namespace boxsieve::tuning {

namespace nb = nanobind;

template <class T, nb::ssize_t... Shape>
using In = nb::ndarray<const T, nb::shape<Shape...>, nb::c_contig, nb::device::cpu>;
using Boxes = In<double, -1, 4>;
using Doubles = In<double, -1>;
using Integers = In<std::int64_t, -1>;

template <class T>
nb::ndarray<nb::numpy, T> new_table(std::initializer_list<std::size_t> shape) {
    std::size_t size = 1;
    for (const std::size_t side : shape) size *= side;
    T* data = new T[size];
    return {data, shape, nb::capsule(data, [](void* owned) noexcept { delete[] static_cast<T*>(owned); })};
}

// Offsets must cut columns of these lengths into the same number of parts.
inline void check_parts(const Integers& offsets, std::size_t parts,
                        std::initializer_list<std::size_t> lengths) {
    const std::int64_t* cuts = offsets.data();
    bool sound = offsets.size() && offsets.size() == parts + 1 && cuts[0] == 0 &&
                 std::is_sorted(cuts, cuts + parts + 1);
    for (const std::size_t length : lengths) sound = sound && std::int64_t(length) == cuts[parts];
    if (!sound) throw nb::value_error("the offsets don't fit the columns");
}

inline void check_thresholds(int thresholds) {
    if (thresholds < 1 || thresholds > 10) throw nb::value_error("COCO has 1 to 10 thresholds");
}

inline nb::tuple match_detections(Boxes boxes, Doubles scores, Integers labels, Integers offsets,
                                  Boxes truth_boxes, Integers truth_labels, In<bool, -1> ignore,
                                  Integers truth_offsets, int thresholds, std::int64_t limit) {
    const std::size_t pictures = offsets.size() - 1, count = scores.size();
    check_parts(offsets, pictures, {boxes.shape(0), count, labels.size()});
    check_parts(truth_offsets, pictures, {truth_boxes.shape(0), truth_labels.size(), ignore.size()});
    check_thresholds(thresholds);
    auto hits = new_table<std::uint16_t>({count}), skipped = new_table<std::uint16_t>({count});
    auto target = new_table<std::int64_t>({count});
    {
        nb::gil_scoped_release unlocked;
        Matcher matcher({boxes.data(), scores.data(), labels.data(), truth_boxes.data(), truth_labels.data(),
                         ignore.data(), thresholds, limit},
                        {hits.data(), skipped.data(), target.data()});
        for (std::size_t i = 0; i < pictures; ++i)
            matcher.match_picture(offsets(i), offsets(i + 1), truth_offsets(i), truth_offsets(i + 1));
    }
    return nb::make_tuple(hits, skipped, target);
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

struct Columns {
    Boxes boxes;
    Doubles scores;
    Integers labels, offsets;

    void check(std::size_t pictures) const {
        check_parts(offsets, pictures, {boxes.shape(0), scores.size(), labels.size()});
    }
    Picture<double> picture(std::size_t index) const {
        Picture<double> one;
        const std::int64_t first = offsets(index);
        one.boxes = boxes.data() + 4 * first, one.scores = scores.data() + first,
        one.labels = labels.data() + first;
        one.count = std::uint32_t(offsets(index + 1) - first);
        return one;
    }
};

inline auto describe_boxes(const Kernels& kernels, const Columns& current, const Columns& candidates,
                           std::size_t threads) {
    const std::size_t pictures = current.offsets.size() - 1;
    current.check(pictures);
    candidates.check(pictures);
    auto features = new_table<double>({current.scores.size(), kFeatures});
    nb::gil_scoped_release unlocked;
    in_parallel(pictures, threads, [&](std::size_t index) {
        kernels.describe(current.picture(index), candidates.picture(index),
                         features.data() + current.offsets(index) * kFeatures);
    });
    return features;
}

inline void bind(nb::module_& module, const std::atomic<const Kernels*>& active) {
    module.def("match_detections", match_detections);
    module.def("average_precisions", average_precisions);
    module.def("describe_boxes",
               [&active](Boxes boxes, Doubles scores, Integers labels, Integers offsets, Boxes all_boxes,
                         Doubles all_scores, Integers all_labels, Integers all_offsets, std::size_t threads) {
                   return describe_boxes(*active.load(), {boxes, scores, labels, offsets},
                                         {all_boxes, all_scores, all_labels, all_offsets}, threads);
               });
}

}  // namespace boxsieve::tuning
