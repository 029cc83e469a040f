#include <subgrad/check/gradcheck/diagnosis.hpp>
#include <subgrad/core/base/fail.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace subgrad::detail::checker {
namespace {

/// How closely a cause must explain the slopes.
constexpr double fit = 2e-3;

/// The c for which `actual` is c times `expected`, if there is one.
std::optional<double> factor_between(RealSpan actual, RealSpan expected) {
  const double size = norm(expected);
  if (!(size > 0)) return std::nullopt;
  const double factor = dot(actual, scaled(1 / size, expected)) / size;
  return norm(plus(actual, -factor, expected)) <= fit * norm(actual) ? std::optional(factor) : std::nullopt;
}

/// The gradient for one input, in the user's units.
Reals unscaled(const Subject& subject, RealSpan gradient, Range range) {
  Reals values(range.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = gradient[range.begin + i] / subject.scales()[range.begin + i];
  return values;
}

/// `values`, of `shape`, reversed along the axis that is `from_end` from the last; along all if there is no such axis.
Reals reversed(const Reals& values, const Shape& shape, size_t from_end) {
  if (from_end >= shape.size()) return {values.rbegin(), values.rend()};
  const size_t length = shape[shape.size() - 1 - from_end];
  const size_t stride = std::accumulate(shape.end() - from_end, shape.end(), size_t{1}, std::multiplies<>());
  Reals result(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t place = i / stride % length;
    result[i - place * stride + (length - 1 - place) * stride] = values[i];
  }
  return result;
}

/// The part of the Jacobian between one input and one output, known through its slopes along a few random directions
/// under random upstream gradients. A cause is a change to the backward pass that makes it give those slopes.
class Evidence {
 public:
  Evidence(Subject& subject, Point& point, const Block& input, const Block& output, double step)
      : subject_(subject), point_(point), input_(input), output_(output) {
    for (int trial = 0; trial < 6; ++trial) {
      Row& row =
          rows_.emplace_back(Row{std::vector<size_t>(output.range.size()), subject.rng().weights(output.range.size())});
      std::iota(row.outputs.begin(), row.outputs.end(), output.range.begin);
      Reals direction(subject.size());
      Reals& move = moves_.emplace_back(subject.rng().weights(input.range.size()));
      for (size_t i = 0; i < move.size(); ++i) {
        direction[input.range.begin + i] = move[i];
        move[i] *= subject.scales()[input.range.begin + i];
      }
      slopes_.push_back(point.slope_along(row, direction, step));
    }
  }

  Cause cause() {
    if (const std::optional<double> factor = factor_between(claims(false, false, 0), slopes_))
      return cause_of_factor(*factor);
    for (size_t axis = 0; axis <= input_.shape.size(); ++axis) {
      // Reversing both turns a scan into the one that runs the other way.
      for (const auto& [upstream, gradient] : {std::pair(false, true), std::pair(true, false), std::pair(true, true)}) {
        if (norm(minus(claims(upstream, gradient, axis), slopes_)) < fit * norm(slopes_)) {
          return {GradCause::order_reversed, "the order is reversed: a flip is missing, or a scan runs the wrong way"};
        }
      }
    }
    return {};
  }

 private:
  /// The slopes that the backward pass claims, with the upstream gradient or its own reversed along an axis.
  Reals claims(bool reverse_upstream, bool reverse_gradient, size_t axis) {
    Reals claimed;
    for (size_t trial = 0; trial < rows_.size(); ++trial) {
      Row row = rows_[trial];
      if (reverse_upstream) row.weights = reversed(row.weights, output_.shape, axis);
      const Reals gradient = unscaled(subject_, point_.gradient(row), input_.range);
      claimed.push_back(dot(reverse_gradient ? reversed(gradient, input_.shape, axis) : gradient, moves_[trial]));
    }
    return claimed;
  }

  Subject& subject_;
  Point& point_;
  const Block& input_;
  const Block& output_;
  std::vector<Row> rows_;
  std::vector<Reals> moves_;
  Reals slopes_;
};

/// The pieces of a maximum all give the same total, so a subgradient must give it too.
Cause cause_at_kink(const Subject& subject, const Miss& miss) {
  const auto total_of = [&](const Reals& gradient) {
    const Reals values = unscaled(subject, gradient, {0, gradient.size()});
    return std::accumulate(values.begin(), values.end(), 0.0);
  };
  const double total = total_of(miss.nearest);
  const auto has_that_total = [&](const Reals& piece) {
    return std::abs(total_of(piece) - total) < fit * std::abs(total);
  };
  if (!std::all_of(miss.pieces.begin(), miss.pieces.end(), has_that_total)) return {};
  const double factor = total_of(miss.gradient) / total;
  if (factor == 0 && norm(miss.gradient) > 0) return {};
  Cause cause = cause_of_factor(factor);
  const auto is_another = [&](const Reals& piece) { return norm(minus(piece, miss.nearest)) > fit * norm(piece); };
  const bool is_tie = std::any_of(miss.pieces.begin(), miss.pieces.end(), is_another);
  if (is_tie && factor > 2 - fit && std::abs(factor - std::round(factor)) < fit * factor) cause.words += as_if_ties_all;
  return cause;
}

}  // namespace

Cause cause_of_factor(double factor) {
  if (factor == 0)
    return {GradCause::graph_cut, "the graph is cut, by detach, NoGrad, item() or a rule that gives nothing"};
  if (std::abs(factor + 1) < fit) return {GradCause::sign_flipped, "the sign is flipped"};
  if (!(std::abs(factor - 1) > fit)) return {};
  // Rounded, since its last digits are noise.
  const double digit = std::pow(10, std::floor(std::log10(std::abs(factor))) - 3);
  return {GradCause::constant_factor, text("a constant factor of ", std::round(factor / digit) * digit)};
}

Cause likely_cause(Subject& subject, Point& point, const Block& input, const Block& output, double step) {
  return Evidence(subject, point, input, output, step).cause();
}

GradcheckReport report_of(const Subject& subject, GradVerdict verdict, const Entry& entry, const char* source,
                          const Cause& cause) {
  const char* const headline =
      verdict == GradVerdict::wrong_gradient
          ? "the gradient is wrong next to these inputs, where the function is smooth"
          : "the gradient is right nearby, but at these inputs it is no convex combination of those gradients";
  const Block& input = subject.input_block(entry.element);
  const Block& output = subject.output_block(entry.output);
  const double scale = subject.scales()[entry.element];
  // Adding 0 turns -0 into 0.
  const GradMismatch mismatch{input.position,
                              input.index_of(entry.element),
                              output.position,
                              output.index_of(entry.output),
                              entry.actual / scale + 0.0,
                              entry.expected / scale + 0.0,
                              cause.kind};
  return {.verdict = verdict,
          .message = text(headline, "\nthe derivative of ", subject.output_element(entry.output), " for ",
                          subject.input_element(entry.element), ", which is ", subject.origin()[entry.element],
                          ":\nbackward gives ", mismatch.actual, ", ", source, " ", mismatch.expected,
                          cause.words.empty() ? "" : "\nlikely cause: ", cause.words),
          .mismatch = mismatch};
}

GradcheckReport wrong_gradient_report(Subject& subject, Point& point, const Row& row, Range range, double step) {
  const auto error_of = [&](const Row& part, const Reals& gradient, Range moved) {
    return dot(moved.of(gradient), moved.of(point.line())) - point.slopes(part, moved, step).central();
  };
  const size_t output = row.outputs[worst_in({0, row.outputs.size()}, [&](Range outputs) {
    const Row part = row.part(outputs);
    return error_of(part, point.gradient(part), range);
  })];
  const Row single = Row::single(output);
  const Reals gradient = point.gradient(single);
  const size_t element = worst_in(range, [&](Range moved) { return error_of(single, gradient, moved); });
  const double expected = point.slopes(single, {element, element + 1}, step).central() / point.line()[element];

  const Cause cause = likely_cause(subject, point, subject.input_block(element), subject.output_block(output), step);
  return report_of(subject, GradVerdict::wrong_gradient, {output, element, gradient[element], expected},
                   "differences give", cause);
}

GradcheckReport missed_hull_report(const Subject& subject, const Miss& miss) {
  const size_t element = largest_at(minus(miss.gradient, miss.nearest));
  return report_of(subject, GradVerdict::not_a_subgradient,
                   {miss.output, element, miss.gradient[element], miss.nearest[element]},
                   "the nearest combination found has", cause_at_kink(subject, miss));
}

}  // namespace subgrad::detail::checker
