#include <subgrad/autograd/engine/node_metadata.hpp>
#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/autograd/engine/sweep_watch.hpp>
#include <subgrad/core/generator.hpp>
#include <subgrad/core/kernels/launch.hpp>
#include <subgrad/core/kernels/launch_watch.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/batching.hpp>
#include <subgrad/transforms/batching/recording.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

const Storage* storage_of(const Tensor& x) { return body_of(x).storage.get(); }

std::string write_refusal(const char* what) {
  return text("the function writes in place ", what, ", which would not happen for each example; compute a new ",
              "tensor, or if a module is updating its buffers, call eval() first");
}

/// Whether `array` starts between the lowest and the highest element of `x`.
bool starts_within(const kernels::Array& array, const Tensor& x) {
  const kernels::Array whole = array_of(x);
  if (!array.present() || array.buffer != whole.buffer || x.numel() == 0) return false;
  auto low = reinterpret_cast<intptr_t>(whole.data);
  intptr_t high = low;
  for (size_t axis = 0; axis < x.shape().size(); ++axis) {
    const int64_t reach = (x.shape()[axis] - 1) * x.strides()[axis] * item_size(x.dtype());
    (reach < 0 ? low : high) += reach;
  }
  const auto start = reinterpret_cast<intptr_t>(array.data);
  return start >= low && start <= high;
}

}  // namespace

/// Hears what the function does. Whoever listened before, such as an outer `vmap`, still hears it too.
class Recording::Listener final : Observer, SweepWatch {
 public:
  explicit Listener(Recording& recording) : recording_(recording) {}

 private:
  TraceWatch* outer_watch() const { return watching_.previous(); }

  void on_start() override {
    if (recording_.purpose_ == Purpose::parts && !grad_enabled()) recording_.refuse("the op has a rule of its own");
    drew_ = false;
  }

  void on_call(const OpCall& call) override {
    if (!is_sweeping_) recording_.add_call(call, drew_);
  }

  std::vector<Tensor> sweep(std::span<const Seed> seeds, std::span<const Tensor> inputs, SweepMode mode) override {
    if (recording_.purpose_ == Purpose::parts) recording_.refuse("the op sweeps a tape");
    Step step{.kind = Step::Kind::sweep, .name = "grad", .mode = mode};
    {
      const ScopedValue<bool> deaf_to_rules(is_sweeping_, true);
      const ScopedValue<TraceWatch*> passed_on(active, outer_watch());
      // The other examples may need the same tape.
      step.results = handed_over(sweep_to(seeds, inputs, {mode.create_graph, true}), mode.create_graph);
      // A handle for each, since the sweep may hand on an upstream gradient, or one tensor for two inputs.
      const GradMode recorded(mode.create_graph);
      for (Tensor& gradient : step.results) gradient = reshape(gradient, gradient.shape());
    }
    std::vector<Tensor> read;
    for (const Seed& seed : seeds) {
      read.insert(read.end(), {seed.result, seed.gradient});
      for (size_t i = 0; i < inputs.size(); ++i) on_grad(seed.result, inputs[i], seed.gradient, step.results[i]);
    }
    read.insert(read.end(), inputs.begin(), inputs.end());
    std::vector<Tensor> gradients = step.results;
    recording_.add_step(std::move(step), read);
    return gradients;
  }

  void on_read(const Tensor& x, const char* reader) override {
    if (outer_watch() != nullptr) outer_watch()->on_read(x, reader);
    if (!recording_.values_[recording_.value_of(x)].varies) return;
    recording_.refuse(text("a tensor of shape ", x.shape(), " is read by ", reader, ", but it differs from one ",
                           "example to the next; compute with ops, such as where, or return it"));
  }

  void on_write(const Tensor& target, const Tensor* source) override {
    if (outer_watch() != nullptr) outer_watch()->on_write(target, source);
    if (recording_.lies_in_varying_memory(target) || (source != nullptr && recording_.lies_in_varying_memory(*source)))
      return recording_.refuse(write_refusal("with values that differ between examples"));
    const auto memory = recording_.memories_.find(storage_of(target));
    if (memory == recording_.memories_.end() || !memory->second.is_scratch)
      recording_.refuse(write_refusal("to a tensor that it captures, or that is tracked"));
  }

  void on_sweep() override {
    if (outer_watch() != nullptr) outer_watch()->on_sweep();
    recording_.refuse(
        "backward would add up the gradients of all examples; call grad in the function, or backward on "
        "what vmap returns");
  }

