#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/reduce/scan.hpp>
#include <subgrad/ops/reduce/scan_axis.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Fold;
using kernels::Recurrence;

// A line falls into runs that share one extreme. An element that holds the extreme of its run is a hit, and takes
// gradient from the results between it and the end of that run.

namespace {

/// The rule for ties, in the order of the scan.
Recurrence route_of(Ties ties, bool reverse) {
  if (ties == Ties::split) return Recurrence::to_each_in_shares;
  if (ties == Ties::all) return Recurrence::to_each;
  return (ties == Ties::first) != reverse ? Recurrence::to_earliest : Recurrence::to_latest;
}

Tensor fused_gradient(Fold fold, const Tensor& x, const Tensor& g, ScanAxis along, Recurrence route) {
  const Tensor tally = run_recurrence(fold == Fold::min ? Recurrence::tally_min : Recurrence::tally_max,
                                      compute_dtype(x.dtype()), {x}, along);
  return run_recurrence(route, x.dtype(), {tally, g}, along.turned());
}

Tensor running_extreme(const char* name, Fold fold, const Tensor& x, int64_t axis, const ExtremeScanOptions& options) {
  Op op(name, {x},
        {{"axis", axis}, {"exclusive", options.exclusive}, {"reverse", options.reverse}, {"ties", options.ties}});
  const ScanAxis along{checked_axis(axis, x.shape()), options.reverse};
  Tensor y = run_scan({fold, options.exclusive, options.reverse}, x, axis, x.dtype());
  // The kernel's identity is that of the compute dtype, which a narrow integer wraps.
  if (options.exclusive && x.dtype() != compute_dtype(x.dtype())) {
    fill(along.first(y), identity_of(fold, x.dtype()));
  }
  op.keep_input();
  return op.record(std::move(y), [=](const Backward& b) {
    return scan_gradient(b, along, options.exclusive, [&](const Tensor& used, const Tensor& g) {
      if (Backward::may_fuse()) return fused_gradient(fold, used, g, along, route_of(options.ties, options.reverse));
      const Tensor extreme = (fold == Fold::min ? cummin : cummax)(detach(used), axis, {false, options.reverse});
      return running_extreme_gradient(used, extreme, g, along, options.ties);
    });
  });
}

/// Marks the elements that take over the extreme, and finds the latest mark for each result.
Tensor running_index(const char* name, Fold fold, const Tensor& x, int64_t axis, const ArgScanOptions& options) {
  Op op(name, {x}, {{"axis", axis}, {"reverse", options.reverse}, {"last", options.last}});
  const auto running = fold == Fold::min ? cummin : cummax;
  const Tensor before = running(x, axis, {.exclusive = true, .reverse = options.reverse});
  const bool wins_ties = options.last != options.reverse;
  const Tensor beats =
      (fold == Fold::min ? (wins_ties ? less_equal : less) : (wins_ties ? greater_equal : greater))(x, before);
  const Tensor marks = logical_or(beats, wins_ties ? isnan(x) : isnan(x) > isnan(before));
  // The first element of a line holds the extreme even if it does not beat the identity.
  const Tensor places = cumsum(ones_like(x, DType::int64), axis, {.exclusive = true});
  if (!options.reverse) return op.untracked(cummax(where(marks, places, 0), axis));
  return op.untracked(cummin(where(marks, places, slice(places, axis, -1)), axis, {.reverse = true}));
}

template <auto F>
OpRow running_index_row(const char* name, const char* summary) {
  return {.name = name,
          .summary = summary,
          .inputs = {{"x"}},
          .attrs = {required_attr("axis", Kind::integer), attr("reverse", false), attr("last", false)},
          .run = [](Inputs x, const Attrs& a) -> Outputs {
            return {F(x[0], a.integer("axis"), {a.flag("reverse"), a.flag("last")})};
          },
          .samples = {{{{2, 5}}, {{"axis", -1}}},
                      {{{4, 3}}, {{"axis", 0}, {"last", true}}},
                      {{{2, 6, 2}}, {{"axis", 1}, {"reverse", true}}}},
          .result = {infer::first_shape, infer::int64}};
}

template <auto F>
OpRow running_extreme_row(const char* name, const char* summary) {
  return scan_row(name, summary,
                  [](Inputs x, const Attrs& a) -> Outputs {
                    return {F(x[0], a.integer("axis"), {a.flag("exclusive"), a.flag("reverse"), ties_of(a)})};
                  },
                  {ties_attr()}, {{{"ties", Ties::first}}, {{"ties", Ties::last}}});
}

}  // namespace

Tensor detail::running_extreme_gradient(const Tensor& x, const Tensor& extreme, const Tensor& g, ScanAxis along,
                                        Ties ties, const Tensor& joined) {
  const Recurrence route = route_of(ties, along.reverse);
  const Tensor hits = logical_or(x == extreme, isnan(x));
  const Tensor before = along.earlier(extreme);
  Tensor continues = logical_or(extreme == before, isnan(before));
  if (joined.defined()) continues = logical_and(continues, joined);
  const DType compute = compute_dtype(g.dtype());
  const Tensor count = gated_scan(continues, cast(hits, DType::float64), along);
  const Tensor shares = route == Recurrence::to_each_in_shares ? g / count : cast(g, compute);
  const Tensor passes_back = route == Recurrence::to_latest ? logical_not(hits) : continues;
  const Tensor totals = gated_scan(along.turned().earlier(passes_back), shares, along.turned());
  return where(route == Recurrence::to_earliest ? logical_and(hits, count == 1) : hits, totals, 0);
}

Tensor cummin(const Tensor& x, int64_t axis, const ExtremeScanOptions& options) {
  return running_extreme("cummin", Fold::min, x, axis, options);
}

Tensor cummax(const Tensor& x, int64_t axis, const ExtremeScanOptions& options) {
  return running_extreme("cummax", Fold::max, x, axis, options);
}

Tensor cumargmin(const Tensor& x, int64_t axis, const ArgScanOptions& options) {
  return running_index("cumargmin", Fold::min, x, axis, options);
}

Tensor cumargmax(const Tensor& x, int64_t axis, const ArgScanOptions& options) {
  return running_index("cumargmax", Fold::max, x, axis, options);
}

std::vector<OpRow> detail::running_extreme_rows() {
  return {
      running_extreme_row<cummin>("cummin", "The running minimum; a NaN wins."),
      running_extreme_row<cummax>("cummax", "The running maximum; a NaN wins."),
      running_index_row<cumargmin>("cumargmin", "The index of the running minimum; a NaN wins."),
      running_index_row<cumargmax>("cumargmax", "The index of the running maximum; a NaN wins."),
  };
}

}  // namespace subgrad
