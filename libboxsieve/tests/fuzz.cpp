// For libFuzzer: loads a file, and runs whatever loads on candidates and on a head.
#include <boxsieve.h>

#include <random>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    boxsieve_recipe* recipe = boxsieve_parse(reinterpret_cast<const char*>(data), size);
    if (!recipe) return 0;
    constexpr int kCount = 21, kSide = 32, kChannels = 7;
    std::minstd_rand random;
    const auto share = [&] { return float(random() % 1000) / 1000; };
    const bool rotated = boxsieve_describe(recipe)->geometry == BOXSIEVE_ROTATED;
    std::vector<uint8_t> pixels(kSide * kSide * 2);
    for (uint8_t& pixel : pixels) pixel = random() % 2;
    std::vector<float> boxes, scores, tiles, head(kChannels * kCount);
    std::vector<int64_t> labels;
    std::vector<boxsieve_mask> masks;
    for (int row = 0; row < kCount; ++row) {
        boxes.insert(boxes.end(), {8 * share(), 8 * share(), 16 + 8 * share(), 16 + 8 * share()});
        if (rotated) boxes.push_back(share());
        tiles.insert(tiles.end(), {0, 0, row % 2 ? 24.f : kSide, kSide});
        scores.push_back(share()), labels.push_back(row % 3);
        masks.push_back({kSide, kSide, nullptr, 0, pixels.data() + row});
        for (int channel = 0; channel < kChannels; ++channel)
            head[channel * kCount + row] = channel < 4 ? 8 + 16 * share() : share();
    }
    const boxsieve_picture picture{kSide, kSide, pixels.data(), 1, 0};
    boxsieve_candidates candidates{kCount,       boxes.data(), scores.data(), labels.data(),
                                   masks.data(), tiles.data(), nullptr,       nullptr};
    boxsieve_free_detections(boxsieve_run(recipe, &candidates, &picture));
    candidates.labels = nullptr;
    boxsieve_free_detections(boxsieve_run(recipe, &candidates, nullptr));

    const boxsieve_tensor outputs[] = {{head.data(), BOXSIEVE_FLOAT32, 3, {1, kChannels, kCount}, {}, 0, 0},
                                       {pixels.data(), BOXSIEVE_UINT8, 4, {1, 2, 8, 8}, {}, 1, 0.5}};
    const size_t count = boxsieve_describe(recipe)->output_count == 2 ? 2 : 1;
    const boxsieve_head heads[] = {{outputs, count, 0, 0, 0, 0}, {outputs, count, 8, 0, kSide, kSide}};
    for (const size_t passes : {1, 2})
        boxsieve_free_detections(boxsieve_run_heads(recipe, heads, passes, &picture));
    boxsieve_free_recipe(recipe);
    return 0;
}
