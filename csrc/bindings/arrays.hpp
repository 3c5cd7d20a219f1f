// NumPy arrays in and out, through NumPy's own C interface: at a few microseconds a picture,
// a general array conversion would cost as much as the suppression.
#pragma once

#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <cmath>
#include <cstring>

#include "../core.hpp"

namespace boxsieve {

namespace nb = nanobind;

template <class T>
constexpr int kTypeNumber = std::is_same_v<T, float>    ? NPY_FLOAT32
                            : std::is_same_v<T, double> ? NPY_FLOAT64
                                                        : NPY_INT64;

inline PyArrayObject* as_array(nb::handle object) {
    return PyArray_CheckExact(object.ptr()) ? reinterpret_cast<PyArrayObject*>(object.ptr()) : nullptr;
}

// The array, if the kernels can read it as it is.
template <class T>
PyArrayObject* plain_array(nb::handle object, int dimensions) {
    PyArrayObject* array = as_array(object);
    const bool plain =
        array && PyArray_NDIM(array) == dimensions && PyArray_ISCARRAY_RO(array) &&
        (PyArray_TYPE(array) == kTypeNumber<T> || PyArray_EquivTypenums(PyArray_TYPE(array), kTypeNumber<T>));
    return plain ? array : nullptr;
}

inline bool holds_doubles(nb::handle object) {
    PyArrayObject* array = as_array(object);
    return array && PyArray_TYPE(array) == NPY_FLOAT64;
}

template <class T>
bool read_boxes(nb::handle object, const T*& boxes, std::uint32_t& count,
                Geometry geometry = Geometry::upright) {
    PyArrayObject* array = plain_array<T>(object, 2);
    if (!array || std::size_t(PyArray_DIM(array, 1)) != numbers_in(geometry) ||
        std::size_t(PyArray_DIM(array, 0)) > kMostBoxes)
        return false;
    boxes = static_cast<const T*>(PyArray_DATA(array));
    count = std::uint32_t(PyArray_DIM(array, 0));
    return true;
}

// None is fine, and leaves the column absent.
template <class T>
bool read_column(nb::handle object, std::uint32_t count, const T*& column) {
    if (object.is_none()) return true;
    PyArrayObject* array = plain_array<T>(object, 1);
    if (!array || PyArray_DIM(array, 0) != npy_intp(count)) return false;
    column = static_cast<const T*>(PyArray_DATA(array));
    return true;
}

// Absent, or a box for each candidate.
template <class T>
bool read_box_column(nb::handle object, std::uint32_t count, const T*& boxes) {
    std::uint32_t rows = count;
    return (object.is_none() || read_boxes(object, boxes, rows)) && rows == count;
}

// Height, width, channels, with any strides.
inline bool read_image(nb::handle object, Image& image) {
    if (object.is_none()) return true;
    PyArrayObject* array = as_array(object);
    if (!array || PyArray_NDIM(array) != 3 || !PyArray_ISBEHAVED_RO(array) || !PyArray_SIZE(array))
        return false;
    const int type = PyArray_TYPE(array);
    if (type != NPY_UINT8 && type != NPY_UINT16 && type != NPY_FLOAT32) return false;
    const npy_intp *shape = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
    image = {PyArray_BYTES(array),
             type == NPY_UINT8    ? Sample::uint8
             : type == NPY_UINT16 ? Sample::uint16
                                  : Sample::float32,
             shape[0],
             shape[1],
             shape[2],
             strides[0],
             strides[1],
             strides[2]};
    return true;
}

// A tuple of two numbers above 0. Without one, the picture's own pixels say its size.
inline bool read_size(nb::handle object, const Image& image, double& height, double& width) {
    height = double(image.height), width = double(image.width);
    if (object.is_none()) return true;
    PyObject* size = object.ptr();
    const auto read_side = [size](int index, double& side) {
        const nb::handle given = PyTuple_GetItem(size, index);
        return !PyBool_Check(given.ptr()) && nb::try_cast(given, side) && side > 0 && std::isfinite(side);
    };
    return PyTuple_Check(size) && PyTuple_Size(size) == 2 && read_side(0, height) && read_side(1, width);
}

template <class T>
nb::object new_array(std::size_t rows, std::size_t columns, int dimensions, T*& data) {
    npy_intp shape[] = {npy_intp(rows), npy_intp(columns)};
    PyObject* array = PyArray_SimpleNew(dimensions, shape, kTypeNumber<T>);
    if (!array) throw nb::python_error();
    data = static_cast<T*>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(array)));
    return nb::steal(array);
}

// The array takes the column over. Copying is quicker for a short one.
template <class T>
nb::object to_array(Column<T>& column, std::size_t rows, std::size_t columns = 1) {
    const int dimensions = columns == 1 ? 1 : 2;
    if (rows * columns * sizeof(T) <= kShortColumnBytes) {
        T* data;
        nb::object array = new_array(rows, columns, dimensions, data);
        std::memcpy(data, column.get(), rows * columns * sizeof(T));
        return array;
    }
    npy_intp shape[] = {npy_intp(rows), npy_intp(columns)};
    nb::capsule owner(column.get(), [](void* data) noexcept { delete[] static_cast<T*>(data); });
    nb::object array =
        nb::steal(PyArray_SimpleNewFromData(dimensions, shape, kTypeNumber<T>, column.release()));
    if (!array.is_valid() || PyArray_SetBaseObject(as_array(array), owner.release().ptr()))
        throw nb::python_error();
    return array;
}

}  // namespace boxsieve
