#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/minimum.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Elementwise;

namespace {

/// The part of the gradient that an operand gets at a tie.
double share_at_tie(Ties ties, size_t operand) {
  if (ties == Ties::split) return 0.5;
  return ties == Ties::all || (ties == Ties::first) == (operand == 0) ? 1 : 0;
}

/// The gradient where an operand beats the other, and `share` of it where they tie.
Tensor winner_gradient(Elementwise which, const Backward& b, double share) {
  const Tensor& x = b.input(b.index());
  const Tensor& y = b.input(1 - b.index());
  const Tensor& g = b.grad();
  if (Backward::may_fuse()) {
    const Tensor factor = parameter(share, g.dtype());
    return fitted_map(which == Elementwise::minimum ? Elementwise::pass_lesser : Elementwise::pass_greater, g.dtype(),
                      {x, y, g, factor}, b.spec());
  }
  const Tensor wins = logical_or(which == Elementwise::minimum ? x < y : x > y, isnan(x));
  const Tensor tied = logical_or(x == y, logical_and(isnan(x), isnan(y)));
  const Tensor alone = where(wins, g, 0);
  return fit_to(share == 0 ? where(tied, 0, alone) : where(tied, g * share, alone), b.spec());
}

Tensor broadcast_extreme(const char* name, Elementwise which, const Tensor& x, const Tensor& y, Ties ties) {
  Op op(name, {x, y}, {{"ties", ties}});
  op.keep_inputs();
  const DType dtype = promote(x.dtype(), y.dtype());
  const DType compute = dtype == DType::int8 || dtype == DType::uint8 ? dtype : compute_dtype(dtype);
  return op.record(run_map({which, compute}, dtype, {x, y}),
                   [=](const Backward& b) { return winner_gradient(which, b, share_at_tie(ties, b.index())); });
}

/// `x`, with the trailing axes of size 1 that make it start at `axis` of `other`, if it has the lower rank.
Tensor placed(const Tensor& x, const Tensor& other, int64_t axis) {
  const int64_t spare = other.rank() - x.rank();
  if (spare < 0) return x;
  const int64_t start = axis < 0 ? spare + axis + 1 : axis;
  if (start < 0 || start > spare) {
    fail<AxisError>("shape ", x.shape(), " cannot start at axis ", axis, " of shape ", other.shape(), "; use ",
                    -spare - 1, " to ", spare);
  }
  if (start == spare || x.rank() == 0) return x;
  Shape shape = x.shape();
  for (int64_t i = start; i < spare; ++i) shape.push_back(1);
  return reshape(x, shape);
}

Tensor extreme(const char* name, Elementwise which, const Operand& first, const Operand& second,
               const MinimumOptions& options) {
  const auto run = [&](const Tensor& x, const Tensor& y) {
    if (!options.axis) return broadcast_extreme(name, which, x, y, options.ties);
    ComposedOp op(name, {x, y}, {{"ties", options.ties}, {"axis", options.axis}});
    const int64_t axis = x.shape() == y.shape() ? -1 : *options.axis;
    return op.result(broadcast_extreme(name, which, placed(x, y, axis), placed(y, x, axis), options.ties));
  };
  return on_tensors(first, second, run, OutOfRange::is_refused, name);
}

MaybeShape minimum_shape(const PartialCall& call) {
  return call.is_given("axis") ? infer::any_sizes(std::max(call.rank(0), call.rank(1))) : infer::broadcast_inputs(call);
}

template <auto F>
OpRow minimum_row(const char* name, const char* summary) {
  OpRow row = binary_row(name, summary, [](Inputs x, const Attrs& a) -> Outputs {
    return {F(x[0], x[1], {ties_of(a), a.optional_integer("axis")})};
  });
  row.attrs = {ties_attr(), optional_attr("axis", Kind::integer)};
  row.result.shape = minimum_shape;
  row.samples.push_back({{{2, 3, 4}, Shape{3}}, {{"ties", Ties::first}, {"axis", 1}}});
  row.samples.push_back({{Shape{2}, {2, 3}}, {{"ties", Ties::last}, {"axis", -2}}});
  return row;
}

}  // namespace

Tensor minimum(const Operand& x, const Operand& y, const MinimumOptions& options) {
  return extreme("minimum", Elementwise::minimum, x, y, options);
}

Tensor maximum(const Operand& x, const Operand& y, const MinimumOptions& options) {
  return extreme("maximum", Elementwise::maximum, x, y, options);
}

std::vector<OpRow> detail::minimum_rows() {
  return {
      minimum_row<minimum>("minimum", "The smaller element of each pair; a NaN wins."),
      minimum_row<maximum>("maximum", "The larger element of each pair; a NaN wins."),
  };
}

}  // namespace subgrad
