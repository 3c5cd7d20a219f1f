// The columns of many pictures, as evaluation and the tuner pass them.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstdint>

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

}  // namespace boxsieve::tuning
