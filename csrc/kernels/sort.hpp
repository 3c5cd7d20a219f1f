// A stable sort by unsigned keys: a vector network for a picture's worth, a radix sort beyond.
#pragma once

#include "arena.hpp"
#include "pack.hpp"

namespace boxsieve::BOXSIEVE_ISA {

constexpr u32 kNetworkLimit = kVectorBytes == 64 ? 4096 : kVectorBytes == 32 ? 2048 : 64;

BOXSIEVE_INLINE int bit_width(u64 value) { return value ? 64 - __builtin_clzll(value) : 0; }

// A key that rises as the score falls.
template <class T>
BOXSIEVE_INLINE auto falling_key(T score) {
    using Key = std::make_unsigned_t<SameSizeInt<T>>;
    SameSizeInt<T> bits;
    score += T(0);  // -0 ties with +0
    std::memcpy(&bits, &score, sizeof bits);
    return Key(bits) ^ (Key(~(bits >> (8 * sizeof bits - 1))) >> 1);
}

namespace network {

using Keys = Vector<u32>;
constexpr int kKeys = kWidth<u32>;

template <int Partner, int UpperBit>
BOXSIEVE_INLINE Keys exchange(Keys keys) {
    const Keys other = Shuffle<u32>::swap<Partner>(keys);
    return Shuffle<u32>::blend<UpperBit>(vector_min<u32>(keys, other), vector_max<u32>(keys, other));
}

template <int Distance>
BOXSIEVE_INLINE Keys merge_lanes(Keys keys) {
    if constexpr (Distance == 0) return keys;
    else return merge_lanes<Distance / 2>(exchange<Distance, Distance>(keys));
}

template <int Run>
BOXSIEVE_INLINE Keys sort_lanes(Keys keys) {
    if constexpr (Run == 1) return keys;
    else return merge_lanes<Run / 4>(exchange<Run - 1, Run / 2>(sort_lanes<Run / 2>(keys)));
}

BOXSIEVE_INLINE void exchange(Keys& low, Keys& high) {
    const Keys smaller = vector_min<u32>(low, high);
    high = vector_max<u32>(low, high);
    low = smaller;
}

// A bitonic sort whose every exchange ascends, so the count needn't be a power of two.
inline void sort(Keys* vectors, u32 count) {
    for (u32 i = 0; i < count; ++i) vectors[i] = sort_lanes<kKeys>(vectors[i]);
    for (u32 half = 1; half < count; half *= 2) {
        for (u32 upper = half; upper < count; upper = (upper + 1) | half) {
            Keys mirrored = Shuffle<u32>::swap<kKeys - 1>(vectors[upper]);
            exchange(vectors[upper ^ (2 * half - 1)], mirrored);
            vectors[upper] = Shuffle<u32>::swap<kKeys - 1>(mirrored);
        }
        for (u32 distance = half / 2; distance > 1; distance /= 2)
            for (u32 upper = distance; upper < count; upper = (upper + 1) | distance)
                exchange(vectors[upper ^ distance], vectors[upper]);
        // Neighbours stay in registers from their exchange to the end.
        for (u32 upper = 1; upper < count; upper += 2) {
            Keys low = vectors[upper - 1], high = vectors[upper];
            if (half > 1) exchange(low, high);
            vectors[upper - 1] = merge_lanes<kKeys / 2>(low), vectors[upper] = merge_lanes<kKeys / 2>(high);
        }
        if (count % 2) vectors[count - 1] = merge_lanes<kKeys / 2>(vectors[count - 1]);
    }
}

}  // namespace network

// Sorts by as many of the keys' leading bits as fit in a word, then repairs what they left open.
template <class Key>
class KeySorter {
public:
    KeySorter(Arena& arena, const Key* keys, u32 count, u32* order)
        : arena_(arena), keys_(keys), count_(count), order_(order) {}

    void sort() {
        Key least = ~Key{0}, most = 0;
        const Key* keys = keys_;
        for (u32 i = 0, count = count_; i < count; ++i) {
            least = keys[i] < least ? keys[i] : least;
            most = keys[i] > most ? keys[i] : most;
        }
        least_ = least;
        Arena::Scope scope(arena_);
        if (least >= most)
            for (u32 i = 0, count = count_; i < count; ++i) order_[i] = i;
        else if (count_ <= kNetworkLimit) by_network(bit_width(most - least));
        else by_radix(bit_width(most - least));
    }

private:
    u32 leading(u32 position) const { return u32((keys_[position] - least_) >> shift_); }

