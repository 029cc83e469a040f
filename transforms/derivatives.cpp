#include <subgrad/autograd/engine/nan_check.hpp>
#include <subgrad/autograd/engine/sweep.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/trace_watch.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/reduce/statistics.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/transforms/batching/replay.hpp>
#include <subgrad/transforms/derivatives.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

namespace {

using Tensors = std::vector<Tensor>;

thread_local constinit bool inside_transform = false;

/// One recorded call of a function, and the sweeps over it.
class Evaluation {
 public:
  /// For Jacobians and Hessians, whose sweeps are batched, it needs a `recording`.
  Evaluation(const char* name, const FunctionOfList& f, const Tensors& point, const TransformOptions& options,
             Recording* recording = nullptr)
      : name_(name),
        create_graph_(options.create_graph || (inside_transform && grad_enabled())),
        recording_(recording) {
    for (const Tensor& x : point) {
      if (!is_floating(x.dtype())) {
        fail<DTypeError>(name, ": input ", inputs_.size(), " is ", x.dtype(),
                         ", which has no gradient; let f capture it");
      }
      // A node of its own, so that `f` may also capture x, or take it twice.
      inputs_.push_back(create_graph_ && x.requires_grad() ? reshape(x, x.shape()) : variable(x));
    }
    as_steps([&] { y_ = f.call(inputs_).front(); });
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
    return results(seeds_along(linear_in(cotangent), tangents, "tangent"), {cotangent})[0];
  }

  Tensors curvature_along(const Tensors& vectors) const {
    return results(seeds_along(recorded_gradients(one()), vectors, "vector"), inputs_);
  }

  Tensors jacobians() const {
    // Columns have the dtype of the value, which must not round those of a wider input.
    const auto is_wider = [&](const Tensor& x) { return promote(x.dtype(), y_.dtype()) != y_.dtype(); };
    Tensors blocks = std::ranges::any_of(inputs_, is_wider) ? Tensors() : by_columns();
    return as_jacobians(y_, blocks.empty() ? rows_of(y_, inputs_) : std::move(blocks));
  }

  std::vector<Tensors> hessians() const {
    std::vector<Tensors> blocks;
    Tensors gradients;
    as_steps([&] { gradients = recorded_gradients(one()); });
    for (const Tensor& gradient : gradients) blocks.push_back(as_jacobians(gradient, rows_of(gradient, inputs_)));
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

  Tensors linear_in(const Tensor& cotangent) const {
    const ScopedValue<bool> unchecked(checks_nans, false);
    return recorded_gradients(cotangent);
  }

  void as_steps(FunctionRef<void()> body) const { recording_ != nullptr ? recording_->record(body) : body(); }

  /// The gradients of each element of `y`, along a first axis. It maps one sweep over the unit vectors, as `vmap` does.
  Tensors rows_of(const Tensor& y, const Tensors& inputs) const {
    constexpr int64_t batch_bytes = 16 << 20;
    constexpr int64_t fewest_in_batch = 8;
    constexpr int64_t small_op_bytes = 1024;

    const int64_t count = y.numel();
    const DefaultDevice device(y.device());
    Tensors blocks;
    if (count == 0) {
      for (const Tensor& x : inputs) blocks.push_back(to(zeros(infer::joined({0}, x.shape()), x.dtype()), x.device()));
      return blocks;
    }
    const auto units = [&](int64_t first, int64_t size) {
      const Tensor hits = unsqueeze(arange(first, first + size), 1) == arange(count);
      return reshape(cast(hits, y.dtype()), infer::joined({size}, y.shape()));
    };
    const Seed seed{y, squeeze(units(0, 1), 0)};
    recording_->add_argument(seed.gradient);
    Tensors first_row;
    as_steps([&] { first_row = sweep_to({&seed, 1}, inputs, {.create_graph = create_graph_, .retain_graph = true}); });

    const BatchReplay replay(*recording_, {seed.gradient}, first_row);
    // A batch repeats the function for each row. That pays if its ops are small, or mostly read shared weights.
    const int64_t made = recording_->made_bytes();
    const bool pays = !y.device().is_cpu() ||
                      made <= small_op_bytes * std::ssize(recording_->steps()) + recording_->given_bytes() / 4;
    const int64_t chunk = std::max<int64_t>(batch_bytes / (made + count * item_size(y.dtype())), 1);
    std::vector<Tensors> parts;
    for (const Tensor& gradient : first_row) parts.push_back({unsqueeze(gradient, 0)});
    for (int64_t first = 1; first < count; first += chunk) {
      const int64_t size = std::min(chunk, count - first);
      const Tensors batch{units(first, size)};
      const Tensors rows = pays && size >= fewest_in_batch ? replay.run(batch) : replay.loop(batch);
      for (size_t i = 0; i < rows.size(); ++i) parts[i].push_back(rows[i]);
    }
    for (Tensors& rows : parts) blocks.push_back(concat(std::exchange(rows, {})));
    return blocks;
  }

  /// The Jacobians with a pass for each element of the inputs, where that is cheaper; else nothing.
  Tensors by_columns() const {
    int64_t columns = 0;
    for (const Tensor& x : inputs_) columns += x.numel();
    // A column costs about two rows. Custom ops and hooks may not be linear in the cotangent, and under a watch or a
    // capture the results could not be read.
    if (2 * columns >= y_.numel() || !recording_->is_complete() || TraceWatch::active != nullptr || is_capturing())
      return {};
    const Tensor cotangent = variable(ones_like(y_));
    Tensors blocks;
    try {
      Tensors gradients;
      as_steps([&] { gradients = linear_in(cotangent); });
      const ScopedValue<bool> unchecked(checks_nans, false);
      for (size_t i = 0; i < inputs_.size(); ++i) {
        const Tensor block = reshape(rows_of(gradients[i], {cotangent})[0], {inputs_[i].numel(), y_.numel()});
        // An infinite slope times a zero is NaN along a row here, but along a column in reverse mode.
        if (!all(isfinite(block)).item<bool>()) return {};
        blocks.push_back(to(cast(contiguous(transpose(block)), inputs_[i].dtype()), inputs_[i].device()));
      }
    } catch (const AutogradError&) {
      return {};  // an op without a second derivative
    }
    return blocks;
  }

  /// With the axes of `y`, and then those of each input.
  Tensors as_jacobians(const Tensor& y, Tensors blocks) const {
    for (size_t i = 0; i < blocks.size(); ++i)
      blocks[i] = reshape(blocks[i], infer::joined(y.shape(), inputs_[i].shape()));
    return handed_over(std::move(blocks), create_graph_);
  }

  const char* name_;
  bool create_graph_;
  Recording* recording_;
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
  Recording recording(Recording::Purpose::directions);
  return Evaluation("jacobian", f, inputs, options, &recording).jacobians();
}

std::vector<Tensors> hessian(const FunctionOfList& f, const Tensors& inputs, const TransformOptions& options) {
  Recording recording(Recording::Purpose::directions);
  return Evaluation("hessian", f, inputs, options, &recording).hessians();
}

}  // namespace subgrad
