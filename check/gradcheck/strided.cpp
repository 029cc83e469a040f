#include <subgrad/autograd/engine/backward.hpp>
#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/check/gradcheck/blame.hpp>
#include <subgrad/check/gradcheck/point.hpp>
#include <subgrad/check/gradcheck/strided.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/views.hpp>

#include <algorithm>

namespace subgrad::detail::checker {
namespace {

enum class View : uint8_t {
  contiguous,
  sliced,   ///< with a gap after each row
  stepped,  ///< with a gap after each element
  flipped,
  transposed,
  broadcast,  ///< only for a tensor whose elements are all equal
};

/// The layout of `view`, and the offset of its first element in a buffer of twice as many elements as the shape has.
std::pair<Layout, int64_t> place(const Shape& shape, View view) {
  Strides strides = shape;
  int64_t stride = view == View::stepped ? 2 : view == View::flipped ? -1 : view == View::broadcast ? 0 : 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    const size_t axis = view == View::transposed ? i : shape.size() - 1 - i;
    strides[axis] = stride;
    stride *= shape[axis] + (view == View::sliced && i == 0 ? 1 : 0);
  }
  return {Layout(shape, strides), view == View::flipped ? numel(shape) - 1 : 0};
}

/// A copy of `x` as `view`. The rest of its buffer holds zeros or, for a floating input, other numbers that are as
/// likely to be in the op's domain.
Tensor copy_as(const Tensor& x, View view, bool is_input) {
  if (view == View::contiguous || x.numel() < 2) return copy_of(x, x.dtype());
  const Tensor buffer = filled({2, x.numel()}, 0, x.dtype(), x.device());
  if (is_input && is_float(x)) copy_into(buffer, reshape(x * 0.71 + 0.23, {x.numel()}));
  const auto [layout, offset] = place(x.shape(), view);
  Tensor copy = view_of(buffer, layout, offset);
  const Layout stored = layout.without_repeats();
  copy_into(view_of(copy, stored), view_of(x, Layout(stored.shape(), x.strides())));
  return copy;
}

/// The identity, with its result laid out as `forward` and its gradient as `backward`.
Tensor laid_out(const Tensor& x, View forward, View backward, bool is_input) {
  Op op("laid_out", {x});
  return op.record(copy_as(x, forward, is_input),
                   [backward](const Backward& b) { return laid_out(b.grad(), backward, View::contiguous, false); });
}

struct Trial {
  View inputs;
  View upstream;
  const char* words;
};

// Gaps come first: a rule that heeds only some strides fails there, before a transpose can lead it out of the buffer.
constexpr Trial trials[] = {
    {View::contiguous, View::sliced, "the upstream gradient is a slice"},
    {View::contiguous, View::stepped, "the upstream gradient is a slice with a step"},
    {View::contiguous, View::flipped, "the upstream gradient is flipped"},
    {View::contiguous, View::transposed, "the upstream gradient is transposed"},
    {View::contiguous, View::broadcast, "the output is summed, so that the upstream gradient is broadcast"},
    {View::sliced, View::contiguous, "the inputs are slices"},
    {View::stepped, View::contiguous, "the inputs are slices with a step"},
    {View::flipped, View::contiguous, "the inputs are flipped"},
    {View::transposed, View::contiguous, "the inputs are transposed"},
};

class StrideCheck {
 public:
  /// `any_strides` says which inputs may have them.
  StrideCheck(Problem problem, std::vector<bool> any_strides)
      : problem_(std::move(problem)), any_strides_(std::move(any_strides)) {}

  std::optional<GradcheckReport> run() const {
    for (const Trial& trial : trials) {
      try {
        if (std::optional<GradcheckReport> fault = find_fault(trial)) return fault;
      } catch (const std::exception&) {
        continue;  // an op that refuses a layout gives no wrong gradient for it
      } catch (const Stop&) {
        continue;
      }
    }
    return std::nullopt;
  }

