#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/elementwise/power.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/nn/ctc.hpp>
#include <subgrad/ops/nn/loss_parts.hpp>
#include <subgrad/ops/random/random.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/views.hpp>

#include <algorithm>
#include <cmath>

// An alignment passes through a blank before each label, the label, and a last blank. The forward recursion keeps the
// log-probability of being in each of those states. It is written in ops, so the tape is its backward recursion. It
// runs in float64, since the gradient depends on small differences between logarithms that grow with each frame.

namespace subgrad {

using namespace detail;

namespace {

constexpr double never = -HUGE_VAL;

Tensor checked_integers(const Tensor& x, const char* name) {
  if (!is_integer(x.dtype())) fail<DTypeError>("the ", name, " must be integers, not ", x.dtype());
  return cast(x, DType::int64);
}

/// As a column [N, 1].
Tensor checked_lengths(const Tensor& lengths, const char* name, int64_t batch, int64_t longest) {
  if (lengths.shape() != Shape{batch})
    fail<ShapeError>("the ", name, " must have shape [", batch, "], not ", lengths.shape());
  const Tensor wide = checked_integers(lengths, name);
  const auto refuse = [](Scalar length, Details known) {
    fail<ValueError>("a length of ", length, " is not from 0 to ", known[0]);
  };
  check_range(wide, {0, longest, refuse, {&longest, 1}});
  return unsqueeze(wide, 1);
}

/// The labels that count, and the blank in place of the others.
Tensor checked_targets(const Tensor& targets, const Tensor& lengths, int64_t classes, int64_t blank) {
  const Tensor counts = arange(targets.size(1)) < lengths;
  Tensor labels = where(counts, checked_integers(targets, "targets"), blank);
  const auto refuse = [](Scalar label, Details known) {
    fail<ValueError>("label ", label, " is out of range for ", known[0], " classes");
  };
  check_range(labels, {0, classes - 1, refuse, {&classes, 1}});
  const auto refuse_blank = [](Scalar /*found*/, Details known) {
    fail<ValueError>("a target holds the blank, ", known[0]);
  };
  check_range(cast(logical_and(counts, labels == blank), DType::int64), {0, 0, refuse_blank, {&blank, 1}});
  return labels;
}

/// Each row moved one place on, with `first` in front.
Tensor after(Scalar first, const Tensor& rows) { return pad(rows, {0, 1}, {0, 0}, {first}); }

Tensor draw_targets(const PartialCall& call, const Shape& shape) {
  const Tensor others = draw_indices(shape, size_if_any(call, 2) - 1);
  return others + (others >= call.attrs.optional_integer("blank").value_or(0));
}

Tensor draw_input_lengths(const PartialCall& call, const Shape& shape) {
  const int64_t frames = size_if_any(call, 0);
  return frames - draw_indices(shape, std::min<int64_t>(frames, 2));
}

Tensor draw_target_lengths(const PartialCall& call, const Shape& shape) {
  return draw_indices(shape, call.inputs[1] && call.rank(1) == 2 ? call.size(1, 1) + 1 : 1);
}

}  // namespace

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options) {
  if (autocast_widens({log_probs}))
    return ctc_loss(as_float32(log_probs), targets, input_lengths, target_lengths, options);
  ComposedOp op("ctc_loss", {log_probs, targets, input_lengths, target_lengths},
                {{"blank", options.blank}, {"reduction", options.reduction}, {"zero_infinity", options.zero_infinity}});
  require_floating(log_probs, "the log-probabilities");
  if (log_probs.rank() != 3 || targets.rank() != 2 || targets.size(0) != log_probs.size(1)) {
    fail<ShapeError>("the log-probabilities must be [T, N, C] and the targets [N, S], not ", log_probs.shape(), " and ",
                     targets.shape());
  }
  const int64_t frames = log_probs.size(0);
  const int64_t classes = log_probs.size(2);
  const int64_t longest = targets.size(1);
  if (options.blank < 0 || options.blank >= classes)
    fail<ValueError>("the blank ", options.blank, " is out of range for ", classes, " classes");
  const Tensor frame_counts = checked_lengths(input_lengths, "input lengths", targets.size(0), frames);
  const Tensor label_counts = checked_lengths(target_lengths, "target lengths", targets.size(0), longest);
  const Tensor labels = checked_targets(targets, label_counts, classes, options.blank);
  // A label may follow the one before with no blank between them, unless they are equal.
  const Tensor may_skip = labels != slice(after(options.blank, labels), 1, 0, longest);

  const Tensor is_live = unsqueeze(unsqueeze(arange(frames), 1), 1) < frame_counts;
  // Past its end, a sequence stays in its last blank with certainty.
  const Tensor wide = cast(log_probs, compute_dtype(log_probs.dtype()));
  const Tensor of_labels = where(is_live, take_along_axis(wide, unsqueeze(labels, 0), 2), never);
  const Tensor of_blanks = where(is_live, slice(wide, 2, options.blank, options.blank + 1), 0);
  const Ints single = Ints::filled(static_cast<size_t>(targets.size(0) > 0 ? frames : 0), 1);
  const auto by_frame = [&](const Tensor& all) {
    return single.empty() ? std::vector<Tensor>() : split(cast(all, DType::float64), single, 0);
  };
  const std::vector<Tensor> label_steps = by_frame(of_labels);
  const std::vector<Tensor> blank_steps = by_frame(of_blanks);

  // Entry s of these is the blank that follows s labels, and the last of those labels.
  Tensor in_blank = after(0, full_like(labels, never, DType::float64));
  Tensor in_label = full_like(in_blank, never);
  for (size_t frame = 0; frame < single.size(); ++frame) {
    const Tensor done = logaddexp(in_blank, in_label);
    const Tensor finished = slice(done, 1, 0, longest);
    const Tensor arriving = where(may_skip, finished, slice(in_blank, 1, 0, longest));
    const Tensor reached = logaddexp(slice(in_label, 1, 1), arriving);
    in_label = after(never, reached + squeeze(label_steps[frame], 0));
    in_blank = done + squeeze(blank_steps[frame], 0);
  }
  Tensor losses = -take_along_axis(logaddexp(in_blank, in_label), label_counts, 1);
  // With no frame to read, the result must still depend on its input.
  if (single.empty()) losses = losses + sum(of_blanks, 0);
  if (options.zero_infinity) losses = where(losses == HUGE_VAL, 0, losses);
  if (options.reduction == Reduction::mean) losses = losses / clamp(label_counts, {.min = 1});
  return op.result(cast(reduced_losses(squeeze(losses, 1), options.reduction), log_probs.dtype()));
}

std::vector<OpRow> detail::ctc_rows() {
  return {
      {.name = "ctc_loss",
       .summary = "Minus the log-probability, over all alignments, that frames spell their target.",
       .inputs = {{"log_probs"},
                  index_input("targets", draw_targets),
                  index_input("input_lengths", draw_input_lengths),
                  index_input("target_lengths", draw_target_lengths)},
       .attrs = {attr("blank", 0), reduction_attr(), attr("zero_infinity", false)},
       .dtypes = DTypes::floats,
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {ctc_loss(x[0], x[1], x[2], x[3], {a.integer("blank"), reduction_of(a), a.flag("zero_infinity")})};
       },
       .samples = {{{{4, 2, 3}, {2, 2}, Shape{2}, Shape{2}}},
                   {{{4, 1, 3}, {1, 2}, Shape{1}, Shape{1}},
                    {{"blank", 2}, {"reduction", Reduction::none}, {"zero_infinity", true}}}},
       .result = {[](const PartialCall& c) -> MaybeShape { return is_reduced(c) ? Shape{} : Shape{c.size(0, 1)}; }}},
  };
}

}  // namespace subgrad
