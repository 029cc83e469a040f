#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/slope.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Elementwise;

Tensor add(const Operand& first, const Operand& second) {
  return on_tensors(first, second, [](const Tensor& x, const Tensor& y) {
    Op op("add", {x, y});
    return op.record(map(Elementwise::add, promote(x.dtype(), y.dtype()), {x, y}),
                     [](const Backward& b) { return fit_to(b.grad(), b.spec()); });
  });
}

Tensor sub(const Operand& first, const Operand& second) {
  return on_tensors(first, second, [](const Tensor& x, const Tensor& y) {
    Op op("sub", {x, y});
    const DType dtype = promote(x.dtype(), y.dtype());
    require_number(dtype);
    return op.record(map(Elementwise::sub, dtype, {x, y}), [](const Backward& b) {
      Tensor g = fit_to(b.grad(), b.spec());
      return b.index() == 0 ? g : -g;
    });
  });
}

Tensor mul(const Operand& first, const Operand& second) {
  return on_tensors(first, second, [](const Tensor& x, const Tensor& y) {
    Op op("mul", {x, y});
    op.keep_factors();
    return op.record(map(Elementwise::mul, promote(x.dtype(), y.dtype()), {x, y}), [](const Backward& b) {
      const Tensor& other = b.input(1 - b.index());
      return Backward::may_fuse() ? fitted_map(Elementwise::mul, b.grad().dtype(), {b.grad(), other}, b.spec())
                                  : fit_to(widened(b.grad()) * other, b.spec());
    });
  });
}

Tensor div(const Operand& first, const Operand& second) {
  const auto divide = [](const Tensor& x, const Tensor& y) {
    Op op("div", {x, y});
    op.keep_input(1);
    if (op.wants(1)) {
      op.keep_input(0);
      op.keep_result();
    }
    return op.record(
        map(Elementwise::div, floating_dtype(promote(x.dtype(), y.dtype())), {x, y}), [](const Backward& b) {
          const Tensor& g = b.grad();
          const Tensor& divisor = b.input(1);
          if (b.index() == 1)
            return divisor_gradient(input_or(b, [&] { return widened(b.result()) * divisor; }), divisor, g, b.spec());
          return Backward::may_fuse() ? fitted_map(Elementwise::div, g.dtype(), {g, divisor}, b.spec())
                                      : fit_to(widened(g) / divisor, b.spec());
        });
  };
  return on_tensors(first, second, divide, OutOfRange::widens);
}

Tensor neg(const Tensor& x) {
  Op op("neg", {x});
  require_number(x.dtype());
  return op.record(map(Elementwise::neg, x.dtype(), {x}), [](const Backward& b) { return -b.grad(); });
}

std::vector<OpRow> detail::arithmetic_rows() {
  return {
      binary_row("add", "x + y.", run_binary<add>),
      binary_row("sub", "x - y.", run_binary<sub>, Domain::real, Domain::real, DTypes::numbers),
      binary_row("mul", "x * y.", run_binary<mul>),
      giving(infer::floating,
             binary_row("div", "x / y; integers give float32.", run_binary<div>, Domain::real, Domain::nonzero)),
      unary_row("neg", "-x.", run_unary<neg>, Domain::real, DTypes::numbers),
  };
}

}  // namespace subgrad
