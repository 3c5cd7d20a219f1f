// A network's raw output, and the descriptor that says how to read it. Nothing here depends on an
// instruction set or on Python. What can't be read throws std::invalid_argument, in words for users.
#pragma once

#include <array>
#include <cmath>
#include <cstdio>
#include <stdexcept>
#include <string>

#include "core.hpp"

namespace boxsieve {

// What a run of channels holds. A score is the objectness times a class's value; where there is a label
// in place of classes, it is the objectness alone.
BOXSIEVE_ENUM(Content, boxes, objectness, classes, background, label, angle, keypoints, coefficients, unused);
// With `grid`, a box is its centre's offset from a cell and the logarithm of its size, both in strides.
BOXSIEVE_ENUM(Coding, cxcywh, xyxy, xywh, yxyx, grid);
BOXSIEVE_ENUM(Activation, none, sigmoid, softmax);
BOXSIEVE_ENUM(Padding, centre, corner, stretch);
BOXSIEVE_ENUM(Number, float32, float64, float16, int8, uint8, int16, uint16, int32, int64);

constexpr std::size_t kContents = std::size_t(Content::unused) + 1;

template <class... Values>
[[noreturn]] void refuse(const char* format, Values... values) {
    char words[400];
    std::snprintf(words, sizeof words, format, double(values)...);
    throw std::invalid_argument(words);
}

struct Part {
    Content content;
    std::uint32_t output;
    std::uint32_t count;  // 0 for the channels that the output's other parts leave over
};

// The descriptor. heads/layout.py says what its fields mean, and lowers to it.
struct Layout {
    std::vector<Part> parts;  // of each output, in the order of its channels
    bool anchors_last = false;
    Coding coding = Coding::cxcywh;
    Activation activation = Activation::none;
    bool fractions = false;
    bool lone_class_is_objectness = false;
    bool skips_inverted = false;
    std::uint32_t class_count = 0;  // 0 where unknown
    std::uint32_t keypoint_size = 3;
    std::vector<std::uint32_t> strides;
};

// One picture's share of an output: (anchors), (anchors, channels) or (channels, anchors); for mask
// prototypes, (channels, height, width). An integer stands for (integer - zero_point) * scale.
struct Output {
    const char* data = nullptr;
    Number number = Number::float32;
    std::size_t rank = 0;
    std::array<std::size_t, 3> shape{};
    std::array<std::ptrdiff_t, 3> strides{};  // in bytes
    double scale = 1, zero_point = 0;
};

// Where a part lies.
struct Channels {
    const char* data = nullptr;
    Number number = Number::float32;
    double scale = 1, zero_point = 0;
    std::ptrdiff_t anchor_stride = 0, channel_stride = 0;
    std::size_t output = 0, first = 0, count = 0;

    const char* at(std::size_t anchor, std::size_t channel = 0) const {
        return data + std::ptrdiff_t(anchor) * anchor_stride + std::ptrdiff_t(channel) * channel_stride;
    }
};

struct Located {
    std::size_t anchors = 0;
    std::array<Channels, kContents> parts;

    const Channels& operator[](Content content) const { return parts[std::size_t(content)]; }
};

inline void check_parts(const Layout& layout, const Located& found) {
    const auto count = [&](Content content) { return found[content].count; };
    const auto is_short = [&](Content content) { return count(content) <= 1; };
    const bool on_grid = layout.coding == Coding::grid;
    const bool sound =
        count(Content::boxes) == 4 && count(Content::objectness) + count(Content::classes) &&
        is_short(Content::objectness) && is_short(Content::background) && is_short(Content::label) &&
        is_short(Content::angle) && !(count(Content::label) && count(Content::classes)) &&
        (layout.keypoint_size == 2 || layout.keypoint_size == 3) &&
        count(Content::keypoints) % layout.keypoint_size == 0 &&
        (!on_grid ||
         (!layout.strides.empty() && !std::count(layout.strides.begin(), layout.strides.end(), 0u)));
    if (!sound) throw std::invalid_argument("the layout's parts don't make up boxes with scores");
}

// Finds each part in the outputs, of which there may be more than the layout reads.
inline Located locate(const Layout& layout, const std::vector<Output>& outputs) {
    Located found;
    std::vector<std::size_t> fixed(outputs.size()), free(outputs.size()), taken(outputs.size());
    for (const Part& part : layout.parts) {
        if (part.output >= outputs.size()) refuse("the layout reads %g outputs or more", part.output + 1.0);
        fixed[part.output] += part.count, free[part.output] += !part.count;
    }
    for (const Part& part : layout.parts) {
        const Output& output = outputs[part.output];
        if (output.rank != 1 && output.rank != 2) refuse("an output has %g axes, not 3", output.rank + 1);
        const std::size_t along = output.rank == 2 && layout.anchors_last, across = 1 - along;
        const std::size_t anchors = output.shape[along],
                          channels = output.rank == 2 ? output.shape[across] : 1;
        const std::size_t needed = fixed[part.output];
        if (free[part.output] > 1 || (free[part.output] ? channels <= needed : channels != needed))
            refuse(free[part.output] ? "an output has %g channels, and needs more than %g"
                                     : "an output has %g channels, not %g",
                   channels, needed);
        if (std::max(anchors, channels) > kMostBoxes / 32)
            throw std::invalid_argument("an output is too large");
        if (&part != layout.parts.data() && anchors != found.anchors)
            refuse("one output has %g anchors and another %g", found.anchors, anchors);
        found.anchors = anchors;
        const std::size_t first = taken[part.output], count = part.count ? part.count : channels - needed;
        const std::ptrdiff_t step = output.strides[across];
        found.parts[std::size_t(part.content)] = {output.data + std::ptrdiff_t(first) * step,
                                                  output.number,
                                                  output.scale,
                                                  output.zero_point,
                                                  output.strides[along],
                                                  step,
                                                  part.output,
                                                  first,
                                                  count};
        taken[part.output] += count;
    }
    check_parts(layout, found);
    const std::size_t classes = found[Content::classes].count;
    if (classes && layout.class_count && classes != layout.class_count)
        refuse("there are %g class names, and the layout finds %g classes", layout.class_count, classes);
    return found;
}

// How pictures are fitted into the input. With a height of 0 the input follows the picture, which is
// resized as far as the long side, the short side and the zoom allow, where those aren't 0.
struct Fit {
    double height = 0, width = 0;
    double long_side = 0, short_side = 0, zoom = 0, multiple = 1;
    Padding padding = Padding::centre;
    bool scale_up = true;
};

// Where one picture lies in the input. Sizes that are unknown are 0.
struct Letterbox {
    double input_height = 0, input_width = 0;
    double resized_height = 0, resized_width = 0, top = 0, left = 0;
    double height = 0, width = 0;  // the picture's own

