// The scores of a head that pass the threshold.
#pragma once

#include "arena.hpp"
#include "head_screen.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// Candidates come by anchor, then by class.
template <class T>
class PassingScores {
public:
    u32* anchors = nullptr;  // rows of the outputs
    std::int64_t* labels = nullptr;
    T* scores = nullptr;
    std::size_t count = 0;

    PassingScores(Arena& arena, const Head& head)
        : arena_(arena),
          head_(head),
          classes_(head.parts[Content::classes]),
          threshold_(T(head.score_threshold)),
          values_(arena.zeros<T>(classes_.count + 2 * kLanes)) {
        reserve(head.parts.anchors + classes_.count + 1);
        if (head.parts[Content::objectness].count) scan_objectness();
        else scan_classes();
    }

private:
    static constexpr T kCertain = T(1.00001);  // some runtimes' sigmoids round to just above 1

    void scan_objectness() {
        const Channels& part = head_.parts[Content::objectness];
        const std::size_t total = head_.parts.anchors;
        const bool is_score =
            !classes_.count || (classes_.count == 1 && head_.layout->lone_class_is_objectness);
        T* objectness = arena_.take<T>(total + kLanes);
        read_numbers(part, part.data, part.anchor_stride, total, objectness);
        Pack<T>(T(0)).store(objectness + total);
        activate_each(part, objectness, total);
        for (std::size_t first = 0; first < total; first += kLanes)
            each_bit(loud_lanes(objectness + first, total - first, 1), [&](u32 lane) {
                const std::size_t anchor = first + lane;
                check_score(anchor, objectness[anchor]);
                if (is_score) emit(anchor, label_of(anchor), objectness[anchor]);
                else look_at(anchor, kAllGroups, objectness[anchor]);
            });
    }

    void scan_classes() {
        constexpr std::size_t kAtOnce = sizeof(u64) / sizeof(GroupFlags);
        const std::size_t total = head_.parts.anchors;
        GroupFlags* flags = arena_.zeros<GroupFlags>(total + kAtOnce);
        screen_classes(head_, flags);
        for (std::size_t first = 0; first < total; first += kAtOnce) {
            if (!stored_at<u64>(reinterpret_cast<const char*>(flags + first))) continue;
            for (std::size_t anchor = first; anchor < first + kAtOnce; ++anchor)
                if (flags[anchor]) look_at(anchor, flags[anchor], 1);
        }
    }

    // Those that pass, and those that are no probability.
    BOXSIEVE_INLINE Lanes loud_lanes(const T* values, std::size_t length, T objectness) const {
        const Pack<T> pack = Pack<T>::load(values);
        const Mask<T> quiet = (pack >= T(0)) & (pack <= kCertain) & (pack * objectness <= threshold_);
        return ~quiet.lanes() & first_lanes(u32(length));
    }

    void look_at(std::size_t anchor, GroupFlags groups, T objectness) {
        const std::size_t classes = classes_.count;
        if (count + classes > capacity_) reserve(count + classes);
        T best = -1;
        std::size_t best_label = 0;
        const auto take = [&](std::size_t label, T value) __attribute__((always_inline)) {
            check_score(anchor, value);
            if (head_.multi_label && value * objectness > threshold_) emit(anchor, label, value * objectness);
            best_label = value > best ? label : best_label, best = std::max(best, value);
        };
        const bool is_softmax = head_.layout->activation == Activation::softmax;
        if (groups == kAllGroups && (classes > kGroupSize || is_softmax)) {
            read_channels(classes_, anchor, values_);
            if (is_softmax) softmax(anchor);
            else activate_each(classes_, values_, classes);
            for (std::size_t first = 0; first < classes; first += kLanes)
                each_bit(loud_lanes(values_ + first, classes - first, objectness),
                         [&](u32 lane) { take(first + lane, values_[first + lane]); });
        } else {
            for (std::size_t base = 0; base < classes; base += kLanes * kGroupSize)
                for (u32 open = groups; open; open &= open - 1) {
                    const std::size_t first = base + lowest_bit(open) * kGroupSize;
                    if (first >= classes) break;
                    const std::size_t length = std::min(kGroupSize, classes - first);
                    read_few(classes_, classes_.at(anchor, first), length, values_);
                    activate_each(classes_, values_, length);
                    for (std::size_t i = 0; i < length; ++i) take(first + i, values_[i]);
                }
        }
        if (!head_.multi_label && best >= 0 && best * objectness > threshold_)
            emit(anchor, best_label, best * objectness);
    }

