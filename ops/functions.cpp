#include <subgrad/core/kernels/functions.hpp>
#include <subgrad/ops/arithmetic.hpp>
#include <subgrad/ops/elementwise.hpp>
#include <subgrad/ops/functions.hpp>
#include <subgrad/ops/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Function;

Tensor exp(const Tensor& x) {
  Op op("exp", {x});
  op.keep_result();
  return op.record(map(Function::exp, floating_dtype(x.dtype()), {x}),
                   [](const Backward& b) { return b.grad() * b.result(); });
}

Tensor log(const Tensor& x) {
  Op op("log", {x});
  op.keep_input();
  return op.record(map(Function::log, floating_dtype(x.dtype()), {x}),
                   [](const Backward& b) { return b.grad() / b.input(); });
}

std::vector<OpRow> detail::function_rows() {
  return {
      unary_row("exp", "e to the power of x.", run_unary<exp>),
      unary_row("log", "The natural logarithm.", run_unary<log>, Domain::positive),
  };
}

}  // namespace subgrad
