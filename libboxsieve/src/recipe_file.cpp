// Reads the file that boxsieve/c_library.py writes.
#include <nlohmann/json.hpp>

#include "library.hpp"
#include "validate.hpp"

namespace boxsieve {
namespace {

using nlohmann::json;

constexpr std::int64_t kVersion = 1, kLongestSide = 8192;
constexpr std::size_t kMostSteps = 4096, kMostOutputs = 64;

// A place in the document, which names itself in errors.
class Field {
public:
    Field(const json& value, std::string place) : value_(value), place_(std::move(place)) {}

    bool is_null() const { return value_.is_null(); }

    // An object with just these keys.
    Field with_keys(std::initializer_list<std::string_view> keys) const {
        expect(value_.is_object(), "an object");
        for (const auto& item : value_.items())
            if (std::find(keys.begin(), keys.end(), item.key()) == keys.end())
                throw std::invalid_argument(inside(item.key().substr(0, 60)) + " is unknown");
        return *this;
    }
    Field operator[](const char* key) const {
        const auto found = value_.find(key);
        if (found == value_.end()) throw std::invalid_argument(inside(key) + " is missing");
        return {*found, inside(key)};
    }

    template <class Read>
    auto list(Read read, std::size_t least = 0, std::size_t most = SIZE_MAX) const {
        expect(value_.is_array(), "a list");
        expect(value_.size() >= least, "a list of at least " + std::to_string(least));
        expect(value_.size() <= most, "a list of at most " + std::to_string(most));
        std::vector<decltype(read(*this))> values;
        for (const json& each : value_)
            values.push_back(read({each, place_ + "[" + std::to_string(values.size()) + "]"}));
        return values;
    }
    std::vector<double> numbers(std::size_t least = 0, std::size_t most = SIZE_MAX) const {
        return list([](const Field& each) { return each.number(); }, least, most);
    }
    std::vector<std::int64_t> labels() const {
        return list([](const Field& each) { return each.integer(INT64_MIN, INT64_MAX); });
    }

    bool flag() const {
        expect(value_.is_boolean(), "true or false");
        return value_.get<bool>();
    }
    std::string text() const {
        expect(value_.is_string(), "text");
        return value_.get<std::string>();
    }
    double number(double lowest = -HUGE_VAL, double highest = HUGE_VAL) const {
        expect(value_.is_number(), "a number");
        const double number = value_.get<double>();
        expect_range(number >= lowest && number <= highest, "a number", lowest, highest);
        return number;
    }
    double number_or(double absent, double lowest = -HUGE_VAL, double highest = HUGE_VAL) const {
        return is_null() ? absent : number(lowest, highest);
    }
    std::int64_t integer(std::int64_t lowest, std::int64_t highest) const {
        const bool fits = value_.is_number_unsigned() ? value_.get<std::uint64_t>() <= INT64_MAX
                                                      : value_.is_number_integer();
        const std::int64_t number = fits ? value_.get<std::int64_t>() : 0;
        expect_range(fits && number >= lowest && number <= highest, "a whole number", double(lowest),
                     double(highest));
        return number;
    }
    // `names` is the list that BOXSIEVE_ENUM makes.
    template <class Enum>
    Enum choice(const char* names) const {
        const std::string word = text();
        std::string_view rest = names;
        for (int position = 0;; ++position) {
            const std::size_t end = rest.find(", ");
            if (rest.substr(0, end) == word) return Enum(position);
            expect(end != rest.npos, std::string("one of ") + names);
            rest.remove_prefix(end + 2);
        }
    }

private:
    std::string inside(const std::string& key) const { return place_.empty() ? key : place_ + "." + key; }
    void expect(bool holds, std::string_view wanted) const {
        if (!holds) throw std::invalid_argument(place_ + " must be " + std::string(wanted));
    }
    void expect_range(bool holds, const char* kind, double lowest, double highest) const {
        if (holds) return;
        char wanted[100];
        std::snprintf(wanted, sizeof wanted, "%s from %.10g to %.10g", kind, lowest, highest);
        expect(false, wanted);
    }

