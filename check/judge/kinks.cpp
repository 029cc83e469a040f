#include <subgrad/autograd/engine/nan_check.hpp>
#include <subgrad/check/judge/kinks.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/graph/tensor_json.hpp>
#include <subgrad/ops/ops.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail {
namespace {

using Reals = std::vector<double>;

/// The elements of the tensors that have a gradient, one tensor after the other.
Reals joined(const Tensors& tensors, const Tensors& gradients) {
  Reals all;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!gradients[i].defined()) continue;
    const Reals values = tensors[i].to_vector<double>();
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

class Kink {
 public:
  Kink(Reference& reference, const Tensors& gradients)
      : reference_(reference),
        gradients_(gradients),
        wide_(reference.wide_call()),
        actual_(joined(gradients, gradients)) {
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!gradients[i].defined()) continue;
      const Reals allowed = reference.allowed({true, i});
      // The bound of an element that gets nothing under subgrad's rule is 0, so each gets the largest.
      slack_ = std::max(slack_, allowed.empty() ? 0 : *std::ranges::max_element(allowed));
      share_ = std::max(share_, reference.share({true, i}));
      for (const Tensor& x : {reference.own().gradients[i], reference.own().results[0]})
        largest_ = std::min(largest_, largest_finite(x.dtype()));
    }
    // Another rule may add up terms that subgrad's spreads thin.
    slack_ += share_ * magnitude(wide_.upstream[0]);
  }

  KinkVerdict among_ties() const {
    for (const Ties ties : {Ties::split, Ties::first, Ties::last, Ties::all}) {
      const Reals gradient = under(ties, wide_);
      if (lies_between(gradient, gradient) && (ties != Ties::all || !keeps_totals()))
        return {ties != Ties::all, text("the tie rule \"", name_of(ties), '"')};
    }
    // No element can get more than all the upstream gradients of one sign that could reach it.
    const auto of_sign = [&](double sign) {
      StepCall call = wide_;
      call.upstream[0] = sign * relu(sign * call.upstream[0]);
      return under(Ties::all, call);
    };
    if (!lies_between(of_sign(-1), of_sign(1)) || !keeps_totals()) return {};
    return {true, "a tie rule that is none of split, first and last"};
  }

  KinkVerdict among_equal_keys() const {
    return keeps_totals() ? KinkVerdict{true, "another order of equal elements"} : KinkVerdict{};
  }

  KinkVerdict between_sides() const {
    const Reals own = joined(reference_.exact().gradients, gradients_);
    Reals low = own;
    Reals high = own;
    Draw draw(1);
    for (int side = 0; side < 16; ++side) {
      StepCall call = wide_;
      Reals x = call.inputs[0].to_vector<double>();
      for (double& value : x) {
        const double direction = side < 2 ? 1 - 2 * side : 2 * draw.unit() - 1;
        value += direction * (value == 0 ? 0x1p-500 : 0x1p-40 * std::abs(value));
      }
      call.inputs[0] = tensor(x, call.inputs[0].shape());
      const Reals there = joined(run(call).gradients, gradients_);
      for (size_t i = 0; i < there.size(); ++i) {
        low[i] = std::fmin(low[i], there[i]);
        high[i] = std::fmax(high[i], there[i]);
      }
    }
    if (!lies_between(low, high) || (wide_.step.op == "norm" && !keeps_length(own))) return {};
    if (wide_.upstream[0].shape() != wide_.inputs[0].shape()) return {true, "another slope at the kink"};
    const Reals upstream = wide_.upstream[0].to_vector<double>();
    size_t place = 0;
    for (size_t i = 0; i < own.size(); ++i) {
      if (std::abs(actual_[i] - own[i]) > std::abs(actual_[place] - own[place])) place = i;
    }
    const double slope = std::round(100 * actual_[place] / upstream[place]) / 100 + 0.0;
    return {true, std::isfinite(slope) ? text("a slope of ", slope, " at the kink") : "another slope at the kink"};
  }

 private:
  Reals under(Ties ties, StepCall call) const {
    call.step.attrs.set("ties", name_of(ties));
    return joined(run(call).gradients, gradients_);
  }

  bool lies_between(const Reals& low, const Reals& high) const {
    for (size_t i = 0; i < actual_.size(); ++i) {
      // An infinity stands for any number past the end of the range.
      const double value = std::clamp(actual_[i], -largest_, largest_);
      const double slack = slack_ + share_ * std::abs(value);
      if (!(std::min(low[i], largest_) - slack <= value && value <= std::max(high[i], -largest_) + slack)) return false;
    }
    return true;
  }

  /// A norm grows in step with its input, so all its subgradients have the same product with that.
  bool keeps_length(const Reals& own) const {
    const Reals x = wide_.inputs[0].to_vector<double>();
    double excess = 0;
    double allowed = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      excess += x[i] * (actual_[i] - own[i]);
      allowed += actual_[i] != own[i] ? std::abs(x[i]) * (slack_ + share_ * std::abs(own[i])) : 0;
    }
    return !(std::abs(excess) > allowed);
  }

  /// Ties can pass a gradient only among elements of one value, so those must get the same total under every rule.
  bool keeps_totals() const {
    const Reals values = joined(wide_.inputs, gradients_);
    const Reals shares =
        wide_.step.attrs.has("ties") ? under(Ties::split, wide_) : joined(reference_.exact().gradients, gradients_);
    struct Total {
      double excess = 0;
      double size = 0;
      double terms = 0;
    };
    std::map<std::pair<bool, double>, Total> totals;
    for (size_t i = 0; i < values.size(); ++i) {
      Total& total = totals[{std::isnan(values[i]), std::isnan(values[i]) ? 0 : values[i]}];
      total.excess += actual_[i] - shares[i];
      total.size += std::abs(actual_[i]) + std::abs(shares[i]);
      ++total.terms;
    }
    return std::ranges::all_of(totals, [&](const auto& entry) {
      const Total& total = entry.second;
      // The sum above rounds too, once for each term.
      return std::abs(total.excess) <= slack_ + (share_ + total.terms * 0x1p-53) * total.size;
    });
  }

  Reference& reference_;
  const Tensors& gradients_;
  const StepCall& wide_;
  Reals actual_;
  double slack_ = 0;
  double share_ = 0;
  double largest_ = INFINITY;
};

}  // namespace

KinkVerdict judge_at_kink(Reference& reference, const Tensors& gradients) {
  const Step& step = reference.call().step;
  // Which element a NaN extreme belongs to is a convention, and no tie rule. Nor is where a NaN spreads to.
  const auto has_nan = [](const Tensor& x) { return x.defined() && holds_nan(x); };
  if (std::ranges::any_of(reference.call().inputs, has_nan) || std::ranges::any_of(gradients, has_nan)) return {};
  if (step.attrs.has("ties")) return Kink(reference, gradients).among_ties();
  if (step.op == "sort" || step.op == "topk") return Kink(reference, gradients).among_equal_keys();
  return has_trait(step.op, Trait::kinked) ? Kink(reference, gradients).between_sides() : KinkVerdict{};
}

}  // namespace subgrad::detail
