// The neighbourhood features of many pictures' boxes, which the tuner fits its stages on.
#pragma once

#include <atomic>

#include "../core.hpp"
#include "../parallel.hpp"
#include "tables.hpp"

namespace boxsieve::tuning {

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
                           In<double, -1, 2> image_sizes, std::size_t threads) {
    const std::size_t pictures = current.offsets.size() - 1;
    current.check(pictures);
    candidates.check(pictures);
    if (image_sizes.shape(0) != pictures) throw nb::value_error("each picture needs a size");
    auto features = new_table<double>({current.scores.size(), kFeatures});
    nb::gil_scoped_release unlocked;
    in_parallel(pictures, threads, [&](std::size_t index) {
        Picture<double> picture = current.picture(index);
        picture.height = image_sizes(index, 0), picture.width = image_sizes(index, 1);
        kernels.describe(picture, candidates.picture(index),
                         features.data() + current.offsets(index) * kFeatures);
    });
    return features;
}

inline void bind_features(nb::module_& module, const std::atomic<const Kernels*>& active) {
    module.def("describe_boxes", [&active](Boxes boxes, Doubles scores, Integers labels, Integers offsets,
                                           Boxes all_boxes, Doubles all_scores, Integers all_labels,
                                           Integers all_offsets, In<double, -1, 2> image_sizes,
                                           std::size_t threads) {
        return describe_boxes(*active.load(), {boxes, scores, labels, offsets},
                              {all_boxes, all_scores, all_labels, all_offsets}, image_sizes, threads);
    });
}

}  // namespace boxsieve::tuning
