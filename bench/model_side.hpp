#pragma once

#include "models.hpp"
#include "published_models.hpp"

namespace bench {

/// A published model. Forward is inference, and `both` is a training step. In bfloat16, an image model runs under
/// autocast, and a language model has its frozen weights in that.
template <class Library>
class ModelSide final : public LocalSide {
 public:
  ModelSide(Workload workload, const Inputs& inputs)
      : workload_(std::move(workload)),
        is_language_(workload_.op >= Op::lora),
        weights_(is_language_ ? workload_.dtype : "float32", workload_.channels_last),
        examples_(Library::to_tensor(inputs.examples, is_language_ ? "int64" : "float32")),
        labels_(Library::to_tensor(inputs.labels, "int64")),
        caches_(Llama<Library>::layers) {
    {
      // This draws the weights, and fills the caches.
      const typename Library::NoGrad untracked;
      is_language_ ? void(language_logits(examples_, 0)) : void(logits(false));
    }
    if (workload_.has_backward())
      optimizer_ = (is_language_ ? Library::adam : Library::momentum)(weights_.trained(), training_rate);
  }

  std::vector<Array> results() override {
    std::vector<Array> arrays{Library::to_array(infer())};
    if (workload_.has_backward())
      arrays.push_back(Library::to_array(Library::grad(loss(), {weights_.trained().back()}, {})[0]));
    return arrays;
  }

 private:
  using Tensor = typename Library::Tensor;

  Tensor language_logits(const Tensor& tokens, int64_t first) {
    weights_.rewind();
    const bool has_lora = workload_.op == Op::lora;
    return Llama<Library>{weights_, has_lora}.logits(tokens, first, has_lora ? nullptr : &caches_);
  }

  Tensor logits(bool training) {
    if (workload_.op == Op::decode) return language_logits(Library::last_position(examples_), examples_.size(1));
    if (is_language_) return language_logits(examples_, 0);
    const typename Library::Autocast precision(workload_.dtype);
    weights_.rewind();
    ImageModels<Library> models{weights_, training};
    const Tensor images = workload_.channels_last ? Library::channels_last(examples_) : examples_;
    return workload_.op == Op::resnet18 ? models.resnet18(images) : models.mobilenet_v2(images);
  }

  Tensor infer() {
    const typename Library::NoGrad untracked;
    return logits(false);
  }
  Tensor loss() { return Library::cross_entropy(Library::to_float(logits(true)), labels_); }

  void run(Pass pass) override {
    if (pass == Pass::forward) return void(infer());
    Library::clear_grad(*optimizer_);
    loss().backward();
    optimizer_->step();
  }

  Workload workload_;
  bool is_language_;
  Weights<Library> weights_;
  Tensor examples_;
  Tensor labels_;
  std::vector<typename Library::Cache> caches_;
  typename Library::Optimizer optimizer_;
};

}  // namespace bench