 private:
  /// The problem under `trial`. Unless `strided`, it is the same function on contiguous tensors.
  Problem under(const Trial& trial, bool strided) const {
    const View inputs = strided ? trial.inputs : View::contiguous;
    const View upstream = strided ? trial.upstream : View::contiguous;
    Problem changed = problem_;
    changed.function = [this, inputs, upstream, sums = trial.upstream == View::broadcast](Tensors arguments) {
      for (size_t i = 0; i < arguments.size(); ++i) {
        if (!arguments[i].defined()) continue;
        arguments[i] = laid_out(arguments[i], any_strides_[i] ? inputs : View::contiguous, View::contiguous, true);
      }
      Tensors results = problem_.function(arguments);
      for (Tensor& y : results) {
        if (!is_float(y)) continue;
        y = laid_out(y, View::contiguous, upstream, false);
        if (sums) y = sum(y);
      }
      return results;
    };
    changed.function = accepting_float64(changed);
    return changed;
  }

  std::optional<GradcheckReport> find_fault(const Trial& trial) const {
    const Problem contiguous = under(trial, false);
    const Problem strided = under(trial, true);
    if (gradients_agree(contiguous, strided)) return std::nullopt;
    // Another order of summing can also change a gradient, by breaking a tie or in a steep function. Differences tell.
    GradcheckReport report = examine(strided, Stages::nearby);
    if (!report.failed()) return std::nullopt;
    if (GradcheckReport anyway = examine(contiguous, Stages::nearby); anyway.failed()) return anyway;
    const size_t facts = report.message.find('\n');
    report.message = text("the gradient is wrong when ", trial.words,
                          report.message.substr(facts, report.message.find("\nlikely cause") - facts),
                          "\nlikely cause: strides are ignored, as by reading data<T>() as if it were contiguous");
    report.verdict = GradVerdict::wrong_gradient;
    if (report.mismatch) report.mismatch->cause = GradCause::strides_ignored;
    return report;
  }

  /// At a point nearby, since at the inputs themselves the gradient may be zero whatever is read.
  static bool gradients_agree(const Problem& contiguous, const Problem& strided) {
    Subject subject(contiguous, Scaling::usual);
    // A narrow kernel needs a point further out, and another order of summing changes more of its digits.
    const double rounding = contiguous.narrow ? 4 * epsilon_of(contiguous.narrow->dtype) : 0;
    const Reals offset = scaled(std::max(near_level.radius, rounding), subject.rng().spread(subject.size()));
    const Row row = random_row(subject);
    const Reals expected = subject.gradient(subject.evaluate(offset), row);
    const Reals error = minus(subject.gradient(subject.evaluate(strided.function, offset), row), expected);
    return std::ranges::all_of(subject.input_blocks(), [&](const Block& block) {
      return norm(block.range.of(error)) <= std::max(least_tolerance, rounding) * norm(block.range.of(expected));
    });
  }

  Problem problem_;
  std::vector<bool> any_strides_;
};

}  // namespace

std::optional<GradcheckReport> find_stride_fault(const Problem& problem) {
  if (!problem.options.try_strides) return std::nullopt;
  return StrideCheck(problem, std::vector<bool>(problem.inputs.size(), true)).run();
}

std::optional<GradcheckReport> find_stride_fault_in_custom_ops(const Problem& problem, const Tensors& arguments) {
  if (!problem.options.try_strides) return std::nullopt;
  const Recording recording(problem.function, arguments);
  const RecordedCalls calls = recording.calls(Rerun::tracked);
  for (const RecordedCall* call : calls) {
    if (!call->rerun) continue;
    // An op may rely on the layout of a constant, and of what its caller has made contiguous for it.
    std::vector<bool> any_strides;
    for (const Tensor& x : call->inputs) any_strides.push_back(recording.may_be_strided(x));
    std::optional<GradcheckReport> fault = StrideCheck(problem_of(*call, problem), std::move(any_strides)).run();
    if (!fault) continue;
    fault->op = call->name;
    fault->message += text("\n", blame_line(*call, calls));
    return fault;
  }
  return std::nullopt;
}

}  // namespace subgrad::detail::checker