    const json& value_;
    std::string place_;
};

PerClass read_setting(const Field& field) {
    field.with_keys({"default", "labels", "values"});
    return {field["default"].number_or(NAN), field["labels"].labels(), field["values"].numbers()};
}

Step read_step(const Field& field) {
    field.with_keys(
        {"method", "option", "across_classes", "limit", "settings", "numbers", "scope", "grouped", "groups"});
    return {field["method"].choice<Method>(kMethodNames),
            0,
            int(field["option"].integer(0, 255)),
            field["across_classes"].flag(),
            std::uint32_t(field["limit"].integer(0, UINT32_MAX)),
            field["settings"].list(read_setting),
            field["numbers"].numbers(),
            field["scope"].choice<Scope>(kScopeNames),
            {field["grouped"].labels(), field["groups"].labels()}};
}

Program read_program(const Field& field) {
    field.with_keys({"steps", "lowest_score", "highest_score", "geometry", "classes", "needs_labels"});
    Program program{field["steps"].list(read_step, 0, kMostSteps),
                    field["lowest_score"].number_or(-HUGE_VAL, -HUGE_VAL, 0),
                    field["highest_score"].number_or(HUGE_VAL, 0),
                    field["geometry"].choice<Geometry>(kGeometryNames),
                    field["classes"].labels(),
                    field["needs_labels"].flag()};
    validate(program);
    return program;
}

Layout read_layout(const Field& field) {
    field.with_keys({"parts", "anchors_last", "coding", "activation", "fractions", "lone_class_is_objectness",
                     "skips_inverted", "class_count", "keypoint_size", "strides"});
    const auto read_part = [](const Field& part) {
        part.with_keys({"content", "output", "count"});
        return Part{part["content"].choice<Content>(kContentNames),
                    std::uint32_t(part["output"].integer(0, kMostOutputs - 1)),
                    std::uint32_t(part["count"].integer(0, 1 << 22))};
    };
    return {field["parts"].list(read_part, 1, 256),
            field["anchors_last"].flag(),
            field["coding"].choice<Coding>(kCodingNames),
            field["activation"].choice<Activation>(kActivationNames),
            field["fractions"].flag(),
            field["lone_class_is_objectness"].flag(),
            field["skips_inverted"].flag(),
            std::uint32_t(field["class_count"].integer(0, UINT32_MAX)),
            std::uint32_t(field["keypoint_size"].integer(2, 3)),
            field["strides"].list(
                [](const Field& each) { return std::uint32_t(each.integer(1, kLongestSide)); }, 0, 16)};
}

void read_preparation(const Field& field, HeadFormat& head, boxsieve_info& info) {
    field.with_keys({"size", "long_side", "short_side", "zoom", "multiple", "padding", "scale_up", "fill",
                     "channels", "scale", "mean", "deviation"});
    const auto side = [](const Field& each) { return double(each.integer(1, kLongestSide)); };
    const auto side_or_0 = [&](const char* key) { return field[key].is_null() ? 0 : side(field[key]); };
    const std::vector<double> size =
        field["size"].is_null() ? std::vector<double>(2) : field["size"].list(side, 2, 2);
    head.fit = {size[0],
                size[1],
                side_or_0("long_side"),
                side_or_0("short_side"),
                field["zoom"].number_or(0, 0, 1e30),
                side(field["multiple"]),
                field["padding"].choice<Padding>(kPaddingNames),
                field["scale_up"].flag()};
    head.channels = field["channels"].text();
    info.channels = head.channels.c_str(), info.fill = int(field["fill"].integer(0, 255));
    info.scale = field["scale"].number(0);
    std::copy_n(field["mean"].numbers(3, 3).begin(), 3, info.mean);
    std::copy_n(field["deviation"].numbers(3, 3).begin(), 3, info.deviation);
}

void read_head(const Field& field, boxsieve_recipe& recipe) {
    field.with_keys({"layout", "preparation", "score_threshold", "multi_label", "least_classes",
                     "quantization", "output_names"});
    HeadFormat& head = recipe.head.emplace();
    head.layout = read_layout(field["layout"]);
    read_preparation(field["preparation"], head, recipe.info);
    head.score_threshold = field["score_threshold"].number(), head.multi_label = field["multi_label"].flag();
    head.least_classes = std::size_t(field["least_classes"].integer(0, UINT32_MAX));

    std::size_t outputs = 0;
    bool has_angle = false;
    for (const Part& part : head.layout.parts) {
        outputs = std::max<std::size_t>(outputs, part.output + 1);
        head.has_prototypes |= part.content == Content::coefficients,
            has_angle |= part.content == Content::angle;
    }
    recipe.info.output_count = outputs += head.has_prototypes;
    const Geometry geometry = recipe.program.geometry;
    require(has_angle == (geometry == Geometry::rotated) &&
                !(head.has_prototypes ? has_angle : geometry == Geometry::mask),
            "the recipe is for another geometry than the layout's");

    const auto read_pair = [](const Field& each) {
        const std::vector<double> pair = each.numbers(2, 2);
        return std::array{pair[0], pair[1]};
    };
    head.quantization = field["quantization"].list(read_pair, outputs, outputs);
    if (field["output_names"].is_null()) return;
    head.output_names =
        field["output_names"].list([](const Field& each) { return each.text(); }, outputs, outputs);
    for (const std::string& name : head.output_names) head.output_name_pointers.push_back(name.c_str());
    recipe.info.output_names = head.output_name_pointers.data();
}

json parse_json(std::string_view text) {
    try {
        return json::parse(text.begin(), text.end());
    } catch (const json::parse_error& error) {
        refuse("this is not JSON, at byte %.0f; `boxsieve export -o FILE.json` writes the file", error.byte);
    } catch (const json::out_of_range&) {
        throw std::invalid_argument("it holds a number that is too large");
    }
}

void check_version(const json& document) {
    const auto format = document.find("format");
    require(format != document.end() && *format == "libboxsieve",
            document.contains("stages")
                ? "this is a recipe for Python; convert it with `boxsieve export --recipe THIS -o FILE.json`"
                : "this is not a file that `boxsieve export -o FILE.json` wrote");
    if (const std::int64_t version = Field(document, "")["version"].integer(1, INT32_MAX);
        version != kVersion)
        refuse("the file has version %g, and this library reads version %g; update the library", version,
               kVersion);
}

}  // namespace

std::unique_ptr<boxsieve_recipe> parse_recipe(std::string_view text) {
    const json document = parse_json(text);
    check_version(document);
    const Field root = Field(document, "")
                           .with_keys({"format", "version", "summary", "class_names", "needs_image",
                                       "features", "program", "program_without_labels", "head"});
    int position = 0;
    for (const Feature feature :
         root["features"].list([](const Field& each) { return each.choice<Feature>(kFeatureNames); }))
        require(feature == Feature(position++),
                "its features are numbered otherwise than this library's; export it again");
    auto recipe = std::make_unique<boxsieve_recipe>();
    recipe->kernels = &chosen_kernels();
    const Program& program = recipe->program = read_program(root["program"]);
    if (const Field other = root["program_without_labels"]; !other.is_null()) {
        recipe->without_labels = read_program(other);
        require(recipe->without_labels->geometry == program.geometry, "its two programs differ in geometry");
    }
    const auto names = root["class_names"].list([](const Field& each) {
        each.with_keys({"label", "name"});
        return std::pair(each["label"].integer(INT64_MIN, INT64_MAX), each["name"].text());
    });
    recipe->class_names.insert(names.begin(), names.end());
    recipe->info.geometry = int(program.geometry), recipe->info.needs_image = root["needs_image"].flag();
    recipe->info.needs_tiles = std::any_of(program.steps.begin(), program.steps.end(),
                                           [](const Step& step) { return step.method == Method::stitch; });
    if (!root["head"].is_null()) read_head(root["head"], *recipe);
    return recipe;
}

}  // namespace boxsieve
