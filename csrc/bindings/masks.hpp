// Masks in and out. boxes/masks.py holds them as three arrays: runs, offsets and sizes.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include "../shapes/polygon.hpp"
#include "arrays.hpp"

namespace boxsieve {

// Puts the row before whatever is wrong with its mask.
template <class Work>
void for_mask(std::size_t row, Work&& work) {
    try {
        work();
    } catch (const std::invalid_argument& error) {
        throw std::invalid_argument("mask " + std::to_string(row) + ": " + error.what());
    }
}

inline MaskSource sized_mask(double height, double width) {
    constexpr double kLongestSide = 1 << 24;  // float32 holds the bounds exactly
    const auto is_side = [](double side) {
        return side >= 0 && side <= kLongestSide && side == std::floor(side);
    };
    if (!is_side(height) || !is_side(width) || height * width > double(kMostPixels))
        throw std::invalid_argument(
            "its height and width must be whole numbers from 0 to 2^24, with under 2^32 pixels in all");
    return {std::uint32_t(height), std::uint32_t(width)};
}

// A column of masks: the tuple (runs, offsets, sizes), or an (N, H, W) array of bytes whose rows or
// columns are contiguous. It points into the arrays, which must outlive it.
class MaskList {
public:
    MaskList() = default;
    explicit MaskList(nb::handle masks) {
        if (!read(masks)) throw nb::type_error("not plain masks");
    }

    // False if the arrays need converting first. A mask that is wrong in itself throws.
    bool read(nb::handle masks) {
        if (!nb::isinstance<nb::tuple>(masks)) return read_pixels(as_array(masks));
        return nb::len(masks) == 3 && read_runs(as_array(masks[0]), plain_array<std::int64_t>(masks[1], 1),
                                                plain_array<std::int64_t>(masks[2], 2));
    }

    const MaskSource* data() const { return masks_.data(); }
    std::size_t size() const { return masks_.size(); }
    const MaskSource& operator[](std::size_t row) const { return masks_[row]; }

private:
    bool read_pixels(PyArrayObject* array) {
        if (!array || PyArray_NDIM(array) != 3 ||
            (PyArray_TYPE(array) != NPY_BOOL && PyArray_TYPE(array) != NPY_UINT8))
            return false;
        const npy_intp *shape = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
        const bool by_columns = strides[2] != 1 && shape[2] > 1 && PyArray_SIZE(array);
        if ((by_columns && strides[1] != 1) || std::size_t(shape[0]) > kMostBoxes) return false;
        MaskSource mask;
        for_mask(0, [&] { mask = sized_mask(double(shape[1]), double(shape[2])); });
        mask.by_columns = by_columns, mask.line_stride = strides[by_columns ? 2 : 1];
        masks_.assign(shape[0], mask);
        for (npy_intp row = 0; row < shape[0]; ++row)
            masks_[row].pixels = static_cast<const std::uint8_t*>(PyArray_DATA(array)) + row * strides[0];
        return true;
    }

    bool read_runs(PyArrayObject* runs, PyArrayObject* offsets, PyArrayObject* sizes) {
        if (!runs || !offsets || !sizes || PyArray_TYPE(runs) != NPY_UINT32 || !PyArray_ISCARRAY_RO(runs) ||
            PyArray_DIM(sizes, 1) != 2 || PyArray_SIZE(offsets) != PyArray_DIM(sizes, 0) + 1 ||
            std::size_t(PyArray_DIM(sizes, 0)) > kMostBoxes)
            return false;
        const auto* cuts = static_cast<const std::int64_t*>(PyArray_DATA(offsets));
        const auto* sides = static_cast<const std::int64_t*>(PyArray_DATA(sizes));
        masks_.resize(PyArray_DIM(sizes, 0));
        for (std::size_t row = 0; row < masks_.size(); ++row)
            for_mask(row, [&] {
                if (cuts[row] < 0 || cuts[row] > cuts[row + 1] || cuts[row + 1] > PyArray_SIZE(runs))
                    throw std::invalid_argument("its offsets don't fit the runs");
                MaskSource& mask = masks_[row] =
                    sized_mask(double(sides[2 * row]), double(sides[2 * row + 1]));
                mask.runs = static_cast<const std::uint32_t*>(PyArray_DATA(runs)) + cuts[row];
                mask.run_count = cuts[row + 1] - cuts[row];
                check_runs(mask);
            });
        return true;
    }

