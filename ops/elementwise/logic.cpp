#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <limits>

namespace subgrad {

using namespace detail;
using kernels::Elementwise;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Beside a half tensor a number is rounded as the elements were, so that `full(shape, 0.1, float16) == 0.1` holds.
Operand rounded_like(const Operand& operand, const Operand& other) {
  if (operand.tensor() != nullptr || other.tensor() == nullptr || !is_floating(other.tensor()->dtype())) return operand;
  return visit_dtype(other.tensor()->dtype(), [&]<class T>(T) { return Scalar(operand.number().as<T>()); });
}

/// `swapped` turns less into greater.
Tensor compare(const char* name, Elementwise loop, const Operand& first, const Operand& second, bool swapped = false) {
  const auto run = [&](const Tensor& x, const Tensor& y) {
    Op op(name, {x, y});
    const kernels::Map kernel{loop, compute_dtype(promote(x.dtype(), y.dtype()))};
    return op.untracked(swapped ? run_map(kernel, DType::boolean, {y, x}) : run_map(kernel, DType::boolean, {x, y}));
  };
  return on_tensors(rounded_like(first, second), rounded_like(second, first), run, OutOfRange::widens);
}

Tensor connect(const char* name, Elementwise loop, const Tensor& x, const Tensor& y) {
  Op op(name, {x, y});
  const Tensor first = dense(x, DType::boolean);
  const Tensor second = dense(y, DType::boolean);
  return op.untracked(map(loop, DType::boolean, {first, second}));
}

}  // namespace

Tensor equal(const Operand& x, const Operand& y) { return compare("equal", Elementwise::equal, x, y); }
Tensor not_equal(const Operand& x, const Operand& y) { return compare("not_equal", Elementwise::not_equal, x, y); }
Tensor less(const Operand& x, const Operand& y) { return compare("less", Elementwise::less, x, y); }
Tensor less_equal(const Operand& x, const Operand& y) { return compare("less_equal", Elementwise::less_equal, x, y); }
Tensor greater(const Operand& x, const Operand& y) { return compare("greater", Elementwise::less, x, y, true); }
Tensor greater_equal(const Operand& x, const Operand& y) {
  return compare("greater_equal", Elementwise::less_equal, x, y, true);
}

Tensor logical_and(const Tensor& x, const Tensor& y) { return connect("logical_and", Elementwise::minimum, x, y); }
Tensor logical_or(const Tensor& x, const Tensor& y) { return connect("logical_or", Elementwise::maximum, x, y); }

Tensor logical_not(const Tensor& x) {
  Op op("logical_not", {x});
  return op.untracked(equal(x, false));
}

Tensor isnan(const Tensor& x) {
  Op op("isnan", {x});
  return op.untracked(not_equal(x, x));
}

Tensor isinf(const Tensor& x) {
  Op op("isinf", {x});
  return op.untracked(logical_or(x == infinity, x == -infinity));
}

Tensor isfinite(const Tensor& x) {
  Op op("isfinite", {x});
  return op.untracked(logical_and(less(x, infinity), greater(x, -infinity)));
}

Tensor where(const Tensor& condition, const Operand& first, const Operand& second) {
  const auto select = [&](const Tensor& x, const Tensor& y) {
    Op op("where", {condition, x, y});
    if (condition.dtype() != DType::boolean) fail<DTypeError>("the condition must be bool, not ", condition.dtype());
    op.keep_input(0);
    return op.record(map(Elementwise::select, promote(x.dtype(), y.dtype()), {condition, x, y}), [](const Backward& b) {
      return fit_to(b.index() == 1 ? where(b.input(0), b.grad(), 0) : where(b.input(0), 0, b.grad()), b.spec());
    });
  };
  return on_tensors(first, second, select, OutOfRange::is_refused, "where");
}

std::vector<OpRow> detail::logic_rows() {
  return {
      giving(infer::boolean, binary_row("equal", "x == y.", run_binary<equal>)),
      giving(infer::boolean, binary_row("not_equal", "x != y; true where either is NaN.", run_binary<not_equal>)),
      giving(infer::boolean, binary_row("less", "x < y.", run_binary<less>)),
      giving(infer::boolean, binary_row("less_equal", "x <= y.", run_binary<less_equal>)),
      giving(infer::boolean, binary_row("greater", "x > y.", run_binary<greater>)),
      giving(infer::boolean, binary_row("greater_equal", "x >= y.", run_binary<greater_equal>)),
      giving(infer::boolean, binary_row("logical_and", "Whether both are nonzero.", run_binary<logical_and>)),
      giving(infer::boolean, binary_row("logical_or", "Whether either is nonzero.", run_binary<logical_or>)),
      giving(infer::boolean, unary_row("logical_not", "Whether x is zero.", run_unary<logical_not>)),
      giving(infer::boolean, unary_row("isnan", "Whether x is NaN.", run_unary<isnan>)),
      giving(infer::boolean, unary_row("isinf", "Whether x is +inf or -inf.", run_unary<isinf>)),
      giving(infer::boolean, unary_row("isfinite", "Whether x is neither infinite nor NaN.", run_unary<isfinite>)),
      {.name = "where",
       .summary = "x where the condition holds, and y elsewhere.",
       .inputs = {{"condition", Domain::condition}, {"x"}, {"y"}},
       .run = [](Inputs x, const Attrs&) -> Outputs { return {where(x[0], x[1], x[2])}; },
       .samples = {{{{3, 7}, {3, 7}, {3, 7}}}, {{{4, 1}, {2, 1, 3}, Shape{}}}},
       .batch = batch::elementwise},
  };
}

}  // namespace subgrad
