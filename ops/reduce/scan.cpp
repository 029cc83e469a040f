#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/reduce/scan.hpp>
#include <subgrad/ops/reduce/scan_axis.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Fold;

Tensor cumsum(const Tensor& x, int64_t axis, const ScanOptions& options) {
  if (autocast_widens({x})) return cumsum(as_float32(x), axis, options);
  Op op("cumsum", {x},
        {{"axis", axis}, {"exclusive", options.exclusive}, {"reverse", options.reverse}, {"dtype", options.dtype}});
  // x[i] feeds every result on its far side, so its gradient is the same sum taken from the other end.
  return op.record(run_scan({Fold::sum, options.exclusive, options.reverse}, x, axis, sum_dtype(x, options.dtype)),
                   [=](const Backward& b) {
                     const Tensor g = cast(b.grad(), promote(b.grad().dtype(), b.spec().dtype));
                     return fit_to(cumsum(g, axis, {options.exclusive, !options.reverse}), b.spec());
                   });
}

std::vector<OpRow> detail::scan_rows() {
  return {
      giving(
          infer::summed,
          scan_row(
              "cumsum", "The running sum; bool and integers under 32 bits give int32.",
              [](Inputs x, const Attrs& a) -> Outputs {
                return {cumsum(x[0], a.integer("axis"), {a.flag("exclusive"), a.flag("reverse"), a.optional_dtype()})};
              },
              {dtype_attr()})),
  };
}

}  // namespace subgrad
