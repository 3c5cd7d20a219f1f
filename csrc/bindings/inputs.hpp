// One picture's inputs, from a tuple in the order of backends/inputs.py.
#pragma once

#include "arrays.hpp"
#include "masks.hpp"

namespace boxsieve {

// A picture points into this, which holds the arrays that had to be cast or made contiguous. Columns of
// one table are a common input, and Python's conversion would take longer than their suppression.
class Inputs {
public:
    // Fields left off the tuple's end are None.
    explicit Inputs(nb::handle record) {
        const Py_ssize_t size = PyTuple_Size(record.ptr());
        if (size < 0) throw nb::python_error();
        for (int field = 0; field <= tiles; ++field)
            fields_[field] = field < size ? PyTuple_GetItem(record.ptr(), field) : Py_None;
    }

    // As working_type in boxes/arrays.py.
    bool needs_doubles() const {
        const auto is_wide = [](PyArrayObject* array) {
            return array && !(PyArray_ISFLOAT(array) && PyArray_ITEMSIZE(array) <= 4);
        };
        return is_wide(as_array(fields_[boxes])) || is_wide(as_array(fields_[scores]));
    }
    bool has_pixels() const { return !fields_[image].is_none() || masks_.size(); }

    template <class T>
    bool read(Geometry geometry, Picture<T>& picture) {
        const bool masked = geometry == Geometry::mask;
        return read_shapes(geometry, masked ? fields_[shapes] : cast<T>(boxes), picture, masks_) &&
               (!masked || read_box_column(cast<T>(boxes), picture.count, picture.boxes)) &&
               !fields_[scores].is_none() && read_column(cast<T>(scores), picture.count, picture.scores) &&
               read_column(whole_labels(), picture.count, picture.labels) &&
               read_box_column(cast<T>(tiles), picture.count, picture.tiles) &&
               read_image(fields_[image], picture.image) &&
               read_column(fields_[angles], picture.count, picture.angles) &&
               read_column(fields_[models], picture.count, picture.models) &&
               read_size(fields_[image_size], picture.image, picture.height, picture.width);
    }

private:
    enum Field { boxes, scores, labels, image, angles, models, image_size, shapes, tiles };

    // As it was given, if the cast would lose anything.
    template <class T>
    nb::handle cast(Field field) {
        PyArrayObject* array = as_array(fields_[field]);
        if (!array || PyArray_NDIM(array) > 2 || plain_array<T>(fields_[field], PyArray_NDIM(array)) ||
            PyArray_ISBOOL(array) || !PyArray_CanCastSafely(PyArray_TYPE(array), kTypeNumber<T>))
            return fields_[field];
        PyObject* copy = PyArray_FromArray(array, PyArray_DescrFromType(kTypeNumber<T>), NPY_ARRAY_IN_ARRAY);
        if (!copy) throw nb::python_error();
        return copies_.emplace_back(nb::steal(copy));
    }

    // Detectors often give their labels as floats.
    nb::handle whole_labels() {
        PyArrayObject* given = as_array(fields_[labels]);
        if (!given || !PyArray_ISFLOAT(given)) return cast<std::int64_t>(labels);
        PyArrayObject* floats = plain_array<double>(cast<double>(labels), 1);
        if (!floats) return fields_[labels];
        std::int64_t* whole;
        const nb::handle found = copies_.emplace_back(new_array(PyArray_SIZE(floats), 1, 1, whole));
        const auto* values = static_cast<const double*>(PyArray_DATA(floats));
        for (npy_intp row = 0, count = PyArray_SIZE(floats); row < count; ++row)
            if (!(std::abs(values[row]) < 0x1p62) ||
                double(whole[row] = std::int64_t(values[row])) != values[row])
                return fields_[labels];
        return found;
    }

    nb::handle fields_[tiles + 1];
    std::vector<nb::object> copies_;
    MaskList masks_;
};

}  // namespace boxsieve
