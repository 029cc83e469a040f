#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/division.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Elementwise;

namespace {

/// The rest is x - quotient * y, and the quotient is constant between its jumps.
Tensor division_gradient(Elementwise loop, const Backward& b) {
  if (loop == Elementwise::floor_divide)
    return fit_to(where(host_scalar(false, DType::boolean), b.grad(), 0), b.spec());
  if (b.index() == 0) return fit_to(b.grad(), b.spec());
  const Tensor x = cast(detach(b.input(0)), compute_dtype(b.grad().dtype()));
  const Tensor y = cast(detach(b.input(1)), x.dtype());
  // By the signs, since x / y is 0 for an infinite y, and where it underflows.
  const Tensor quotient = loop == Elementwise::fmod
                              ? where((x < 0) != (y < 0), -floor_divide(x, -y), floor_divide(x, y))
                              : floor_divide(x, y);
  // A quotient that overflows has no fraction to drop, and the upstream gradient may bring it back into range.
  const Tensor huge = isinf(quotient);
  return -fit_to(b.grad() * where(huge, x, quotient) / where(huge, y, 1), b.spec());
}

Tensor divide(const char* name, Elementwise loop, const Operand& first, const Operand& second) {
  const auto run = [=](const Tensor& x, const Tensor& y) {
    Op op(name, {x, y});
    const DType dtype = promote(x.dtype(), y.dtype());
    require_number(dtype);
    if (loop != Elementwise::floor_divide && op.wants(1)) op.keep_inputs();
    return op.record(map(loop, dtype, {x, y}), [=](const Backward& b) { return division_gradient(loop, b); });
  };
  return on_tensors(first, second, run, OutOfRange::is_refused, name);
}

OpRow division_row(const char* name, const char* summary, Run run) {
  return binary_row(name, summary, run, Domain::real, Domain::nonzero, DTypes::numbers);
}

}  // namespace

Tensor floor_divide(const Operand& x, const Operand& y) {
  return divide("floor_divide", Elementwise::floor_divide, x, y);
}
Tensor remainder(const Operand& x, const Operand& y) { return divide("remainder", Elementwise::remainder, x, y); }
Tensor fmod(const Operand& x, const Operand& y) { return divide("fmod", Elementwise::fmod, x, y); }

std::vector<OpRow> detail::division_rows() {
  return {
      division_row("floor_divide", "x / y rounded down; integers stay integers.", run_binary<floor_divide>),
      division_row("remainder", "What floor_divide leaves over; it has the sign of y.", run_binary<remainder>),
      division_row("fmod", "What a quotient rounded towards zero leaves over; it has the sign of x.", run_binary<fmod>),
  };
}

}  // namespace subgrad