    double scale_x() const { return width ? resized_width / width : 1; }
    double scale_y() const { return height ? resized_height / height : 1; }
};

// export/letterbox.py is this as a graph.
inline Letterbox letterbox(const Fit& fit, double height, double width) {
    if (fit.height && fit.padding == Padding::stretch)
        return {fit.height, fit.width, fit.height, fit.width, 0, 0, height, width};
    const auto or_endless = [](double factor) { return factor ? factor : HUGE_VAL; };
    const double by_short_side = or_endless(fit.short_side / std::min(height, width));
    double factor = fit.height ? std::min(fit.height / height, fit.width / width)
                               : std::min({or_endless(fit.long_side / std::max(height, width)), by_short_side,
                                           or_endless(fit.zoom)});
    if (factor == HUGE_VAL || (!fit.scale_up && factor > 1)) factor = 1;
    // DETR's own code, which goes by the short side, rounds the long one down.
    const auto resized = [&](double side) {
        const bool down = !fit.height && factor == by_short_side;
        return std::max(1.0, down ? std::floor(fit.short_side * side / std::min(height, width))
                                  : std::nearbyint(side * factor));
    };
    const auto padded = [&](double side) { return std::ceil(side / fit.multiple) * fit.multiple; };
    Letterbox box{fit.height, fit.width, resized(height), resized(width), 0, 0, height, width};
    if (!fit.height)
        box.input_height = padded(box.resized_height), box.input_width = padded(box.resized_width);
    if (fit.padding == Padding::stretch)
        box.resized_height = box.input_height, box.resized_width = box.input_width;
    if (fit.padding == Padding::centre) {  // an odd pixel of padding goes after the picture
        box.top = std::floor((box.input_height - box.resized_height) / 2);
        box.left = std::floor((box.input_width - box.resized_width) / 2);
    }
    return box;
}

// One picture's raw output.
struct Head {
    const Layout* layout;
    Located parts;
    Letterbox letterbox;
    double score_threshold = 0;
    bool multi_label = false;
    Image image;
    // If the outputs hold only some of the anchors: the number of each, and how many there are in all.
    const std::int64_t* anchor_numbers = nullptr;
    std::size_t all_anchors = 0;

    std::size_t anchor(std::size_t row) const {
        return anchor_numbers ? std::size_t(anchor_numbers[row]) : row;
    }
    std::size_t anchor_count() const { return anchor_numbers ? all_anchors : parts.anchors; }
};

// Its indices are anchors. The further columns have a row for each detection, if the layout has them.
template <class T>
struct HeadResult : Result<T> {
    Column<T> keypoints, coefficients;
};

// Masks of the letterbox's picture: where the prototypes, weighted by a row's coefficients, sum to more
// than 0 inside that row's box.
struct MaskJob {
    Output prototypes;
    Letterbox letterbox;
    std::size_t count = 0;
    const float *coefficients = nullptr, *boxes = nullptr;
    std::uint8_t* pixels = nullptr;  // (count, height, width), all 0 before
    // Without pixels, each mask's run lengths.
    std::vector<std::vector<std::uint32_t>> runs;
};

}  // namespace boxsieve
