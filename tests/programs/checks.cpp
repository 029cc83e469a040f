#include <subgrad/check/judge/op_traits.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/launch.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/graph/step_json.hpp>
#include <subgrad/ops/ops.hpp>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "core/kernels/gpu/support.hpp"
#include "programs/checks.hpp"
#include "support/reference.hpp"

namespace subgrad::test {
namespace {

using detail::is_float_tensor;
using detail::magnitude;
using detail::Outcome;
using detail::Rounding;
using detail::TensorsByName;
using detail::text;

constexpr DType wide = DType::float64;

/// Keeps the first fault.
void note(Verdict& verdict, const Verdict& part, const std::string& subject) {
  if (verdict && !part) verdict.fault = subject + ": " + part.fault;
}

struct Slack {
  double relative = 0;
  double absolute = 0;
  /// Whether an infinity may stand for a NaN. Which one inf times a slope gives depends on whether that rounds to 0.
  bool any_special = false;
  /// Whether anything may stand for a NaN: causal attention skips hidden keys, which its composed rule weighs by 0.
  bool skips_nans = false;
};

Verdict is_near(const Tensor& actual, const Tensor& expected, const Slack& slack) {
  if (actual.shape() != expected.shape()) return {text("got ", actual.shape(), ", expected ", expected.shape())};
  const std::vector<double> all_got = actual.to_vector<double>();
  const std::vector<double> all_wanted = expected.to_vector<double>();
  const auto top = static_cast<double>(highest(actual.dtype()));
  const double* got = all_got.data();
  const double* wanted = all_wanted.data();
  for (size_t i = 0, count = all_got.size(); i < count; ++i) {
    if (got[i] == wanted[i]) continue;
    const double allowed = slack.absolute + slack.relative * std::fabs(wanted[i]);
    if (std::fabs(got[i] - wanted[i]) <= allowed && allowed < inf) continue;
    if (std::isnan(wanted[i]) && (std::isnan(got[i]) || slack.skips_nans)) continue;
    const bool overflows = !(std::fabs(wanted[i]) + allowed < top);
    if (overflows && (slack.any_special ? !std::isfinite(got[i]) : got[i] * wanted[i] == inf)) continue;
    return {text("element ", i, " is ", got[i], ", expected ", wanted[i], " within ", allowed, " on ",
                 name_of(active_isa()))};
  }
  return {};
}

/// The elements that each result of a scan or a softmax is made from.
int64_t line_length(const StepCall& call, const Tensor& result) {
  const detail::Step& step = call.step;
  if (step.op == "cross_entropy") return call.inputs[0].size(call.inputs[0].rank() > 1 ? 1 : 0);
  if (step.op.starts_with("segment_cum")) return call.inputs[1].size(-1);
  return step.attrs.has("reverse") || step.op.ends_with("softmax") ? result.size(step.attrs.integer("axis")) : 1;
}

/// How far the results and gradients of one step may be from those of float64.
class Tolerances {
 public:
  Tolerances(const StepCall& call, const Tensor& result)
      : rounding_(rounding_of(call.row())),
        causal_(call.step.op == "attention" &&
                (call.step.attrs.flag("causal") || call.step.attrs.flag("causal_from_end"))) {
    for (const Tensor& x : call.inputs) take_in(x, input_size_);
    for (const Tensor& g : call.upstream) take_in(g, upstream_size_);
    input_size_ = rounding_ == Rounding::none ? 1 : input_size_ * gain_of(call);
    terms_ *= static_cast<double>(line_length(call, result));
  }

  Slack of_result(const Tensor& exact, DType dtype) const {
    const double least = ulp(0, dtype);
    if (rounding_ == Rounding::pointwise) return {8 * ulp(1, dtype), 8 * least};
    return {2 * ulp(1, dtype), least + 32 * ulp(1, detail::compute_dtype(coarsest_)) * scale(exact, input_size_)};
  }

  Slack of_gradient(const Tensor& exact) const {
    const double roundings = item_size(coarsest_) == 2 ? 4 : 32;
    return {0, roundings * ulp(1, coarsest_) * scale(exact, input_size_ * upstream_size_), rounding_ != Rounding::none,
            causal_};
  }

 private:
  void take_in(const Tensor& x, double& size) {
    if (!x.defined()) return;
    size = std::max(size, magnitude(x));
    terms_ = std::max(terms_, static_cast<double>(x.numel()));
    if (is_float_tensor(x) && ulp(1, x.dtype()) > ulp(1, coarsest_)) coarsest_ = x.dtype();
  }

  /// Errors grow as the root of the number of terms in an element; or as that number, in the plain sums of float64.
  double scale(const Tensor& exact, double term) const {
    const double terms = std::max(1.0, terms_ / static_cast<double>(std::max<int64_t>(exact.numel(), 1)));
    return coarsest_ == wide ? (magnitude(exact) + term) * terms : magnitude(exact) + term * std::sqrt(terms);
  }