    void by_network(int bits) {
        const u32 count = count_, padded = packs_for(count) * kLanes;
        const int position_bits = bit_width(count - 1);
        const int shift = shift_ = bits + position_bits > 32 ? bits + position_bits - 32 : 0;
        u32* __restrict words = arena_.take<u32>(padded);
        u32* __restrict order = order_;
        const Key *keys = keys_, least = least_;
        std::memset(words + padded - kLanes, 0xff, kLanes * sizeof(u32));
        for (u32 i = 0; i < count; ++i) words[i] = u32((keys[i] - least) >> shift) << position_bits | i;
        network::sort(reinterpret_cast<network::Keys*>(words), padded / network::kKeys);
        for (u32 i = 0; i < count; ++i) order[i] = words[i] & ((1u << position_bits) - 1);
        if (shift) repair();
    }

    void by_radix(int bits) {
        const int shift = shift_ = bits > 32 ? bits - 32 : 0;
        bits -= shift;
        const bool one_pass_pays = bits <= 16 && count_ >> bits;  // no more buckets than keys
        const int widest = one_pass_pays ? bits : count_ < 2048 ? 9 : 11;
        const int passes = (bits + widest - 1) / widest, digit = (bits + passes - 1) / passes;
        const u32 count = count_, buckets = 1u << digit;
        const auto leading_of = [shift, keys = keys_, least = least_](u32 i) {
            return u32((keys[i] - least) >> shift);
        };
        u32 *all_starts = arena_.zeros<u32>(buckets * passes), *order = order_;
        for (u32 i = 0; i < count; ++i) {
            u32 rest = leading_of(i);
            for (int pass = 0; pass < passes; ++pass, rest >>= digit)
                ++all_starts[pass * buckets + (rest & (buckets - 1))];
        }
        u64 *from = nullptr, *to = nullptr;  // the leading bits, then the position
        const auto distribute = [&](int pass, auto word_at) {
            const auto bucket = [=](u64 word) { return (word >> (32 + pass * digit)) & (buckets - 1); };
            u32* starts = all_starts + pass * buckets;
            for (u32 i = 0, sum = 0; i < buckets; ++i) sum += std::exchange(starts[i], sum);
            if (pass == passes - 1) {
                for (u32 i = 0; i < count; ++i) {
                    const u64 word = word_at(i);
                    order[starts[bucket(word)]++] = u32(word);
                }
                return;
            }
            if (!to) to = arena_.take<u64>(count);
            for (u32 i = 0; i < count; ++i) {
                const u64 word = word_at(i);
                to[starts[bucket(word)]++] = word;
            }
            std::swap(from, to);
        };
        distribute(0, [=](u32 i) { return u64{leading_of(i)} << 32 | i; });
        for (int pass = 1; pass < passes; ++pass)
            distribute(pass, [words = from](u32 i) { return words[i]; });
        if (shift) repair();
    }

    void repair() {
        const Key* keys = keys_;
        const u32* order = order_;
        Key previous = keys[order[0]];
        for (u32 i = 1, count = count_; i < count; ++i) {
            const Key key = keys[order[i]];
            if (__builtin_expect(key < previous, 0)) {
                i = repair_run_around(i) - 1;
                previous = keys[order[i]];
            } else {
                previous = key;
            }
        }
    }

    // Returns where the run of equal leading bits ends.
    __attribute__((noinline)) u32 repair_run_around(u32 inside) {
        const u32 shared = leading(order_[inside]);
        u32 begin = inside, end = inside + 1;
        while (begin && leading(order_[begin - 1]) == shared) --begin;
        while (end < count_ && leading(order_[end]) == shared) ++end;
        u32* run = order_ + begin;
        const u32 length = end - begin;
        if (length <= kLanes) {
            for (u32 i = 1; i < length; ++i)
                for (u32 j = i; j && keys_[run[j]] < keys_[run[j - 1]]; --j) std::swap(run[j], run[j - 1]);
            return end;
        }
        Arena::Scope scope(arena_);
        const u32* positions = arena_.copy(run, length);
        Key* keys = arena_.take<Key>(length);
        for (u32 i = 0; i < length; ++i) keys[i] = keys_[positions[i]];
        KeySorter(arena_, keys, length, run).sort();
        for (u32 i = 0; i < length; ++i) run[i] = positions[run[i]];
        return end;
    }

    Arena& arena_;
    const Key* keys_;
    u32 count_;
    u32* order_;
    Key least_ = 0;
    int shift_ = 0;
};

// Writes the positions of the keys, lowest key first and equal keys in their own order.
template <class Key>
void order_by(Arena& arena, const Key* keys, u32 count, u32* order) {
    KeySorter<Key>(arena, keys, count, order).sort();
}

// Sorts ids in place by key_of(id), stably.
template <class KeyOf>
void sort_ids(Arena& arena, u32* ids, u32 count, KeyOf key_of) {
    Arena::Scope scope(arena);
    auto* keys = arena.take<decltype(key_of(0))>(count);
    const u32* before = arena.copy(ids, count);
    for (u32 i = 0; i < count; ++i) keys[i] = key_of(before[i]);
    order_by(arena, keys, count, ids);
    for (u32 i = 0; i < count; ++i) ids[i] = before[ids[i]];
}

}  // namespace boxsieve::BOXSIEVE_ISA
