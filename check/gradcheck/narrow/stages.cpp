#include <subgrad/check/gradcheck/narrow/bounds.hpp>
#include <subgrad/check/gradcheck/narrow/explain.hpp>
#include <subgrad/check/gradcheck/narrow/probes.hpp>
#include <subgrad/check/gradcheck/narrow/stages.hpp>
#include <subgrad/core/base/fail.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail::checker {
namespace {

/// A check that could miss a larger relative error than this has shown too little to pass.
constexpr double coarsest_precision = 0.25;
/// An error as large as a trial's resolution is caught about nine times in ten. One this much larger is hardly missed.
constexpr double safety = 1.5;
/// After this many calls and gradients, at an effort of 1, no further step is tried for an input.
constexpr double search_calls = 2000;
constexpr int random_probes = 3;

/// The steps to try, as shares of a unit. The first suits most kernels; wider ones see through more noise, and shorter
/// ones cross fewer kinks and curves.
Reals steps_for(DType dtype) {
  if (dtype == DType::float32) return {0x1p-10, 0x1p-7, 0x1p-13, 0x1p-4, 0x1p-16, 0x1p-19};
  return dtype == DType::float16 ? Reals{0x1p-4, 0x1p-2, 0x1p-6} : Reals{0x1p-2, 0x1p-4, 0x1p-1};
}

/// A share as a percentage of two digits, rounded up.
std::string percent(double share) {
  const double digit = std::pow(10, std::floor(std::log10(100 * share)) - 1);
  return text(std::ceil(100 * share / digit) * digit, "%");
}

/// How well one part of the Jacobian could be checked.
struct Sight {
  std::string name;
  Resolution resolution{INFINITY, INFINITY};
  /// The change that the resolution is a share of, for a step of one unit, and the error that would be seen in it.
  double slope = 0;
  double blur = INFINITY;
  bool is_finite = false;
};

class NarrowExamination {
 public:
  NarrowExamination(Subject& subject, Stages stages)
      : subject_(subject),
        stages_(stages),
        grid_(subject),
        steps_(steps_for(grid_.dtype())),
        goal_(std::max(10 * subject.tolerance(), std::min(4 * grid_.epsilon(), 0.009))) {}

  GradcheckReport run() {
    const Surroundings surroundings(grid_);
    surroundings.require_linear_backward();
    // Ties come first, since a half float ties by chance on other paths too, where a wrong rule would look smooth.
    if (stages_ != Stages::nearby) check_ties(surroundings.kinked());
    std::vector<Sight> sights;
    for (auto& [name, part] : parts()) sights.push_back(check(std::move(name), part));
    if (std::optional<GradcheckReport> jump = surroundings.find_jump()) return *jump;
    GradcheckReport report = conclusion(sights);
    if (report.passed() && stages_ != Stages::nearby) surroundings.require_within_bounds();
    return report;
  }

 private:
  /// Each input alone, and each output alone if there are several, since one may be too small to show beside another.
  std::vector<std::pair<std::string, Part>> parts() const {
    const Range inputs{0, subject_.size()};
    const Range outputs{0, subject_.output_count()};
    std::vector<std::pair<std::string, Part>> all;
    for (const Block& block : subject_.input_blocks()) {
      if (block.range.size() > 0)
        all.emplace_back("for " + subject_.input_name(block.position), Part{block.range, outputs});
    }
    for (const Block& block : subject_.output_blocks()) {
      if (block.range.size() > 0 && block.range.size() < outputs.size()) {
        all.emplace_back("of " + tensor_name("output", subject_.problem().options.output_names, block.position),
                         Part{inputs, block.range});
      }
    }
    return all;
  }

  void require_consistent(const Trial& trial) const {
    if (trial.contradiction()) throw Stop{explain(grid_, *trial.contradiction())};
  }

  Trial tried(Probe probe) const {
    Trial trial(grid_, std::move(probe));
    require_consistent(trial);
    return trial;
  }

  void check_ties(const std::vector<bool>& kinked) {
    for (const Scaling scaling : {Scaling::usual, Scaling::relative}) {
      bool is_settled = true;
      for (Probe& probe : tie_probes(grid_, {steps_.front(), scaling}, kinked)) {
        const Trial trial = tried(std::move(probe));
        is_settled = is_settled && trial.is_finite() && !trial.is_unclear();
      }
      if (is_settled) return;
    }
  }

