// From one picture's raw output to its detections. export/head.py is this as a graph.
#pragma once

#include "head_checks.hpp"
#include "head_scores.hpp"
#include "pipeline.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// The cells of an undecoded head: row after row, for each stride in turn.
class Grid {
public:
    // Without the input's size, it is taken to be square.
    explicit Grid(const Head& head)
        : strides_(head.layout->strides),
          height_(std::size_t(head.letterbox.input_height)),
          width_(std::size_t(head.letterbox.input_width)) {
        const std::size_t anchors = head.anchor_count();
        if (width_ && cells() != anchors)
            refuse(
                "an input of %g x %g has %.0f cells, and the output has %.0f anchors; check the input's "
                "size and the layout",
                height_, width_, cells(), anchors);
        while (cells() < anchors) height_ = width_ += *std::max_element(strides_.begin(), strides_.end());
        if (cells() != anchors)
            refuse("%.0f anchors are the cells of no square input; give the input's size", anchors);
    }

    template <class T>
    void decode(std::size_t anchor, T* box) const {
        for (const std::size_t stride : strides_) {
            if (anchor >= cells(stride)) {
                anchor -= cells(stride);
                continue;
            }
            const u32 columns = u32(width_ / stride);
            box[0] += T(u32(anchor) % columns), box[1] += T(u32(anchor) / columns);
            for (int i = 0; i < 4; ++i) box[i] *= T(stride);
            return;
        }
    }

private:
    std::size_t cells(std::size_t stride) const { return (height_ / stride) * (width_ / stride); }
    std::size_t cells() const {
        std::size_t total = 0;
        for (const std::size_t stride : strides_) total += cells(stride);
        return total;
    }

    const std::vector<u32>& strides_;
    std::size_t height_, width_;
};

// Takes one coordinate from the network's units to the picture's pixels.
template <class T>
struct Axis {
    T unit, pad, scale, length;  // a length of 0 is unknown

    T in_picture(T value) const { return (value * unit - pad) / scale; }
    T clipped(T value) const { return length ? std::clamp(value, T(0), length) : value; }
    bool is_reached(T low, T high) const { return !length || (high > 0 && low < length); }
};

template <class T>
class HeadDecoder {
public:
    HeadDecoder(Arena& arena, const Head& head)
        : head_(head), found_(arena, head), width_(head.parts[Content::angle].count ? 5 : 4) {
        const Letterbox& frame = head.letterbox;
        const bool fractions = head.layout->fractions && frame.input_width;
        x_ = {T(fractions ? frame.input_width : 1), T(frame.left), T(frame.scale_x()), T(frame.width)};
        y_ = {T(fractions ? frame.input_height : 1), T(frame.top), T(frame.scale_y()), T(frame.height)};
        refuse_angle_as_class(head, found_.count);
        boxes_ = arena.take<T>(width_ * found_.count + kLanes);
        read_boxes();
        if (head.layout->coding == Coding::grid) decode_grid();
        place_boxes();
    }

    Picture<T> candidates() const {
        Picture<T> picture;
        picture.boxes = boxes_, picture.scores = found_.scores, picture.labels = found_.labels;
        picture.image = head_.image, picture.count = u32(found_.count);
        picture.height = x_.length ? head_.letterbox.height : double(head_.image.height);
        picture.width = x_.length ? head_.letterbox.width : double(head_.image.width);
        return picture;
    }

    // Gives the detections their anchors and the further columns.
    void complete(HeadResult<T>& result) const {
        const Channels &keypoints = head_.parts[Content::keypoints],
                       &coefficients = head_.parts[Content::coefficients];
        if (keypoints.count) result.keypoints.reset(new T[result.count * keypoints.count]);
        if (coefficients.count) result.coefficients.reset(new T[result.count * coefficients.count]);
        for (std::size_t row = 0; row < result.count; ++row) {
            const std::size_t anchor = found_.anchors[result.indices[row]];
            result.indices[row] = std::int64_t(head_.anchor(anchor));
            if (width_ == 4) clip(&result.boxes[4 * row]);  // a stage may have moved it
            if (coefficients.count)
                read_channels(coefficients, anchor, &result.coefficients[row * coefficients.count]);
            if (!keypoints.count) continue;
            T* const points = &result.keypoints[row * keypoints.count];
            read_channels(keypoints, anchor, points);
            for (T* point = points; point < points + keypoints.count; point += head_.layout->keypoint_size)
                point[0] = x_.clipped(x_.in_picture(point[0])),
                point[1] = y_.clipped(y_.in_picture(point[1]));
        }
    }

private:
    void clip(T* box) const {
        box[0] = x_.clipped(box[0]), box[1] = y_.clipped(box[1]);
        box[2] = x_.clipped(box[2]), box[3] = y_.clipped(box[3]);
    }

