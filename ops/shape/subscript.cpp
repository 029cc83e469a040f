#include <subgrad/core/base/fail.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/index/select.hpp>
#include <subgrad/ops/shape/views.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

namespace {

/// How many axes of the tensor an entry stands for.
int64_t axes_named_by(const Subscript& entry) {
  if (entry.kind == Subscript::Kind::tensor) return entry.tensor->dtype() == DType::boolean ? entry.tensor->rank() : 1;
  return entry.kind == Subscript::Kind::index || entry.kind == Subscript::Kind::slice ? 1 : 0;
}

/// The entries that are tensors. They come into play once the others have made their view.
struct Lookup {
  std::vector<Tensor> indices;
  /// The axis of the view at which the first stands, and all the axes that they stand for.
  int64_t first = 0;
  Ints axes;

  void add(const Subscript& entry, int64_t axis) {
    if (indices.empty()) first = axis;
    indices.push_back(*entry.tensor);
    for (int64_t i = 0; i < axes_named_by(entry); ++i) axes.push_back(axis + i);
  }

  Tensor from(const Tensor& view) const {
    const ErrorName name("subscript");
    if (indices.size() == 1)
      return indices[0].dtype() == DType::boolean ? compress(view, indices[0], first) : take(view, indices[0], first);
    if (axes.empty() || axes.back() - axes.front() + 1 == std::ssize(axes))
      return take_at(view, without_masks(indices, view.shape(), first), first);
    // As in NumPy, indices that do not stand side by side give the first axes of the result.
    Ints order = axes;
    for (int64_t axis = 0; axis < view.rank(); ++axis) {
      if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
    }
    const Tensor moved = permute(view, order);
    return take_at(moved, without_masks(indices, moved.shape(), 0));
  }
};

}  // namespace

Tensor Tensor::select(std::initializer_list<Subscript> entries) const {
  using Kind = Subscript::Kind;
  const auto count = [&](Kind kind) { return std::ranges::count(entries, kind, &Subscript::kind); };
  int64_t named = 0;
  for (const Subscript& entry : entries) named += axes_named_by(entry);
  if (named > rank()) fail<AxisError>("subscript: ", named, " indices and slices are too many for shape ", shape());
  if (count(Kind::ellipsis) > 1) fail<ValueError>("subscript: there can be only one ellipsis");

  Tensor view = *this;
  Lookup lookup;
  int64_t axis = 0;   // of this tensor
  int64_t added = 0;  // how many more axes the view has before that one
  for (const Subscript& entry : entries) {
    switch (entry.kind) {
      case Kind::index: {
        const int64_t length = size(axis);
        if (entry.index < -length || entry.index >= length) {
          fail<ValueError>("subscript: index ", entry.index, " is out of range for axis ", axis, " of shape ", shape());
        }
        // A negative index stays one, so that in a trace it counts from the end of whatever is fed.
        const std::optional<int64_t> stop = entry.index == -1 ? std::nullopt : std::optional(entry.index + 1);
        view = squeeze(slice(view, axis + added, entry.index, stop), axis + added);
        ++axis;
        --added;
        break;
      }
      case Kind::slice:
        if (entry.slice.start || entry.slice.stop || entry.slice.step != 1) {
          view = slice(view, axis + added, entry.slice.start, entry.slice.stop, entry.slice.step);
        }
        ++axis;
        break;
      case Kind::new_axis:
        view = unsqueeze(view, axis + added);
        ++added;
        break;
      case Kind::ellipsis:
        axis += rank() - named;
        break;
      case Kind::tensor:
        lookup.add(entry, axis + added);
        axis += axes_named_by(entry);
        break;
    }
  }
  if (!lookup.indices.empty()) return lookup.from(view);
  if (view.body_.get() != body_.get()) return view;
  // An op's result is untracked under NoGrad, also when the entries left nothing to do.
  return rank() == 0 ? reshape(view, {}) : slice(view, 0, std::nullopt, std::nullopt);
}

}  // namespace subgrad
