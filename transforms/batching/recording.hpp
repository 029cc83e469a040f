#pragma once

// `vmap` calls its function once, on one example. This is what it learns from that call.

#include <subgrad/autograd/engine/observer.hpp>
#include <subgrad/autograd/engine/sweep.hpp>
#include <subgrad/ops/table/table.hpp>

#include <unordered_map>

namespace subgrad::detail {

class Recording {
 public:
  enum class Purpose : uint8_t {
    /// Each example has inputs and random draws of its own. What cannot be repeated is a `ValueError`.
    examples,
    /// Only the upstream gradients of the last sweeps differ, as for the rows of a Jacobian.
    directions,
    /// The calls are those inside one op.
    parts,
  };

  static constexpr size_t none = SIZE_MAX;

  struct Value {
    Tensor example;
    /// Whether it differs from one example to the next.
    bool varies = false;
    /// `none` for an argument, and for a tensor that the function captured.
    size_t maker = none;
  };

  struct Step {
    enum class Kind : uint8_t { op, variable, sweep };

    Kind kind = Kind::op;
    /// Positions among the values; `none` for an optional input that was left out, and for an output that is one of the
    /// inputs. A sweep has the result and the gradient of each seed, and then an input for each output.
    std::vector<size_t> inputs = {};
    std::vector<size_t> outputs = {};
    /// Its results for the example.
    std::vector<Tensor> results = {};
    bool varies = false;
    bool draws = false;
    /// Changes with any write in place to an input.
    uint32_t writes = 0;

    std::string name = {};
    /// Null for a custom op, and for one that has no row.
    const OpRow* row = nullptr;
    Attrs attrs = {};
    decltype(OpCall::rerun) rerun = {};
    SweepMode mode = {};

    bool is_constant() const;
    bool is_tracked() const;
    /// The inputs that a sweep gives the gradients of.
    std::span<const size_t> swept() const { return std::span(inputs).last(outputs.size()); }
    /// Calls its op on other inputs.
    Outputs call(const std::vector<Tensor>& others) const;
  };

  explicit Recording(Purpose purpose) : purpose_(purpose) {}

  /// The calls that the op of `step` is composed of, with its inputs as the first values. Nothing if it does anything
  /// else, such as launching a kernel or having a rule of its own. `results` gets the op's results.
  std::optional<Recording> parts_of(const Step& step, std::vector<Tensor>& results) const;

  /// From now on `example` is a value that varies.
  void add_argument(const Tensor& example);
  /// Runs `body`, and adds its steps.
  void record(FunctionRef<void()> body);
  /// The position of a tensor among the values. One that no step made counts as captured.
  size_t value_of(const Tensor& x);

  /// Whether the steps are all that was done, so that they can be run on a batch.
  bool is_complete() const { return is_complete_; }
  const std::vector<Value>& values() const { return values_; }
  const std::vector<Step>& steps() const { return steps_; }
  /// The memory of the values that steps made, and that of all others.
  int64_t made_bytes() const { return made_bytes_; }
  int64_t given_bytes() const { return given_bytes_; }
  /// What `Step::writes` would be now.
  uint32_t writes_to_inputs(const Step& step) const;

 private:
  class Listener;

  /// A storage, as it was when the first value lay in it.
  struct Memory {
    bool varies;
    /// Whether the function made it, and no step that may be repeated did.
    bool is_scratch;
    uint32_t version;
  };

  /// Throws, or if the purpose allows that, only notes that the recording is not complete.
  void refuse(const std::string& reason);
  size_t add_value(const Tensor& x, bool varies, size_t maker);
  void add_step(Step step, std::span<const Tensor> inputs);
  void add_call(const OpCall& call, bool drew);
  bool lies_in_varying_memory(const Tensor& x) const;
  /// Calls an op again where no observer is, and records what happens inside it.
  std::vector<Tensor> record_inside(const Step& step, const std::vector<Tensor>& inputs);
  void refuse_captures(const Step& custom, const std::vector<Tensor>& inputs);
  void check_after();

  Purpose purpose_;
  bool is_complete_ = true;
  int64_t made_bytes_ = 0;
  int64_t given_bytes_ = 0;
  std::vector<Value> values_;
  std::vector<Step> steps_;
  std::unordered_map<const TensorBody*, size_t> positions_;
  std::unordered_map<const Storage*, Memory> memories_;
};

/// Whether a hook or `keep_grad` waits for the gradient of `x`.
bool is_hooked(const Tensor& x);

}  // namespace subgrad::detail