    BOXSIEVE_INLINE void activate_each(const Channels& part, T* values, std::size_t length) const {
        if (head_.layout->activation != Activation::none || part.scale != 1) activate(part, values, length);
    }

    __attribute__((noinline)) void activate(const Channels& part, T* values, std::size_t length) const {
        const bool logits = head_.layout->activation != Activation::none;
        for (T* at = values; at < values + length; at += kLanes) {
            const Pack<T> pack = Pack<T>::load(at);
            // The nearest integer to 1 may stand for a little more.
            (logits ? sigmoid(pack) : where(pack <= T(1 + part.scale), min(pack, Pack<T>(T(1))), pack))
                .store(at);
        }
    }

    __attribute__((noinline)) void softmax(std::size_t anchor) {
        const Channels& background = head_.parts[Content::background];
        T* const end = values_ + classes_.count + background.count;
        read_channels(background, anchor, values_ + classes_.count);
        Pack<T>(-std::numeric_limits<T>::infinity()).store(end);
        Pack<T> most = Pack<T>::load(values_), sums = T(0);
        for (T* at = values_; at < end; at += kLanes) most = max(most, Pack<T>::load(at));
        const T largest = most.largest();
        for (T* at = values_; at < end; at += kLanes) {
            const Pack<T> logits = Pack<T>::load(at);
            const Pack<T> pack = where(logits == logits, exp_of_negative(logits - largest), logits);
            pack.store(at), sums = sums + pack;
        }
        T sum = 0;
        for (u32 lane = 0; lane < kLanes; ++lane) sum += sums[lane];
        for (T* at = values_; at < end; at += kLanes) (Pack<T>::load(at) / sum).store(at);
    }

    BOXSIEVE_INLINE void check_score(std::size_t anchor, T score) const {
        if (!(score >= 0 && score <= kCertain))
            refuse(
                "anchor %.0f has the score %g, which is not from 0 to 1. Logits need a layout with a "
                "sigmoid, integers their scale, and angles, keypoints or masks a layout that has them",
                head_.anchor(anchor), score);
    }

    std::size_t label_of(std::size_t anchor) const {
        const Channels& part = head_.parts[Content::label];
        if (!part.count) return 0;
        const double label = number_at(part, anchor), nearest = std::nearbyint(label);
        const double slack = part.scale == 1 ? 0 : part.scale;
        const double classes = head_.layout->class_count ? head_.layout->class_count : 0x1p31;
        if (!(std::abs(label - nearest) <= slack && nearest >= 0))
            refuse(
                "anchor %.0f has the label %g, which is no class; is this a raw head, and not final boxes?",
                head_.anchor(anchor), label);
        if (nearest >= classes)
            refuse("anchor %.0f has the label %g, and there are %g classes", head_.anchor(anchor), label,
                   classes);
        return std::size_t(nearest);
    }

    __attribute__((noinline)) void reserve(std::size_t room) {
        if (room > kMostBoxes) throw std::bad_alloc();
        capacity_ = std::max(room, 4 * capacity_);
        const auto move = [&](auto*& column) {
            auto* larger = arena_.take<std::remove_reference_t<decltype(*column)>>(capacity_);
            std::copy_n(column, count, larger);
            column = larger;
        };
        move(anchors), move(labels), move(scores);
    }

    BOXSIEVE_INLINE void emit(std::size_t anchor, std::size_t label, T score) {
        anchors[count] = u32(anchor), labels[count] = std::int64_t(label), scores[count] = score;
        ++count;
    }

    Arena& arena_;
    const Head& head_;
    const Channels& classes_;
    T threshold_;
    T* values_;  // some of one anchor's classes
    std::size_t capacity_ = 0;
};

}  // namespace boxsieve::BOXSIEVE_ISA
