// A weighted mean of boxes.
#pragma once

#include "block.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// Sums offsets from the first box, so that a lone box comes back to the last bit.
template <class Shape>
class MeanBox {
public:
    MeanBox(const Shape& first, double weight) : first_(first), weight_(weight) {}

    BOXSIEVE_INLINE void add(const Shape& box, double weight) {
        weight_ += weight;
        const auto offsets = box.offsets_from(first_);
        for (std::size_t axis = 0; axis < sums_.size(); ++axis) sums_[axis] += weight * offsets[axis];
    }

    double weight() const { return weight_; }

    BOXSIEVE_INLINE Shape box() const {
        auto means = sums_;
        for (double& mean : means) mean /= weight_ > 0 ? weight_ : 1;
        return first_.moved(means);
    }

private:
    Shape first_;
    typename Shape::Offsets sums_{};
    double weight_;
};

}  // namespace boxsieve::BOXSIEVE_ISA
