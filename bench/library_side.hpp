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
    upstream_ = Library::draw({Library::shape_of(result(untracked_)), upstream_seed}, workload_.dtype);
    if (moves) upstream_ = Library::channels_last(upstream_);
  }

  std::vector<Array> results() override {
    std::vector<Array> arrays{Library::to_array(result(untracked_))};
    if (tracked_.empty()) return arrays;
    for (const Tensor& gradient : gradients()) arrays.push_back(Library::to_array(gradient));
    return arrays;
  }

 private:
  using Tensor = typename Library::Tensor;

  Tensor result(const std::vector<Tensor>& x) const {
    return workload_.is_special() ? Library::compute_special(workload_, x, examples_, labels_)
                                  : Library::compute(workload_, x);
  }

  void run(Pass pass) override { pass == Pass::forward ? void(result(untracked_)) : void(gradients()); }

  std::vector<Tensor> gradients() const {
    if (workload_.has_images()) return image_gradients();
    std::vector<Tensor> all = Library::grad(result(tracked_), tracked_, upstream_);
    for (Tensor& gradient : all) gradient = Library::contiguous(gradient);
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
};

template <class Library>
class TrainingSide final : public LocalSide {
 public:
  TrainingSide(Op model, const Inputs& inputs)
      : model_(model),
        examples_(Library::draw(inputs.examples, model == Op::transformer ? "int64" : "float32")),
        labels_(Library::draw(inputs.labels, "int64")),
        parameters_(variables_of(inputs.operands)),
        optimizer_(Library::adam(parameters_, training_rate)) {}

  std::vector<Array> results() override {
    std::vector<Array> arrays{Library::to_array(loss())};
    for (const Tensor& gradient : Library::grad(loss(), parameters_, {})) arrays.push_back(Library::to_array(gradient));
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

  void run(Pass /*pass*/) override {
    Library::clear_grad(*optimizer_);
    loss().backward();
    optimizer_->step();
  }

  Op model_;
  Tensor examples_;
  Tensor labels_;
  std::vector<Tensor> parameters_;
  typename Library::Optimizer optimizer_;
};

template <class Library>
std::unique_ptr<Side> library_side(const Workload& workload, const Inputs& inputs) {
  if (workload.is_published()) return std::make_unique<ModelSide<Library>>(workload, inputs);
  if (workload.is_model()) return std::make_unique<TrainingSide<Library>>(workload.op, inputs);
  return std::make_unique<OpSide<Library>>(workload, inputs);
}

}  // namespace bench
