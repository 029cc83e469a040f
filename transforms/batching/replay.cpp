// A sweep is one step, and no rule of backward is ever batched. A tensor that it differentiates for is instead given an
// axis of examples, by a broadcast, and the ops after it are repeated on that. Since the examples do not meet, an
// ordinary sweep of those ops then gives the gradient of each example.

#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/autograd/engine/tape_order.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/batching.hpp>
#include <subgrad/transforms/batching/replay.hpp>

#include <algorithm>
#include <map>

namespace subgrad::detail {
namespace {

using Step = Recording::Step;
using Tensors = std::vector<Tensor>;
constexpr size_t none = Recording::none;

/// A value of the recording, for this run.
struct Operand {
  Tensor tensor;
  /// Whether it has a first axis of examples.
  bool mapped = false;
};

Shape with_batch(int64_t size, const Shape& shape) { return infer::joined({size}, shape); }

/// The op of a step on inputs that have no axis of examples.
Tensors call_on_one(const Step& step, const Tensors& inputs) {
  Tensors results = step.call(inputs);
  for (size_t i = 0; i < step.results.size(); ++i) {
    const Tensor& expected = step.results[i];
    if (i >= results.size() || results[i].shape() != expected.shape() || results[i].dtype() != expected.dtype()) {
      throw ShapeError(text("vmap: result ", i, " of ", step.name, " is ", expected.dtype(), expected.shape(),
                            " for the first example, but not for every other; its size cannot depend on the data"));
    }
    results[i] = to(results[i], expected.device());
  }
  return results;
}

/// The stack of what `one` gives for each example.
Tensors looped(int64_t size, std::span<const Operand> operands, FunctionRef<Tensors(const Tensors&)> one) {
  std::vector<Tensors> pieces;
  for (const Operand& x : operands) pieces.push_back(x.mapped ? unbind(x.tensor) : Tensors());
  std::vector<Tensors> results;
  Tensors inputs(operands.size());
  for (int64_t example = 0; example < size; ++example) {
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = operands[i].mapped ? pieces[i][example] : operands[i].tensor;
    const Tensors own = one(inputs);
    results.resize(own.size());
    for (size_t i = 0; i < own.size(); ++i) results[i].push_back(own[i]);
  }
  Tensors stacks;
  for (Tensors& all : results) stacks.push_back(stack(std::exchange(all, {})));
  return stacks;
}

}  // namespace

/// One pass over the steps, for `size` examples at once, or without a size for a single one.
class BatchReplay::Run {
 public:
  Run(const BatchReplay& plan, std::optional<int64_t> size, bool may_track)
      : plan_(plan), size_(size), may_track_(may_track), values_(plan.recording_.values().size()) {}

  Tensors results(std::span<const Operand> arguments) && {
    const Autocast as_recorded(DType::float32);
    for (size_t i = 0; i < arguments.size(); ++i) values_[plan_.arguments_[i]] = arguments[i];
    for (const size_t position : plan_.live_) {
      const Step& step = plan_.recording_.steps()[position];
      if (size_ ? plan_.is_repeated_[position] : step.varies) run(step);
      for (const size_t input : step.inputs) {
        if (input != none && plan_.last_use_[input] == position) values_[input] = {};
      }
    }
    const GradMode as_tracked(may_track_);
    Tensors results;
    for (const size_t result : plan_.results_) results.push_back(for_all(operand(result)));
    return results;
  }

 private:
  const Tensor& example(size_t value) const { return plan_.recording_.values()[value].example; }

  Operand operand(size_t value) {
    if (value == none) return {};
    Operand& own = values_[value];
    if (own.tensor.defined()) return own;
    if (!size_ || !plan_.is_batched_[value]) return {example(value)};
    const GradMode recorded(true);
    return own = {for_all({example(value)}), true};
  }

  Tensor for_all(const Operand& x) const {
    return x.mapped || !size_ ? x.tensor : broadcast_to(x.tensor, with_batch(*size_, x.tensor.shape()));
  }

