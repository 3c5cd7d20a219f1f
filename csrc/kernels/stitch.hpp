// Joins what the edges of tiles have cut; docs/tiles.md has the rule. A hard step follows this one.
// Settings: IoU threshold within a tile, match threshold, edge margin, factor for scores still cut.
#pragma once

#include "hard.hpp"
#include "parts.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class Shape, class T = NumberOf<Shape>>
class Stitcher {
public:
    Stitcher(Scene<Shape>& scene, const Step& step)
        : scene_(scene),
          step_(step),
          boxes_(scene.edit_boxes()),
          scores_(scene.edit_scores()),
          tiles_(Box<T>::list(scene.input.tiles)),
          picture_(picture_bounds(scene.input)) {}

    void run() {
        Arena& arena = scene_.arena;
        {
            Arena::Scope scope(arena);
            kept_ = scene_.no_rows(), cut_ = scene_.no_rows(), has_fragments_ = scene_.no_rows();
            tile_of_ = arena.take<u32>(scene_.input.count);
            scene_.rank();
            scene_.each_class(step_, [&](const u32* rows, u32 count, std::int64_t label) {
                stitch_class(rows, count, label);
            });
            scene_.keep_rescored(kept_);
        }
        // Outside the scope, as a joined mask needs memory for as long as the scene lives.
        std::vector<Shape> parts;
        for (auto group = groups_.begin(); group != groups_.end(); group += 1 + *group) {
            parts.clear();
            for (u32 i = 1; i <= *group; ++i) parts.push_back(boxes_[group[i]]);
            boxes_[group[1]] = joined(arena, parts.data(), *group);
        }
    }

private:
    struct Match {
        T overlap;
        u32 slot;
    };
    // Tiles that overlap by less than this share have too little in common to compare areas in.
    static constexpr T kSeam = T(0.01);

    void stitch_class(const u32* rows, u32 count, std::int64_t label) {
        Arena::Scope scope(scene_.arena);
        // Whatever may go in any order goes tile by tile, which stays in the cache.
        u32* by_tile = scene_.arena.template take<u32>(count);
        const u32 tile_count = suppress_within_tiles(rows, count, step_.settings[0].of(label), by_tile);
        const T margin = T(step_.settings[2].of(label)), penalty = T(step_.settings[3].of(label));
        for (const u32* row = by_tile; row < by_tile + count; ++row)
            if (kept_[*row] && boxes_[*row].area() > 0)
                cut_[*row] = cut_sides(boxes_[*row].tight_bounds(), tiles_[*row], picture_, margin);
        u32* fragments = scene_.arena.template take<u32>(count);
        const u32 fragment_count =
            u32(std::copy_if(rows, rows + count, fragments, [&](u32 row) { return cut_[row]; }) - fragments);
        if (!fragment_count) return;
        threshold_ = T(step_.settings[1].of(label));
        head_in_ = scene_.arena.template take<u32>(tile_count);
        std::fill_n(head_in_, tile_count, ~0u);
        Field<Shape> field(scene_.arena, boxes_, fragments, fragment_count, kScanLimit<T> / 4);

        // A whole box stays as it is, and only takes its own fragments away.
        for (const u32* row = by_tile; row < by_tile + count; ++row)
            if (kept_[*row] && !cut_[*row]) {
                start_group(*row), find_matches(field, *row);
                has_fragments_[*row] = !matches_.empty();
            }
        for (const u32* row = rows; row < rows + count; ++row)
            if (has_fragments_[*row]) start_group(*row), take_matches(field, *row);
        for (u32 rank = 0; rank < fragment_count; ++rank) {
            if (!field.is_live(field.slot_of_rank(rank))) continue;
            field.remove(field.slot_of_rank(rank));
            start_group(fragments[rank]);
            for (std::size_t next = 0; next < group_.size(); ++next) take_matches(field, group_[next]);
            if (is_still_cut()) scores_[group_[0]] *= penalty;
            if (group_.size() == 1) continue;
            groups_.push_back(u32(group_.size()));
            groups_.insert(groups_.end(), group_.begin(), group_.end());
        }
    }

    // Also numbers the tiles, lists the rows by tile in `order`, and returns the count of tiles.
    u32 suppress_within_tiles(const u32* ranked, u32 count, double threshold, u32* order) {
        Arena::Scope scope(scene_.arena);
        const OverlapTest<Shape> test(Overlap::iou, threshold);
        auto* keys = scene_.arena.template take<u64>(count);
        for (u32 i = 0; i < count; ++i) keys[i] = hash_of(tiles_[ranked[i]]);
        order_by(scene_.arena, keys, count, order);
        u32 tile = 0;
        for (u32 begin = 0, end = 0; begin < count; begin = end, ++tile) {
            for (const u64 key = keys[order[begin]]; end < count && keys[order[end]] == key; ++end)
                tile_of_[order[end] = ranked[order[end]]] = tile;
            suppress_class<false, Shape>(scene_, order + begin, end - begin, test, ~0u, kept_, nullptr);
        }
        return tile;
    }

    static u64 hash_of(Box<T> tile) {
        u64 hash = 0;
        for (const T side : {tile.x1, tile.y1, tile.x2, tile.y2}) {
            hash = (hash ^ falling_key(side)) * 0x9e3779b97f4a7c15;
            hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
            hash ^= hash >> 29;
        }
        return hash;
    }

    void start_group(u32 head) {
        group_.assign(1, head);
        head_in_[tile_of_[head]] = head;
    }

