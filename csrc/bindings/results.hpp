// A picture's result as arrays.
#pragma once

#include "arrays.hpp"
#include "masks.hpp"

namespace boxsieve {

template <class T>
nb::object to_python(Result<T>& result, Want want, std::size_t candidates, Geometry geometry) {
    nb::object indices = to_array(result.indices, result.count);
    if (want == Want::indices) return indices;
    nb::object scores = to_array(result.scores, result.count);
    if (want == Want::scores) return nb::make_tuple(indices, scores);
    nb::object boxes = to_array(result.boxes, result.count, 4),
               labels = to_array(result.labels, result.count);
    const auto ending_in_shapes = [&](auto&&... columns) {
        if (geometry == Geometry::upright) return nb::make_tuple(boxes, scores, labels, indices, columns...);
        const nb::object shapes = result.rotated ? to_array(result.rotated, result.count, 5)
                                                 : masks::to_python(result.masks, result.mask_size);
        return nb::make_tuple(boxes, scores, labels, indices, columns..., shapes);
    };
    if (want == Want::detections) return ending_in_shapes();
    return ending_in_shapes(to_array(result.stage, candidates), to_array(result.by, candidates),
                            to_array(result.overlap, candidates), to_array(result.last_scores, candidates),
                            to_array(result.last_boxes, candidates, numbers_in(geometry)),
                            to_array(result.part_of, candidates));
}

}  // namespace boxsieve
