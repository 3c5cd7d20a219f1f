// Chooses the shape, once for each call.
#pragma once

#include "masked.hpp"
#include "rotated.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// Calls work with a shape of this geometry, for the sake of its type.
template <class T, class Work>
void with_shape(Geometry geometry, Work&& work) {
    switch (geometry) {
        case Geometry::upright: return work(Box<T>{});
        case Geometry::rotated: return work(RotatedBox<T>{});
        case Geometry::mask: return work(MaskShape<T>{});
    }
}

}  // namespace boxsieve::BOXSIEVE_ISA
