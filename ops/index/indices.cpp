#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/index/indices.hpp>

#include <algorithm>

namespace subgrad::detail {
Tensor as_int64(const Tensor& indices, const char* what) {
  if (!is_integer(indices.dtype())) fail<DTypeError>("the ", what, " must be integers, not ", indices.dtype());
  if (indices.dtype() == DType::int64) return indices;
  const Tensor wide = copy_of(view_of(indices, layout_of(indices).without_repeats()), DType::int64);
  return view_of(wide, layout_of(wide).broadcast(indices.shape()));
}

void check_range(const Tensor& x, const kernels::CheckRange& check) {
  launch(check, {}, {view_of(x, layout_of(x).without_repeats())});
}

}  // namespace subgrad::detail
