// What the library's files share. All of it throws, and api.cpp turns that into words.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "boxsieve.h"
#include "head.hpp"

namespace boxsieve {

// How to read the network's output.
struct HeadFormat {
    Layout layout;
    Fit fit;
    double score_threshold = 0;
    bool multi_label = false;
    bool has_prototypes = false;
    std::size_t least_classes = 0;  // the columns that the recipe's class ids call for
    std::vector<std::array<double, 2>> quantization;
    std::vector<std::string> output_names;
    std::vector<const char*> output_name_pointers;
    std::string channels;
};

struct Detections : boxsieve_detections {
    Detections() : boxsieve_detections{} {}

    HeadResult<float> result;
    std::vector<boxsieve_mask> mask_views;

    // Points the public fields at the result.
    void publish();
};

inline void require(bool holds, const char* words) {
    if (!holds) throw std::invalid_argument(words);
}

// Puts `place` in front of the words of a refusal.
template <class Place, class Work>
auto within(Place&& place, Work&& work) {
    try {
        return work();
    } catch (const std::invalid_argument& error) {
        throw std::invalid_argument(place() + ": " + error.what());
    }
}

const Kernels& chosen_kernels();
std::unique_ptr<boxsieve_recipe> parse_recipe(std::string_view text);

MaskSource source_of(const boxsieve_mask& mask);
// Gives `picture` its size and its pixels.
void read_picture(const boxsieve_picture* given, Picture<float>& picture);
void run_picture(const boxsieve_recipe& recipe, const Picture<float>& picture, Result<float>& result);
void run_candidates(const boxsieve_recipe& recipe, const boxsieve_candidates& candidates,
                    const boxsieve_picture* picture, Detections& found);

Letterbox letterbox_for(const boxsieve_recipe& recipe, std::uint32_t height, std::uint32_t width);
void run_heads(const boxsieve_recipe& recipe, const boxsieve_head* heads, std::size_t count,
               const boxsieve_picture& picture, Detections& found);

}  // namespace boxsieve

struct boxsieve_recipe {
    const boxsieve::Kernels* kernels;
    boxsieve::Program program;
    std::optional<boxsieve::Program> without_labels;  // where that is another
    std::optional<boxsieve::HeadFormat> head;
    std::map<std::int64_t, std::string> class_names;
    boxsieve_info info;
};
