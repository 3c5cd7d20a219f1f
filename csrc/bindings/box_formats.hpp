// Between the three ways to write an upright box.
#pragma once

#include <array>

#include "arrays.hpp"

namespace boxsieve::box_formats {

enum Format { xyxy, xywh, cxcywh };  // as BoxFormat in choices.py

// Whether all boxes are finite and have no negative side. The formats are fixed so that it vectorises.
template <class T, Format From, Format To>
bool convert(const T* __restrict in, T* __restrict out, std::size_t count) {
    std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t> unsound = 0;
    for (std::size_t row = 0; row < 4 * count; row += 4)
        for (std::size_t axis = row; axis < row + 2; ++axis) {
            const T first = in[axis], second = in[axis + 2], size = From == xyxy ? second - first : second;
            const T low = From == cxcywh ? first - size / 2 : first,
                    high = first + (From == cxcywh ? size / 2 : size);
            unsound |= !(size + (first - first) + (second - second) >= 0);
            out[axis] = From == To ? first : To == cxcywh ? low + size / 2 : low;
            out[axis + 2] = From == To ? second : To == xyxy ? high : size;
        }
    return !unsound;
}

template <class T, Format From>
constexpr auto kConverters =
    std::array{convert<T, From, xyxy>, convert<T, From, xywh>, convert<T, From, cxcywh>};

template <class T>
nb::object convert_as(nb::handle given, std::size_t from, std::size_t to, bool check) {
    PyArrayObject* boxes = plain_array<T>(given, 2);
    if (!boxes || PyArray_DIM(boxes, 1) != 4) return nb::none();
    T* out;
    nb::object converted = new_array(PyArray_DIM(boxes, 0), 4, 2, out);
    constexpr std::array table{kConverters<T, xyxy>, kConverters<T, xywh>, kConverters<T, cxcywh>};
    const bool sound =
        table.at(from).at(to)(static_cast<const T*>(PyArray_DATA(boxes)), out, PyArray_DIM(boxes, 0));
    return sound || !check ? converted : nb::none();
}

inline void bind(nb::module_& module) {
    module.def("convert_boxes", [](nb::handle boxes, std::size_t from, std::size_t to, bool check) {
        return (holds_doubles(boxes) ? convert_as<double> : convert_as<float>)(boxes, from, to, check);
    });
}

}  // namespace boxsieve::box_formats