  void run(const Step& step) {
    if (plan_.recording_.writes_to_inputs(step) != step.writes) {
      throw ValueError(text("vmap: an input of ", step.name,
                            " was written in place after that op had read it; compute a new tensor instead"));
    }
    const GradMode mode(may_track_ && step.is_tracked());
    std::vector<Operand> inputs;
    for (const size_t input : step.inputs) inputs.push_back(operand(input));
    const bool mapped = size_ && (step.draws || std::ranges::any_of(inputs, &Operand::mapped));
    const Tensors results = step.kind == Step::Kind::sweep      ? sweep(step, inputs)
                            : step.kind == Step::Kind::variable ? Tensors{variable(inputs[0].tensor)}
                                                                : call(step, std::move(inputs), mapped);
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      if (const size_t output = step.outputs[i]; output != none && plan_.is_needed_[output])
        values_[output] = {results[i], mapped};
    }
  }

  Tensors sweep(const Step& step, std::span<const Operand> operands) const {
    const size_t first_input = operands.size() - step.outputs.size();
    std::vector<Seed> seeds;
    for (size_t i = 0; i < first_input; i += 2) seeds.push_back({for_all(operands[i]), for_all(operands[i + 1])});
    Tensors inputs;
    for (const Operand& x : operands.subspan(first_input)) inputs.push_back(x.tensor);
    // One example at a time shares a part of its tape with the next.
    Tensors gradients = sweep_to(seeds, inputs, {step.mode.create_graph, step.mode.retain_graph || !size_});
    if (step.mode.create_graph) gradients = handed_over(std::move(gradients), true);
    for (Tensor& gradient : gradients) gradient = reshape(gradient, gradient.shape());
    return gradients;
  }

  Tensors call(const Step& step, std::vector<Operand> operands, bool mapped) const {
    const Device device = step.results.empty() ? current_device : step.results[0].device();
    const DefaultDevice as_recorded(device);
    if (!mapped) return call_on_one(step, tensors_of(operands));
    // A host scalar may meet a tensor on a device, but a batch of them may not.
    for (Operand& x : operands) {
      if (x.mapped && x.tensor.rank() == 1 && !step.rerun) x.tensor = to(x.tensor, device);
    }
    if (step.row != nullptr) {
      if (Tensors results = by_rule(step, operands); fits(step, results)) return results;
      if (Tensors results = by_parts(step, operands); fits(step, results)) return results;
    }
    return looped(*size_, operands, [&](const Tensors& inputs) { return call_on_one(step, inputs); });
  }

  static Tensors tensors_of(std::span<const Operand> operands) {
    Tensors tensors;
    for (const Operand& x : operands) tensors.push_back(x.tensor);
    return tensors;
  }

  Tensors by_rule(const Step& step, std::span<const Operand> operands) const {
    const OpRow& row = *step.row;
    if (row.batch == nullptr) return {};
    BatchedCall call{row, with_defaults(row, step.attrs), tensors_of(operands), {}, *size_, step.results};
    for (const Operand& x : operands) call.mapped.push_back(x.mapped);
    call.inputs.resize(std::max(operands.size(), row.inputs.size()));
    call.mapped.resize(call.inputs.size());
    Tensors results = row.batch(call);
    // To an observer, a move to another device is a clone.
    if (results.size() == 1) results[0] = to(results[0], current_device);
    return results;
  }

  Tensors by_parts(const Step& step, std::vector<Operand> operands) const {
    std::erase_if(operands, [](const Operand& x) { return !x.tensor.defined(); });
    try {
      Tensors results;
      std::optional<Recording> parts = plan_.recording_.parts_of(step, results);
      if (!parts) return {};
      Tensors arguments;
      for (size_t i = 0; i < operands.size(); ++i) arguments.push_back(parts->values()[i].example);
      const BatchReplay plan(*parts, arguments, results);
      return Run(plan, size_, grad_enabled()).results(operands);
    } catch (const Error&) {
      // The sizes of its parts may depend on the data. If the fault is the caller's, the loop names it.
      return {};
    }
  }

  bool fits(const Step& step, const Tensors& results) const {
    return std::ranges::equal(results, step.results, [&](const Tensor& all, const Tensor& one) {
      return all.dtype() == one.dtype() && all.shape() == with_batch(*size_, one.shape());
    });
  }

  const BatchReplay& plan_;
  std::optional<int64_t> size_;
  bool may_track_;
  std::vector<Operand> values_;
};

BatchReplay::BatchReplay(Recording& recording, const Tensors& arguments, const Tensors& results)
    : recording_(recording) {
  for (const Tensor& x : arguments) arguments_.push_back(recording.value_of(x));
  for (const Tensor& y : results) results_.push_back(recording.value_of(y));
  find_live_steps();
  find_batched_values();
  can_batch_ = recording.is_complete() && (swept_.empty() || sweeps_see_only_steps());
}

