#include <subgrad/autograd/engine/tape_order.hpp>
#include <subgrad/check/compare.hpp>
#include <subgrad/check/gradcheck/blame.hpp>
#include <subgrad/check/gradcheck/diagnosis.hpp>
#include <subgrad/check/gradcheck/examine.hpp>
#include <subgrad/check/gradcheck/kink.hpp>
#include <subgrad/check/gradcheck/narrow/stages.hpp>
#include <subgrad/check/gradcheck/op_by_op.hpp>
#include <subgrad/core/base/fail.hpp>

#include <algorithm>
#include <climits>
#include <cmath>

namespace subgrad::detail::checker {
namespace {

/// Whether a gradient on its way back from `results` is rounded to float16 or bfloat16.
bool passes_through_halves(const Tensors& results) {
  const TapeOrder tape = TapeOrder::behind(results);
  for (size_t position = 0; position < tape.size(); ++position) {
    for (const Spec& output : tape.node(position).outputs) {
      if (is_half(output.dtype)) return true;
    }
  }
  return false;
}

/// Throws `Stop` unless the gradient at `at` is linear in the upstream gradient of `outputs`. Only then do the rows of
/// the Jacobian speak for every upstream gradient.
void require_linear_backward(Subject& subject, const Evaluation& at, const std::vector<size_t>& outputs) {
  // Both signs, and sizes on either side of 1, even for a single output.
  const Reals a = subject.rng().weights(outputs.size());
  const Reals b = subject.rng().weights(outputs.size());
  const Reals mix = plus(scaled(-4.7, a), 0.6, b);
  const Row row{outputs, mix};
  double allowed = 0;
  Reals actual;
  Reals expected;
  const auto error_at = [&](double factor) {
    const Reals first = subject.gradient(at, {outputs, scaled(factor, a)});
    const Reals second = subject.gradient(at, {outputs, scaled(factor, b)});
    actual = subject.gradient(at, {outputs, scaled(factor, mix)});
    expected = plus(scaled(-4.7, first), 0.6, second);
    allowed = subject.tolerance() * (norm(first) + norm(second)) + noise_margin * subject.least_noise(at, row);
    return minus(actual, expected);
  };
  const Reals error = error_at(1);
  if (!(norm(error) > allowed)) return;
  // Where terms cancel, the error is rounding. That changes with the last digits of the upstream, and a fault does not.
  for (int repeat = 0; repeat < 16; ++repeat) {
    if (!(norm(minus(error_at(subject.rng().between(1, 1.001)), error)) < norm(error) / 100)) return;
  }
  // The last digits do not reach a half float, so its rounding repeats as a fault would.
  if (passes_through_halves(at.results))
    throw Stop{{GradVerdict::too_noisy,
                "rounding to a half float hides whether the gradient is linear in the upstream gradient"}};
  // Nor do they reach a difference of a unit or two in the last place. That rounding follows a power of two exactly,
  // and no other factor; a fault follows both or neither.
  const auto follows = [&](double factor) {
    return norm(plus(error, -1 / factor, error_at(factor))) < norm(error) / 100;
  };
  if (follows(-1024) && follows(1.0 / 1024) && !(follows(1.3) && follows(1.7))) return;
  error_at(1);  // for the figures of the report
  const size_t element = largest_at(error);
  const double scale = subject.scales()[element];
  throw Stop{
      {GradVerdict::upstream_mishandled,
       text("the gradient is not linear in the upstream gradient, which a rule may be ignoring or altering\nfor ",
            subject.input_element(element), ", a mix of two upstream gradients gives ", actual[element] / scale,
            ", the same mix of their gradients ", expected[element] / scale)}};
}

using Group = std::vector<size_t>;

/// Up to this many outputs are checked one by one.
constexpr size_t few_outputs = 8;
/// Noise that hides less than this share of the Jacobian's largest row is harmless, as in a saturated sigmoid's rows.
constexpr double harmless_blur = 1e-7;

void require_checkable(Subject& subject) {
  if (subject.size() == 0) throw Stop{{GradVerdict::nothing_to_check, "no input has a floating element"}};
  if (subject.output_count() == 0) throw Stop{{GradVerdict::nothing_to_check, "no result has a floating element"}};
  for (size_t i = 0; i < subject.size(); ++i) {
    if (std::isnan(subject.origin()[i])) throw Stop{not_finite_report(subject.input_element(i), NAN, "among")};
  }
  for (size_t i = 0; i < subject.output_count(); ++i) {
    if (std::isnan(subject.centre().values[i])) throw Stop{not_finite_report(subject.output_element(i), NAN, "at")};
  }
  // An infinity that takes no gradient is a constant, like the first element of an exclusive running maximum.
  if (const Group& infinite = subject.infinite_outputs(); !infinite.empty()) {
    const Reals gradient = subject.gradient(subject.centre(), {infinite, subject.rng().weights(infinite.size())});
    GradcheckReport report = not_finite_report(subject.output_element(infinite.front()), INFINITY, "at");
    if (infinite.size() == subject.output_count()) throw Stop{report};
    if (norm(gradient) != 0) {
      report.message +=
          "\nan infinite output has a gradient, which no difference can confirm; to check the other "
          "outputs, return where(isinf(y), 0, y)";
      throw Stop{report};
    }
  }
  for (int call = 0; call < 2; ++call)
    require_repeatable(subject.centre().results, subject.evaluate(Reals(subject.size())).results);
}

/// A pass says nothing about an input that the function does not use.
void require_inputs_used(const Subject& subject) {
  const Evaluation& centre = subject.centre();
  if (!reaches(centre.results, centre.arguments)) {
    throw Stop{
        {GradVerdict::nothing_to_check,
         "no result depends on the function's arguments; to check variables that it captures, let it take none"}};
  }
  for (const Block& block : subject.input_blocks()) {
    const size_t i = block.position;
    if (reaches(centre.results, {subject.problem().inputs[i]}) && !reaches(centre.results, {centre.arguments[i]})) {
      throw Stop{{GradVerdict::nothing_to_check, text("the function uses the captured ", subject.input_name(i),
                                                      " in place of its argument; let it take all of them, or none")}};
    }
  }
}

class Examination {
 public:
  Examination(Subject& subject, Stages stages) : subject_(subject), stages_(stages), nearby_(subject) {}