  void on_variable(const Tensor& values, const Tensor& leaf) override {
    if (outer_watch() != nullptr) outer_watch()->on_variable(values, leaf);
    if (recording_.values_[recording_.value_of(values)].varies)
      recording_.add_step({.kind = Step::Kind::variable, .results = {leaf}, .name = "variable"}, {&values, 1});
  }

  void on_grad(const Tensor& y, const Tensor& x, const Tensor& grad_output, const Tensor& gradient) override {
    if (outer_watch() != nullptr) outer_watch()->on_grad(y, x, grad_output, gradient);
  }

  bool has_free_axes() const override { return outer_watch() != nullptr && outer_watch()->has_free_axes(); }

  /// Notes that the op in progress is random.
  struct Draws {
    RandomState operator()(int64_t blocks) const {
      listener.drew_ = listener.drew_ || blocks > 0;
      const ScopedValue<const RandomSource*> passed_on(random_source, listener.drawing_.previous());
      return reserve_random_blocks(blocks);
    }
    Listener& listener;
  };

  Recording& recording_;
  bool is_sweeping_ = false;
  bool drew_ = false;
  ScopedValue<TraceWatch*> watching_{active, this};
  Draws draws_{*this};
  RandomSource source_{draws_};
  ScopedValue<const RandomSource*> drawing_{random_source, &source_};
};

bool Recording::Step::is_constant() const { return row != nullptr && row->batch == batch::constant; }

bool Recording::Step::is_tracked() const { return std::ranges::any_of(results, detail::is_tracked); }

Outputs Recording::Step::call(const std::vector<Tensor>& others) const {
  if (rerun) return rerun(others);
  if (row == nullptr) throw ValueError(text("vmap: the op ", name, " cannot be repeated for other examples"));
  return run_op(*row, others, attrs);
}

void Recording::refuse(const std::string& reason) {
  if (purpose_ == Purpose::examples) throw ValueError("vmap: " + reason);
  is_complete_ = false;
}

void Recording::add_argument(const Tensor& example) { add_value(example, true, none); }

void Recording::record(FunctionRef<void()> body) {
  {
    const Listener listener(*this);
    body();
  }
  check_after();
}

size_t Recording::add_value(const Tensor& x, bool varies, size_t maker) {
  const Memory memory{varies, maker != none && !varies && !x.requires_grad(), storage_of(x)->version()};
  if (memories_.try_emplace(storage_of(x), memory).second)
    (maker != none ? made_bytes_ : given_bytes_) += x.numel() * item_size(x.dtype());
  values_.push_back({x, varies, maker});
  return positions_[&body_of(x)] = values_.size() - 1;
}

bool Recording::lies_in_varying_memory(const Tensor& x) const {
  const auto memory = memories_.find(storage_of(x));
  return memory != memories_.end() && memory->second.varies;
}

size_t Recording::value_of(const Tensor& x) {
  if (const auto found = positions_.find(&body_of(x)); found != positions_.end()) return found->second;
  if (lies_in_varying_memory(x))
    refuse(text("a tensor of shape ", x.shape(), " was made from an example by something that is not an op"));
  return add_value(x, false, none);
}

uint32_t Recording::writes_to_inputs(const Step& step) const {
  uint32_t writes = 0;
  for (const size_t input : step.inputs) writes += input != none ? storage_of(values_[input].example)->version() : 0;
  return writes;
}

void Recording::add_step(Step step, std::span<const Tensor> inputs) {
  step.varies = step.draws;
  for (const Tensor& input : inputs) {
    step.inputs.push_back(input.defined() ? value_of(input) : none);
    if (input.defined() && values_[step.inputs.back()].varies && !step.is_constant()) step.varies = true;
  }
  step.writes = writes_to_inputs(step);
  for (const Tensor& result : step.results) {
    // An op with nothing to do may return its input. That stays one value, so that its gradient counts every use.
    step.outputs.push_back(positions_.contains(&body_of(result)) ? none
                                                                 : add_value(result, step.varies, steps_.size()));
  }
  steps_.push_back(std::move(step));
}

void Recording::add_call(const OpCall& call, bool drew) {
  Step step{.results = call.outputs,
            .draws = drew && purpose_ != Purpose::directions,
            .name = call.name,
            .row = call.rerun ? nullptr : find_op(call.name),
            .attrs = call.attrs,
            .rerun = call.rerun};
  if (purpose_ == Purpose::directions && step.is_tracked() && (drew || step.row == nullptr))
    refuse("a second call could differ from the first");
  if (purpose_ == Purpose::examples && call.rerun) refuse_captures(step, call.inputs);
  add_step(std::move(step), call.inputs);
}

