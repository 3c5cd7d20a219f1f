// One class's boxes in blocks. Few boxes are searched by a scan, many through a tree of bounds;
// either way a method sees every block that matters, so its result is the same.
#pragma once

#include "hilbert.hpp"
#include "overlap.hpp"
#include "tree.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// Where the tree starts to pay for a method that only compares overlaps.
template <class T>
constexpr u32 kScanLimit = 640 / kParts<T>;

enum class Order { followed, ignored };

template <class Shape, class T = NumberOf<Shape>>
class Field {
public:
    using Packed = BlockOf<Shape>;

    // A slot is a lane of a block. `rows` come in the order that each_live will follow, if it is used.
    __attribute__((noinline))
    Field(Arena& arena, const Shape* boxes, const u32* rows, u32 count, u32 scan_limit, T growth = 0,
          Order order = Order::followed, bool by_size = false)
        : arena_(arena),
          scope_(arena),
          count_(count),
          block_count_(packs_for(count)),
          boxes_(boxes),
          rows_(rows),
          blocks_(arena.take<Packed>(block_count_)),
          live_(arena.take<std::uint16_t>(block_count_)),
          near_(kUpright ? nullptr : arena.take<u32>(block_count_)),
          grown_(growth > 0) {
        arena.spend(count);
        std::memset(live_, 0xff, block_count_ * sizeof *live_);
        live_[block_count_ - 1] = first_lanes(count - (block_count_ - 1) * kLanes);
        const bool indexed = count > scan_limit && growth < kInfinity<T>;
        if (indexed) place_spatially(arena, boxes, order, by_size);
        fill_blocks(blocks_, boxes, rows_, count);
        if (indexed) build_tree(arena, growth);
        if (indexed && by_size) note_sizes();
    }

    u32 block_count() const { return block_count_; }
    const Packed& block(u32 index) const { return blocks_[index]; }
    BOXSIEVE_INLINE Shape box(u32 slot) const { return blocks_[slot / kLanes].box(slot % kLanes); }
    u32 row(u32 slot) const { return rows_[slot]; }
    u32 row(u32 block, u32 lane) const { return rows_[block * kLanes + lane]; }
    u32 slot_of_rank(u32 rank) const { return slots_ ? slots_[rank] : rank; }
    Lanes live(u32 block) const { return live_[block]; }
    bool is_live(u32 slot) const { return live_[slot / kLanes] >> slot % kLanes & 1; }
    void remove(u32 block, Lanes lanes) { live_[block] &= ~lanes; }
    void restore(u32 block, Lanes lanes) { live_[block] |= lanes; }
    void remove(u32 slot) { live_[slot / kLanes] &= ~(1u << slot % kLanes); }

    // A column of the input, laid out like the blocks.
    __attribute__((noinline)) Pack<T>* gather(Arena& arena, const T* column) const {
        Pack<T>* packs = arena.take<Pack<T>>(block_count_);
        packs[block_count_ - 1] = T(0);
        for (u32 slot = 0; slot < count_; ++slot) reinterpret_cast<T*>(packs)[slot] = column[rows_[slot]];
        return packs;
    }

    // Takes out each box that is still live at its turn, until take(slot) returns false.
    template <class Take>
    BOXSIEVE_INLINE void each_live(Take&& take) {
        if (!slots_) {
            for (u32 block = 0; block < block_count_; first_block_ = ++block) {
                if (block_count_ > kFanOut) arena_.spend(kLanes * kQueryCost);
                while (const Lanes lanes = live_[block]) {
                    live_[block] = lanes & (lanes - 1);
                    if (!take(block * kLanes + lowest_bit(lanes))) return;
                }
            }
            return;
        }
        // Looking a pack ahead spares a branch on each dead box, and lets memory fetch the live ones.
        for (u32 first = 0; first < count_; first += kLookAhead) {
            u32 waiting[kLookAhead], found = 0;
            for (u32 rank = first, end = std::min(first + kLookAhead, count_); rank < end; ++rank) {
                waiting[found] = slots_[rank];
                found += is_live(slots_[rank]);
            }
            arena_.spend(found * kQueryCost);
            if (height_ > 1)
                for (u32 i = 0; i < found; ++i) prefetch(blocks_[waiting[i] / kLanes]);
            for (u32 i = 0; i < found; ++i) {
                if (!is_live(waiting[i])) continue;
                remove(waiting[i]);
                if (!take(waiting[i])) return;
            }
        }
    }