  GradcheckReport run() && {
    const std::vector<Group> groups = alike_outputs();
    for (const Group& group : groups) {
      require_linear_backward(subject_, subject_.centre(), group);
      for (size_t i = 0; i < 2; ++i) require_linear_backward(subject_, nearby_.points()[i].evaluation(), group);
    }
    // A wrong gradient nearby is the plainest fault, so all groups are sampled before any kink is looked into.
    for (const Group& group : groups) {
      const NearbyGradients found = sample(group, false);
      largest_row_ = std::max(largest_row_, found.size / std::sqrt(group.size()));
      if (found.doubt && found.doubt->verdict == GradVerdict::jump) note(*found.doubt);
    }
    for (const Group& group : groups) judge(group);
    return conclusion();
  }

 private:
  /// Many outputs are checked in random sums. Each sum takes outputs of like slope, so that none drowns the others.
  std::vector<Group> alike_outputs() {
    std::map<int, Group> by_slope;
    for (size_t output = 0; output < subject_.output_count(); ++output) {
      double change = 0;
      for (const Point& point : nearby_.points()) {
        change = std::max(change, std::abs(point.evaluation().values[output] - subject_.centre().values[output]));
      }
      const int kind = subject_.output_count() <= few_outputs ? static_cast<int>(output)
                       : change == 0                          ? INT_MIN
                                                              : std::ilogb(change) >> 2;
      by_slope[kind].push_back(output);
    }
    std::vector<Group> groups;
    const Reals& values = subject_.centre().values;
    for (auto& [kind, group] : by_slope) {
      // Halving a group then soon parts kinks of different kinds, such as the two bounds of `clamp`.
      std::stable_sort(group.begin(), group.end(), [&](size_t a, size_t b) { return values[a] < values[b]; });
      groups.push_back(std::move(group));
    }
    return groups;
  }

  /// Positive weights keep a sum of maxima convex, which the search of its hull relies on.
  NearbyGradients sample(const Group& group, bool positive) {
    if (group.size() == 1) return nearby_.sample(Row::single(group.front()));
    Reals weights = subject_.rng().weights(group.size());
    for (double& weight : weights) weight = positive ? std::abs(weight) : weight;
    return nearby_.sample({group, std::move(weights)});
  }

  void judge(const Group& group) {
    if (subject_.budget() < 0) {
      throw Stop{doubt_.value_or(GradcheckReport{
          GradVerdict::budget_spent,
          "more outputs lie at kinks than could be decided; raise the effort, or check a smaller input"})};
    }
    if (settles(group)) return;
    const auto middle = group.begin() + std::ssize(group) / 2;
    judge({group.begin(), middle});
    judge({middle, group.end()});
  }

  /// False if the group has to be split.
  bool settles(const Group& group) {
    const bool single = group.size() == 1;
    NearbyGradients found = sample(group, true);
    if (found.doubt && found.doubt->verdict == GradVerdict::unconfirmed && !single) return false;
    if (found.blur > harmless_blur * largest_row_ * std::sqrt(group.size()) && !found.doubt)
      found.doubt = noise_report(found);
    if (found.doubt) return note(*found.doubt);
    if (stages_ == Stages::nearby) return true;
    if (single) {
      if (!is_smooth(nearby_, found)) judge_kink(found);
      return true;
    }
    NearbyGradients witness = sample(group, false);
    if (witness.doubt) return false;
    if (is_smooth(nearby_, found) && is_smooth(nearby_, witness)) return true;
    if (ops_ && !ops_->find_difference(found) && !ops_->find_difference(witness)) return true;
    if (search_hull(nearby_, found, &witness).outcome != HullSearch::Outcome::inside) return false;
    verdict_ = std::max(verdict_, GradVerdict::subgradient);
    return true;
  }

