#include <subgrad/autograd/grad.hpp>
#include <subgrad/check/gradcheck/stand_in.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail::checker {
namespace {

/// The first shows in the last bit of even a noisy result. The others get inside a branch or a pole that it crossed.
constexpr double steps[] = {1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6};

bool can_be_written(const Tensor& x) {
  const Strides& strides = x.strides();
  return !body_of(x).storage->is_borrowed() &&
         (x.is_contiguous() || std::find(strides.begin(), strides.end(), 0) == strides.end());
}

/// Gives a variable other values until the end of the scope. The writes are not counted, so that graphs which saved
/// the variable stay valid.
class Moved {
 public:
  Moved(const Tensor& x, const Tensor& values) : x_(x), spare_(copy_of(x, x.dtype())), in_place_(can_be_written(x)) {
    if (!in_place_) swap_elements();
    copy_into(x_, values);
  }
  Moved(const Moved&) = delete;
  Moved& operator=(const Moved&) = delete;
  ~Moved() {
    if (in_place_) {
      copy_into(x_, spare_);
    } else {
      swap_elements();
    }
  }

 private:
  /// A caller's buffer may be read-only, and a broadcast has too few elements, so there the variable moves to the copy.
  void swap_elements() const {
    TensorBody& own = body_of(x_);
    TensorBody& spare = body_of(spare_);
    std::swap(own.storage, spare.storage);
    std::swap(own.data, spare.data);
    std::swap(own.layout, spare.layout);
  }

  Tensor x_;
  Tensor spare_;
  bool in_place_;
};

/// What the function and the recorded ops give at one point.
struct Pair {
  Reals called;
  Reals rerun;
};

/// What the steps so far have shown about one element of the results.
class Element {
 public:
  /// Takes the values a step ahead and behind. `rounding` is the most that it can explain of a gap.
  void add(const Pair (&sides)[2], size_t i, double centre, double rounding, double tolerance) {
    bool same = !differed_;
    bool close = true;
    double least_gap = INFINITY;
    for (const Pair& side : sides) {
      const double called = side.called[i];
      const double rerun = side.rerun[i];
      const double gap = called == rerun ? 0 : std::abs(called - rerun);
      const double change = std::abs(called - centre);
      same = same && gap == 0 && (std::isfinite(called) || called == centre);
      close = close && gap <= tolerance * change + rounding && rounding < 10 * tolerance * change;
      differed_ = differed_ || gap > 0;
      least_gap = std::fmin(least_gap, gap);
    }
    agrees_ = agrees_ || same || close;
    // A missing slope leaves a gap on both sides, in proportion to the step.
    const double expected = last_gap_ / 10;
    if (expected > 4 * rounding) lacks_slope_ = std::abs(least_gap - expected) < expected / 2;
    last_gap_ = std::isfinite(least_gap) ? least_gap : 0;
  }

  bool agrees() const { return agrees_; }
  bool lacks_slope() const { return !agrees_ && lacks_slope_; }

 private:
  double last_gap_ = 0;
  bool differed_ = false;
  bool agrees_ = false;
  bool lacks_slope_ = false;
};

class Comparison {
 public:
  Comparison(const Recording& recording, const Problem& problem, const Tensors& arguments, bool with_gradients)
      : recording_(recording),
        problem_(problem),
        arguments_(arguments),
        with_gradients_(with_gradients),
        rng_(problem.options.seed),
        centre_(observed(recording.results(), arguments)) {
    for (const Tensor& result : recording.results()) value_count_ += is_float(result) ? result.numel() : 0;
    for (const RecordedCall* call : recording.calls(Rerun::all)) {
      for (const Tensor& result : call->outputs) {
        if (is_float(result)) epsilon_ = std::max(epsilon_, epsilon_of(result.dtype()));
      }
    }
  }

