// Runs a detector in OpenCV's DNN module, and its recipe in libboxsieve.
//
//     boxsieve export model.onnx --recipe recipe.json --candidate-threshold 0.05 -o model.json
//     detect model.onnx model.json picture.jpg
#include <boxsieve.h>

#include <cstdio>
#include <cstdlib>
#include <opencv2/dnn.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

template <class T>
T checked(T result) {
    if (!result) std::fprintf(stderr, "%s\n", boxsieve_error()), std::exit(1);
    return result;
}

cv::Mat network_input(const boxsieve_recipe* recipe, const cv::Mat& picture) {
    boxsieve_letterbox box;
    checked(boxsieve_fit(recipe, picture.rows, picture.cols, &box));
    const boxsieve_info& info = *boxsieve_describe(recipe);
    cv::Mat input(box.input_height, box.input_width, CV_8UC3, cv::Scalar::all(info.fill));
    cv::Mat inside = input(cv::Rect(box.left, box.top, box.resized_width, box.resized_height));
    cv::resize(picture, inside, inside.size());
    const std::string channels = info.channels;
    if (channels != "bgr")
        cv::cvtColor(input, input, channels == "rgb" ? cv::COLOR_BGR2RGB : cv::COLOR_BGR2GRAY);
    input.convertTo(input, CV_32F, info.scale);
    input -= cv::Scalar(info.mean[0], info.mean[1], info.mean[2]);
    cv::divide(input, cv::Scalar(info.deviation[0], info.deviation[1], info.deviation[2]), input);
    return cv::dnn::blobFromImage(input);
}

int main(int count, char** arguments) try {
    if (count != 4) return std::fputs("usage: detect MODEL.onnx RECIPE.json PICTURE\n", stderr), 2;
    boxsieve_recipe* recipe = checked(boxsieve_load(arguments[2]));
    const cv::Mat pixels = cv::imread(arguments[3]);
    if (pixels.empty()) return std::fprintf(stderr, "%s: not a picture\n", arguments[3]), 1;

    cv::dnn::Net network = cv::dnn::readNetFromONNX(arguments[1]);
    network.setInput(network_input(recipe, pixels));
    const boxsieve_info& info = *boxsieve_describe(recipe);
    std::vector<std::string> names = network.getUnconnectedOutLayersNames();
    if (info.output_names) names.assign(info.output_names, info.output_names + info.output_count);
    std::vector<cv::Mat> outputs;
    network.forward(outputs, names);

    std::vector<boxsieve_tensor> tensors(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
        tensors[i].data = outputs[i].data, tensors[i].type = BOXSIEVE_FLOAT32,
        tensors[i].rank = outputs[i].dims;
        for (int axis = 0; axis < std::min(outputs[i].dims, 4); ++axis)
            tensors[i].shape[axis] = outputs[i].size[axis];
    }
    const boxsieve_head head{tensors.data(), tensors.size()};
    const boxsieve_picture picture{uint32_t(pixels.rows), uint32_t(pixels.cols), pixels.data, 3, pixels.step};
    boxsieve_detections* found = checked(boxsieve_run_heads(recipe, &head, 1, &picture));

    for (size_t i = 0; i < found->count; ++i) {
        const float* box = found->boxes + 4 * i;
        std::printf("%.9g %.9g %.9g %.9g %.9g %d %s\n", box[0], box[1], box[2], box[3], found->scores[i],
                    int(found->labels[i]), boxsieve_class_name(recipe, found->labels[i]));
    }
    boxsieve_free_detections(found);
    boxsieve_free_recipe(recipe);
} catch (const cv::Exception& error) {
    return std::fputs(error.what(), stderr), 1;
}
