// The neighbourhood features of many pictures' boxes, which the tuner fits its stages on.
#pragma once

#include <atomic>

#include "../core.hpp"
#include "../parallel.hpp"
#include "masks.hpp"
#include "tables.hpp"

namespace boxsieve::tuning {

// The tuple of a set's shapes, scores, labels, tiles or None, and offsets.
class Columns {
public:
    Columns(Geometry geometry, nb::tuple columns, std::size_t pictures)
        : numbers_(numbers_in(geometry)), offsets_(nb::cast<Integers>(columns[4])) {
        if (!read_shapes(geometry, columns[0], all_, masks_) ||
            !read_column(columns[1], all_.count, all_.scores) || !all_.scores ||
            !read_column(columns[2], all_.count, all_.labels) ||
            !read_box_column(columns[3], all_.count, all_.tiles))
            throw nb::type_error("not plain columns");
        check_parts(offsets_, pictures, {all_.count});
    }

    std::size_t count() const { return all_.count; }
    std::size_t first_row(std::size_t picture) const { return offsets_(picture); }

    Picture<double> picture(std::size_t index, double height, double width) const {
        const auto from = [first = first_row(index)](auto* column, std::size_t numbers = 1) {
            return column ? column + numbers * first : nullptr;
        };
        Picture<double> one;
        one.boxes = from(all_.boxes, numbers_), one.masks = from(all_.masks), one.tiles = from(all_.tiles, 4);
        one.scores = from(all_.scores), one.labels = from(all_.labels);
        one.count = std::uint32_t(first_row(index + 1) - first_row(index));
        one.height = height, one.width = width;
        return one;
    }

private:
    std::size_t numbers_;
    Integers offsets_;
    Picture<double> all_;
    MaskList masks_;
};

inline void bind_features(nb::module_& module, const std::atomic<const Kernels*>& active) {
    module.def("describe_boxes", [&active](int kind, nb::tuple detections, nb::tuple all,
                                           In<double, -1, 2> sizes, std::size_t threads) {
        const Geometry geometry{kind};
        const Columns current(geometry, detections, sizes.shape(0)),
            candidates(geometry, all, sizes.shape(0));
        auto features = new_table<double>({kFeatures, current.count()});
        nb::gil_scoped_release unlocked;
        in_parallel(sizes.shape(0), threads, [&](std::size_t i) {
            if (!active.load()->describe(geometry, current.picture(i, sizes(i, 0), sizes(i, 1)),
                                         candidates.picture(i, sizes(i, 0), sizes(i, 1)),
                                         features.data() + current.first_row(i), current.count()))
                throw std::invalid_argument("picture " + std::to_string(i) +
                                            " has a box that isn't finite or is inside out");
        });
        return features;
    });
}

}  // namespace boxsieve::tuning
