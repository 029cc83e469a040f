#include <subgrad/autograd/engine/nan_check.hpp>
#include <subgrad/check/judge/conventions.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/ops.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail {
namespace {

/// The odd kinds of number that some tensors hold.
struct Oddities {
  bool nan = false;
  bool infinity = false;
  bool negative_zero = false;
  bool subnormal = false;
  double largest = 0;
  /// Of those that are not 0.
  double smallest = INFINITY;

  void add(const Tensor& x) {
    if (!x.defined()) return;
    const double least = is_floating(x.dtype()) ? smallest_normal(x.dtype()) : 0;
    for (const double value : x.to_vector<double>()) {
      nan = nan || std::isnan(value);
      infinity = infinity || std::isinf(value);
      negative_zero = negative_zero || (value == 0 && std::signbit(value));
      if (!std::isfinite(value) || value == 0) continue;
      subnormal = subnormal || std::abs(value) < least;
      largest = std::max(largest, std::abs(value));
      smallest = std::min(smallest, std::abs(value));
    }
  }

  /// Whether a sum of that many powers of them can leave the normal range of `dtype`.
  bool leave(DType dtype, double power, double terms) const {
    return std::pow(largest, power) * terms > largest_finite(dtype) / 4 ||
           std::pow(smallest, power) < 4 * smallest_normal(dtype);
  }
};

bool has_empty_input(const StepCall& call) {
  return std::ranges::any_of(call.inputs, [](const Tensor& x) { return x.defined() && x.numel() == 0; });
}

/// For a call that has no one right result, and may be refused.
Convention for_meaningless(const StepCall& call) {
  const Attrs& attrs = call.step.attrs;
  if (attrs.has("min") && attrs.has("max") && attrs.real("min") > attrs.real("max"))
    return {"a minimum above the maximum"};
  const bool divides = has_trait(call.step.op, Trait::divides) && std::ranges::none_of(call.inputs, is_float_tensor);
  return divides && any(call.inputs[1] == 0).item<bool>() ? Convention{"an integer divided by 0"} : Convention{};
}

/// Whether some product of the elements leaves the normal range of `dtype`.
bool products_leave(const Tensor& x, DType dtype) {
  double up = 0;
  double down = 0;
  for (const double value : x.to_vector<double>()) {
    if (value != 0 && std::isfinite(value)) (std::abs(value) > 1 ? up : down) += std::log(std::abs(value));
  }
  return up > std::log(largest_finite(dtype) / 16) || down < std::log(16 * smallest_normal(dtype));
}

class Excuses {
 public:
  Excuses(const Reference& reference, OutcomePart part, const Tensor& actual)
      : reference_(reference),
        call_(reference.call()),
        op_(call_.step.op),
        part_(part),
        actual_(actual),
        dtype_(part.of(reference.own()).dtype()),
        result_(reference.own().results[0]) {
    for (const Tensor& x : call_.inputs) inputs_.add(x);
    if (!part.is_gradient) return;
    for (const Tensor& g : call_.upstream) {
      inputs_.add(g);
      upstream_ = std::max(upstream_, magnitude(g));
    }
    computed_.add(reference.exact().results[0]);
    computed_.add(part.of(reference.exact()));
    if (largest_finite(result_.dtype()) < largest_finite(dtype_)) dtype_ = result_.dtype();
  }