  /// Moves one input, and says why the recorded ops cannot stand in for the function, if they cannot.
  std::optional<GradcheckReport> find_fault(size_t input) {
    const Reals origin = arguments_[input].to_vector<double>();
    Reals direction = scales_of(origin, Scaling::usual);
    const Reals weights = rng_.weights(origin.size());
    for (size_t i = 0; i < origin.size(); ++i) direction[i] *= weights[i];

    std::vector<Element> elements(centre_.size());
    for (const double step : steps) {
      const Pair sides[] = {at(input, plus(origin, step, direction)), at(input, plus(origin, -step, direction))};
      if (sides[0].called.size() != centre_.size() || sides[1].called.size() != centre_.size()) continue;
      for (size_t i = 0; i < elements.size(); ++i)
        elements[i].add(sides, i, centre_[i], 4 * epsilon_ * std::abs(centre_[i]), problem_.options.tolerance);
      if (std::ranges::all_of(elements, &Element::agrees)) return std::nullopt;
    }
    const std::string name = tensor_name("input", problem_.options.input_names, input);
    const char* const causes =
        "item() or to_vector(), variable(), a custom op that captures it, or an untracked tensor that shares its "
        "elements";
    if (std::ranges::any_of(std::span(elements).first(value_count_), &Element::lacks_slope)) {
      return GradcheckReport{GradVerdict::tape_differs,
                             text("the function has a slope for ", name,
                                  " that its recorded ops lack\nlikely cause: the graph is cut, by ", causes)};
    }
    return GradcheckReport{
        GradVerdict::unconfirmed,
        text("the recorded ops could not be shown to follow the function", with_gradients_ ? " and its gradient" : "",
             " as ", name, " moves\nit may be next to a pole or a branch in C++, or be read through ", causes)};
  }

 private:
  /// The floating results, flat, and then if asked for their gradients under one fixed upstream gradient.
  Reals observed(const Tensors& results, const Tensors& arguments) const {
    Reals values;
    Rng rng(problem_.options.seed);
    std::vector<Seed> seeds;
    for (const Tensor& y : results) {
      if (!is_float(y)) continue;
      append(values, y);
      if (with_gradients_) seeds.push_back({y, random_like(y, rng)});
    }
    if (!with_gradients_) return values;
    for (const Tensor& gradient : sweep_to(seeds, varied_among(arguments, problem_.varied), {.retain_graph = true}))
      append(values, gradient);
    return values;
  }

  Pair at(size_t input, const Reals& values) const {
    const Tensor& x = arguments_[input];
    Tensors copies = arguments_;
    Pair pair;
    {
      const Moved moved(x, tensor(values, x.shape()));
      // Any variable that shares its elements has moved with it.
      for (size_t i = 0; i < copies.size(); ++i) {
        if (problem_.varied[i] && body_of(copies[i]).storage.get() == body_of(x).storage.get())
          copies[i] = variable(copy_of(copies[i], copies[i].dtype()));
      }
      pair.called = observed(problem_.function(arguments_), arguments_);
    }
    // Only now, since a custom op would otherwise find the moved values in what it has captured.
    pair.rerun = observed(recording_.rerun(copies, Rerun::all), copies);
    pair.rerun.resize(centre_.size(), NAN);
    return pair;
  }

  const Recording& recording_;
  const Problem& problem_;
  const Tensors& arguments_;
  bool with_gradients_;
  Rng rng_;
  Reals centre_;
  /// How many of those are results, not gradients.
  size_t value_count_ = 0;
  /// That of the narrowest float on the way.
  double epsilon_ = epsilon_of(DType::float64);
};

}  // namespace

void require_stand_in(const Recording& recording, const Problem& problem, const Tensors& arguments,
                      bool with_gradients) {
  Comparison comparison(recording, problem, arguments, with_gradients);
  std::optional<GradcheckReport> doubt;
  for (size_t input = 0; input < arguments.size(); ++input) {
    if (!problem.varied[input]) continue;
    std::optional<GradcheckReport> fault = comparison.find_fault(input);
    if (fault && fault->failed()) throw Stop{std::move(*fault)};
    if (!doubt) doubt = std::move(fault);
  }
  if (doubt) throw Stop{std::move(*doubt)};
}

}  // namespace subgrad::detail::checker