std::vector<Tensor> Recording::record_inside(const Step& step, const std::vector<Tensor>& inputs) {
  const ScopedValue<Observer*> unobserved(Observer::innermost, nullptr);
  const TracePause unwatched;
  PrivateStream leaves_the_run_alone;
  const ScopedValue<const RandomSource*> unrecorded_draws(random_source, nullptr);
  const Autocast as_written(DType::float32);
  const GradMode recorded(true);
  std::vector<Tensor> results;
  record([&] {
    const ScopedValue<int> one_deeper(op_depth, -1);
    results = step.call(inputs);
  });
  return results;
}

// No observer sees into an op, so a custom one is called once more to find what it reads besides its inputs.
void Recording::refuse_captures(const Step& custom, const std::vector<Tensor>& inputs) {
  Recording inside(Purpose::parts);
  for (const Tensor& result : inside.record_inside(custom, inputs)) inside.value_of(result);
  for (const Value& value : inside.values_) {
    const auto holds_it = [&](const Tensor& x) { return x.defined() && storage_of(x) == storage_of(value.example); };
    if (lies_in_varying_memory(value.example) && std::ranges::none_of(inputs, holds_it)) {
      refuse(text("the custom op ", custom.name,
                  " captures a tensor that differs from one example to the next; pass that as an input"));
    }
  }
}

std::optional<Recording> Recording::parts_of(const Step& step, std::vector<Tensor>& results) const {
  // Such ops read elements by their addresses, which no watch sees.
  if (step.row->sized_by_data || step.row->by_host) return {};
  Recording parts(Purpose::parts);
  std::vector<Tensor> inputs;
  for (const size_t input : step.inputs) {
    if (input == none) {
      inputs.emplace_back();
      continue;
    }
    // A handle for each, since one tensor may be given twice.
    const TensorBody& body = body_of(values_[input].example);
    parts.add_argument(inputs.emplace_back(attach(alias_of(values_[input].example), body.history, body.output)));
  }
  const auto check = [&](const kernels::Call& call) {
    if (op_depth != 0) return;
    for (const Value& value : parts.values_) {
      const auto touches = [&](const kernels::Array& array) { return starts_within(array, value.example); };
      if (std::ranges::any_of(call.outputs, touches) || (value.varies && std::ranges::any_of(call.inputs, touches)))
        parts.refuse("the op launches a kernel");
    }
  };
  const kernels::LaunchWatch watch(check);
  results = parts.record_inside(step, inputs);

  // A part with the op's own name is its core, which takes other inputs than the row does.
  const auto is_core = [&](const Step& part) { return part.name == step.name || (part.row == nullptr && !part.rerun); };
  const auto is_made_in_parts = [&](const Tensor& y) {
    const Value& value = parts.values_[parts.value_of(y)];
    return value.varies || value.maker != none;
  };
  if (std::ranges::any_of(parts.steps_, is_core) || !std::ranges::all_of(results, is_made_in_parts)) return {};
  return parts.is_complete_ ? std::optional(std::move(parts)) : std::nullopt;
}

void Recording::check_after() {
  if (purpose_ == Purpose::parts) return;
  // Optimizers and `assign_by_name` write as an op does, unwatched.
  for (const auto& [storage, memory] : memories_) {
    if (!memory.is_scratch && storage->version() != memory.version) refuse(write_refusal("to a tensor that it uses"));
  }
  for (const Value& value : values_) {
    if ((value.varies || purpose_ == Purpose::directions) && is_hooked(value.example)) {
      refuse(text("a tensor of shape ", value.example.shape(), " was given to on_grad or keep_grad, but it stands ",
                  "for every example; use a custom op, or return the tensor"));
    }
  }
}

bool is_hooked(const Tensor& x) {
  NodeMetadata* const metadata = x.requires_grad() ? node_of(x)->find_metadata() : nullptr;
  if (metadata == nullptr) return false;
  const std::scoped_lock lock(metadata->mutex, metadata->hooks->mutex);
  return !metadata->keepers.empty() || std::ranges::any_of(metadata->hooks->entries, [](const auto& hook) {
    return hook->moment == Hook::Moment::complete;
  });
}

}  // namespace subgrad::detail
