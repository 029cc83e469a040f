#include <subgrad/core/kernels/arithmetic.hpp>
#include <subgrad/ops/activations.hpp>
#include <subgrad/ops/elementwise.hpp>
#include <subgrad/ops/logic.hpp>
#include <subgrad/ops/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Arithmetic;

Tensor relu(const Tensor& x) {
  Op op("relu", {x});
  op.keep_result();
  const Tensor zero = parameter(0, x.dtype());
  return op.record(map(Arithmetic::maximum, x.dtype(), {x, zero}), [](const Backward& b) {
    const Tensor y = b.result();
    return Backward::may_fuse() ? map(Arithmetic::pass_positive, y.dtype(), {y, b.grad()}) : where(y <= 0, 0, b.grad());
  });
}

std::vector<OpRow> detail::activation_rows() {
  return {
      unary_row("relu", "max(x, 0); the slope at 0 is 0.", run_unary<relu>),
  };
}

}  // namespace subgrad
