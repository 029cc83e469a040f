#include <subgrad/autograd/engine/nan_check.hpp>
#include <subgrad/autograd/engine/sweep.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/transforms/derivatives.hpp>

namespace subgrad {

using namespace detail;

namespace {

using Tensors = std::vector<Tensor>;

thread_local constinit bool inside_transform = false;

/// One recorded call of a function, and the sweeps over it.
class Evaluation {
 public:
  Evaluation(const char* name, const FunctionOfList& f, const Tensors& point, const TransformOptions& options)
      : name_(name), create_graph_(options.create_graph || (inside_transform && grad_enabled())) {
    for (const Tensor& x : point) {
      if (!is_floating(x.dtype())) {
        fail<DTypeError>(name, ": input ", inputs_.size(), " is ", x.dtype(),
                         ", which has no gradient; let f capture it");
      }
      // A node of its own, so that `f` may also capture x, or take it twice.
      inputs_.push_back(create_graph_ && x.requires_grad() ? reshape(x, x.shape()) : variable(x));
    }
    y_ = f.call(inputs_).front();
    if (!is_floating(y_.dtype())) fail<DTypeError>(name, ": f returned ", y_.dtype(), ", which has no gradient");
  }

  Tensor value() const { return create_graph_ ? y_ : detach(y_); }

  Tensors gradients() const { return results({{y_, one()}}, inputs_); }

  Tensors pull_back(const Tensor& cotangent) const {
    return results({{y_, fitted(cotangent, y_, "the cotangent", "the value")}}, inputs_);
  }

  /// The gradients are linear in the cotangent, so their own gradient for it is the Jacobian's other product. That
  /// second sweep reads none of the values that the stand-in cotangent gave rise to, be they NaN or not.
  Tensor push_forward(const Tensors& tangents) const {
    const Tensor cotangent = variable(ones_like(y_));
    const auto linear_in_it = [&] {
      const ScopedValue<bool> unchecked(checks_nans, false);
      return recorded_gradients(cotangent);
    };
    return results(seeds_along(linear_in_it(), tangents, "tangent"), {cotangent})[0];
  }

  Tensors curvature_along(const Tensors& vectors) const {
    return results(seeds_along(recorded_gradients(one()), vectors, "vector"), inputs_);
  }

  Tensors jacobians() const { return jacobians_of(y_); }

  std::vector<Tensors> hessians() const {
    std::vector<Tensors> blocks;
    for (const Tensor& gradient : recorded_gradients(one())) blocks.push_back(jacobians_of(gradient));
    return blocks;
  }

 private:
  Tensor one() const {
    if (y_.numel() != 1) fail<ShapeError>(name_, ": f must return one element, not shape ", y_.shape());
    return ones_like(y_);
  }

  Tensor fitted(const Tensor& direction, const Tensor& x, const std::string& what, const std::string& whose) const {
    if (direction.shape() != x.shape()) {
      fail<ShapeError>(name_, ": ", what, " has shape ", direction.shape(), ", but ", whose, " has ", x.shape());
    }
    return cast(direction, x.dtype());
  }

  std::vector<Seed> seeds_along(const Tensors& gradients, const Tensors& directions, const char* what) const {
    if (directions.size() != inputs_.size()) {
      fail<ValueError>(name_, ": each of the ", inputs_.size(), " inputs needs a ", what, ", but there are ",
                       directions.size());
    }
    std::vector<Seed> seeds;
    for (size_t i = 0; i < directions.size(); ++i) {
      seeds.push_back({gradients[i], fitted(directions[i], inputs_[i], text(what, " ", i), text("input ", i))});
    }
    return seeds;
  }

  Tensors recorded_gradients(const Tensor& cotangent) const {
    const Seed seed{y_, cotangent};
    return sweep_to({&seed, 1}, inputs_, {.create_graph = true});
  }

  Tensors results(const std::vector<Seed>& seeds, const Tensors& inputs) const {
    return handed_over(sweep_to(seeds, inputs, {.create_graph = create_graph_}), create_graph_);
  }

  Tensors jacobians_of(const Tensor& y) const {
    const Tensor places = reshape(to(arange(y.numel()), y.device()), y.shape());
    std::vector<Tensors> rows(inputs_.size());
    for (int64_t place = 0; place < y.numel(); ++place) {
      const Seed seed{y, cast(places == place, y.dtype())};
      const Tensors row = sweep_to({&seed, 1}, inputs_, {.create_graph = create_graph_, .retain_graph = true});
      for (size_t i = 0; i < row.size(); ++i) rows[i].push_back(row[i]);
    }
    Tensors blocks;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      Shape shape = y.shape();
      shape.append(inputs_[i].shape());
      blocks.push_back(rows[i].empty() ? to(zeros(shape, inputs_[i].dtype()), inputs_[i].device())
                                       : reshape(stack(rows[i]), shape));
      rows[i].clear();
    }
    return handed_over(std::move(blocks), create_graph_);
  }

  const char* name_;
  bool create_graph_;
  GradMode recorded_{true};
  ScopedValue<bool> nested_{inside_transform, true};
  Tensors inputs_;
  Tensor y_;
};

}  // namespace

ValueAnd<Tensors> value_and_grad(const FunctionOfList& f, const Tensors& inputs, const TransformOptions& options) {
  const Evaluation call("value_and_grad", f, inputs, options);
  return {call.value(), call.gradients()};
}

ValueAnd<Tensors> vjp(const FunctionOfList& f, const Tensors& inputs, const Tensor& cotangent,
                      const TransformOptions& options) {
  const Evaluation call("vjp", f, inputs, options);
  return {call.value(), call.pull_back(cotangent)};
}

ValueAnd<Tensor> jvp(const FunctionOfList& f, const Tensors& inputs, const Tensors& tangents,
                     const TransformOptions& options) {
  const Evaluation call("jvp", f, inputs, options);
  return {call.value(), call.push_forward(tangents)};
}

ValueAnd<Tensors> hvp(const FunctionOfList& f, const Tensors& inputs, const Tensors& vectors,
                      const TransformOptions& options) {
  const Evaluation call("hvp", f, inputs, options);
  return {call.value(), call.curvature_along(vectors)};
}

Tensors jacobian(const FunctionOfList& f, const Tensors& inputs, const TransformOptions& options) {
  return Evaluation("jacobian", f, inputs, options).jacobians();
}

std::vector<Tensors> hessian(const FunctionOfList& f, const Tensors& inputs, const TransformOptions& options) {
  return Evaluation("hessian", f, inputs, options).hessians();
}

}  // namespace subgrad