  /// The aligned trial that promises the finest resolution, and its reach. A constant one is taken only if all trials
  /// of its step are constant, and no other shows the slope.
  std::pair<std::optional<Trial>, Reach> sharpest(Part part) const {
    std::optional<Trial> best;
    Reach best_reach{};
    bool is_clear = true;
    const double reserve = subject_.budget() - search_calls * subject_.problem().options.effort;
    for (const double step : steps_) {
      std::optional<Trial> constant;
      bool varies = false;
      for (const auto& [scaling, heading] : courses(part)) {
        if (best && subject_.budget() < reserve) return {std::move(best), best_reach};
        Trial trial = tried(aligned_probe(grid_, part, {step, scaling}, heading));
        if (!trial.is_finite()) continue;
        is_clear = is_clear && !trial.is_unclear();
        varies = varies || !trial.is_constant();
        if (trial.is_constant()) {
          constant.emplace(std::move(trial));
        } else if (!best || trial.promise() < best->promise()) {
          best.emplace(std::move(trial));
          best_reach = {step, scaling};
          if (best->promise() <= goal_) return {std::move(best), best_reach};
        }
      }
      if (constant && !varies && is_clear && !(best && 2 * safety * best->promise() <= coarsest_precision))
        return {std::move(constant), Reach{step, Scaling::usual}};
    }
    return {std::move(best), best_reach};
  }

  /// The units and headings to try at each step, the likeliest first.
  std::vector<std::pair<Scaling, Heading>> courses(Part part) const {
    std::vector<std::pair<Scaling, Heading>> all{{Scaling::usual, Heading::uphill}, {Scaling::usual, Heading::up}};
    // Inputs that are all positive may have a pole at zero, which steps of their own size stay clear of.
    const bool is_positive = std::ranges::min(part.inputs.of(grid_.origin())) > 0;
    all.insert(is_positive ? all.begin() : all.end(),
               {{Scaling::relative, Heading::uphill}, {Scaling::relative, Heading::outward}});
    if (std::ranges::min(subject_.scales()) < 0.7)
      all.insert(all.end(), {{Scaling::unit, Heading::uphill}, {Scaling::unit, Heading::up}});
    return all;
  }

  Sight check(std::string name, Part part) const {
    Sight sight{std::move(name)};
    auto [best, reach] = sharpest(part);
    if (!best) return sight;
    sight.is_finite = true;
    best->sharpen(goal_);
    require_consistent(*best);
    bool is_clear = true;
    for (int round = 0; round < random_probes; ++round) {
      const Trial trial = tried(random_probe(grid_, part, reach));
      if (trial.is_finite() && !trial.is_unclear()) continue;
      const Trial thinned = tried(thinned_probe(grid_, part, best->probe()));
      is_clear = is_clear && !thinned.is_unclear();
    }
    if (!is_clear) return sight;
    sight.resolution = best->is_constant() ? Resolution{0, 0} : best->resolution();
    sight.blur = sight.resolution.absolute / reach.step;
    if (sight.resolution.relative > 0) sight.slope = sight.blur / sight.resolution.relative;
    return sight;
  }

  GradcheckReport conclusion(const std::vector<Sight>& sights) const {
    double steepest = 0;
    for (const Sight& sight : sights) {
      if (!sight.is_finite) {
        return {GradVerdict::not_finite,
                text("a value or the gradient ", sight.name, " is not finite within the steps that ",
                     name_of(grid_.dtype()), " needs")};
      }
      if (safety * sight.resolution.relative <= coarsest_precision) steepest = std::max(steepest, sight.slope);
    }
    double precision = std::max(subject_.tolerance(), grid_.epsilon());
    for (const Sight& sight : sights) {
      double unseen = sight.resolution.relative;
      // A gradient that is zero but for rounding, as that of a bias before a normalization is, has no size of its own.
      if (safety * unseen > coarsest_precision && sight.slope < steepest / 10) unseen = sight.blur / steepest;
      unseen *= safety;
      if (!(unseen <= coarsest_precision)) {
        return {GradVerdict::too_noisy,
                text("rounding to ", name_of(grid_.dtype()), ", or a jump nearby, hides the slope ", sight.name,
                     unseen < 10 ? text(": an error of ", percent(unseen), " would go unseen") : "")};
      }
      precision = std::max(precision, unseen);
    }
    return {.verdict = GradVerdict::right_to_precision,
            .message = text("the gradient is right as far as ", name_of(grid_.dtype()),
                            " can show: a relative error of ", percent(precision), " would have been seen"),
            .precision = precision};
  }

  Subject& subject_;
  Stages stages_;
  Grid grid_;
  Reals steps_;
  /// The relative resolution beyond which no more calls are spent.
  double goal_;
};

}  // namespace

GradcheckReport examine_narrow(Subject& subject, Stages stages) { return NarrowExamination(subject, stages).run(); }

}  // namespace subgrad::detail::checker