    std::vector<MaskSource> masks_;
};

// Boxes, or masks. The picture then points into `masks`.
template <class T>
bool read_shapes(Geometry geometry, nb::handle shapes, Picture<T>& picture, MaskList& masks) {
    if (geometry != Geometry::mask) return read_boxes(shapes, picture.boxes, picture.count, geometry);
    if (!masks.read(shapes)) return false;
    picture.masks = masks.data(), picture.count = std::uint32_t(masks.size());
    return true;
}

namespace masks {

// `append(row, runs)` adds one mask's runs, and gives its size.
template <class Append>
nb::tuple gather(std::size_t count, Append&& append) {
    std::int64_t *offsets, *sizes;
    nb::object offset_array = new_array(count + 1, 1, 1, offsets), size_array = new_array(count, 2, 2, sizes);
    Runs runs;
    offsets[0] = 0;
    for (std::size_t row = 0; row < count; ++row)
        for_mask(row, [&] {
            MaskSource mask = append(row, runs);
            mask.runs = runs.data() + offsets[row], mask.run_count = runs.size() - offsets[row];
            check_runs(mask);
            offsets[row + 1] = runs.size(), sizes[2 * row] = mask.height, sizes[2 * row + 1] = mask.width;
        });
    npy_intp length = runs.size();
    nb::object run_array = nb::steal(PyArray_SimpleNew(1, &length, NPY_UINT32));
    if (!run_array.is_valid()) throw nb::python_error();
    std::copy(runs.begin(), runs.end(), static_cast<std::uint32_t*>(PyArray_DATA(as_array(run_array))));
    return nb::make_tuple(run_array, offset_array, size_array);
}

// None if there are no masks.
inline nb::object to_python(const std::vector<Runs>& masks, const MaskSource& size) {
    if (masks.empty()) return nb::none();
    return gather(masks.size(), [&](std::size_t row, Runs& runs) {
        runs.insert(runs.end(), masks[row].begin(), masks[row].end());
        return size;
    });
}

inline std::vector<double> numbers_of(nb::handle object, const char* fault) {
    std::vector<double> numbers;
    if (!nb::try_cast(object, numbers)) throw std::invalid_argument(fault);
    return numbers;
}

inline MaskSource mask_of_size(nb::handle size) {
    constexpr const char* kFault = "its size is not [height, width]";
    const std::vector<double> sides = numbers_of(size, kFault);
    if (sides.size() != 2) throw std::invalid_argument(kFault);
    return sized_mask(sides[0], sides[1]);
}

inline void append_counts(nb::handle counts, Runs& runs) {
    if (nb::isinstance<nb::bytes>(counts)) {
        const auto text = nb::borrow<nb::bytes>(counts);
        return run_text::read({text.c_str(), text.size()}, runs);
    }
    if (nb::isinstance<nb::str>(counts)) {
        Py_ssize_t length;
        const char* text = PyUnicode_AsUTF8AndSize(counts.ptr(), &length);
        if (!text) throw nb::python_error();
        return run_text::read({text, std::size_t(length)}, runs);
    }
    constexpr const char* kFault = "its counts are neither text nor a list of whole numbers from 0 up";
    for (const double run : numbers_of(counts, kFault)) {
        if (!(run >= 0 && run <= double(kMostPixels) && run == std::floor(run)))
            throw std::invalid_argument(kFault);
        runs.push_back(std::uint32_t(run));
    }
}

inline nb::tuple from_rle(nb::tuple records) {
    const nb::str size_key("size"), counts_key("counts");
    return gather(records.size(), [&](std::size_t row, Runs& runs) {
        const auto field = [&](nb::handle key) {
            const nb::handle record = records[row];
            PyObject* value = PyDict_Check(record.ptr()) ? PyDict_GetItem(record.ptr(), key.ptr()) : nullptr;
            if (!value)
                throw std::invalid_argument("it is not COCO's RLE, which has \"size\" and \"counts\"");
            return nb::borrow(value);
        };
        append_counts(field(counts_key), runs);
        return mask_of_size(field(size_key));
    });
}

inline nb::tuple from_dense(nb::handle pixels) {
    const MaskList list(pixels);
    if (!as_array(pixels)) throw nb::type_error("not dense masks");
    return gather(list.size(), [&](std::size_t row, Runs& runs) {
        append_runs_of_pixels(list[row], runs);
        return list[row];
    });
}

inline nb::tuple from_polygons(nb::tuple polygons, nb::list sizes) {
    return gather(polygons.size(), [&](std::size_t row, Runs& runs) {
        constexpr const char* kFault = "its polygons are not lists of x, y, x, y, ...";
        const MaskSource mask = mask_of_size(sizes[row]);
        PolygonFiller filler(mask.height, mask.width);
        std::vector<std::vector<double>> parts;
        if (!nb::try_cast(polygons[row], parts)) throw std::invalid_argument(kFault);
        for (const std::vector<double>& part : parts) filler.add(part.data(), part.size());
        filler.append_to(runs);
        return mask;
    });
}

inline nb::list compress(nb::tuple arrays) {
    const MaskList list(arrays);
    nb::list texts;
    for (std::size_t row = 0; row < list.size(); ++row)
        texts.append(run_text::write(list[row].runs, list[row].run_count).c_str());
    return texts;
}

inline nb::tuple measure(nb::tuple arrays) {
    const MaskList list(arrays);
    double* bounds;
    std::int64_t* areas;
    nb::object bound_array = new_array(list.size(), 4, 2, bounds),
               area_array = new_array(list.size(), 1, 1, areas);
    for (std::size_t row = 0; row < list.size(); ++row) {
        const MaskExtent extent = measure_runs(list[row]);
        for (const std::uint32_t side : {extent.x1, extent.y1, extent.x2, extent.y2}) *bounds++ = side;
        areas[row] = extent.area;
    }
    return nb::make_tuple(bound_array, area_array);
}

inline void bind(nb::module_& module) {
    module.def("masks_from_rle", from_rle);
    module.def("masks_from_dense", from_dense);
    module.def("masks_from_polygons", from_polygons);
    module.def("compress_masks", compress);
    module.def("measure_masks", measure);
}

}  // namespace masks
}  // namespace boxsieve
