// The C functions. No exception gets past them.
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "library.hpp"

namespace boxsieve {
namespace {

constexpr std::size_t kLargestFile = 16 << 20;

thread_local char last_error[1024];

template <class Work>
auto guarded(Work&& work) noexcept -> decltype(work()) {
    const auto keep = [](const char* words) { std::snprintf(last_error, sizeof last_error, "%s", words); };
    try {
        return work();
    } catch (const std::bad_alloc&) {
        keep("out of memory");
    } catch (const std::exception& error) {
        keep(error.what());
    }
    return {};
}

template <class T>
T& given(T* pointer, const char* name) {
    if (!pointer) throw std::invalid_argument(std::string(name) + " is NULL");
    return *pointer;
}

// Stops just past the limit, so that a device or a huge file costs little.
std::string read_file(const char* path) {
    errno = 0;
    std::ifstream file(std::filesystem::u8path(path), std::ios::binary);
    std::string text;
    char block[1 << 14];
    while (text.size() <= kLargestFile && (file.read(block, sizeof block) || file.gcount()))
        text.append(block, std::size_t(file.gcount()));
    if (!file.is_open() || file.bad()) throw std::invalid_argument(std::generic_category().message(errno));
    return text;
}

boxsieve_recipe* parse(std::string_view text) {
    require(text.size() <= kLargestFile, "it is over 16 MB, so not a recipe");
    return parse_recipe(text).release();
}

template <class Run>
boxsieve_detections* detections_from(Run&& run) noexcept {
    return guarded([&]() -> boxsieve_detections* {
        auto found = std::make_unique<Detections>();
        run(*found);
        found->publish();
        return found.release();
    });
}

}  // namespace

const Kernels& chosen_kernels() {
    const char* name = std::getenv("BOXSIEVE_INSTRUCTION_SET");
    for (const Kernels* kernels : supported_kernels())
        if (!name || !*name || std::string_view(name) == kernels->name) return *kernels;
    throw std::runtime_error("BOXSIEVE_INSTRUCTION_SET names none that this processor has");
}

void Detections::publish() {
    count = result.count;
    boxes = result.boxes.get(), scores = result.scores.get();
    labels = result.labels.get(), indices = result.indices.get();
    rotated = result.rotated.get(), keypoints = result.keypoints.get();
    for (const Runs& runs : result.masks)
        mask_views.push_back(
            {result.mask_size.height, result.mask_size.width, runs.data(), runs.size(), nullptr});
    masks = mask_views.empty() ? nullptr : mask_views.data();
}

}  // namespace boxsieve

using namespace boxsieve;

const char* boxsieve_error() { return last_error; }

const char* boxsieve_version() { return BOXSIEVE_VERSION; }

const char* boxsieve_instruction_set() {
    return guarded([] { return chosen_kernels().name; });
}

boxsieve_recipe* boxsieve_load(const char* path) {
    return guarded([&] {
        given(path, "path");
        return within([&] { return std::string(path); }, [&] { return parse(read_file(path)); });
    });
}

boxsieve_recipe* boxsieve_parse(const char* text, size_t length) {
    return guarded([&] { return parse({&given(text, "text"), length}); });
}

void boxsieve_free_recipe(boxsieve_recipe* recipe) { delete recipe; }

const boxsieve_info* boxsieve_describe(const boxsieve_recipe* recipe) {
    return guarded([&] { return &given(recipe, "recipe").info; });
}

const char* boxsieve_class_name(const boxsieve_recipe* recipe, int64_t label) {
    return guarded([&] {
        const auto& names = given(recipe, "recipe").class_names;
        const auto found = names.find(label);
        return found == names.end() ? "" : found->second.c_str();
    });
}

int boxsieve_fit(const boxsieve_recipe* recipe, uint32_t height, uint32_t width,
                 boxsieve_letterbox* letterbox) {
    return guarded([&] {
        const Letterbox box = letterbox_for(given(recipe, "recipe"), height, width);
        given(letterbox, "letterbox") = {
            uint32_t(box.input_height),  uint32_t(box.input_width), uint32_t(box.resized_height),
            uint32_t(box.resized_width), uint32_t(box.top),         uint32_t(box.left)};
        return 1;
    });
}

boxsieve_detections* boxsieve_run(const boxsieve_recipe* recipe, const boxsieve_candidates* candidates,
                                  const boxsieve_picture* picture) {
    return detections_from([&](Detections& found) {
        run_candidates(given(recipe, "recipe"), given(candidates, "candidates"), picture, found);
    });
}

boxsieve_detections* boxsieve_run_heads(const boxsieve_recipe* recipe, const boxsieve_head* heads,
                                        size_t head_count, const boxsieve_picture* picture) {
    return detections_from([&](Detections& found) {
        run_heads(given(recipe, "recipe"), &given(heads, "heads"), head_count, given(picture, "picture"),
                  found);
    });
}

void boxsieve_free_detections(boxsieve_detections* detections) {
    delete static_cast<Detections*>(detections);
}

int boxsieve_draw_mask(const boxsieve_mask* mask, uint8_t* pixels, uint8_t value) {
    return guarded([&] {
        const MaskSource source = source_of(given(mask, "mask"));
        given(pixels, "pixels");
        require(!source.pixels, "the mask is pixels already");
        each_stretch(source, [&](std::size_t x, std::size_t y1, std::size_t y2) {
            for (std::size_t y = y1; y < y2; ++y) pixels[y * source.width + x] = value;
        });
        return 1;
    });
}