  /// What excuses every element.
  Convention for_all() const {
    if (has_empty_input(call_) && !has(Trait::has_identity)) return {"empty axes"};
    if (const Convention convention = for_meaningless(call_)) return convention;
    if (is_rounded_twice()) return {"rounding twice"};
    if (is_rounded_statistic()) return {"integer means"};
    if (op_ == "topk" && part_.index == 1 && picks_equal_values()) return {"the order of ties"};
    if (inputs_.nan && (part_.is_gradient || has(Trait::compares) || has_nan_over_padding())) return {"NaN", true};
    if (inputs_.infinity && !is_masked() && (part_.is_gradient || has(Trait::composite))) return {"infinities", true};
    if (inputs_.subnormal) return {"subnormals", true};
    if (inputs_.negative_zero && has(Trait::compares) && is_integer(dtype_)) return {signed_zero.data(), true};
    if (rounds_integers()) return {"integers beside floats", true};
    if (!is_floating(dtype_) || rounding_of(call_.row()) == Rounding::none) return {};
    if (inputs_.largest > largest_finite(dtype_)) return {out_of_range, true};
    if (has(Trait::multiplies) && products_leave(factors(), dtype_)) return {out_of_range};
    const double terms = terms_of(call_, result_);
    // Engines build a gradient of several steps in its own dtype, but are expected to widen a half type within one.
    if (part_.is_gradient) return inputs_.leave(dtype_, 3, terms) ? Convention{out_of_range, true} : Convention{};
    if (rounding_of(call_.row()) == Rounding::pointwise && !has(Trait::composite)) return {};
    const double power = has(Trait::log_domain) ? 1 : op_ == "norm" || op_ == "gelu" ? 3 : 2;
    const bool leaves = inputs_.leave(compute_dtype(dtype_), power, terms);
    return leaves ? Convention{out_of_range, true} : Convention{};
  }

  Convention for_one(const Miss& miss) {
    if (!is_floating(dtype_)) return for_integer(miss);
    const auto actual = miss.actual.as<double>();
    const auto expected = miss.expected.as<double>();
    if (actual == 0 && expected == 0) return {signed_zero.data()};
    if (op_ == "mean" && gives_integers_for_integers() && miss.error() < 1) return {"integer means"};
    // A half type is flushed to zero only by hardware that computes in it.
    const double flushed = 16 * smallest_normal(compute_dtype(dtype_)) * upstream_;
    if (miss.error() <= flushed || (actual == 0 && std::abs(expected) < smallest_normal(dtype_))) return {"subnormals"};
    const bool is_undefined = !(std::abs(expected) < largest_finite(dtype_));
    const bool loses_nan = inputs_.nan && std::isfinite(actual);
    if (!part_.is_gradient)
      return is_undefined && !loses_nan && has(Trait::composite) ? Convention{"infinities"} : Convention{};
    const bool is_at_edge = has_undefined_result(miss.place) || has_no_slope_at_zero();
    if (is_undefined || (is_at_edge && !std::isfinite(actual))) {
      const bool overflows = std::isfinite(expected) && is_undefined;
      return {inputs_.nan        ? "NaN"
              : inputs_.infinity ? "infinities"
              : overflows        ? out_of_range
                                 : "the edge of the domain"};
    }
    const bool is_lost = !std::isfinite(actual) || std::abs(actual) < 2 * std::abs(expected);
    return is_lost && computed_.leave(dtype_, 1, 1) && is_extreme(expected) ? Convention{out_of_range} : Convention{};
  }

 private:
  bool has(Trait trait) const { return has_trait(op_, trait); }

  /// Whether an integer operand has more digits than the float that it meets.
  bool rounds_integers() const {
    const auto floating = std::ranges::find_if(call_.inputs, is_float_tensor);
    if (floating == call_.inputs.end() && !is_floating(dtype_)) return false;
    const double most = 2 / epsilon_of(floating != call_.inputs.end() ? floating->dtype() : dtype_);
    const auto is_long = [&](const Tensor& x) { return x.defined() && is_integer(x.dtype()) && magnitude(x) > most; };
    return op_ != "cast" && std::ranges::any_of(call_.inputs, is_long);
  }

  /// Whether a rule that goes by way of the result, or of a square, would meet the end of the range.
  bool is_extreme(double gradient) const {
    Oddities one;
    one.largest = one.smallest = std::abs(gradient);
    return one.leave(dtype_, 2, 1) || computed_.largest > largest_finite(dtype_);
  }

