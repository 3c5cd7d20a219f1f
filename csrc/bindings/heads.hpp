// Raw output in, detections and masks out. boxsieve/heads has checked the arguments' types.
#pragma once

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <atomic>

#include "../head.hpp"
#include "../parallel.hpp"
#include "masks.hpp"

namespace boxsieve::heads {

using Quantization = std::array<double, 2>;
using LetterboxFields = std::array<double, 8>;
using PartFields = std::tuple<int, std::uint32_t, std::uint32_t>;

constexpr std::size_t kScoresPerThread = 1 << 18;

inline void make_layout(Layout* self, const std::vector<PartFields>& parts, bool anchors_last, int coding,
                        int activation, bool fractions, bool lone_class_is_objectness, bool skips_inverted,
                        std::uint32_t class_count, std::uint32_t keypoint_size,
                        const std::vector<std::uint32_t>& strides) {
    new (self) Layout{{},
                      anchors_last,
                      Coding(coding),
                      Activation(activation),
                      fractions,
                      lone_class_is_objectness,
                      skips_inverted,
                      class_count,
                      keypoint_size,
                      strides};
    for (const auto& [content, output, count] : parts)
        self->parts.push_back({Content(content), output, count});
}

inline Letterbox letterbox_from(const LetterboxFields& f) {
    return {f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7]};
}

inline Number number_of(PyArrayObject* array) {
    constexpr int kTypes[] = {NPY_FLOAT32, NPY_FLOAT64, NPY_FLOAT16, NPY_INT8, NPY_UINT8,
                              NPY_INT16,   NPY_UINT16,  NPY_INT32,   NPY_INT64};
    for (const int& type : kTypes)
        if (PyArray_EquivTypenums(PyArray_TYPE(array), type) && PyArray_ISNOTSWAPPED(array))
            return Number(&type - kTypes);
    throw nb::type_error("the core doesn't read this type");
}

inline Output output_of(nb::handle object, std::size_t picture, Quantization quantization) {
    PyArrayObject* array = as_array(object);
    if (!array || PyArray_NDIM(array) < 1 || PyArray_NDIM(array) > 4 ||
        npy_intp(picture) >= PyArray_DIM(array, 0))
        throw nb::type_error("not an array with this picture");
    Output output{PyArray_BYTES(array) + npy_intp(picture) * PyArray_STRIDE(array, 0), number_of(array),
                  std::size_t(PyArray_NDIM(array) - 1)};
    std::copy_n(PyArray_DIMS(array) + 1, output.rank, output.shape.begin());
    std::copy_n(PyArray_STRIDES(array) + 1, output.rank, output.strides.begin());
    if (PyArray_ISINTEGER(array)) output.scale = quantization[0], output.zero_point = quantization[1];
    return output;
}

// The number of anchors, and for each content its output, its first channel and its number of channels.
inline nb::tuple locate_in_shapes(const Layout& layout, const std::vector<std::vector<std::size_t>>& shapes) {
    std::vector<Output> outputs(shapes.size());
    for (std::size_t i = 0; i < shapes.size(); ++i) {
        outputs[i].rank = shapes[i].size();
        std::copy_n(shapes[i].begin(), std::min<std::size_t>(outputs[i].rank, 3), outputs[i].shape.begin());
    }
    const Located found = locate(layout, outputs);
    nb::list parts;
    for (const Channels& part : found.parts)
        parts.append(nb::make_tuple(part.output, part.first, part.count));
    return nb::make_tuple(found.anchors, parts);
}

template <class T>
nb::object optional_array(Column<T>& column, std::size_t rows, std::size_t columns) {
    return column ? to_array(column, rows, columns) : nb::none();
}

// The position of a picture whose candidates the recipe refuses, or else each picture's columns.
template <class T>
nb::object run_as(const Kernels& kernels, const Program& program, const std::vector<Head>& heads,
                  std::size_t threads) {
    std::vector<HeadResult<T>> results(heads.size());
    std::vector<std::string> refusals(heads.size());
    {
        nb::gil_scoped_release unlocked;
        in_parallel(heads.size(), threads, [&](std::size_t index) {
            try {
                kernels.of<T>().run_head(program, heads[index], results[index]);
            } catch (const std::invalid_argument& error) {
                refusals[index] = "picture " + std::to_string(index) + ": " + error.what();
            }
        });
    }
    nb::list found;
    for (std::size_t index = 0; index < heads.size(); ++index) {
        HeadResult<T>& result = results[index];
        if (!refusals[index].empty()) throw std::invalid_argument(refusals[index]);
        if (result.refused) return nb::int_(index);
        const Located& parts = heads[index].parts;
        const std::size_t count = result.count;
        found.append(nb::make_tuple(
            to_array(result.boxes, count, 4), to_array(result.scores, count), to_array(result.labels, count),
            to_array(result.indices, count), optional_array(result.rotated, count, 5),
            optional_array(result.keypoints, count, parts[Content::keypoints].count),
            optional_array(result.coefficients, count, parts[Content::coefficients].count)));
    }
    return found;
}