  Rounding rounding_;
  bool causal_;
  DType coarsest_ = wide;
  double input_size_ = 1;
  double upstream_size_ = 1;
  double terms_ = 1;
};

/// What the plain loops give. They share nothing with the kernels, as float64 does.
struct PlainOutcome {
  std::optional<Expected> result = std::nullopt;
  std::optional<Expected> gradient = std::nullopt;
};

PlainOutcome plain_outcome(const StepCall& call) {
  const std::string& op = call.step.op;
  const Attrs& attrs = call.step.attrs;
  if (call.inputs.empty() || attrs.has("dtype")) return {};
  const Tensor& x = call.inputs[0];
  const auto side = op.ends_with("min") ? reference::Side::min : reference::Side::max;
  const auto axes = [&](const char* name) { return detail::checked_axes(attrs.axes(name), x.shape()).list(); };
  if (op == "sum") return {reference::sum(x, axes("axes"))};
  if (op == "mean") return {reference::mean(x, axes("axes"))};
  if (op == "argmin" || op == "argmax") return {reference::arg_extreme(side, x, axes("axis"))};
  if (op == "cumsum") return {reference::cumsum(x, axes("axis")[0], attrs.flag("exclusive"), attrs.flag("reverse"))};
  if (op == "reduce_min" || op == "reduce_max") {
    const Tensor extreme = reference::extreme(side, x, axes("axes"));
    if (!is_float_tensor(x)) return {extreme};
    const Ties ties = *std::ranges::find(tie_rules, attrs.word("ties"), [](Ties rule) { return name_of(rule); });
    return {extreme,
            reference::extreme_gradient(side, x, axes("axes"), ties, reshape(call.upstream[0], extreme.shape()))};
  }
  if (op != "matmul") return {};
  const Tensor& y = call.inputs[1];
  if (x.dtype() != y.dtype() || !is_float_tensor(x) || std::min(x.rank(), y.rank()) < 2) return {};
  return {reference::matmul(x, y)};
}

/// How far a NaN or an infinity spreads through the zeros of a convolution's padding and strides is up to cuDNN.
bool is_up_to_a_library(const StepCall& call) {
  const auto is_special = [](const Tensor& x) { return x.defined() && !all(isfinite(x)).item<bool>(); };
  if (!call.step.op.starts_with("conv")) return false;
  if (std::ranges::none_of(call.inputs, is_special) && std::ranges::none_of(call.upstream, is_special)) return false;
  const DefaultDevice guard(device());
  return !device().is_cpu() && detail::kernels::supports(detail::kernels::Convolution{});
}

/// Each tracked result with its upstream gradient.
std::vector<detail::Seed> seeds_of(const Program& program, const detail::Values& values) {
  std::vector<detail::Seed> seeds;
  for (const StepCall& call : program.calls) {
    for (size_t i = 0; i < call.upstream.size(); ++i) {
      const Tensor& result = values.at(call.step.outputs[i]);
      if (result.requires_grad()) seeds.push_back({result, call.upstream[i]});
    }
  }
  return seeds;
}

/// Every value, and the gradients that `backward` leaves in the inputs.
TensorsByName values_and_gradients(const Program& program) {
  const detail::Values values = program.run();
  detail::sweep_into_variables(seeds_of(program, values), {});
  TensorsByName all(values.begin(), values.end());
  for (const auto& [name, x] : program.inputs) {
    if (is_float_tensor(x)) all["the gradient of " + name] = values.at(name).grad();
  }
  return all;
}

/// The gradients that reach one value.
class Shares {
 public:
  void add(const Tensor& gradient) {
    total_ = total_.defined() ? total_ + cast(to(gradient, "cpu"), wide) : cast(to(gradient, "cpu"), wide);
    size_ += magnitude(gradient);
  }
  Verdict make(const Tensor& gradient) const {
    if (!total_.defined()) return is_near(gradient, zeros_like(to(gradient, "cpu")), {});
    // A partial sum may have overflowed.
    if (size_ > highest(gradient.dtype())) return {};
    return is_near(gradient, total_, {0, 8 * ulp(size_, gradient.dtype())});
  }