    // Calls see(block, live lanes) for each block within reach, and removes the lanes it returns.
    template <class Reach, class See>
    BOXSIEVE_INLINE void visit(const Reach reach, See&& see) {
        if constexpr (kUpright) return walk(reach, see);
        // Beside an exact intersection a call costs little, and one search for all methods compiles faster.
        else
            for (const u32 *block = near_, *end = list_within(reach); block < end; ++block)
                live_[*block] &= ~see(*block, Lanes(live_[*block]));
    }

    // Without a tree, a box's rivals lie a few to a block. For a long test, the lanes that may(block) returns
    // are gathered from all blocks within reach, and those that goes(gathered, lanes) returns are removed.
    template <class May, class Goes>
    BOXSIEVE_INLINE void sift(Box<T> reach, May&& may, Goes&& goes) {
        u32 slots[2 * kLanes], count = 0;
        const auto test_from = [&](u32 first) __attribute__((noinline)) {
            Packed gathered;
            gathered.load([&](u32 lane) { return boxes_ + rows_[slots[std::min(first + lane, count - 1)]]; });
            const Lanes lanes = first_lanes(count - first);
            each_bit(lanes & goes(gathered, lanes), [&](u32 lane) { remove(slots[first + lane]); });
            count = first;
        };
        for (const u32 *block = near_, *end = list_within(reach); block < end; ++block) {
            each_bit(live_[*block] & may(blocks_[*block]),
                     [&](u32 lane) { slots[count++] = *block * kLanes + lane; });
            if (count >= kLanes) test_from(count - kLanes);
        }
        if (count) test_from(0);
    }

    bool has_tree() const { return height_; }

    // Whether random visits will miss the processor's nearer caches.
    bool is_vast() const { return height_ > 1 && block_count_ * sizeof(Packed) > kNearCacheBytes; }

    // Fetches the blocks within reach, and their part of a column, all at once instead of one by one.
    void prefetch_within(Box<T> reach, const Pack<T>* column) {
        visit(
            reach, [&](u32 block, Lanes) __attribute__((always_inline)) {
                prefetch(blocks_[block]);
                prefetch(column[block]);
                return Lanes{0};
            });
    }

    void prefetch_way_to(u32 slot) const {
        prefetch(blocks_[slot / kLanes]);
        prefetch(tree_[0][slot / kLanes / kFanOut]);
    }
    void prefetch_row(u32 slot) const { prefetch(rows_[slot]); }

    // For methods that build boxes up: starts with none live.
    void clear() { std::memset(live_, 0, block_count_ * sizeof *live_); }

    // Makes a slot live and gives it a new box.
    void put(u32 slot, const Shape& box) {
        u32 index = slot / kLanes;
        blocks_[index].set(slot % kLanes, box);
        live_[index] |= 1u << slot % kLanes;
        for (int level = 0; level < height_; ++level, index /= kFanOut)
            tree_[level][index / kFanOut].cover(index % kFanOut, box.bounds());
    }

private:
    static constexpr bool kUpright = Shape::kGeometry == Geometry::upright;
    static constexpr u32 kLookAhead = 32;
    static constexpr std::size_t kNearCacheBytes = 2 << 20;

    using Node = TreeNode<T>;

    template <class Reach, class See>
    BOXSIEVE_INLINE void walk(const Reach& reach, See&& see) {
        std::uint16_t* live = live_;
        if (!height_) {
            for (u32 block = first_block_, end = block_count_; block < end; ++block)
                live[block] &= ~see(block, Lanes(live[block]));
            return;
        }
        u64 pending[kTallestTree];
        int level = height_ - 1;
        u32 index = 0;
        u64 children = tree_[level]->within(reach);
        for (;;) {
            if (level == 0) {
                u64 emptied = 0;
                for (; children; children &= children - 1) {
                    const u32 child = lowest_bit(children), block = index * kFanOut + child;
                    const Lanes lanes = live[block];
                    live[block] = lanes & ~see(block, lanes);
                    emptied |= u64(lanes == 0) << child;
                }
                tree_[0][index].live &= ~emptied;
            }
            while (!children) {
                if (level == height_ - 1) return;
                const bool empty = !tree_[level][index].live;
                tree_[level + 1][index / kFanOut].live &= ~(u64(empty) << index % kFanOut);
                index /= kFanOut;
                children = pending[++level];
            }
            pending[level--] = children & (children - 1);
            index = index * kFanOut + lowest_bit(children);
            children = tree_[level][index].within(reach);
        }
    }