    void read_boxes() {
        const Channels &boxes = head_.parts[Content::boxes], &angles = head_.parts[Content::angle];
        T place = 0, size = 0;
        for (std::size_t row = 0; row < found_.count; ++row) {
            T* box = boxes_ + width_ * row;
            read_few(boxes, boxes.at(found_.anchors[row]), 4, box);
            if (width_ == 5) read_few(angles, angles.at(found_.anchors[row]), 1, box + 4);
            for (std::size_t i = 0; i < width_; ++i)
                if (!std::isfinite(box[i]))
                    refuse("the box of anchor %.0f is not finite", head_.anchor(found_.anchors[row]));
            place = std::max({place, std::abs(box[0]), std::abs(box[1])});
            size = std::max({size, box[2], box[3]});
        }
        if (found_.count) refuse_other_units(head_, place, size);
    }

    void decode_grid() {
        const Grid grid(head_);
        for (std::size_t first = 0; first < found_.count; first += kLanes / 2) {
            const u32 rows = u32(std::min<std::size_t>(kLanes / 2, found_.count - first));
            T* const boxes = boxes_ + width_ * first;
            Pack<T> sides = T(0);
            for (u32 lane = 0; lane < 2 * rows; ++lane) sides[lane] = boxes[lane / 2 * width_ + 2 + lane % 2];
            sides = exponential(sides);
            for (u32 row = 0; row < rows; ++row) {
                T* box = boxes + width_ * row;
                box[2] = sides[2 * row], box[3] = sides[2 * row + 1];
                grid.decode(head_.anchor(found_.anchors[first + row]), box);
            }
        }
    }

    // Upright boxes are clipped before the recipe, or two that differ only outside the picture would both
    // stay. A rotated box can't be clipped and remain one.
    void place_boxes() {
        const Coding coding = head_.layout->coding;
        const bool has_corners = coding == Coding::xyxy || coding == Coding::yxyx;
        const std::size_t total = std::exchange(found_.count, 0);
        std::size_t inverted = 0;
        for (std::size_t row = 0; row < total; ++row) {
            const T* raw = boxes_ + width_ * row;
            if (has_corners ? raw[2] < raw[0] || raw[3] < raw[1] : raw[2] < 0 || raw[3] < 0) {
                const bool is_rare = 10 * ++inverted <= 9 * total || (total < 20 && found_.scores[row] < 0.5);
                if (head_.layout->skips_inverted && is_rare) continue;
                refuse(
                    "anchor %.0f has a negative width or height, so its box has another coding than the "
                    "layout's; an undecoded head has the layout yolox, and YOLO26 yolo26",
                    head_.anchor(found_.anchors[row]));
            }
            const std::size_t kept = found_.count;
            if (!(width_ == 5 ? place_rotated(raw, boxes_ + 5 * kept)
                              : place_upright(raw, boxes_ + 4 * kept)))
                continue;
            found_.anchors[kept] = found_.anchors[row], found_.labels[kept] = found_.labels[row];
            found_.scores[found_.count++] = found_.scores[row];
        }
    }

    bool place_upright(const T* raw, T* placed) const {
        Box<T> box{raw[0], raw[1], raw[2], raw[3]};
        switch (head_.layout->coding) {
            case Coding::xyxy: break;
            case Coding::yxyx: box = {raw[1], raw[0], raw[3], raw[2]}; break;
            case Coding::xywh: box.x2 += box.x1, box.y2 += box.y1; break;
            default: box = Box<T>{raw[0], raw[1], raw[0], raw[1]}.grown(raw[2] * T(0.5), raw[3] * T(0.5));
        }
        box = {x_.in_picture(box.x1), y_.in_picture(box.y1), x_.in_picture(box.x2), y_.in_picture(box.y2)};
        box.put(placed, 0), clip(placed);
        return x_.is_reached(box.x1, box.x2) && y_.is_reached(box.y1, box.y2);
    }

    // The two scales differ only by the rounding of the resized picture to whole pixels.
    bool place_rotated(const T* raw, T* placed) const {
        placed[0] = x_.in_picture(raw[0]), placed[1] = y_.in_picture(raw[1]);
        placed[2] = raw[2] * x_.unit / x_.scale, placed[3] = raw[3] * y_.unit / y_.scale, placed[4] = raw[4];
        return true;
    }

    const Head& head_;
    PassingScores<T> found_;
    std::size_t width_;  // of a row of boxes
    Axis<T> x_, y_;
    T* boxes_;
};

template <class T>
void run_on_head(const Program& program, const Head& head, HeadResult<T>& result) {
    const bool rotated = head.parts[Content::angle].count;
    if (program.geometry != (rotated ? Geometry::rotated : Geometry::upright))
        throw std::invalid_argument("the recipe is for another geometry than the layout's boxes");
    refuse_final_boxes(head);
    refuse_probabilities_as_logits(head);
    Arena& arena = Arena::of_this_thread();
    Arena::Scope scope(arena);
    const HeadDecoder<T> decoder(arena, head);
    run_program<T>(program, decoder.candidates(), Want::detections, result);
    if (!result.refused) decoder.complete(result);
}

}  // namespace boxsieve::BOXSIEVE_ISA
