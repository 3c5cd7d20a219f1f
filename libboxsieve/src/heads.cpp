// Runs a recipe on the network's raw output, of one picture or of its tiles.
#include "library.hpp"

namespace boxsieve {
namespace {

static_assert(BOXSIEVE_FLOAT16 == int(Number::float16) && BOXSIEVE_INT64 == int(Number::int64));

Output output_of(const boxsieve_tensor& tensor, std::array<double, 2> quantization) {
    constexpr std::int64_t kBytes[] = {4, 8, 2, 1, 1, 2, 2, 4, 8}, kMostBytes = std::int64_t{1} << 40;
    require(unsigned(tensor.type) < std::size(kBytes), "its type is none of BOXSIEVE_FLOAT32 and the others");
    require(tensor.rank >= 2 && tensor.rank <= 4 && tensor.shape[0] == 1,
            "its shape must have 2 to 4 axes, of which the first is a batch of 1");
    Output output{static_cast<const char*>(tensor.data), Number(tensor.type), tensor.rank - 1};
    const bool has_strides =
        std::any_of(tensor.strides, tensor.strides + tensor.rank, [](auto s) { return s; });
    std::int64_t bytes = kBytes[tensor.type];
    for (std::size_t axis = output.rank; axis > 0; --axis) {
        const std::int64_t length = tensor.shape[axis];
        require(length >= 0 && length <= kMostBytes / std::max<std::int64_t>(bytes, 1),
                "its shape has a length that is negative or too large");
        output.shape[axis - 1] = std::size_t(length);
        output.strides[axis - 1] = has_strides ? tensor.strides[axis] : bytes;
        bytes *= length;
    }
    require(tensor.data || !bytes, "its data is NULL");
    if (tensor.type < BOXSIEVE_INT8) return output;
    if (tensor.scale != 0) quantization = {tensor.scale, tensor.zero_point};
    output.scale = quantization[0], output.zero_point = quantization[1];
    require(output.scale > 0 && std::isfinite(output.scale + output.zero_point),
            "its scale must be above 0, and its zero point finite");
    return output;
}

// One pass of the network, and where it lies in the picture.
class Pass {
public:
    Pass(const boxsieve_recipe& recipe, const boxsieve_head& given, const boxsieve_picture& picture)
        : recipe_(recipe), picture_(picture) {
        const bool is_whole = !(given.x1 | given.y1 | given.x2 | given.y2);
        tile_ = {given.x1, given.y1, is_whole ? picture.width : given.x2,
                 is_whole ? picture.height : given.y2};
        require(tile_.x1 < tile_.x2 && tile_.y1 < tile_.y2 && tile_.x2 <= picture.width &&
                    tile_.y2 <= picture.height,
                "its tile is not a part of the picture");
        const Letterbox letterbox = letterbox_for(recipe, tile_.y2 - tile_.y1, tile_.x2 - tile_.x1);
        const HeadFormat& format = *recipe.head;
        if (!given.outputs || given.output_count != recipe.info.output_count)
            refuse("the layout reads %g outputs, not %g", recipe.info.output_count,
                   given.outputs ? given.output_count : 0);
        std::vector<Output> outputs;
        for (std::size_t index = 0; index < given.output_count; ++index)
            outputs.push_back(
                within([&] { return "output " + std::to_string(index); },
                       [&] { return output_of(given.outputs[index], format.quantization[index]); }));
        head_ = {&format.layout,     locate(format.layout, outputs),
                 letterbox,          format.score_threshold,
                 format.multi_label, {}};
        if (const std::size_t classes = channels(Content::classes); classes && classes < format.least_classes)
            refuse("the output has %g classes, and the recipe has settings for the class %g", classes,
                   format.least_classes - 1);
        if (format.has_prototypes) read_prototypes(outputs.back());
    }

    const MaskExtent& tile() const { return tile_; }
    bool is_whole() const {
        return tile_.x2 - tile_.x1 == picture_.width && tile_.y2 - tile_.y1 == picture_.height;
    }
    std::size_t channels(Content content) const { return head_.parts[content].count; }

