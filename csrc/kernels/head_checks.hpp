// Refuses output of another layout, by the signs that it shows. On output of the right layout, each test
// ends after a few numbers.
#pragma once

#include "head_numbers.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class Test>
bool all_anchors(const Head& head, Test test) {
    for (std::size_t anchor = 0; anchor < head.parts.anchors; ++anchor)
        if (!test(anchor)) return false;
    return true;
}

// A dense head has a multiple of 1 + 4 + 16 anchors, or with a fourth level of 1 + 4 + 16 + 64.
inline bool is_dense(const Head& head) {
    return head.anchor_count() % 21 == 0 || head.anchor_count() % 85 == 0;
}

// Rows of corners, a score and a label have the shape of a one-class head with objectness.
inline void refuse_final_boxes(const Head& head) {
    constexpr std::size_t kFewestRows = 100, kMostRows = 1000;
    const Channels &boxes = head.parts[Content::boxes], &objectness = head.parts[Content::objectness],
                   &classes = head.parts[Content::classes];
    const std::size_t anchors = head.anchor_count();
    bool is_final = head.layout->anchors_last && anchors == 6 && classes.count + 4 >= kFewestRows;
    if (objectness.count && classes.count == 1 && head.layout->coding == Coding::cxcywh) {
        const bool is_short_list = anchors >= kFewestRows && anchors <= kMostRows && !is_dense(head);
        bool has_sign = false;  // a lone class's probability may be exactly 1 as well
        is_final = all_anchors(head, [&](std::size_t anchor) {
            double box[4];
            read_channels(boxes, anchor, box);
            const double label = number_at(classes, anchor);
            has_sign |= number_at(objectness, anchor) > head.score_threshold && (label != 1 || is_short_list);
            return label == std::floor(label) && box[0] <= box[2] && box[1] <= box[3];
        });
        is_final &= has_sign;
    }
    if (is_final)
        throw std::invalid_argument(
            "these are final boxes, rows of x1, y1, x2, y2, score and label; their layout is end2end");
}

inline void refuse_probabilities_as_logits(const Head& head) {
    const Channels& classes = head.parts[Content::classes];
    if (head.layout->activation == Activation::none || head.anchor_count() * classes.count < 100) return;
    bool has_fraction = false;
    const bool all_probable = all_anchors(head, [&](std::size_t anchor) {
        for (std::size_t label = 0; label < classes.count; ++label) {
            const double value = number_at(classes, anchor, label);
            if (!(value >= 0 && value <= 1)) return false;
            has_fraction |= value > 0 && value < 1;
        }
        return true;
    });
    if (all_probable && has_fraction)
        throw std::invalid_argument(
            "all its scores are from 0 to 1, so they are probabilities, and this layout takes logits");
}

// No class is found nearly everywhere while the others are rare, but an angle is.
inline void refuse_angle_as_class(const Head& head, std::size_t candidates) {
    const Channels& classes = head.parts[Content::classes];
    const std::size_t anchors = head.anchor_count();
    if (!head.layout->anchors_last || head.parts[Content::angle].count || classes.count < 2 ||
        head.layout->activation != Activation::none || anchors < 21 || 2 * candidates < anchors)
        return;
    std::size_t first = 0, last = 0;
    for (std::size_t anchor = 0; anchor < head.parts.anchors; ++anchor)
        first += number_at(classes, anchor) > 0.25,
            last += number_at(classes, anchor, classes.count - 1) > 0.25;
    if (2 * last > anchors && 10 * first < anchors)
        throw std::invalid_argument(
            "its last channel is high at most anchors, so it is an angle and not a class; rotated boxes "
            "have the layout yolov8-obb");
}

// `place` and `size` are the largest of the candidates' first two numbers, and of their other two.
inline void refuse_other_units(const Head& head, double place, double size) {
    constexpr double kFraction = 1.25, kCells = 4, kLogSize = 6, kFarthestCell = 32;
    const Layout& layout = *head.layout;
    if (layout.coding == Coding::grid) {
        if (place > kFarthestCell || size > 2 * kLogSize)
            refuse(
                "a box has the number %g, so it is in pixels and not an offset from its cell; decoded "
                "YOLOX has the layout yolox-decoded",
                std::max(place, size));
        return;
    }
    if (layout.fractions) {
        if (std::max(place, size) > kCells)
            refuse(
                "a box has the number %g, and this layout takes fractions of the input; for pixels, turn "
                "fractions off",
                std::max(place, size));
        return;
    }
    if (place >= kCells || size >= kLogSize) return;
    const Channels& boxes = head.parts[Content::boxes];
    bool fractions = true;
    const bool specks = all_anchors(head, [&](std::size_t anchor) {
        double box[4];
        read_channels(boxes, anchor, box);
        fractions &= std::min(box[2], box[3]) >= 0 && std::max({box[0], box[1], box[2], box[3]}) <= kFraction;
        return box[0] < 4 * kCells && box[1] < 4 * kCells;
    });
    // Without the input's size, fractions simply come back as fractions.
    const bool is_sized = head.letterbox.input_width >= kFarthestCell;
    if (specks && fractions && is_sized)
        throw std::invalid_argument(
            "its boxes are specks in the input's corner, so they are not in pixels. For fractions of the "
            "input, as TFLite and DETR give, turn fractions on; an undecoded head has the layout yolox");
    if (specks && !fractions && layout.coding == Coding::cxcywh && (is_sized || is_dense(head)))
        throw std::invalid_argument(
            "its boxes are specks in the input's corner, so they are not in pixels. A head that gives "
            "offsets from a grid, as stock YOLOX does, has the layout yolox");
}

}  // namespace boxsieve::BOXSIEVE_ISA
