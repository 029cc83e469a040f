#pragma once

// The workloads, written once over the calls of either C++ library.

#include "model_side.hpp"

namespace bench {

template <class Library>
class OpSide final : public LocalSide {
 public:
  OpSide(Workload workload, const Inputs& inputs)
      : workload_(std::move(workload)),
        examples_(Library::draw(inputs.examples, workload_.dtype)),
        labels_(Library::draw(inputs.labels, "int64")) {
    for (const Draw& operand : inputs.operands) untracked_.push_back(Library::draw(operand, workload_.dtype));
    const bool moves = workload_.has_images() && workload_.channels_last;
    if (moves) untracked_[0] = Library::channels_last(untracked_[0]);
    if (moves && untracked_.size() > 1) untracked_[1] = Library::channels_last_filters(untracked_[1]);
    if (!workload_.has_backward()) return;
    for (const Tensor& operand : untracked_) tracked_.push_back(Library::variable(operand));
    const Sizes shape = workload_.is_light() ? Sizes() : Library::shape_of(result(untracked_));
    upstream_ = Library::draw({shape, upstream_seed}, workload_.dtype);
    if (moves) upstream_ = Library::channels_last(upstream_);
  }

  std::vector<Array> results() override {
    std::vector<Array> arrays{Library::to_array(forward_()[0])};
    if (tracked_.empty()) return arrays;
    for (const Tensor& gradient : both_()) arrays.push_back(Library::to_array(gradient));
    return arrays;
  }

 private:
  using Tensor = typename Library::Tensor;

  Tensor result(const std::vector<Tensor>& x) const {
    return workload_.is_special() ? Library::compute_special(workload_, x, examples_, labels_)
                                  : Library::compute(workload_, x);
  }

  void run(Pass pass) override { pass == Pass::forward ? forward_() : both_(); }

  std::vector<Tensor> gradients() const {
    if (workload_.has_images()) return image_gradients();
    const Tensor y = result(tracked_);
    std::vector<Tensor> all = Library::grad(y, tracked_, upstream_);
    for (Tensor& gradient : all) gradient = Library::contiguous(gradient);
    // As a peer's does, a plan must give the value too.
    if (workload_.compiled) all.push_back(Library::detach(y));
    return all;
  }

  /// As within a model: the gradient of the images stays in their layout, and a first layer needs none.
  std::vector<Tensor> image_gradients() const {
    if (workload_.op != Op::conv || untracked_[0].size(1) > 3)
      return Library::grad_in_any_layout(result(tracked_), tracked_, upstream_);
    return Library::grad(result({untracked_[0], tracked_[1]}), {tracked_[1]}, upstream_);
  }

  Workload workload_;
  Tensor examples_;
  Tensor labels_;
  Tensor upstream_;
  std::vector<Tensor> untracked_;
  std::vector<Tensor> tracked_;
  Work<Tensor> forward_ = Library::planned(workload_, [this] { return std::vector{result(untracked_)}; });
  Work<Tensor> both_ = Library::planned(workload_, [this] { return gradients(); });
};

template <class Library>
class TrainingSide final : public LocalSide {
 public:
  TrainingSide(const Workload& workload, const Inputs& inputs)
      : model_(workload.op),
        examples_(Library::draw(inputs.examples, model_ == Op::transformer ? "int64" : "float32")),
        labels_(Library::draw(inputs.labels, "int64")),
        parameters_(variables_of(inputs.operands)),
        optimizer_(Library::adam(parameters_, training_rate)),
        step_(Library::planned(workload, [this] { return step(); })),
        gradients_(Library::planned(workload, [this] { return Library::grad(loss(), parameters_, {}); })) {}

  std::vector<Array> results() override {
    std::vector<Array> arrays{Library::to_array(loss())};
    for (const Tensor& gradient : gradients_()) arrays.push_back(Library::to_array(gradient));
    return arrays;
  }

 private:
  using Tensor = typename Library::Tensor;

  static std::vector<Tensor> variables_of(const std::vector<Draw>& draws) {
    std::vector<Tensor> variables;
    variables.reserve(draws.size());
    for (const Draw& draw : draws) variables.push_back(Library::variable(Library::draw(draw, "float32")));
    return variables;
  }

  Tensor loss() const { return Library::cross_entropy(model_logits<Library>(model_, parameters_, examples_), labels_); }

  std::vector<Tensor> step() {
    Library::clear_grad(*optimizer_);
    const Tensor value = loss();
    value.backward();
    optimizer_->step();
    return {value};
  }
  void run(Pass /*pass*/) override { step_(); }

  Op model_;
  Tensor examples_;
  Tensor labels_;
  std::vector<Tensor> parameters_;
  typename Library::Optimizer optimizer_;
  Work<Tensor> step_;
  Work<Tensor> gradients_;
};

template <class Library>
std::unique_ptr<Side> library_side(const Workload& workload, const Inputs& inputs) {
  if (workload.is_published()) return std::make_unique<ModelSide<Library>>(workload, inputs);
  if (workload.is_model()) return std::make_unique<TrainingSide<Library>>(workload, inputs);
  return std::make_unique<OpSide<Library>>(workload, inputs);
}

}  // namespace bench
