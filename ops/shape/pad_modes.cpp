#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/ops/index/resample.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/pad_modes.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

namespace {

/// The element of an axis of `size` that stands for `place`, which may lie outside it.
int64_t folded(PadMode mode, int64_t place, int64_t size) {
  if (place >= 0 && place < size) return place;
  if (mode == PadMode::replicate) return std::clamp<int64_t>(place, 0, size - 1);
  const int64_t period = mode == PadMode::circular ? size : std::max<int64_t>(2 * size - 2, 1);
  const int64_t phase = (place % period + period) % period;
  return phase < size ? phase : period - phase;
}

MaybeShape padded_shape(const PartialCall& call) {
  const MaybeShape before = call.sizes_in("before");
  const MaybeShape after = call.sizes_in("after");
  Shape shape = call.x();
  if (!before || !after || before->size() != after->size() || before->size() > shape.size())
    return infer::any_sizes(call.rank());
  for (size_t i = 0, axis = shape.size() - before->size(); i < before->size(); ++i, ++axis)
    shape[axis] = infer::plus(shape[axis], infer::plus((*before)[i], (*after)[i]));
  return shape;
}

}  // namespace

Tensor pad_with(const Tensor& x, const Ints& before, const Ints& after, PadMode mode) {
  ComposedOp op("pad_with", {x}, {{"before", before}, {"after", after}, {"mode", mode}});
  const Shape& shape = x.shape();
  if (before.size() != after.size() || before.size() > shape.size()) {
    fail<ShapeError>("before ", before, " and after ", after, " must have widths for the same last axes of shape ",
                     shape);
  }
  const Ints unpadded = Ints::filled(shape.size() - before.size(), 0);
  if (mode == PadMode::zeros) return op.result(pad(x, infer::joined(unpadded, before), infer::joined(unpadded, after)));
  std::vector<AxisPicks> picks;
  for (size_t i = 0, axis = unpadded.size(); i < before.size(); ++i, ++axis) {
    if (before[i] < 0 || after[i] < 0)
      fail<ValueError>("the widths ", before, " and ", after, " cannot be negative; crop with slice");
    if (before[i] == 0 && after[i] == 0) continue;
    if (shape[axis] == 0) fail<ShapeError>("axis ", axis, " of shape ", shape, " has no element to pad with");
    const int64_t padded = infer::plus(shape[axis], infer::plus(before[i], after[i]));
    if (padded < 0 || padded == INT64_MAX) fail<ShapeError>("the widths ", before, " and ", after, " overflow a size");
    picks.push_back({axis, padded, [mode, first = before[i], size = shape[axis]](int64_t position) {
                       return folded(mode, position - first, size);
                     }});
  }
  return op.result(pick("pad_with", x, picks));
}

std::vector<OpRow> detail::pad_mode_rows() {
  const auto sample = [](const Shape& shape, const Ints& before, const Ints& after, PadMode mode) {
    return Sample{{shape}, {{"before", before}, {"after", after}, {"mode", mode}}};
  };
  return {
      {.name = "pad_with",
       .summary = "Adds a border to the last axes that reflects, repeats or wraps their elements.",
       .inputs = {{"x"}},
       .attrs = {required_attr("before", Kind::integers), required_attr("after", Kind::integers),
                 choice_attr("mode", PadMode::reflect, PadMode::circular)},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {pad_with(x[0], a.integers("before"), a.integers("after"), choice_of<PadMode>(a, "mode"))};
       },
       .samples = {sample({2, 3, 4}, {1, 2}, {2, 0}, PadMode::reflect), sample({2, 3}, {4}, {1}, PadMode::replicate),
                   sample({1, 2, 3, 2}, {0, 1}, {2, 2}, PadMode::circular), sample({2, 3}, {1}, {2}, PadMode::zeros)},
       .result = {padded_shape}},
  };
}

}  // namespace subgrad