    __attribute__((noinline)) const u32* list_within(Box<T> reach) {
        arena_.spend(Shape::kGeometry == Geometry::mask ? 16 * kQueryCost : kQueryCost);
        u32* end = near_;
        walk(
            reach, [&](u32 block, Lanes lanes) __attribute__((always_inline)) {
                *end = block;
                end += (lanes & (grown_ ? kAllLanes : meets(blocks_[block], reach))) != 0;
                return Lanes{0};
            });
        return end;
    }

    __attribute__((noinline)) void place_spatially(Arena& arena, const Shape* boxes, Order order,
                                                   bool by_size) {
        const u32 *ranked = rows_, count = count_;
        u32* placed = arena.take<u32>(count);
        order_spatially(arena, boxes, ranked, count, placed, static_cast<Block<T>*>(blocks_), by_size);
        if (order == Order::followed) {
            u32* slots = slots_ = arena.take<u32>(count);
            for (u32 slot = 0; slot < count; ++slot) slots[placed[slot]] = slot;
        }
        for (u32 slot = 0; slot < count; ++slot) placed[slot] = ranked[placed[slot]];
        rows_ = placed;
    }

    __attribute__((noinline)) void build_tree(Arena& arena, T growth) {
        for (u32 children = block_count_; !height_ || children > 1; ++height_) {
            const u32 nodes = (children + kFanOut - 1) / kFanOut;
            tree_[height_] = arena.take<Node>(nodes);
            for (u32 index = 0; index < nodes; ++index) {
                Node& node = tree_[height_][index];
                node.live = 0;
                node.packs = packs_for(std::min(kFanOut, children - index * kFanOut));
                for (u32 pack = 0; pack < node.packs; ++pack)
                    node.bounds[pack] = {kInfinity<T>, kInfinity<T>, -kInfinity<T>, -kInfinity<T>};
            }
            children = nodes;
        }
        for (u32 block = 0; block < block_count_; ++block) {
            const Packed& b = blocks_[block];
            const Pack<T> margin = margin_of((b.x2 - b.x1) + (b.y2 - b.y1), growth);
            const Box<T> bounds{(b.x1 - margin).smallest(), (b.y1 - margin).smallest(),
                                (b.x2 + margin).largest(), (b.y2 + margin).largest()};
            u32 index = block;
            for (int level = 0; level < height_; ++level, index /= kFanOut)
                tree_[level][index / kFanOut].cover(index % kFanOut, bounds);
        }
    }

    __attribute__((noinline)) void note_sizes() {
        if constexpr (kUpright)
            for (u32 block = 0; block < block_count_; ++block) {
                const Packed& b = blocks_[block];
                u32 index = block;
                for (u64 level = 0, span = kFanOut; int(level) < height_;
                     ++level, index /= kFanOut, span *= kFanOut) {
                    Node& node = tree_[level][index / kFanOut];
                    if (block % span == 0)
                        for (auto& sizes : node.sizes) sizes = {kInfinity<T>, T(0), T(0)};
                    node.cover_sizes(index % kFanOut, b.area.smallest(), b.width().largest(),
                                     b.height().largest());
                }
            }
    }

    Arena& arena_;
    Arena::Scope scope_;
    u32 count_, block_count_, first_block_ = 0;
    const Shape* boxes_;
    const u32* rows_;
    Packed* blocks_;
    std::uint16_t* live_;
    u32* near_;
    bool grown_;
    u32* slots_ = nullptr;  // by rank; absent without a tree, where slots are ranks
    Node* tree_[kTallestTree];
    int height_ = 0;
};

}  // namespace boxsieve::BOXSIEVE_ISA
