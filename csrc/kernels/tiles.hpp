// Where the edges of its tile cut a box.
#pragma once

#include "block.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// Left, top, right and bottom, as in a row of boxes. Side ^ 2 is the opposite one.
using Side = int;
using Sides = unsigned;  // a bit for each

constexpr double kEdgeMargin = 0.05;  // the default of suppress/stitch.py, which the fitted steps use

// How far out a side lies: its coordinate, negated for the left and the top.
template <class T>
T outward(Box<T> box, Side side) {
    return side == 0 ? -box.x1 : side == 1 ? -box.y1 : side == 2 ? box.x2 : box.y2;
}

// The length between a side and the opposite one.
template <class T>
T extent(Box<T> box, Side side) {
    return side % 2 ? box.height() : box.width();
}

template <class T>
Box<T> around_both(Box<T> a, Box<T> b) {
    return {std::min(a.x1, b.x1), std::min(a.y1, b.y1), std::max(a.x2, b.x2), std::max(a.y2, b.y2)};
}

// Inside out where there is nothing.
template <class T>
Box<T> within_both(Box<T> a, Box<T> b) {
    return {std::max(a.x1, b.x1), std::max(a.y1, b.y1), std::min(a.x2, b.x2), std::min(a.y2, b.y2)};
}

// For a picture with tiles. Without its size, the tiles are taken to reach its edges.
template <class T>
Box<T> picture_bounds(const Picture<T>& picture) {
    if (picture.width > 0) return {0, 0, T(picture.width), T(picture.height)};
    Box<T> bounds = Box<T>::at(picture.tiles, 0);
    for (u32 row = 1; row < picture.count; ++row)
        bounds = around_both(bounds, Box<T>::at(picture.tiles, row));
    return bounds;
}

// The sides that reach an edge of the tile inside the picture. Detectors stop a little short of it, by
// `margin` of the box and a few pixels of their input.
template <class T>
Sides cut_sides(Box<T> box, Box<T> tile, Box<T> picture, T margin) {
    Sides cut = 0;
    for (Side side = 0; side < 4; ++side) {
        const T edge = outward(tile, side), size = extent(tile, side);
        const bool inner = outward(picture, side) - edge > size * T(0.001);
        cut |= Sides(inner & (edge - outward(box, side) <= margin * extent(box, side) + size * T(0.004)))
               << side;
    }
    return cut;
}

}  // namespace boxsieve::BOXSIEVE_ISA