void BatchReplay::find_live_steps() {
  is_needed_.resize(recording_.values().size());
  last_use_.resize(is_needed_.size());
  const auto need = [&](size_t value, size_t until) {
    if (value == none || is_needed_[value]) return;
    is_needed_[value] = true;
    last_use_[value] = until;
  };
  for (const size_t result : results_) need(result, none);
  for (size_t position = recording_.steps().size(); position-- > 0;) {
    const Step& step = recording_.steps()[position];
    // Without a rule, the size of a result may depend on the data, and the function may have used that size alone.
    const bool is_checked =
        step.kind == Step::Kind::op && step.varies && (step.row == nullptr || step.row->batch == nullptr);
    if (!is_checked && std::ranges::none_of(step.outputs, [&](size_t y) { return y != none && is_needed_[y]; }))
      continue;
    live_.push_back(position);
    for (const size_t input : step.inputs) need(input, position);
  }
  std::ranges::reverse(live_);
}

// A sweep that is repeated batches values that came before it, which can make an earlier sweep one to repeat.
void BatchReplay::find_batched_values() {
  for (const Recording::Value& value : recording_.values()) is_batched_.push_back(value.varies);
  is_repeated_.resize(recording_.steps().size());
  const auto is_batched = [&](size_t value) { return value != none && is_batched_[value]; };
  for (size_t known = none; std::exchange(known, swept_.size()) != swept_.size();) {
    for (const size_t position : live_) {
      const Step& step = recording_.steps()[position];
      if (is_repeated_[position] ||
          !(step.varies || (step.is_tracked() && std::ranges::any_of(step.inputs, is_batched))))
        continue;
      is_repeated_[position] = true;
      for (const size_t output : step.outputs) {
        if (output != none) is_batched_[output] = true;
      }
      if (step.kind != Step::Kind::sweep) continue;
      for (const size_t input : step.swept()) {
        is_batched_[input] = true;
        swept_.push_back(input);
      }
    }
  }
}

// What was on the tape before the recording began cannot be given an axis of examples, and neither can a hook.
bool BatchReplay::sweeps_see_only_steps() const {
  const std::vector<Recording::Value>& values = recording_.values();
  using Source = std::pair<const Node*, size_t>;
  const auto source_of = [](const Tensor& x) { return Source(node_of(x), body_of(x).output); };
  std::map<Source, size_t> swept;
  uint64_t oldest = UINT64_MAX;
  for (const size_t value : swept_) {
    const Tensor& x = values[value].example;
    if (!x.requires_grad()) continue;
    swept.emplace(source_of(x), value);
    oldest = std::min(oldest, node_of(x)->sequence);
  }
  Tensors from_outside;
  for (size_t value = 0; value < values.size(); ++value) {
    const Tensor& x = values[value].example;
    if (!is_needed_[value] || !x.requires_grad()) continue;
    const auto same = swept.find(source_of(x));
    if ((is_batched_[value] && is_hooked(x)) || (same != swept.end() && same->second != value)) return false;
    if (values[value].maker == none) from_outside.push_back(x);
  }
  const TapeOrder before = TapeOrder::behind(from_outside, oldest);
  for (size_t position = 0; position < before.size(); ++position) {
    for (const Edge& edge : before.node(position).inputs) {
      if (swept.contains({edge.node(), edge.output})) return false;
    }
  }
  return true;
}

Tensors BatchReplay::run(const Tensors& batches) const {
  if (!can_batch_) return loop(batches);
  std::vector<Operand> arguments;
  // A node for each, so that the function may take one tensor twice.
  for (const Tensor& batch : batches) arguments.push_back({reshape(batch, batch.shape()), true});
  return Run(*this, batches[0].size(0), true).results(arguments);
}

Tensors BatchReplay::loop(const Tensors& batches) const {
  std::vector<Operand> arguments;
  for (const Tensor& batch : batches) arguments.push_back({reshape(batch, batch.shape()), true});
  const GradMode as_tracked(true);
  return looped(batches[0].size(0), arguments, [&](const Tensors& examples) {
    std::vector<Operand> own;
    for (const Tensor& example : examples) own.push_back({example});
    return Run(*this, std::nullopt, true).results(own);
  });
}

}  // namespace subgrad::detail
