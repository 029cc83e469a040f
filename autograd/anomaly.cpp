#include <subgrad/autograd/anomaly.hpp>
#include <subgrad/autograd/engine/nan_check.hpp>
#include <subgrad/autograd/engine/observer.hpp>
#include <subgrad/autograd/engine/tape_order.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/core/launch.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad {

using namespace detail;

namespace {

/// The smallest or the largest element, which is NaN if any is; 0 for anything but floats. Only it leaves the device.
double extreme_of(const Tensor& x, kernels::Fold fold) {
  if (!x.defined() || !is_floating(x.dtype()) || x.numel() == 0) return 0;
  const Tensor extreme = uninitialized({}, x.dtype(), x.device());
  launch(kernels::Reduce{fold, compute_dtype(x.dtype()), checked_axes(all_axes, x.shape())}, {extreme, Tensor()}, {x});
  return extreme.item<double>();
}

bool holds_infinity(const Tensor& x) {
  return std::isinf(extreme_of(x, kernels::Fold::min)) || std::isinf(extreme_of(x, kernels::Fold::max));
}

std::string specs_text(std::span<const Spec> specs) {
  std::string list;
  for (const Spec& spec : specs) append_item(list, text(spec.dtype, spec.shape));
  return list;
}

std::vector<Spec> specs_of(const std::vector<Tensor>& tensors) {
  std::vector<Spec> specs;
  for (const Tensor& x : tensors) {
    if (x.defined()) specs.emplace_back(x);
  }
  return specs;
}

std::string described(const char* op, std::span<const Spec> inputs, std::span<const Spec> outputs,
                      const ScopePath* scope) {
  return text(op, "(", specs_text(inputs), ") -> ", specs_text(outputs),
              scope != nullptr ? text(" in scope \"", scope->text, "\"") : "");
}

/// The number that `Tape` gives the node.
size_t place_of(const Node& node, std::span<Node* const> roots) {
  const TapeOrder tape(roots);
  return tape.size() - 1 - tape.position_of(node);
}

/// A view makes no value, and reading each one would make a loop of subscripts quadratic.
bool only_views(const OpCall& call) {
  if (call.rerun || call.inputs.size() != 1 || !call.inputs[0].defined()) return false;
  const Storage* const viewed = body_of(call.inputs[0]).storage.get();
  return std::ranges::all_of(call.outputs, [&](const Tensor& y) { return body_of(y).storage.get() == viewed; });
}

/// What the inputs say of where a NaN came from.
std::string cause(const std::vector<Tensor>& inputs) {
  if (const auto input = std::ranges::find_if(inputs, holds_nan); input != inputs.end()) {
    return text("; input ", input - inputs.begin(), " already held one, from data or from outside AnomalyMode");
  }
  const auto input = std::ranges::find_if(inputs, holds_infinity);
  return input != inputs.end() ? text("; input ", input - inputs.begin(), " holds an infinity") : "";
}

}  // namespace

bool detail::holds_nan(const Tensor& x) { return std::isnan(extreme_of(x, kernels::Fold::max)); }

void detail::fail_nan_in_sweep(std::string_view event, const Node& node, std::span<Node* const> roots) {
  std::vector<Spec> inputs;
  for (const Edge& edge : node.inputs) {
    if (edge.present) inputs.push_back(edge.spec);
  }
  throw AutogradError(text("NaN in backward, from ", event, " ",
                           described(node.name, inputs, node.outputs, node.scope.get()), ", at %",
                           place_of(node, roots), " on the tape"));
}

class AnomalyMode::Watcher final : public Observer {
 public:
  void on_call(const OpCall& call) override {
    if (!checks_nans || only_views(call)) return;
    const auto result = std::ranges::find_if(call.outputs, holds_nan);
    if (result == call.outputs.end()) return;
    Node* const node = node_of(*result);
    throw AutogradError(text(
        "NaN in forward, from ", described(call.name, specs_of(call.inputs), specs_of(call.outputs), current_scope),
        node != nullptr ? text(", at %", place_of(*node, {&node, 1}), " on the tape of its result") : ", untracked",
        cause(call.inputs)));
  }

 private:
  ScopedValue<bool> checks_{checks_nans, true};
};

AnomalyMode::AnomalyMode() : watcher_(std::make_unique<Watcher>()) {}

AnomalyMode::~AnomalyMode() = default;

}  // namespace subgrad
