#pragma once

// The ResNets of timm, with its tensor names and its config.json.

#include <subgrad/images.hpp>

#include <map>

#include "json_file.hpp"

namespace examples {

struct ResNetConfig {
  explicit ResNetConfig(const std::string& folder) {
    const Document file(folder + "/config.json");
    const std::map<std::string, std::vector<int64_t>> known{{"resnet18", {2, 2, 2, 2}},
                                                            {"resnet34", {3, 4, 6, 3}},
                                                            {"resnet50", {3, 4, 6, 3}},
                                                            {"resnet101", {3, 4, 23, 3}},
                                                            {"resnet152", {3, 8, 36, 3}}};
    architecture = file["architecture"].as<std::string>();
    if (!known.contains(architecture)) file["architecture"].refuse_value();
    blocks = known.at(architecture);
    file.allow("global_pool", {"avg"});
    file.allow("model_args", {Json::object()});
    const int64_t count = file["num_classes"].integer(1, 1 << 18);
    classes = file.get("label_names", classes);
    if (!classes.empty() && std::ssize(classes) != count)
      file["label_names"].refuse("must be as many as \"num_classes\"");
    while (std::ssize(classes) < count) classes.push_back(std::to_string(classes.size()));

    const Document images = file["pretrained_cfg"];
    images.allow("interpolation", {"bicubic", "bilinear"});
    images.allow("crop_mode", {"center"});
    const std::vector<Document> sizes = images["input_size"].items();
    if (sizes.size() != 3 || sizes[0].integer(1, 4096) != 3 || sizes[1].integer(1, 4096) != sizes[2].integer(1, 4096))
      images["input_size"].refuse("must be 3 channels of a square");
    side = sizes[1].integer(1, 4096);
    crop = images.get("crop_pct", 0.875);
    if (!(crop >= 0.1 && crop <= 1)) images["crop_pct"].refuse("must be from 0.1 to 1");
    is_cubic = images.get<std::string>("interpolation", "bicubic") == "bicubic";
    mean = images["mean"].as<std::vector<double>>();
    deviation = images["std"].as<std::vector<double>>();
  }

  Json json() const {
    const Json images{{"input_size", {3, side, side}},
                      {"crop_pct", crop},
                      {"crop_mode", "center"},
                      {"mean", mean},
                      {"std", deviation},
                      {"interpolation", is_cubic ? "bicubic" : "bilinear"},
                      {"num_classes", classes.size()},
                      {"first_conv", "conv1"},
                      {"classifier", "fc"}};
    return {{"architecture", architecture},
            {"num_classes", classes.size()},
            {"label_names", classes},
            {"pretrained_cfg", images}};
  }

  bool has_bottlenecks() const { return architecture != "resnet18" && architecture != "resnet34"; }
  sg::Interpolation mode() const { return is_cubic ? sg::Interpolation::cubic : sg::Interpolation::linear; }

  /// The middle of an image, as the model expects it.
  sg::Tensor prepared(const sg::Tensor& image) const {
    // The ends of a very long image would be cut off anyway, and enlarging them could take any memory.
    const int64_t longest = 16 * std::min(image.size(1), image.size(2));
    const sg::Tensor middle =
        sg::center_crop(image, {std::min(image.size(1), longest), std::min(image.size(2), longest)});
    const sg::Tensor scaled =
        sg::resize_shorter(middle, static_cast<int64_t>(static_cast<double>(side) / crop), mode());
    return sg::normalize_image(sg::center_crop(scaled, side), mean, deviation);
  }

  std::string architecture;
  std::vector<int64_t> blocks;
  std::vector<std::string> classes;
  int64_t side;
  /// The share of the shorter side that the model sees.
  double crop;
  bool is_cubic;
  std::vector<double> mean, deviation;
};

/// A convolution that keeps the size but for its stride, and the norm after it.
struct ConvAndNorm {
  ConvAndNorm(int64_t channels, int64_t filters, int64_t kernel, int64_t stride)
      : conv(channels, filters, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}), norm(filters) {}

  sg::Tensor operator()(const sg::Tensor& x) const { return norm(conv(x)); }
  void name_parts(sg::Parts& parts, const std::string& of_conv, const std::string& of_norm) {
    parts.module(of_conv, conv);
    parts.module(of_norm, norm);
  }

  sg::Conv2d conv;
  sg::BatchNorm norm;
};

struct Residual : sg::Module {
  Residual(int64_t channels, int64_t width, int64_t filters, int64_t stride) {
    if (filters == width) {
      steps = {{channels, width, 3, stride}, {width, width, 3, 1}};
    } else {
      steps = {{channels, width, 1, 1}, {width, width, 3, stride}, {width, filters, 1, 1}};
    }
    if (stride != 1 || channels != filters) shortcut.emplace(channels, filters, 1, stride);
  }

  sg::Tensor operator()(const sg::Tensor& x) const {
    sg::Tensor y = steps[0](x);
    for (size_t i = 1; i < steps.size(); ++i) y = steps[i](sg::relu(y));
    return sg::relu(y + (shortcut ? (*shortcut)(x) : x));
  }

  void name_parts(sg::Parts& parts) override {
    for (size_t i = 0; i < steps.size(); ++i)
      steps[i].name_parts(parts, "conv" + std::to_string(i + 1), "bn" + std::to_string(i + 1));
    if (shortcut) shortcut->name_parts(parts, "downsample.0", "downsample.1");
  }

  std::vector<ConvAndNorm> steps;
  std::optional<ConvAndNorm> shortcut;
};

struct ResNet : sg::Module {
  explicit ResNet(const ResNetConfig& config)
      : stem(3, 64, 7, 2), head(config.has_bottlenecks() ? 2048 : 512, std::ssize(config.classes)) {
    int64_t channels = 64;
    for (int64_t width = 64; const int64_t count : config.blocks) {
      std::vector<Residual>& stage = stages.emplace_back();
      const int64_t filters = config.has_bottlenecks() ? 4 * width : width;
      for (int64_t i = 0; i < count; ++i)
        stage.emplace_back(std::exchange(channels, filters), width, filters, i == 0 && width > 64 ? 2 : 1);
      width *= 2;
    }
  }

  /// From images [batch, 3, side, side] to logits [batch, classes].
  sg::Tensor operator()(const sg::Tensor& images) const {
    sg::Tensor x = sg::max_pool2d(sg::relu(stem(images)), 3, {.stride = 2, .padding = 1});
    for (const std::vector<Residual>& stage : stages) {
      for (const Residual& block : stage) x = block(x);
    }
    return head(sg::mean(x, {2, 3}));
  }

  void name_parts(sg::Parts& parts) override {
    stem.name_parts(parts, "conv1", "bn1");
    for (size_t i = 0; i < stages.size(); ++i) parts.module("layer" + std::to_string(i + 1), stages[i]);
    parts.module("fc", head);
  }

  ConvAndNorm stem;
  std::vector<std::vector<Residual>> stages;
  sg::Linear head;
};

/// In eval mode.
inline ResNet load_resnet(const std::string& folder, const ResNetConfig& config, sg::Device device) {
  ResNet model = sg::skip_init([&] { return ResNet(config); }, {.device = device});
  sg::load_safetensors(model.state(), folder);
  model.eval();
  return model;
}

}  // namespace examples