    // In the tiles that the group has no part in yet.
    __attribute__((noinline)) void find_matches(Field<Shape>& field, u32 part) {
        const u32 head = group_[0];
        const T gap = cut_[part] ? 3 * kSeam : 0;
        const Box<T> reach =
            boxes_[part].bounds().grown(gap * tiles_[part].width(), gap * tiles_[part].height());
        matches_.clear();
        field.visit(reach, [&](u32 block, Lanes lanes) {
            each_bit(lanes & meets(field.block(block), reach), [&](u32 lane) {
                const u32 other = field.row(block, lane);
                if (head_in_[tile_of_[other]] == head) return;
                if (const T overlap = match(part, other); overlap > threshold_)
                    matches_.push_back({overlap, block * kLanes + lane});
            });
            return Lanes{0};
        });
    }

    // Adds the best match of each tile to the group.
    __attribute__((noinline)) void take_matches(Field<Shape>& field, u32 part) {
        const u32 head = group_[0];
        find_matches(field, part);
        std::sort(matches_.begin(), matches_.end(), [&](Match a, Match b) {
            return a.overlap != b.overlap ? a.overlap > b.overlap : field.row(a.slot) < field.row(b.slot);
        });
        for (const Match& found : matches_) {
            const u32 row = field.row(found.slot);
            if (std::exchange(head_in_[tile_of_[row]], head) == head) continue;
            field.remove(found.slot);
            kept_[row] = 0;
            group_.push_back(row);
            if (scene_.trace)
                scene_.trace->dropped(row, head, found.overlap), scene_.trace->part_of[row] = head;
        }
    }

    // A box says nothing of what lies beyond its cut sides, and that the object ends at the others.
    Box<T> judged_by(u32 row) const {
        const auto limit = [&](Side side) {
            return cut_[row] >> side & 1 ? outward(tiles_[row], side) : kInfinity<T>;
        };
        return {-limit(0), -limit(1), limit(2), limit(3)};
    }

    // The IoU within what both can judge.
    __attribute__((noinline)) T match(u32 first, u32 second) const {
        const Shape &a = boxes_[first], &b = boxes_[second];
        const Box<T> window = within_both(judged_by(first), judged_by(second));
        T overlap = 0;
        if (T shared = area_within(a, within_both(window, b.bounds())); shared > 0) {
            const T ours = area_within(a, window), theirs = area_within(b, window);
            shared = std::min({shared, ours, theirs, shared_area(a, b)});
            overlap = shared > 0 ? shared / (ours + theirs - shared) : 0;
        }
        for (Side side = 0; side < 4; ++side)
            if (cut_[first] >> side & cut_[second] >> (side ^ 2) & 1)
                overlap = std::max(overlap, match_at_seam(first, second, side, window));
        return overlap;
    }

    // For tiles that only touch: how well the parts' ends agree, a little less for a gap between them.
    T match_at_seam(u32 first, u32 second, Side side, Box<T> window) const {
        const T near = kSeam * std::min(extent(tiles_[first], side), extent(tiles_[second], side));
        const auto gap = [&](u32 row, Side own) {
            return std::max(outward(tiles_[row], own) - outward(boxes_[row].tight_bounds(), own), T(0));
        };
        const T ours = gap(first, side), theirs = gap(second, side ^ 2);
        // Neighbours that both stop short of the seam are two objects.
        if (!(std::max({std::abs(extent(window, side)), ours, theirs}) < near) ||
            std::min(ours, theirs) > near / 10)
            return 0;
        const auto end = [&](u32 row, Side own, T short_by) {
            const T inset = std::min(near / 100, extent(boxes_[row].tight_bounds(), own) / 2);
            const T at = outward(tiles_[row], own) - short_by - inset;
            const Line<T> line{own % 2 == 1, own < 2 ? -at : at};
            return span_on(boxes_[row], line) & span_on(window, line);
        };
        const Interval<T> a = end(first, side, ours), b = end(second, side ^ 2, theirs);
        const T shared = (a & b).length();
        if (!(shared > 0)) return 0;
        const auto [shorter, longer] = std::minmax({a.length(), b.length()});
        // A mask may widen by any amount from one pixel to the next.
        const T likeness = Shape::kGeometry == Geometry::mask ? T(0.8) + T(0.2) * shorter / longer
                                                              : std::sqrt(shorter / longer);
        return shared / shorter * likeness * (1 - (ours + theirs) / (8 * near));
    }

    // Whether a part is cut on a side where no other part's tile sees further.
    bool is_still_cut() const {
        Box<T> seen = tiles_[group_[0]];
        for (const u32 part : group_) seen = around_both(seen, tiles_[part]);
        for (const u32 part : group_)
            for (Side side = 0; side < 4; ++side)
                if (cut_[part] >> side & 1 && outward(tiles_[part], side) == outward(seen, side)) return true;
        return false;
    }

    Scene<Shape>& scene_;
    const Step& step_;
    Shape* boxes_;
    T* scores_;
    const Box<T>* tiles_;
    const Box<T> picture_;
    T threshold_ = 0;
    std::uint8_t *kept_ = nullptr, *cut_ = nullptr, *has_fragments_ = nullptr;
    u32* tile_of_ = nullptr;  // by row
    u32* head_in_ = nullptr;  // by tile: the first row of the last group that had a part in it
    std::vector<u32> group_;
    std::vector<u32> groups_;  // those to be joined: a count, then its rows
    std::vector<Match> matches_;
};

template <class Shape>
void stitch(Scene<Shape>& scene, const Step& step) {
    if (scene.count) Stitcher<Shape>(scene, step).run();
}

}  // namespace boxsieve::BOXSIEVE_ISA