  /// Whether the only infinities are those with which a softmax is masked, which every engine must take.
  bool is_masked() const {
    const size_t mask = op_ == "attention" ? 3 : 0;
    if (op_ != "softmax" && (part_.is_gradient || (op_ != "log_softmax" && op_ != "attention"))) return false;
    const auto has_infinity = [](const Tensor& x) { return x.defined() && any(isinf(x)).item<bool>(); };
    for (size_t i = 0; i < call_.inputs.size(); ++i) {
      if (i != mask && has_infinity(call_.inputs[i])) return false;
    }
    return !part_.is_gradient || std::ranges::none_of(call_.upstream, has_infinity);
  }

  /// An engine may skip the taps that lie on the padding, or multiply them by 0.
  bool has_nan_over_padding() const {
    return op_.starts_with("conv") && std::ranges::max(call_.step.attrs.integers("padding")) > 0 &&
           holds_nan(call_.inputs[1]);
  }

  bool is_rounded_twice() const {
    return op_ == "cast" && is_floating(dtype_) &&
           compare(actual_, cast(cast(call_.inputs[0], DType::float32), dtype_), {.exact = true}).matches() &&
           item_size(dtype_) == 2;
  }

  Tensor factors() const {
    return op_ == "linear_scan" ? broadcast_to(call_.inputs[0], result_.shape()) : call_.inputs[0];
  }

  /// Whether the op has fractions on the way to an integer result.
  bool is_rounded_statistic() const {
    return op_ == "linspace" ? is_integer(dtype_) : (op_ == "var" || op_ == "stddev") && gives_integers_for_integers();
  }

  bool gives_integers_for_integers() const {
    return !is_floating(actual_.dtype()) && !is_floating(call_.inputs[0].dtype());
  }

  bool has_no_slope_at_zero() const {
    if (op_ == "pow") return part_.index == 1 && !all(call_.inputs[0] > 0).item<bool>();
    return op_ == "norm" && call_.step.attrs.real("p") < 1;
  }

  /// Whether a result that this element of the gradient may come from is not finite.
  bool has_undefined_result(int64_t place) {
    if (rounding_of(call_.row()) != Rounding::pointwise || actual_.shape() != result_.shape())
      return computed_.nan || computed_.infinity;
    if (unbounded_.empty()) unbounded_ = reference_.exact().results[0].to_vector<double>();
    return !std::isfinite(unbounded_[place]);
  }

  bool picks_equal_values() const {
    const int64_t axis = call_.step.attrs.integer("axis");
    if (!is_integer(actual_.dtype()) || actual_.numel() == 0) return false;
    const Tensor indices = sort(actual_, axis).values;
    const int64_t count = indices.size(axis);
    return all(logical_and(indices >= 0, indices < call_.inputs[0].size(axis))).item<bool>() &&
           all(slice(indices, axis, 1) != slice(indices, axis, 0, count - 1)).item<bool>() &&
           compare(take_along_axis(call_.inputs[0], actual_, axis), result_, {.rtol = 0, .atol = 0}).matches();
  }

  /// An integer result that does not fit its dtype wraps in subgrad, and may saturate elsewhere.
  Convention for_integer(const Miss& miss) {
    if (!is_integer(dtype_) ||
        (rounding_of(call_.row()) == Rounding::none && op_ != "cast" && op_ != "neg" && op_ != "abs"))
      return {};
    if (unbounded_.empty()) unbounded_ = run(widened({call_.step, call_.inputs}, true)).results[0].to_vector<double>();
    const double value = std::trunc(unbounded_[miss.place]);
    const double top = std::ldexp(1.0, traits_of(dtype_).digits);
    const bool fits = value < top && value >= (traits_of(dtype_).is_signed ? -top : 0);
    const auto actual = miss.actual.as<double>();
    const bool is_limit = actual >= top - 1 || actual == (traits_of(dtype_).is_signed ? -top : 0);
    // C++ leaves a cast open, and an engine that saturates may do so at any term of a total.
    const bool is_open = op_ == "cast" || rounding_of(call_.row()) == Rounding::blended;
    return !fits && (is_open || is_limit) ? Convention{"integers out of range"} : Convention{};
  }

