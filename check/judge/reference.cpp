#include <subgrad/check/judge/reference.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail {
namespace {

/// The roundings that any kernel may add up: in its arithmetic, which is float32 or wider, and in storing a half type.
constexpr double arithmetic_roundings = 32;
constexpr double half_roundings = 4;
/// One sample of the errors may cancel by chance, but hardly all of these.
constexpr int most_samples = 16;

double allowed_share(DType dtype, double terms) {
  const double share = epsilon_of(compute_dtype(dtype)) / 2 * (arithmetic_roundings + terms / 2);
  if (compute_dtype(dtype) == dtype) return share;
  // There is room for a tree of sums that rounds to the half type at each level, but not for a loop, which stalls.
  return share + epsilon_of(dtype) / 2 * (half_roundings + std::log2(std::max(terms, 1.0)) / 4);
}

/// From 0.5 to 1, of either sign.
double drawn_error(Draw& draw) {
  const double offset = draw.unit() - 0.5;
  return offset + std::copysign(0.5, offset);
}

/// With `keeps_plain`, the numbers that any arithmetic is exact on stay as they are, so that no jump is crossed.
Tensor perturbed(const Tensor& x, double share, bool keeps_plain, Draw& draw) {
  if (!is_float_tensor(x)) return x;
  std::vector<double> values = x.to_vector<double>();
  for (double& value : values) {
    if (keeps_plain && std::abs(value) <= 32 && std::floor(8 * value) == 8 * value) continue;
    value *= 1 + share * drawn_error(draw);
  }
  return tensor(values, x.shape());
}

/// The errors of an orthogonal decomposition go with the largest element, so they reach the zeros of a matrix too.
Tensor perturbed_as_whole(const Tensor& x, double share, Draw& draw) {
  std::vector<double> values = x.to_vector<double>();
  const double size = magnitude(x);
  for (double& value : values) value += share * size * drawn_error(draw);
  return tensor(values, x.shape());
}

bool is_within(double actual, double exact, double allowed, DType dtype) {
  if (actual == exact || (std::isnan(actual) && std::isnan(exact))) return true;
  if (std::isinf(actual)) return actual * exact > 0 && std::abs(exact) + allowed >= largest_finite(dtype);
  if (std::isinf(exact)) return false;
  return std::abs(actual - exact) <= allowed;
}

/// A total may stay in the dtype of its terms, and an integer may be wider than ours. The two are then compared in the
/// narrower, where both have wrapped alike.
Misses integer_misses(const StepCall& call, const Tensor& actual, const Tensor& expected) {
  const bool is_total =
      rounding_of(call.row()) == Rounding::blended && !call.inputs.empty() && actual.dtype() == call.inputs[0].dtype();
  const DType dtype = is_integer(actual.dtype()) && is_total ? actual.dtype() : expected.dtype();
  if (is_floating(actual.dtype())) {
    const std::vector<double> reals = actual.to_vector<double>();
    const auto fraction = std::ranges::find_if(reals, [](double value) { return value != std::floor(value); });
    if (fraction != reals.end())
      return {{fraction - reals.begin(), *fraction, expected.to_vector<int64_t>()[fraction - reals.begin()]}};
  }
  const std::vector<int64_t> got = dense(actual, dtype).to_vector<int64_t>();
  const std::vector<int64_t> wanted = dense(expected, dtype).to_vector<int64_t>();
  Misses misses;
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] != wanted[i]) misses.push_back({static_cast<int64_t>(i), got[i], wanted[i]});
  }
  return misses;
}

}  // namespace

double Miss::error() const {
  const double error = std::abs(actual.as<double>() - expected.as<double>());
  return std::isnan(error) ? INFINITY : error;
}

double Reference::Bound::at(size_t i) const {
  const double size = std::isfinite(exact[i]) ? std::abs(exact[i]) : 0;
  // Where the errors swamp the result, a few samples show only a part of the range that it can take.
  return (spread[i] > size / 8 ? 2 : 1) * spread[i] + absolute + share * size;
}

Reference::Reference(StepCall call) : call_(std::move(call)), rounding_(rounding_of(call_.row())), own_(run(call_)) {
  const DType dtype = own_.results[0].dtype();
  StepCall promoted = call_;
  // An op that adds no terms sees an integer rounded to a float.
  for (size_t i = 0; i < promoted.inputs.size() && rounding_ != Rounding::blended && is_floating(dtype); ++i) {
    Tensor& x = promoted.inputs[i];
    if (x.defined() && !is_floating(x.dtype()) && is_operand(call_.row(), i, x.dtype()))
      x = dense(x, compute_dtype(dtype));
  }
  wide_ = widened(std::move(promoted), is_floating(dtype));
  exact_ = is_floating(dtype) ? run(wide_) : own_;
}

