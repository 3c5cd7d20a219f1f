// A node of a field's tree, and the two ways to ask it for children.
#pragma once

#include "block.hpp"

namespace boxsieve::BOXSIEVE_ISA {

constexpr u32 kFanOut = 64;
constexpr int kTallestTree = 5;

template <class Bounds, class T>
BOXSIEVE_INLINE Lanes meets(const Bounds& b, Box<T> reach) {
    return ((b.x1 <= reach.x2) & (b.x2 >= reach.x1) & (b.y1 <= reach.y2) & (b.y2 >= reach.y1)).lanes();
}

// A search for the boxes whose IoU with this one may be above a threshold, in a field that is `by_size`.
template <class T>
struct Lookalikes {
    Block<T> box;
    T threshold;
};

// The bounds of up to 64 blocks, or of as many nodes.
template <class T>
struct TreeNode {
    struct {
        Pack<T> x1, y1, x2, y2;
    } bounds[kFanOut / kLanes];
    u64 live;
    u32 packs;
    struct {
        Pack<T> least_area, widest, tallest;
    } sizes[kFanOut / kLanes];  // only in a field that is by size

    BOXSIEVE_INLINE u64 within(Box<T> reach) const {
        u64 children = 0;
        for (u32 pack = 0; pack < packs; ++pack)
            children |= u64(meets(bounds[pack], reach)) << (pack * kLanes);
        return children & live;
    }
    BOXSIEVE_INLINE u64 within(const Lookalikes<T>& like) const {
        const Block<T>& a = like.box;
        u64 children = 0;
        for (u32 pack = 0; pack < packs; ++pack) {
            const auto& [x1, y1, x2, y2] = bounds[pack];
            const auto& [least_area, widest, tallest] = sizes[pack];
            const Pack<T> most = max(min(min(a.x2, x2) - max(a.x1, x1), widest), T(0)) *
                                 max(min(min(a.y2, y2) - max(a.y1, y1), tallest), T(0));
            const Pack<T> either = a.area + max(least_area - most, T(0));
            children |= u64(((most > T(0)) & (most >= either * (like.threshold * T(0.999)))).lanes())
                        << (pack * kLanes);
        }
        return children & live;
    }
    void cover_sizes(u32 child, T least_area, T widest, T tallest) {
        auto& s = sizes[child / kLanes];
        const u32 lane = child % kLanes;
        s.least_area[lane] = std::min(s.least_area[lane], least_area);
        s.widest[lane] = std::max(s.widest[lane], widest),
        s.tallest[lane] = std::max(s.tallest[lane], tallest);
    }
    BOXSIEVE_INLINE void cover(u32 child, Box<T> box) {
        auto& b = bounds[child / kLanes];
        const u32 lane = child % kLanes;
        b.x1[lane] = std::min(b.x1[lane], box.x1), b.y1[lane] = std::min(b.y1[lane], box.y1);
        b.x2[lane] = std::max(b.x2[lane], box.x2), b.y2[lane] = std::max(b.y2[lane], box.y2);
        live |= u64{1} << child;
    }
};

}  // namespace boxsieve::BOXSIEVE_ISA
