#pragma once

#include "models.hpp"
#include "published_models.hpp"

namespace bench {

/// One pass. `Library::planned` compiles it if the workload says so.
template <class Tensor>
using Work = std::function<std::vector<Tensor>()>;

/// A published model. Forward is inference, and `both` is a training step. In bfloat16, the Llama has its frozen
/// weights in that, and the others run under autocast.
template <class Library>
class ModelSide final : public LocalSide {
 public:
  ModelSide(Workload workload, const Inputs& inputs)
      : workload_(std::move(workload)),
        weights_(workload_.is_llama() ? workload_.dtype : "float32", workload_.channels_last),
        examples_(Library::draw(inputs.examples, workload_.has_images() ? "float32" : "int64")),
        labels_(Library::draw(inputs.labels, "int64")),
        caches_(Llama<Library>::layers) {
    {
      // This draws the weights, and fills the caches.
      const typename Library::NoGrad untracked;
      workload_.is_llama() ? void(llama_logits(examples_, 0)) : void(infer());
    }
    const auto make = workload_.has_images() ? Library::momentum
                      : workload_.is_llama() ? Library::adam
                                             : Library::adamw;
    if (workload_.has_backward()) optimizer_ = make(weights_.trained(), training_rate);
  }

  /// The logits and the last gradient. On a device, also the mean magnitude of each gradient.
  std::vector<Array> results() override {
    std::vector<Array> arrays{Library::to_array(infer_()[0])};
    if (!workload_.has_backward()) return arrays;
    const std::vector<Tensor> gradients =
        Library::grad(loss(), on_device() ? weights_.trained() : std::vector{weights_.trained().back()}, {});
    arrays.push_back(Library::to_array(gradients.back()));
    for (size_t i = 0; i < gradients.size() && on_device(); ++i)
      arrays.push_back({{1}, {Library::to_array(gradients[i]).values.back()}});
    return arrays;
  }

 private:
  using Tensor = typename Library::Tensor;

  Tensor llama_logits(const Tensor& tokens, int64_t first) {
    weights_.rewind();
    const bool has_lora = workload_.op == Op::lora;
    return Llama<Library>{weights_, has_lora}.logits(tokens, first, has_lora ? nullptr : &caches_);
  }

  Tensor logits(bool training) {
    if (workload_.op == Op::decode) return llama_logits(Library::last_position(examples_), examples_.size(1));
    if (workload_.is_llama()) return llama_logits(examples_, 0);
    weights_.rewind();
    if (workload_.op == Op::gpt2) return Gpt2<Library>{weights_}.logits(examples_);
    ImageModels<Library> models{weights_, training};
    const Tensor images = workload_.channels_last ? Library::channels_last(examples_) : examples_;
    return workload_.op == Op::resnet18 ? models.resnet18(images) : models.mobilenet_v2(images);
  }

  typename Library::Autocast autocast() const {
    return typename Library::Autocast(workload_.is_llama() ? "float32" : workload_.dtype);
  }
  Tensor infer() {
    const typename Library::NoGrad untracked;
    const auto precision = autocast();
    return logits(false);
  }
  Tensor loss() {
    const auto precision = autocast();
    return Library::cross_entropy(workload_.is_llama() ? Library::to_float(logits(true)) : logits(true), labels_);
  }

  std::vector<Tensor> step() {
    Library::clear_grad(*optimizer_);
    loss().backward();
    optimizer_->step();
    return {};
  }
  void run(Pass pass) override { pass == Pass::forward ? infer_() : step_(); }

  Workload workload_;
  Weights<Library> weights_;
  Tensor examples_;
  Tensor labels_;
  std::vector<typename Library::Cache> caches_;
  typename Library::Optimizer optimizer_;
  Work<Tensor> infer_ = Library::planned(workload_, [this] { return std::vector{infer()}; });
  Work<Tensor> step_ = Library::planned(workload_, [this] { return step(); });
};

}  // namespace bench
