// Shows test_models.py and bench/image_pipeline.py what the examples compute. It answers in JSON.

#include <chrono>

#include "language/adapter.hpp"
#include "language/tokenizer.hpp"
#include "resnet_model.hpp"

namespace {

using namespace examples;

Json llama_logits(const Document& request) {
  Llama model = load_llama(request["model"].as<std::string>(), sg::DType::float32, sg::Device());
  if (request.has("adapter")) load_adapter(model, request["adapter"].as<std::string>());
  return model.logits(model.states(sg::tensor(request["tokens"].as<Tokens>())[sg::new_axis])(0, -1)).to_vector<float>();
}

/// The peak of this whole process over the bytes of the weights.
Json loading_peak(const Document& request) {
  const sg::DType dtype = sg::dtype_named(request["dtype"].as<std::string>()).value_or(sg::DType::float32);
  const Llama model = load_llama(request["model"].as<std::string>(), dtype, sg::Device());
  const std::string status = read_text("/proc/self/status");
  return 1024 * std::stod(status.substr(status.find("VmHWM:") + 6)) /
         static_cast<double>(model.parameter_count() * sg::item_size(dtype));
}

/// The seconds for one image of ImageNet's usual training.
Json augmenting_time(const Document& request) {
  sg::set_num_threads(1);
  const auto path = request["image"].as<std::string>();
  const auto count = request["count"].as<int>();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i)
    sg::normalize_image(sg::random_flip(sg::random_resized_crop(sg::read_image(path), 224)), {0.485, 0.456, 0.406},
                        {0.229, 0.224, 0.225});
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / count;
}

Json answer(const std::string& job, const Document& request) {
  if (job == "llama") return llama_logits(request);
  if (job == "peak") return loading_peak(request);
  if (job == "augment") return augmenting_time(request);
  const auto folder = request["model"].as<std::string>();
  if (job == "resnet") {
    const ResNetConfig config(folder);
    const sg::Tensor image = config.prepared(sg::read_image(request["image"].as<std::string>()));
    return load_resnet(folder, config, sg::Device())(sg::channels_last(image[sg::new_axis])).to_vector<float>();
  }
  const Tokenizer tokenizer(folder + "/tokenizer.json");
  Json all;
  for (const Document& text : request["texts"].items()) all.push_back(tokenizer.encode(text.as<std::string>()));
  return all;
}

}  // namespace

int main() try {
  const Document request(std::string(std::istreambuf_iterator<char>(std::cin), {}), "the request");
  const sg::NoGrad no_grad;
  std::cout << answer(request["job"].as<std::string>(), request) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
