// A weighted mean of boxes.
#pragma once

#include "block.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// Sums offsets from the first box, so that a lone box comes back to the last bit.
template <class T>
class MeanBox {
public:
    MeanBox(Box<T> first, double weight) : first_(first), weight_(weight) {}

    BOXSIEVE_INLINE void add(Box<T> box, double weight) {
        weight_ += weight;
        sum_.x1 += weight * (double(box.x1) - first_.x1), sum_.y1 += weight * (double(box.y1) - first_.y1);
        sum_.x2 += weight * (double(box.x2) - first_.x2), sum_.y2 += weight * (double(box.y2) - first_.y2);
    }

    double weight() const { return weight_; }

    BOXSIEVE_INLINE Box<T> box() const {
        const double total = weight_ > 0 ? weight_ : 1;
        const T x1 = T(first_.x1 + sum_.x1 / total), y1 = T(first_.y1 + sum_.y1 / total);
        const T x2 = T(first_.x2 + sum_.x2 / total), y2 = T(first_.y2 + sum_.y2 / total);
        return {x1, y1, std::max(x1, x2), std::max(y1, y2)};
    }

private:
    Box<T> first_;
    Box<double> sum_{};
    double weight_;
};

}  // namespace boxsieve::BOXSIEVE_ISA