  const Reference& reference_;
  const StepCall& call_;
  const std::string& op_;
  OutcomePart part_;
  const Tensor& actual_;
  DType dtype_;
  const Tensor& result_;
  /// With the upstream gradients, if the part is a gradient.
  Oddities inputs_;
  /// By how much a slope that was flushed to zero may be scaled up.
  double upstream_ = 1;
  /// The result and the gradient.
  Oddities computed_;
  /// The result in float64, once it is needed.
  std::vector<double> unbounded_;
};

Tensor with_ordinary_values(const Tensor& x) {
  if (!x.defined() || x.dtype() == DType::boolean) return x;
  // Cubes of the numbers between these are normal.
  const DType dtype = is_floating(x.dtype()) ? x.dtype() : DType::float16;
  const double most = std::cbrt(largest_finite(dtype)) / (dtype == DType::float16 ? 2 : 256);
  const double least = is_floating(x.dtype()) ? 2 * std::cbrt(smallest_normal(dtype)) : 0;
  std::vector<double> values = x.to_vector<double>();
  for (double& value : values) {
    if (value == 0) value = 0;
    if (value != 0 && !(std::abs(value) >= least && std::abs(value) <= most)) value = value < 0 ? -1 : 1;
  }
  return dense(tensor(values, x.shape()), x.dtype());
}

/// For an element-wise call of one shape, the misses at which no input is odd.
Misses at_ordinary_places(const StepCall& call, bool is_gradient, const Tensor& actual, Misses misses) {
  const OpRow& row = call.row();
  // Such a miss may be at a kink, which is judged once the odd inputs are gone.
  if (is_gradient && (has_trait(row.name, Trait::kinked) || call.step.attrs.has("ties"))) return {};
  if (rounding_of(row) == Rounding::blended || row.result.shape != infer::broadcast_inputs ||
      call.step.attrs.has("axis"))
    return {};
  for (const Tensors* tensors : {&call.inputs, &call.upstream}) {
    for (const Tensor& x : *tensors) {
      if (!x.defined()) continue;
      if (x.shape() != actual.shape()) return {};
      const std::vector<double> given = x.to_vector<double>();
      const std::vector<double> plain = with_ordinary_values(x).to_vector<double>();
      std::erase_if(misses, [&](const Miss& miss) {
        return given[miss.place] != plain[miss.place] ||
               std::signbit(given[miss.place]) != std::signbit(plain[miss.place]);
      });
    }
  }
  return misses;
}

}  // namespace

Convention convention_for(const Reference& reference, OutcomePart part, const Tensor& actual, Misses& misses) {
  Excuses excuses(reference, part, actual);
  Convention found;
  Misses unexplained;
  for (const Miss& miss : misses) {
    const Convention convention = excuses.for_one(miss);
    if (!convention) unexplained.push_back(miss);
    if (convention && (!found || found.topic == signed_zero)) found = convention;
  }
  if (unexplained.empty()) return found;
  misses = std::move(unexplained);
  const Convention convention = excuses.for_all();
  Misses ordinary =
      convention.blames_inputs ? at_ordinary_places(reference.call(), part.is_gradient, actual, misses) : Misses();
  if (ordinary.empty()) return convention;
  misses = std::move(ordinary);
  return {};
}

Convention convention_for_error(const StepCall& call) {
  if (const Convention convention = for_meaningless(call)) return convention;
  if (has_empty_input(call)) return {"empty axes"};
  try {
    return run({call.step, call.inputs}).results[0].numel() == 0 ? Convention{"empty axes"} : Convention{};
  } catch (const Error&) {
    return {};
  }
}

StepCall with_ordinary_values(StepCall call) {
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    Tensor& x = call.inputs[i];
    if (!x.defined() || !is_operand(call.row(), i, x.dtype())) continue;
    x = with_ordinary_values(x);
    if (call.row().input(i).domain == Domain::sorted) x = sort(x).values;
  }
  for (Tensor& g : call.upstream) g = with_ordinary_values(g);
  drop_unfit_upstream(call);
  return call;
}

}  // namespace subgrad::detail