    void run(const Program& program, const Image& image, HeadResult<float>& result) {
        head_.image = image;
        recipe_.kernels->single.run_head(program, head_, result);
    }

    // The candidates, by falling score, in the tile's pixels.
    HeadResult<float> candidates() {
        const Geometry geometry = channels(Content::angle) ? Geometry::rotated : Geometry::upright;
        HeadResult<float> result;
        run({{}, -HUGE_VAL, HUGE_VAL, geometry, {}}, {}, result);
        require(!result.refused, "its boxes are too large for float32");
        return result;
    }

    // Appends the masks of these rows, as masks of the whole picture.
    void paint(const HeadResult<float>& rows, std::vector<Runs>& masks) const {
        require(std::uint64_t{picture_.height} * picture_.width <= kMostPixels,
                "masks must have under 2^32 pixels");
        MaskJob job;
        job.prototypes = prototypes_, job.letterbox = head_.letterbox, job.count = rows.count;
        job.coefficients = rows.coefficients.get(), job.boxes = rows.boxes.get();
        recipe_.kernels->paint_masks(job);
        for (Runs& runs : job.runs) masks.push_back(is_whole() ? std::move(runs) : pasted(runs));
    }

private:
    void read_prototypes(Output given) {
        const std::size_t count = channels(Content::coefficients);
        if (given.shape[0] != count) {
            std::rotate(given.shape.begin(), given.shape.begin() + 2, given.shape.end());
            std::rotate(given.strides.begin(), given.strides.begin() + 2, given.strides.end());
        }
        if (given.rank != 3 || given.shape[0] != count)
            refuse("the last output must be prototypes, of the shape (1, %g, H, W) or (1, H, W, %g)", count,
                   count);
        prototypes_ = given;
    }

    Runs pasted(const Runs& runs) const {
        std::vector<Span> spans;
        each_stretch({tile_.y2 - tile_.y1, tile_.x2 - tile_.x1, runs.data(), runs.size()},
                     [&](std::uint32_t x, std::uint32_t y1, std::uint32_t y2) {
                         const std::uint32_t top = (tile_.x1 + x) * picture_.height + tile_.y1;
                         spans.push_back({top + y1, top + y2});
                     });
        Runs whole;
        append_runs(spans, picture_.height * picture_.width, whole);
        return whole;
    }

    const boxsieve_recipe& recipe_;
    const boxsieve_picture& picture_;
    MaskExtent tile_;
    Head head_{};
    Output prototypes_;
};

// The candidates of several passes, in the picture's pixels.
struct Gathered {
    std::vector<float> boxes, scores, tiles, keypoints;
    std::vector<std::int64_t> labels, anchors;
    std::vector<Runs> masks;

