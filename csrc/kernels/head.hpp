// Thresholds and decodes a network's raw output into candidates.
#pragma once

#include "arena.hpp"
#include "check.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class T>
class HeadDecoder {
public:
    HeadDecoder(Arena& arena, const Head<T>& head)
        : arena_(arena), head_(head), threshold_(T(head.score_threshold)) {
        reserve(head.anchors + head.classes);
    }

    // False if a score isn't a probability or a box isn't sound. Candidates come by anchor, then by class.
    bool decode() {
        if (!(head_.anchors_last ? scan_columns() : scan_rows())) return false;
        place_boxes();
        if (!boxes_are_sound(boxes_, count_)) return false;
        if (head_.width > 0) keep_what_is_in_the_picture();
        return true;
    }

    const u32* anchors() const { return anchors_; }

    Picture<T> candidates() const {
        Picture<T> picture;
        picture.boxes = boxes_, picture.scores = scores_, picture.labels = labels_;
        picture.image = head_.image, picture.count = u32(count_);
        picture.height = head_.width > 0 ? head_.height : double(head_.image.height);
        picture.width = head_.width > 0 ? head_.width : double(head_.image.width);
        return picture;
    }

    Box<T> clipped(Box<T> box) const {
        const T width = T(head_.width), height = T(head_.height);
        return {std::clamp(box.x1, T(0), width), std::clamp(box.y1, T(0), height),
                std::clamp(box.x2, T(0), width), std::clamp(box.y2, T(0), height)};
    }

private:
    static constexpr T kCertain = T(1.00001);  // some runtimes' sigmoids round to just above 1

    static BOXSIEVE_INLINE Mask<T> probable(Pack<T> scores) {
        return (scores >= T(0)) & (scores <= kCertain);
    }

    static BOXSIEVE_INLINE Pack<T> load_up_to(const T* from, std::size_t count) {
        if (count >= kLanes) return Pack<T>::load(from);
        Pack<T> pack = T(0);
        for (u32 lane = 0; lane < count; ++lane) pack[lane] = from[lane];
        return pack;
    }

    void place_boxes() {
        T* boxes = boxes_ = arena_.take<T>(4 * count_);
        const std::size_t step = head_.anchors_last ? head_.anchors : 1;
        const T pad_x = T(head_.pad_x), pad_y = T(head_.pad_y), scale_x = T(head_.scale_x),
                scale_y = T(head_.scale_y);
        for (std::size_t row = 0; row < count_; ++row) {
            const T* raw = head_.boxes + anchors_[row] * head_.box_stride;
            Box<T> box{raw[0], raw[step], raw[2 * step], raw[3 * step]};
            if (head_.centred)
                box = Box<T>{box.x1, box.y1, box.x1, box.y1}.grown(box.x2 * T(0.5), box.y2 * T(0.5));
            Box<T>{(box.x1 - pad_x) / scale_x, (box.y1 - pad_y) / scale_y, (box.x2 - pad_x) / scale_x,
                   (box.y2 - pad_y) / scale_y}
                .put(boxes, row);
        }
    }

    // Before the recipe, or boxes that differ only outside the picture would both stay.
    void keep_what_is_in_the_picture() {
        const std::size_t total = std::exchange(count_, 0);
        for (std::size_t row = 0; row < total; ++row) {
            const Box<T> box = Box<T>::at(boxes_, row);
            if (!(box.x2 > 0 && box.y2 > 0 && box.x1 < T(head_.width) && box.y1 < T(head_.height))) continue;
            clipped(box).put(boxes_, count_);
            emit(anchors_[row], labels_[row], scores_[row]);
        }
    }

    void reserve(std::size_t room) {
        if (room <= capacity_) return;
        if (room > kMostBoxes) throw std::bad_alloc();
        capacity_ = std::max(room, 4 * capacity_);
        const auto move = [&](auto*& column) {
            auto* larger = arena_.take<std::remove_reference_t<decltype(*column)>>(capacity_);
            std::copy_n(column, count_, larger);
            column = larger;
        };
        move(anchors_), move(labels_), move(scores_);
    }

    BOXSIEVE_INLINE void emit(std::size_t anchor, std::size_t label, T score) {
        anchors_[count_] = u32(anchor), labels_[count_] = std::int64_t(label), scores_[count_] = score;
        ++count_;
    }

    bool scan_rows() {
        const std::size_t classes = head_.classes;
        // The last pack overlaps the one before it, so that no load is partial.
        const std::size_t last = classes < kLanes ? 0 : classes - kLanes;
        for (std::size_t anchor = 0; anchor < head_.anchors; ++anchor) {
            const T* scores = head_.scores + anchor * head_.score_stride;
            const T objectness = head_.objectness ? head_.objectness[anchor * head_.score_stride] : 1;
            if (!(objectness >= 0 && objectness <= kCertain)) return false;
            if (!(objectness > threshold_)) continue;
            T best = 0;
            if (classes < kLanes) {
                for (std::size_t label = 0; label < classes; ++label) {
                    if (!(scores[label] >= 0 && scores[label] <= kCertain)) return false;
                    best = std::max(best, scores[label]);
                }
            } else {
                Pack<T> most = Pack<T>::load(scores + last);
                Mask<T> sound = probable(most);
                for (std::size_t first = 0; first < last; first += kLanes) {
                    const Pack<T> pack = Pack<T>::load(scores + first);
                    most = max(most, pack), sound = sound & probable(pack);
                }
                if (sound.lanes() != kAllLanes) return false;
                if (!(most * objectness > threshold_).lanes()) continue;
                best = most.largest();
            }
            if (best * objectness > threshold_) emit_row(anchor, scores, objectness, best);
        }
        return true;
    }