 private:
  Tensor total_;
  double size_ = 0;
};

}  // namespace

std::vector<uint64_t> program_seeds(uint64_t default_count) {
  uint64_t first = 0;
  uint64_t count = default_count;
  if (const char* setting = std::getenv("SUBGRAD_PROGRAMS")) {
    const std::string range = setting;
    const size_t dash = range.find('-');
    first = dash == std::string::npos ? 0 : std::stoull(range);
    count = dash == std::string::npos ? std::stoull(range) : std::stoull(range.substr(dash + 1)) + 1 - first;
  }
  std::vector<uint64_t> seeds(count);
  std::iota(seeds.begin(), seeds.end(), first);
  return seeds;
}

std::string described(const StepCall& call) {
  std::string words = detail::step_to_json(call.step);
  const auto add = [&](const char* role, const Tensors& tensors) {
    for (const Tensor& x : tensors) {
      if (x.defined()) words += text('\n', role, ' ', x.dtype(), x.shape(), " with strides ", x.strides(), '\n', x);
    }
  };
  add("input", call.inputs);
  add("upstream", call.upstream);
  return words;
}

Verdict agrees_with_float64(const StepCall& call, const StepCall* placed) {
  if (placed != nullptr && is_up_to_a_library(call)) return {};
  const Outcome exact = run(widened(call, call.upstream[0].defined()), true);
  const PlainOutcome plain = plain_outcome(call);
  const Tolerances tolerances(call, exact.results[0]);
  const double result_size = magnitude(exact.results[0]);
  const bool rounds = rounding_of(call.row()) != Rounding::none;
  Verdict verdict;
  const auto check = [&](const Outcome& actual) {
    for (size_t i = 0; i < actual.results.size(); ++i) {
      const Tensor& y = actual.results[i];
      note(verdict,
           rounds && is_float_tensor(y)
               ? is_near(y, exact.results[i], tolerances.of_result(exact.results[i], y.dtype()))
               : same(y, cast(exact.results[i], y.dtype())),
           text("result ", i));
    }
    // A rule may read the result, and one that overflowed no longer tells the slope.
    const bool overflowed = result_size > highest(actual.results[0].dtype());
    for (size_t i = 0; i < actual.gradients.size() && !overflowed; ++i) {
      if (!actual.gradients[i].defined()) continue;
      note(verdict, is_near(actual.gradients[i], exact.gradients[i], tolerances.of_gradient(exact.gradients[i])),
           text("the gradient of input ", i));
    }
    if (plain.result)
      note(verdict, same(reshape(actual.results[0], plain.result->rounded.shape()), *plain.result), "the plain loop");
    if (plain.gradient) note(verdict, same(actual.gradients[0], *plain.gradient), "the plain loop's gradient");
  };
  if (placed == nullptr) {
    on_each_isa([&] { check(run(call)); });
    return verdict;
  }
  Outcome outcome = [&] {
    const DefaultDevice guard(device());
    return run(*placed);
  }();
  for (Tensors* tensors : {&outcome.results, &outcome.gradients}) {
    for (Tensor& x : *tensors) x = x.defined() ? back(x) : x;
  }
  check(outcome);
  return verdict;
}

Verdict ignores_thread_count(const Program& program) {
  Verdict verdict;
  on_each_isa([&] {
    TensorsByName first;
    at_each_thread_count([&] {
      const TensorsByName all = values_and_gradients(program);
      for (const auto& [name, x] : first) note(verdict, same(contiguous(all.at(name)), contiguous(x)), name);
      first = all;
    });
  });
  return verdict;
}

Verdict follows_the_chain_rule(const Program& program) {
  const detail::Values values = program.run();
  const std::vector<detail::Seed> seeds = seeds_of(program, values);
  // An op may return its input itself, and then two names have one gradient.
  const auto identity = [](const Tensor& x) { return &detail::body_of(x); };
  Tensors asked;
  for (const auto& [name, x] : values) {
    if (x.requires_grad()) asked.push_back(x);
  }
  const Tensors gradients = detail::sweep_to(seeds, asked, {});
  std::map<const detail::TensorBody*, Tensor> totals;
  for (size_t i = 0; i < asked.size(); ++i) totals[identity(asked[i])] = gradients[i];

  std::map<const detail::TensorBody*, Shares> shares;
  for (const detail::Seed& seed : seeds) shares[identity(seed.result)].add(seed.gradient);
  for (StepCall call : program.calls) {
    const Tensor& first = values.at(call.step.outputs[0]);
    if (!first.requires_grad() || identity(first) == identity(values.at(call.step.inputs[0]))) continue;
    for (size_t i = 0; i < call.upstream.size(); ++i)
      call.upstream[i] = totals[identity(values.at(call.step.outputs[i]))];
    // On a device, the inputs are not quite those that the program was drawn with.
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (call.inputs[i].defined()) call.inputs[i] = detach(values.at(call.step.inputs[i]));
    }
    const Tensors given = run(call).gradients;
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i].defined()) shares[identity(values.at(call.step.inputs[i]))].add(given[i]);
    }
  }

  // Rules may overwrite the gradients that nobody asks for, so `backward` takes other paths.
  const TensorsByName collected = values_and_gradients(program);
  Verdict verdict;
  for (const auto& [name, x] : values) {
    if (!x.requires_grad()) continue;
    const std::string subject = "the gradient of " + name;
    note(verdict, shares[identity(x)].make(totals[identity(x)]), subject);
    if (collected.contains(subject))
      note(verdict, shares[identity(x)].make(collected.at(subject)), "collected, " + subject);
  }
  return verdict;
}

}  // namespace subgrad::test