    void add(Pass& pass, const HeadFormat& format) {
        const HeadResult<float> rows = pass.candidates();
        require(scores.size() + rows.count <= kMostBoxes, "there must be under 2^31 candidates");
        const MaskExtent& tile = pass.tile();
        const auto append_moved = [&](std::vector<float>& to, const float* from, std::size_t count,
                                      std::size_t step) {
            for (std::size_t i = 0; i < count; ++i)
                to.push_back(i % step > 1 ? from[i] : from[i] + float(i % step ? tile.y1 : tile.x1));
        };
        const std::size_t count = rows.count;
        if (rows.rotated) append_moved(boxes, rows.rotated.get(), 5 * count, 5);
        else append_moved(boxes, rows.boxes.get(), 4 * count, 2);
        append_moved(keypoints, rows.keypoints.get(), pass.channels(Content::keypoints) * count,
                     format.layout.keypoint_size);
        scores.insert(scores.end(), rows.scores.get(), rows.scores.get() + count);
        labels.insert(labels.end(), rows.labels.get(), rows.labels.get() + count);
        anchors.insert(anchors.end(), rows.indices.get(), rows.indices.get() + count);
        for (std::size_t row = 0; row < count; ++row)
            tiles.insert(tiles.end(), {float(tile.x1), float(tile.y1), float(tile.x2), float(tile.y2)});
        if (format.has_prototypes) pass.paint(rows, masks);
    }
};

// For tiles and for recipes that compare masks, which both need all candidates first.
void run_on_gathered(const boxsieve_recipe& recipe, std::vector<Pass>& passes, Picture<float> picture,
                     HeadResult<float>& result) {
    const HeadFormat& format = *recipe.head;
    Gathered all;
    for (Pass& pass : passes)
        within([&] { return "head " + std::to_string(&pass - passes.data()); },
               [&] { all.add(pass, format); });
    std::vector<MaskSource> masks;
    for (const Runs& runs : all.masks)
        masks.push_back(
            {std::uint32_t(picture.height), std::uint32_t(picture.width), runs.data(), runs.size()});
    picture.count = std::uint32_t(all.scores.size()), picture.boxes = all.boxes.data();
    picture.scores = all.scores.data(), picture.labels = all.labels.data();
    picture.tiles = all.tiles.data(), picture.masks = masks.data();
    // A stitched mask's box is its bounds, whether or not it was joined.
    if (recipe.info.needs_tiles && recipe.program.geometry == Geometry::mask) picture.boxes = nullptr;
    run_picture(recipe, picture, result);

    const std::size_t numbers = passes[0].channels(Content::keypoints);
    const bool takes_masks = format.has_prototypes && result.masks.empty();
    if (numbers) result.keypoints.reset(new float[numbers * result.count]);
    for (std::size_t i = 0; i < result.count; ++i) {
        const std::size_t row = std::size_t(result.indices[i]);
        result.indices[i] = all.anchors[row];
        std::copy_n(all.keypoints.data() + numbers * row, numbers, result.keypoints.get() + numbers * i);
        if (takes_masks) result.masks.push_back(all.masks[row]);
    }
}

}  // namespace

Letterbox letterbox_for(const boxsieve_recipe& recipe, std::uint32_t height, std::uint32_t width) {
    require(recipe.head.has_value(),
            "the file has no layout, so it takes candidates; export it with --layout");
    require(height && width, "the picture needs a height and a width");
    const Letterbox box = letterbox(recipe.head->fit, height, width);
    require(std::max(box.input_height, box.input_width) <= 1 << 20, "the network's input would be too large");
    return box;
}

void run_heads(const boxsieve_recipe& recipe, const boxsieve_head* heads, std::size_t count,
               const boxsieve_picture& given, Detections& found) {
    letterbox_for(recipe, given.height, given.width);
    Picture<float> picture;
    read_picture(&given, picture);
    require(!recipe.info.needs_image || picture.image.pixels,
            "the recipe takes a direction from the picture, so it needs pixels");
    require(count, "there must be at least one head");
    require(
        count == 1 || recipe.info.needs_tiles,
        "the recipe doesn't stitch tiles; export --method stitch, or a recipe that begins with that stage");
    std::vector<Pass> passes;
    for (std::size_t index = 0; index < count; ++index)
        within([&] { return "head " + std::to_string(index); },
               [&] { passes.emplace_back(recipe, heads[index], given); });

    HeadResult<float>& result = found.result;
    Pass& first = passes[0];
    const bool is_direct =
        first.is_whole() && !recipe.info.needs_tiles && recipe.program.geometry != Geometry::mask;
    if (is_direct) first.run(recipe.program, picture.image, result);
    // The longer way also finds the words for what the recipe has refused.
    if (!is_direct || result.refused) run_on_gathered(recipe, passes, picture, result);
    else if (recipe.head->has_prototypes) first.paint(result, result.masks);
    result.mask_size = {given.height, given.width};
    if (const std::size_t numbers = first.channels(Content::keypoints)) {
        found.keypoint_size = recipe.head->layout.keypoint_size;
        found.keypoint_count = numbers / found.keypoint_size;
    }
}

}  // namespace boxsieve