    void emit_row(std::size_t anchor, const T* scores, T objectness, T best) {
        reserve(count_ + head_.classes);
        for (std::size_t first = 0; first < head_.classes; first += kLanes) {
            const Pack<T> pack = load_up_to(scores + first, head_.classes - first);
            if (head_.multi_label) {
                const Lanes passing =
                    (pack * objectness > threshold_).lanes() & first_lanes(u32(head_.classes - first));
                each_bit(passing,
                         [&](u32 lane) { emit(anchor, first + lane, scores[first + lane] * objectness); });
            } else if (const Lanes found = (pack == best).lanes()) {
                return emit(anchor, first + lowest_bit(found), best * objectness);
            }
        }
    }

    // Read as unsigned numbers, probabilities keep their order, and NaN and negative numbers lie above
    // them all. So one maximum both ranks the scores and checks them.
    using Bits = std::make_unsigned_t<SameSizeInt<T>>;

    // A few classes at a time, so that memory is read as a few straight streams.
    static constexpr std::size_t kStreams = 8;

    // Raises each anchor's best score, and notes the first class of the group that did so.
    void scan_group(std::size_t first, Pack<T>* best, Pack<T>* best_group, u32 packs) const {
        const T* rows[kStreams];
        for (std::size_t stream = 0; stream < kStreams; ++stream)
            rows[stream] = head_.scores + std::min(first + stream, head_.classes - 1) * head_.anchors;
        for (u32 pack = 0; pack < packs; ++pack) {
            Pack<T> most = best[pack];
            for (const T* row : rows) {
                const Pack<T> scores = Pack<T>::load(row + std::size_t{pack} * kLanes);
                BOXSIEVE_EACH_PART(T)
                    most.part[i] =
                        (Vector<T>)vector_max<Bits>((Vector<Bits>)most.part[i], (Vector<Bits>)scores.part[i]);
            }
            best_group[pack] = where(most > best[pack], Pack<T>(T(first)), best_group[pack]);
            best[pack] = most;
        }
    }

    bool scan_columns() {
        const u32 packs = u32(head_.anchors / kLanes);
        Pack<T>*best = arena_.zeros<Pack<T>>(packs), *best_group = arena_.zeros<Pack<T>>(packs);
        for (std::size_t first = 0; first < head_.classes; first += kStreams)
            scan_group(first, best, best_group, packs);
        for (u32 pack = 0; pack < packs; ++pack) {
            const std::size_t anchor = std::size_t{pack} * kLanes;
            // A best score of 0 may be -0, which would hide the others.
            const Lanes sound =
                ((best[pack] > T(0)) & (best[pack] <= kCertain)).lanes() | lanes_of_plain_zero(best[pack]);
            for (Lanes open = (best[pack] > threshold_).lanes() | (kAllLanes & ~sound); open;
                 open &= open - 1) {
                const u32 lane = lowest_bit(open);
                const bool narrow = sound >> lane & 1 && !head_.multi_label;
                const std::size_t first = narrow ? std::size_t(best_group[pack][lane]) : 0;
                if (!emit_column(anchor + lane, first,
                                 narrow ? std::min(first + kStreams, head_.classes) : head_.classes))
                    return false;
            }
        }
        for (std::size_t anchor = std::size_t{packs} * kLanes; anchor < head_.anchors; ++anchor)
            if (!emit_column(anchor, 0, head_.classes)) return false;
        return true;
    }

    static BOXSIEVE_INLINE Lanes lanes_of_plain_zero(Pack<T> scores) {
        return (T(1) / scores == kInfinity<T>).lanes();
    }

    // Looks at one anchor's scores for these classes. False if one isn't a probability.
    bool emit_column(std::size_t anchor, std::size_t first, std::size_t end) {
        reserve(count_ + head_.classes);
        T best = -1;
        std::size_t best_label = first;
        bool sound = true;
        for (std::size_t label = first; label < end; ++label) {
            const T score = head_.scores[label * head_.anchors + anchor];
            sound &= (score >= 0) & (score <= kCertain);
            best_label = score > best ? label : best_label;
            best = std::max(best, score);
            if (head_.multi_label && score > threshold_) emit(anchor, label, score);
        }
        if (!head_.multi_label && best > threshold_) emit(anchor, best_label, best);
        return sound;
    }

    Arena& arena_;
    const Head<T>& head_;
    T threshold_;
    u32* anchors_ = nullptr;
    std::int64_t* labels_ = nullptr;
    T *scores_ = nullptr, *boxes_ = nullptr;
    std::size_t count_ = 0, capacity_ = 0;
};

}  // namespace boxsieve::BOXSIEVE_ISA
