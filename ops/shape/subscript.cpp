#include <subgrad/core/base/fail.hpp>
#include <subgrad/ops/shape/views.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

Tensor Tensor::select(std::initializer_list<Subscript> entries) const {
  using Kind = Subscript::Kind;
  const auto count = [&](Kind kind) { return std::ranges::count(entries, kind, &Subscript::kind); };
  const int64_t named = count(Kind::index) + count(Kind::slice);
  if (named > rank()) fail<AxisError>("subscript: ", named, " indices and slices are too many for shape ", shape());
  if (count(Kind::ellipsis) > 1) fail<ValueError>("subscript: there can be only one ellipsis");

  Tensor view = *this;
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
    }
  }
  if (view.body_.get() != body_.get()) return view;
  // An op's result is untracked under NoGrad, also when the entries left nothing to do.
  return rank() == 0 ? reshape(view, {}) : slice(view, 0, std::nullopt, std::nullopt);
}

}  // namespace subgrad