// `anchor_numbers` is None, or (pictures, rows) if the outputs hold only some of `all_anchors`.
inline std::vector<Head> heads_of(const Layout& layout, nb::tuple outputs,
                                  const std::vector<Quantization>& quantization,
                                  const std::vector<LetterboxFields>& letterboxes, nb::tuple images,
                                  double score_threshold, bool multi_label, nb::handle anchor_numbers,
                                  std::size_t all_anchors) {
    std::vector<Head> heads;
    std::vector<Output> own(outputs.size());
    PyArrayObject* numbers = plain_array<std::int64_t>(anchor_numbers, 2);
    for (const LetterboxFields& fields : letterboxes) {
        const std::size_t picture = heads.size();
        for (std::size_t i = 0; i < own.size(); ++i)
            own[i] = output_of(outputs[i], picture, quantization.at(i));
        Head head{&layout, locate(layout, own), letterbox_from(fields), score_threshold, multi_label, {}};
        if (images.size() > picture && !read_image(images[picture], head.image))
            throw nb::type_error("a picture is not a plain array");
        if (!anchor_numbers.is_none()) {
            if (!numbers || std::size_t(PyArray_SIZE(numbers)) != letterboxes.size() * head.parts.anchors)
                throw nb::type_error("not a number for each anchor");
            head.anchor_numbers =
                static_cast<std::int64_t*>(PyArray_DATA(numbers)) + picture * head.parts.anchors;
            head.all_anchors = all_anchors;
        }
        heads.push_back(head);
    }
    return heads;
}

// Fills `pixels`, (K, height, width) of zeros; if that is None, gives the arrays of `Masks`.
inline nb::object paint_masks(const Kernels& kernels, nb::handle prototypes, Quantization quantization,
                              nb::handle coefficients, nb::handle boxes, const LetterboxFields& fields,
                              nb::handle pixels) {
    MaskJob job;
    job.prototypes = output_of(prototypes, 0, quantization), job.letterbox = letterbox_from(fields);
    const MaskSource size = sized_mask(job.letterbox.height, job.letterbox.width);
    PyArrayObject *weights = plain_array<float>(coefficients, 2), *dense = as_array(pixels);
    std::uint32_t count;
    if (!read_boxes(boxes, job.boxes, count) || !weights ||
        std::size_t(PyArray_SIZE(weights)) != count * job.prototypes.shape[0] ||
        (dense && (!PyArray_ISCARRAY(dense) ||
                   std::size_t(PyArray_NBYTES(dense)) != std::size_t{count} * size.height * size.width)))
        throw nb::type_error("not plain boxes, with coefficients and pixels for each");
    job.count = count, job.coefficients = static_cast<const float*>(PyArray_DATA(weights));
    if (dense) job.pixels = static_cast<std::uint8_t*>(PyArray_DATA(dense));
    {
        nb::gil_scoped_release unlocked;
        kernels.paint_masks(job);
    }
    if (dense) return nb::borrow(pixels);
    return masks::gather(count, [&](std::size_t row, Runs& runs) {
        runs.insert(runs.end(), job.runs[row].begin(), job.runs[row].end());
        return size;
    });
}

inline void bind(nb::module_& module, std::atomic<const Kernels*>& active) {
    using namespace nb::literals;
    nb::class_<Layout>(module, "Layout").def("__init__", make_layout).def("locate", locate_in_shapes);
    module.def("letterbox", [](double input_height, double input_width, double long_side, double short_side,
                               double zoom, double multiple, int padding, bool scale_up, double height,
                               double width) {
        const Letterbox box = letterbox(
            {input_height, input_width, long_side, short_side, zoom, multiple, Padding(padding), scale_up},
            height, width);
        return LetterboxFields{box.input_height, box.input_width, box.resized_height, box.resized_width,
                               box.top,          box.left,        box.height,         box.width};
    });
    module.def(
        "run_heads",
        [&active](const Program& program, const Layout& layout, nb::tuple outputs,
                  const std::vector<Quantization>& quantization,
                  const std::vector<LetterboxFields>& letterboxes, nb::tuple images, double score_threshold,
                  bool multi_label, bool doubles, std::size_t threads, nb::handle anchor_numbers,
                  std::size_t all_anchors) {
            const std::vector<Head> heads =
                heads_of(layout, outputs, quantization, letterboxes, images, score_threshold, multi_label,
                         anchor_numbers, all_anchors);
            std::size_t work = 0;
            for (const Head& head : heads)
                work += head.parts.anchors * (head.parts[Content::classes].count + 32);
            return (doubles ? run_as<double> : run_as<float>)(*active.load(), program, heads,
                                                              std::min(threads, work / kScoresPerThread));
        },
        "program"_a, "layout"_a, "outputs"_a, "quantization"_a, "letterboxes"_a, "images"_a,
        "score_threshold"_a, "multi_label"_a, "doubles"_a, "threads"_a, "anchor_numbers"_a.none(),
        "all_anchors"_a);
    module.def(
        "paint_masks",
        [&active](nb::handle prototypes, Quantization quantization, nb::handle coefficients, nb::handle boxes,
                  const LetterboxFields& fields, nb::handle pixels) {
            return paint_masks(*active.load(), prototypes, quantization, coefficients, boxes, fields, pixels);
        },
        "prototypes"_a, "quantization"_a, "coefficients"_a, "boxes"_a, "letterbox"_a, "pixels"_a.none());
}

}  // namespace boxsieve::heads
