#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/index/indices.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

/// The elements of `x` that are really stored: its broadcast axes cut to size 1.
Tensor without_repeats(const Tensor& x) {
  Shape shape = x.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (x.strides()[axis] == 0) shape[axis] = std::min<int64_t>(shape[axis], 1);
  }
  return view_of(x, {std::move(shape), x.strides()});
}

}  // namespace

Tensor as_int64(const Tensor& indices, const char* what) {
  if (!is_integer(indices.dtype())) fail<DTypeError>("the ", what, " must be integers, not ", indices.dtype());
  if (indices.dtype() == DType::int64) return indices;
  const Tensor wide = copy_of(without_repeats(indices), DType::int64);
  return view_of(wide, layout_of(wide).broadcast(indices.shape()));
}

std::optional<int64_t> index_outside(const Tensor& indices, int64_t low, int64_t high) {
  const Tensor stored = dense(without_repeats(indices), DType::int64);
  spend_work(stored.numel());
  const std::span values(stored.data<int64_t>(), static_cast<size_t>(stored.numel()));
  const auto found = std::ranges::find_if(values, [&](int64_t index) { return index < low || index > high; });
  return found != values.end() ? std::optional(*found) : std::nullopt;
}

}  // namespace subgrad::detail
