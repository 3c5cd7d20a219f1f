// Makes the calls that replay.py lists, and writes their results. So tests in Python can reach a library
// that was built for another processor or system.
#include <boxsieve.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <fstream>
#include <future>
#include <nlohmann/json.hpp>

using nlohmann::json;

namespace {

template <class T>
json bytes_of(const T* values, std::size_t count) {
    const auto* first = reinterpret_cast<const std::uint8_t*>(values);
    return values ? json::binary({first, first + count * sizeof(T)}) : json();
}

json described(boxsieve_detections* found) {
    if (!found) return {{"error", boxsieve_error()}};
    const std::size_t count = found->count;
    json result{
        {"boxes", bytes_of(found->boxes, 4 * count)},
        {"scores", bytes_of(found->scores, count)},
        {"labels", bytes_of(found->labels, count)},
        {"indices", bytes_of(found->indices, count)},
        {"rotated", bytes_of(found->rotated, 5 * count)},
        {"keypoints", bytes_of(found->keypoints, count * found->keypoint_count * found->keypoint_size)}};
    std::vector<std::uint8_t> pixels;
    for (std::size_t row = 0; found->masks && row < count; ++row) {
        const std::size_t area = std::size_t{found->masks[row].height} * found->masks[row].width;
        pixels.resize(pixels.size() + area);
        if (!boxsieve_draw_mask(found->masks + row, pixels.data() + row * area, 1))
            return {{"error", boxsieve_error()}};
    }
    result["masks"] = found->masks ? json::binary(pixels) : json();
    boxsieve_free_detections(found);
    return result;
}

template <class T>
const T* array(const json& object, const char* key) {
    const auto found = object.find(key);
    return found == object.end() || found->is_null() ? nullptr
                                                     : reinterpret_cast<const T*>(found->get_binary().data());
}

// The arguments of one call. They point into its description.
class Call {
public:
    explicit Call(const json& call) {
        const json& shown = call.at("picture");
        picture_ = {shown.at("height"), shown.at("width"), array<std::uint8_t>(shown, "pixels"),
                    shown.at("channels"), 0};
        if (call.contains("candidates")) read_candidates(call["candidates"]);
        else
            for (const json& head : call.at("heads")) read_head(head);
    }

    boxsieve_detections* run(const boxsieve_recipe* recipe) const {
        return heads_.empty() ? boxsieve_run(recipe, &candidates_, &picture_)
                              : boxsieve_run_heads(recipe, heads_.data(), heads_.size(), &picture_);
    }

private:
    void read_candidates(const json& given) {
        for (const json& mask : given.at("masks"))
            masks_.push_back({mask.at("height"), mask.at("width"), array<std::uint32_t>(mask, "runs"),
                              mask.at("run_count"), array<std::uint8_t>(mask, "pixels")});
        candidates_ = {given.at("count"),
                       array<float>(given, "boxes"),
                       array<float>(given, "scores"),
                       array<std::int64_t>(given, "labels"),
                       masks_.data(),
                       array<float>(given, "tiles"),
                       array<std::int64_t>(given, "models"),
                       array<double>(given, "angles")};
    }

    void read_head(const json& head) {
        std::vector<boxsieve_tensor>& outputs = outputs_.emplace_back();
        for (const json& given : head.at("outputs")) {
            boxsieve_tensor tensor{
                array<char>(given, "data"), given.at("type"),      given.at("shape").size(), {}, {},
                given.at("scale"),          given.at("zero_point")};
            std::copy(given["shape"].begin(), given["shape"].end(), tensor.shape);
            std::copy(given["strides"].begin(), given["strides"].end(), tensor.strides);
            outputs.push_back(tensor);
        }
        const json& tile = head.at("tile");
        heads_.push_back({outputs.data(), outputs.size(), tile[0], tile[1], tile[2], tile[3]});
    }

    boxsieve_picture picture_{};
    boxsieve_candidates candidates_{};
    std::vector<boxsieve_mask> masks_;
    std::deque<std::vector<boxsieve_tensor>> outputs_;
    std::vector<boxsieve_head> heads_;
};

double best_seconds(const Call& call, const boxsieve_recipe* recipe, double budget) {
    double best = budget;
    for (double spent = 0; spent < budget;) {
        const auto start = std::chrono::steady_clock::now();
        boxsieve_free_detections(call.run(recipe));
        const double seconds =
            std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        best = std::min(best, seconds), spent += seconds;
    }
    return best;
}

json replay(const json& description, const json::binary_t& text) {
    const Call call(description);
    boxsieve_recipe* recipe =
        boxsieve_parse(text.empty() ? "" : reinterpret_cast<const char*>(text.data()), text.size());
    if (!recipe) return {{"error", boxsieve_error()}};
    std::vector<std::future<json>> others;
    for (int thread = 0; thread < description.value("threads", 0); ++thread)
        others.push_back(std::async(std::launch::async, [&] { return described(call.run(recipe)); }));
    json result = described(call.run(recipe));
    for (std::future<json>& other : others)
        if (other.get() != result) result = {{"error", "the threads disagree"}};
    if (description.contains("seconds"))
        result["seconds"] = best_seconds(call, recipe, description["seconds"]);
    boxsieve_free_recipe(recipe);
    return result;
}

}  // namespace

int main(int count, char** arguments) {
    if (count != 3) return 2;
    json results = json::array();
    for (const json& call : json::from_msgpack(std::ifstream(arguments[1], std::ios::binary)))
        for (const json& text : call.at("files")) results.push_back(replay(call, text.get_binary()));
    std::ofstream file(arguments[2], std::ios::binary);
    json::to_msgpack({{"instruction_set", boxsieve_instruction_set()}, {"results", results}}, file);
}
