// The five overlaps, and how far from a box an overlap above a threshold can lie.
#pragma once

#include "../core.hpp"
#include "block.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// 0 / 0 is 0.
template <class T>
BOXSIEVE_INLINE Pack<T> ratio(Pack<T> part, Pack<T> whole) {
    return where(whole > T(0), part / whole, T(0));
}

// For an `a` that has an area, so the union isn't 0. See intersection for `lanes` and `floor`.
template <class Packed, class T>
BOXSIEVE_INLINE Pack<T> iou_with_solid(const Packed& a, const Packed& b, Lanes lanes, T floor) {
    const Pack<T> shared = intersection(a, b, lanes, floor);
    return shared / (a.area + b.area - shared);
}

// The squared distance of the centres over the squared diagonal of the enclosing box.
template <class Packed>
BOXSIEVE_INLINE auto centre_distance(const Packed& a, const Packed& b) {
    const auto dx = a.centre_x() - b.centre_x(), dy = a.centre_y() - b.centre_y();
    return ratio(dx * dx + dy * dy, enclosure(a, b).squared_diagonal);
}

template <class Shape, class T = NumberOf<Shape>>
T aspect_angle(const Shape& box) {
    return std::atan2(box.width() + T(0), box.height() + T(0));
}

// How much larger bounds with this width plus height are in the index.
template <class Size, class T>
BOXSIEVE_INLINE Size margin_of(Size size, T growth) {
    return (size + T(kIsFloat<T> ? 1e-15 : 1e-140)) * growth;  // squares of less would vanish
}

// `aspects(lanes)` gives the differences of the aspect angles; only CIoU asks. Lanes whose overlap
// can't be above `floor` may come back with any value up to it.
template <class T, class Packed, class Aspects>
BOXSIEVE_INLINE Pack<T> overlap_of(Overlap kind, T beta, const Packed& a, const Packed& b, Lanes lanes,
                                   T floor, Aspects&& aspects) {
    const Pack<T> shared = intersection(a, b, lanes, kind == Overlap::ios ? 0 : std::max(floor, T(0)));
    if (kind == Overlap::ios) return ratio(shared, min(a.area, b.area));
    const Pack<T> both = a.area + b.area - shared, u = ratio(shared, both);
    if (kind == Overlap::iou) return u;
    if (kind == Overlap::giou) {
        const Pack<T> hull = enclosure(a, b).area;
        return u - where(hull > T(0), ratio(max(hull - both, T(0)), hull), T(1));
    }
    Pack<T> distance = centre_distance(a, b);
    if (kind == Overlap::diou && beta == 1) return u - distance;
    lanes &= (u > floor).lanes();
    if (kind == Overlap::diou) {
        each_bit(lanes, [&](u32 lane) { distance[lane] = std::pow(distance[lane], beta); });
        return u - distance;
    }
    const Pack<T> turn = aspects(lanes), v = turn * turn * T(0.405284734569351085775);  // 4 / pi^2
    return u - distance - ratio(v, (T(1) - u) + v) * v;
}

// Says which boxes one box overlaps above a threshold, and where an index has to look for them.
template <class Shape, class T = NumberOf<Shape>>
class OverlapTest {
public:
    OverlapTest(Overlap kind, double threshold, double beta = 1)
        : kind_(kind), threshold_(T(threshold)), beta_(T(beta)) {
        if (threshold_ >= 0) {
            // IoU > t needs more than t of the box's width and height covered. The other overlaps
            // are at most IoU, but for IoS. The margin covers rounding.
            inset_ = kind == Overlap::ios || threshold_ < T(1e-6)
                         ? 0
                         : std::min(threshold_, Shape::kDeepestInset) * T(0.999);
            return;
        }
        // Apart boxes pass a negative threshold only if their gap is below k times their sizes.
        const double allowed = -double(threshold_) * 1.001 + 1e-6;
        const double share = kind == Overlap::giou ? allowed : std::pow(allowed, 0.5 / beta) * 1.001;
        growth_ = share < 1 ? Shape::growth_for(T(share / (1 - share)) + T(0.001)) : kInfinity<T>;
    }

    bool is_iou() const { return kind_ == Overlap::iou; }
    T threshold() const { return threshold_; }
    // The share of its width plus height by which each box is larger in the index.
    T growth() const { return growth_; }
    bool can_pass(const Shape& box) const { return threshold_ < 1 && (threshold_ < 0 || box.area() > 0); }

    // A passing box has x1 <= reach.x2 and x2 >= reach.x1, and so on; the reach may be inside out.
    BOXSIEVE_INLINE Box<T> reach(const Shape& shape) const {
        const Box<T> box = shape.bounds();
        if (growth_ > 0) {
            const T margin = margin_of(box.width() + box.height(), growth_);
            return box.grown(margin, margin);
        }
        const T inset = shape.area() > kCoarse ? inset_ : 0;
        return box.grown(-inset * box.width(), -inset * box.height());
    }

    // The same for a whole block, at thresholds of 0 or more.
    BOXSIEVE_INLINE Block<T> reach(const Block<T>& b) const {
        const Pack<T> inset = where(b.area > kCoarse, Pack<T>(inset_), T(0));
        const Pack<T> x = inset * (b.x2 - b.x1), y = inset * (b.y2 - b.y1);
        return {b.x1 + x, b.y1 + y, b.x2 - x, b.y2 - y, b.area};
    }

    BOXSIEVE_INLINE Pack<T> overlaps(const BlockOf<Shape>& one, const BlockOf<Shape>& others,
                                     Lanes lanes) const {
        return overlap_of(kind_, beta_, one, others, lanes, threshold_, [&](Lanes asked) {
            Pack<T> turn = T(0);
            each_bit(asked, [&](u32 lane) {
                turn[lane] = aspect_angle(one.box(0)) - aspect_angle(others.box(lane));
            });
            return turn;
        });
    }

private:
    // Below this area, products round too coarsely for the inset to be safe.
    static constexpr T kCoarse = std::numeric_limits<T>::min() * T(1e8);

    Overlap kind_;
    T threshold_, beta_, inset_ = 0, growth_ = 0;
};

}  // namespace boxsieve::BOXSIEVE_ISA