Reference::Bound& Reference::bound_of(OutcomePart part) {
  const auto [entry, is_new] = bounds_.try_emplace(part);
  Bound& bound = entry->second;
  if (!is_new) return bound;
  const bool rounds = part.is_gradient || rounding_ != Rounding::none;
  bound.exact = part.of(rounds ? exact_ : own_).to_vector<double>();
  bound.spread.resize(bound.exact.size());
  bound.samples = rounds ? 0 : most_samples;
  if (!rounds) return bound;

  const Tensor& result = own_.results[0];
  const DType own = part.of(own_).dtype();
  const DType dtype = epsilon_of(result.dtype()) > epsilon_of(own) ? result.dtype() : own;
  double terms = !part.is_gradient && adds_exactly(call_, result) ? 1 : terms_of(call_, result);
  double hidden = hidden_result_terms(call_);
  if (part.is_gradient) {
    // Each term of the results gives one to some element's gradient; under indices, all may go to the same.
    const bool is_indexed = call_.step.op.starts_with("take");
    const double elements = is_indexed ? 1 : std::max(1.0, static_cast<double>(bound.exact.size()));
    const double shared = static_cast<double>(result.numel()) / elements;
    terms = std::max({terms, terms * shared, call_.step.attrs.has("reverse") ? shared * elements : 0});
    double upstream = 0;
    for (const Tensor& g : call_.upstream) upstream = std::max(upstream, magnitude(g));
    // An error in an exponent is a share of all that an element gets.
    if (call_.step.op == "logcumsumexp") upstream = std::max(upstream, magnitude(part.of(exact_)));
    hidden = hidden_gradient_terms(call_) * upstream * std::sqrt(std::max(shared, 1.0));
  }
  // A decomposition or a transform mixes all elements, so its errors go with the largest.
  if (call_.row().by_host) {
    for (const Tensor& y : part.is_gradient ? std::vector{part.of(exact_)} : exact_.results)
      hidden = std::max(hidden, magnitude(y));
  }
  bound.share = allowed_share(dtype, terms);
  // Among the subnormals, each term may be off by a step of theirs.
  bound.absolute = bound.share * hidden + (2 + terms) * smallest_normal(dtype) * epsilon_of(dtype);
  return bound;
}

void Reference::sample(OutcomePart part, Bound& bound, int count) {
  // An op that selects elements sees them as they are, so their ties must stay.
  const Attrs& attrs = call_.step.attrs;
  const std::string reduction = attrs.has("reduction") ? attrs.word("reduction") : "";
  const bool selects = rounding_ == Rounding::none || reduction == "min" || reduction == "max" ||
                       (call_.step.op == "norm" && std::isinf(attrs.real("p")));
  for (; bound.samples < count; ++bound.samples) {
    StepCall nearby = wide_;
    for (size_t i = 0; i < nearby.inputs.size() && !selects; ++i) {
      const bool keeps_plain = has_trait(call_.step.op, Trait::divides) || (call_.step.op == "pow" && i == 1);
      nearby.inputs[i] = perturbed(nearby.inputs[i], bound.share, keeps_plain, draw_);
    }
    if (call_.step.op == "lstsq" || call_.step.op == "pinv")
      nearby.inputs[0] = perturbed_as_whole(wide_.inputs[0], bound.share, draw_);
    if (!part.is_gradient) nearby.upstream.clear();
    for (Tensor& g : nearby.upstream) g = perturbed(g, bound.share, false, draw_);
    const std::vector<double> moved = part.of(run(nearby)).to_vector<double>();
    for (size_t i = 0; i < moved.size(); ++i) {
      const double change = std::abs(moved[i] - bound.exact[i]);
      if (std::isfinite(change)) bound.spread[i] = std::max(bound.spread[i], change);
    }
  }
}

Misses Reference::misses(OutcomePart part, const Tensor& actual, bool zeros) {
  const DType dtype = part.of(own_).dtype();
  if (!is_floating(dtype)) return integer_misses(call_, actual, part.of(own_));
  Bound& bound = bound_of(part);
  const std::vector<double> got = actual.to_vector<double>();
  const bool signs_count = zeros && rounding_ != Rounding::blended;
  // Most kernels are within the bound before any sample has widened it.
  for (int samples = 2;; samples *= 2) {
    Misses found;
    bool is_final = true;
    for (size_t i = 0; i < got.size(); ++i) {
      const double exact = bound.exact[i];
      const bool is_near = is_within(got[i], exact, bound.at(i), dtype);
      is_final = is_final && is_near;
      if (!is_near || (signs_count && got[i] == 0 && exact == 0 && std::signbit(got[i]) != std::signbit(exact)))
        found.push_back({static_cast<int64_t>(i), got[i], exact, bound.at(i)});
    }
    if (is_final || bound.samples == most_samples) return found;
    sample(part, bound, samples);
  }
}

double Reference::share(OutcomePart part) { return bound_of(part).share; }

std::vector<double> Reference::allowed(OutcomePart part) {
  Bound& bound = bound_of(part);
  sample(part, bound, most_samples);
  std::vector<double> all(bound.exact.size());
  for (size_t i = 0; i < all.size(); ++i) all[i] = bound.at(i);
  return all;
}

}  // namespace subgrad::detail
