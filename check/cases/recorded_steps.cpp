#include <subgrad/autograd/engine/node.hpp>
#include <subgrad/check/cases/recorded_steps.hpp>
#include <subgrad/core/generator.hpp>
#include <subgrad/ops/random/random.hpp>
#include <subgrad/ops/shape/copies.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

bool is_lent(const Tensor& x) { return body_of(x).storage->is_borrowed(); }
uint32_t version_of(const Tensor& x) { return body_of(x).storage->version(); }

std::optional<uint64_t> node_sequence(const Tensor& x) {
  return x.requires_grad() ? std::optional(node_of(x)->sequence) : std::nullopt;
}

/// Whether replay, which records every op, would track results that this call did not.
bool ran_under_no_grad(const OpCall& call) {
  const std::string_view op = call.name;
  return op != "detach" && !op.ends_with("_like") && std::ranges::none_of(call.outputs, is_tracked) &&
         std::ranges::any_of(call.outputs, [](const Tensor& y) { return is_floating(y.dtype()); });
}

}  // namespace

std::optional<Step> RecordedSteps::add(const OpCall& call, RandomState draw) {
  const OpRow* row = call.rerun ? nullptr : find_op(call.name);
  const bool is_dropout = row != nullptr && std::string_view(row->name) == "dropout";
  if (row == nullptr) {
    cuts.insert(text(call.rerun ? "The custom op " : "The internal op ", json_string(call.name),
                     " is cut out: its results are inputs, and the gradients that it gave are grad_outputs."));
  }
  if (row == nullptr || (row->random && !is_dropout)) {
    for (const Tensor& y : call.outputs) tracer_.bind(y, add_input(y, *call.name != '\0' ? call.name : "custom"));
    return std::nullopt;
  }
  // An op with nothing to do, such as a cast, may hand its input back.
  if (call.outputs.empty() || (call.outputs.size() == 1 && first_name(call.outputs[0]) != nullptr)) return std::nullopt;

  for (const Tensor& x : call.inputs) {
    if (x.defined() && has_changed(x)) tracer_.bind(x, add_input(x));
  }
  Step step = tracer_.step_for(call);
  if (ran_under_no_grad(call)) detach_inputs(call, step);
  if (is_dropout && call.attrs.flag("training") && call.attrs.real("p") > 0) {
    add_dropout(call, step, draw);
  } else {
    steps_.push_back(step);
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    note(call.outputs[i], step.outputs[i]);
    results_[step.outputs[i]] = {call.outputs[i], version_of(call.outputs[i])};
  }
  return step;
}

Tensor RecordedSteps::result(const std::string& name) const {
  const auto found = results_.find(name);
  if (found == results_.end()) return {};
  const auto& [value, version] = found->second;
  return version == version_of(value) && !is_lent(value) ? value : Tensor();
}

const std::string* RecordedSteps::first_name(const Tensor& x) const {
  const auto found = sightings_.find(&body_of(x));
  return found != sightings_.end() ? &found->second.first_name : nullptr;
}

void RecordedSteps::note(const Tensor& x, const std::string& name) {
  Sighting& sighting = sightings_[&body_of(x)];
  if (sighting.first_name.empty()) sighting.first_name = name;
  sighting.version = version_of(x);
  sighting.node = node_sequence(x);
  if (is_lent(x)) sighting.copy_of_lent = copy_of(x, x.dtype());
}

bool RecordedSteps::has_changed(const Tensor& x) const {
  const auto found = sightings_.find(&body_of(x));
  if (found == sightings_.end()) return false;
  const Sighting& seen = found->second;
  return seen.version != version_of(x) || seen.node != node_sequence(x) ||
         (is_lent(x) && !compare(x, seen.copy_of_lent, {.exact = true}).matches());
}

std::string RecordedSteps::add_constant(const Tensor& x, std::string_view stem) {
  return inputs_.emplace(tracer_.fresh_name(stem), copy_of(x, x.dtype())).first->first;
}

std::string RecordedSteps::add_input(const Tensor& x, std::string_view stem) {
  std::string name = add_constant(x, stem);
  if (x.requires_grad()) tracked_inputs_.insert(name);
  note(x, name);
  return name;
}

std::string RecordedSteps::add_input(const Tensor& x) {
  if (!x.requires_grad()) return add_input(x, "input");
  if (node_of(x)->is_variable()) return add_input(x, "variable");
  cuts.insert(text("A tracked result of ", json_string(node_of(x)->name),
                   " is an input: it was computed before the recording, on another thread or in a backward pass, or "
                   "was written in place."));
  return add_input(x, "input");
}

std::string RecordedSteps::add_step(const char* op, std::vector<std::string> inputs, Attrs attrs) {
  steps_.push_back({op, std::move(inputs), {tracer_.fresh_name(op)}, std::move(attrs)});
  return steps_.back().outputs.front();
}

void RecordedSteps::detach_inputs(const OpCall& call, Step& step) {
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (!is_tracked(call.inputs[i])) continue;
    std::string& detached = detached_[step.inputs[i]];
    if (detached.empty()) detached = add_step("detach", {step.inputs[i]});
    step.inputs[i] = detached;
  }
}

/// With its mask as an input, it needs no random stream to replay, and the mask can be shrunk with the values.
void RecordedSteps::add_dropout(const OpCall& call, const Step& step, RandomState draw) {
  const DType dtype = call.inputs[0].dtype();
  const double p = call.attrs.real("p");
  const auto same_draw = [draw](int64_t /*blocks*/) { return draw; };
  const RandomSource source(same_draw);
  const ScopedValue<const RandomSource*> drawn_again(random_source, &source);
  const Tensor mask =
      cast(dropout(filled(call.inputs[0].shape(), 1, DType::float32, call.inputs[0].device()), p), DType::boolean);

  const std::string kept = add_step(
      "where", {add_constant(mask, "dropout_mask"), step.inputs[0], add_constant(filled({}, 0, dtype), "zero")});
  const std::string scaled =
      add_step("mul", {kept, add_constant(filled({}, p < 1 ? 1 / (1 - p) : 0, compute_dtype(dtype)), "dropout_scale")});
  if (compute_dtype(dtype) != dtype) add_step("cast", {scaled}, {{"dtype", dtype}});
  steps_.back().outputs = step.outputs;
}

}  // namespace subgrad::detail