  void judge_kink(NearbyGradients& found) {
    if (ops_ && !ops_->find_difference(found)) return;
    const HullSearch search = search_hull(nearby_, found);
    verdict_ = std::max(verdict_, GradVerdict::subgradient);
    if (search.outcome == HullSearch::Outcome::inside) return;

    Miss miss{found.row.outputs.front(), found.gradient, search.nearest, {}};
    for (const Piece& piece : found.pieces) miss.pieces.push_back(piece.gradient);
    GradcheckReport report = missed_hull_report(subject_, miss);
    const bool is_outside = search.outcome == HullSearch::Outcome::outside;
    const auto reject = [&] {
      const std::string output = subject_.output_element(miss.output);
      if (!is_outside) {
        throw Stop{
            {GradVerdict::budget_spent, text("more pieces meet at the kink of ", output,
                                             " than could be probed; raise the effort, or check a smaller input")}};
      }
      if (!is_steep_within(subject_, found, search.nearest)) throw Stop{report};
      note({GradVerdict::jump,
            text("the slope of ", output, " changes so close to these inputs that it is too steep to tell")});
    };
    if (stages_ == Stages::without_ops) return reject();

    if (!ops_) {
      if (const std::optional<GradcheckReport> fault = ops_.emplace(nearby_).find_faulty_op()) {
        report.verdict = fault->verdict;
        throw Stop{fault->failed() ? blamed(report, *fault) : *fault};
      }
    }
    if (const std::optional<std::string> difference = ops_->find_difference(found)) {
      // The masks of a function that jumps are bound to change.
      if (doubt_ && doubt_->verdict == GradVerdict::jump) return;
      report.verdict = GradVerdict::tape_differs;
      report.message += text("\n", *difference);
      return reject();
    }
    verdict_ = GradVerdict::right_op_by_op;
  }

  GradcheckReport noise_report(const NearbyGradients& found) const {
    return {GradVerdict::too_noisy,
            text("rounding hides the slope of ", subject_.output_element(found.row.outputs.front()), ": an error of ",
                 found.blur / found.size, " times its gradient would go unseen")};
  }

  /// The check goes on after a doubt, since another output may fail outright.
  bool note(const GradcheckReport& doubt) {
    if (!doubt_) doubt_ = doubt;
    return true;
  }

  GradcheckReport conclusion() const {
    if (doubt_) return *doubt_;
    if (stages_ == Stages::all) require_inputs_used(subject_);
    return {verdict_, verdict_ == GradVerdict::smooth ? "the gradient is the derivative"
                      : verdict_ == GradVerdict::subgradient
                          ? "at a kink, the gradient is a convex combination of the gradients that meet there"
                          : "at a kink, each op is right on its own, but the gradient of the whole is not shown to be "
                            "a subgradient, and may not be its slope"};
  }

  Subject& subject_;
  Stages stages_;
  Neighbourhood nearby_;
  std::optional<OpByOp> ops_;  // once every op has passed alone
  std::optional<GradcheckReport> doubt_;
  GradVerdict verdict_ = GradVerdict::smooth;
  double largest_row_ = 0;
};

/// `scales` are those of an earlier attempt, which would only be repeated, and become those of this one.
std::optional<GradcheckReport> attempt(const Problem& problem, Stages stages, Scaling scaling, Reals& scales) {
  try {
    Subject subject(problem, scaling);
    if (scaling != Scaling::usual && subject.scales() == scales) return std::nullopt;
    scales = subject.scales();
    require_checkable(subject);
    if (!problem.narrow) return Examination(subject, stages).run();
    GradcheckReport report = examine_narrow(subject, stages);
    if (report.passed() && stages == Stages::all) require_inputs_used(subject);
    return report;
  } catch (const Stop& stop) {
    return stop.report;
  }
}

}  // namespace

GradcheckReport examine(const Problem& problem, Stages stages) {
  Reals scales;
  GradcheckReport report = *attempt(problem, stages, Scaling::usual, scales);
  if (problem.narrow) return report;  // it has tried other units itself
  // A tiny element may need steps of its own size, to stay clear of a pole, or far larger ones, to show above noise.
  const GradVerdict verdict = report.verdict;
  const bool too_far =
      verdict == GradVerdict::not_finite || verdict == GradVerdict::jump || verdict == GradVerdict::unconfirmed;
  if (!too_far && verdict != GradVerdict::too_noisy) return report;
  const std::optional<GradcheckReport> retry =
      attempt(problem, stages, too_far ? Scaling::relative : Scaling::unit, scales);
  return retry && !retry->undecided() ? *retry : report;
}

void require_repeatable(const Tensors& first, const Tensors& second) {
  std::string difference = first.size() == second.size() ? "" : "the number of results";
  for (size_t i = 0; i < first.size() && difference.empty(); ++i) {
    if (!first[i].defined() || !second[i].defined()) continue;
    if (!compare(second[i], first[i], {.rtol = 0, .atol = 0}).matches()) difference = text("output ", i);
  }
  if (difference.empty()) return;
  throw Stop{
      {GradVerdict::not_repeatable,
       text(
           "two calls with the same inputs differ in ", difference,
           "\nif the function draws random numbers, call manual_seed inside it; the process's stream is not touched")}};
}

}  // namespace subgrad::detail::checker
