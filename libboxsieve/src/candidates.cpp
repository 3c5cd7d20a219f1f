// Runs a recipe on candidates, and says which row it refuses.
#include "library.hpp"

namespace boxsieve {
namespace {

std::string listed(const float* numbers, std::size_t count) {
    std::string text;
    for (std::size_t i = 0; i < count; ++i) {
        char number[32];
        std::snprintf(number, sizeof number, "%s%g", i ? ", " : "", double(numbers[i]));
        text += number;
    }
    return text;
}

// The kernels hold the rules, so they are asked about one column of one row at a time.
std::string fault_of(const Kernels& kernels, const Program& program, const Picture<float>& all,
                     std::size_t row) {
    static constexpr float kSoundBox[5] = {}, kSoundScore = 0;
    const auto refuses = [&](Geometry geometry, const float* box, const float* score) {
        const Program no_steps{{}, program.lowest_score, program.highest_score, geometry, {}};
        Picture<float> one;
        one.count = 1, one.boxes = box, one.scores = score;
        Result<float> result;
        kernels.single.run(no_steps, one, Want::indices, result);
        return result.refused;
    };
    const bool rotated = program.geometry == Geometry::rotated;
    const std::size_t width = numbers_in(program.geometry);
    if (all.boxes &&
        refuses(rotated ? Geometry::rotated : Geometry::upright, all.boxes + width * row, &kSoundScore))
        return "its box is " + listed(all.boxes + width * row, width) +
               (rotated ? ", not finite cx, cy, w, h, radians with sides of 0 or more"
                        : ", not finite x1, y1, x2, y2 with x1 <= x2 and y1 <= y2");
    if (all.tiles && refuses(Geometry::upright, all.tiles + 4 * row, &kSoundScore))
        return "its tile is " + listed(all.tiles + 4 * row, 4) + ", not x1, y1, x2, y2";
    if (refuses(Geometry::upright, kSoundBox, all.scores + row))
        return "its score is " + listed(all.scores + row, 1) + ", which this recipe can't take" +
               (std::isfinite(all.scores[row]) ? "; if these are logits, apply a sigmoid first" : "");
    const std::int64_t label = all.labels ? all.labels[row] : 0;
    for (const Step& step : program.steps)
        for (const PerClass& setting : step.settings)
            if (std::isnan(setting.of(label)) && program.includes(step.scope, label))
                return "the recipe has no settings for its class, " + std::to_string(label);
    return "";
}

[[noreturn]] void refuse_row(std::size_t row, const std::string& fault) {
    throw std::invalid_argument("candidate " + std::to_string(row) + ": " + fault);
}

void check_models(const Program& program, const Picture<float>& picture) {
    for (const Step& step : program.steps) {
        if (step.method != Method::fuse) continue;
        const std::size_t known = step.numbers.size();
        require(picture.models || known == 1,
                "fusion has weights for several models, so the candidates need models");
        for (std::size_t row = 0; picture.models && row < picture.count; ++row)
            if (std::uint64_t(picture.models[row]) >= known)
                refuse_row(row, "its model is not from 0 to " + std::to_string(known - 1));
    }
}

}  // namespace

MaskSource source_of(const boxsieve_mask& mask) {
    require(std::uint64_t{mask.height} * mask.width <= kMostPixels, "a mask must have under 2^32 pixels");
    require(!mask.runs != !mask.pixels, "a mask must have either runs or pixels");
    const MaskSource source{mask.height,    mask.width,  mask.runs,
                            mask.run_count, mask.pixels, std::ptrdiff_t(mask.width),
                            !mask.pixels};
    if (mask.runs) check_runs(source);
    return source;
}

void read_picture(const boxsieve_picture* given, Picture<float>& picture) {
    if (!given) return;
    require(!given->height == !given->width, "the picture needs both a height and a width");
    picture.height = given->height, picture.width = given->width;
    if (!given->pixels) return;
    const std::int64_t channels = given->channels, row = channels * given->width;
    const std::int64_t stride = given->row_stride ? std::int64_t(given->row_stride) : row;
    require(row && channels <= 4 && stride >= row,
            "a picture with pixels needs its size, 1 to 4 channels, and a row_stride of 0 or at least a "
            "row's bytes");
    picture.image = {reinterpret_cast<const char*>(given->pixels),
                     Sample::uint8,
                     given->height,
                     given->width,
                     channels,
                     stride,
                     channels,
                     1};
}

void run_picture(const boxsieve_recipe& recipe, const Picture<float>& picture, Result<float>& result) {
    const Program& program =
        !picture.labels && recipe.without_labels ? *recipe.without_labels : recipe.program;
    if (!picture.count) return;  // its arrays may be NULL, which the kernels don't expect
    require(picture.labels || !program.needs_labels,
            "the recipe has settings for each class, so it needs labels");
    require(picture.tiles || !recipe.info.needs_tiles,
            "the recipe stitches, so it needs each candidate's tile");
    check_models(program, picture);
    recipe.kernels->single.run(program, picture, Want::detections, result);
    if (!result.refused) return;
    for (std::size_t row = 0; row < picture.count; ++row)
        if (const std::string fault = fault_of(*recipe.kernels, program, picture, row); !fault.empty())
            refuse_row(row, fault);
    throw std::invalid_argument("the candidates were refused; did they change during the call?");
}

void run_candidates(const boxsieve_recipe& recipe, const boxsieve_candidates& candidates,
                    const boxsieve_picture* given_picture, Detections& found) {
    const bool on_masks = recipe.program.geometry == Geometry::mask;
    const std::size_t count = candidates.count;
    require(count <= kMostBoxes, "there must be under 2^31 candidates");
    require(!count || candidates.scores, "the candidates need scores");
    require(!count || !on_masks || candidates.masks,
            "the recipe compares masks, so the candidates need them");
    require(!count || on_masks || candidates.boxes, "the candidates need boxes");

    Picture<float> picture;
    picture.count = std::uint32_t(count), picture.boxes = candidates.boxes,
    picture.scores = candidates.scores;
    picture.labels = candidates.labels, picture.models = candidates.models;
    picture.angles = candidates.angles, picture.tiles = candidates.tiles;
    read_picture(given_picture, picture);
    require(!recipe.info.needs_image || picture.image.pixels || picture.angles,
            "the recipe takes a direction from the picture, so it needs pixels or angles");
    for (std::size_t row = 0; picture.angles && row < count; ++row)
        if (!std::isfinite(picture.angles[row])) refuse_row(row, "its angle is not finite");
    std::vector<MaskSource> masks(on_masks ? count : 0);
    for (std::size_t row = 0; row < masks.size(); ++row)
        masks[row] = within([&] { return "mask " + std::to_string(row); },
                            [&] { return source_of(candidates.masks[row]); });
    picture.masks = masks.data();
    run_picture(recipe, picture, found.result);
}

}  // namespace boxsieve
