// Once the maxima are known, either pool is a weighted sum over each window. That sum and its adjoint are each other's
// derivatives.

#include <subgrad/core/kernels/cpu/nn/pool.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/nn/layer_inputs.hpp>
#include <subgrad/ops/nn/pool.hpp>
#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::PoolWeights;
using kernels::Window;

namespace {

Window checked_pool_window(const Shape& shape, const PerAxis& kernel, const PerAxis& stride, const PerAxis& padding) {
  if (shape.size() < 2) fail<ShapeError>("the input needs a height and a width, but has shape ", shape);
  const Window window = checked_window(shape, 2, {kernel, stride, padding});
  // Between them, these leave no window without an element.
  if (window.rows.size == 0 || window.cols.size == 0) fail<ShapeError>("the planes of shape ", shape, " are empty");
  if (window.rows.padding > window.rows.taps / 2 || window.cols.padding > window.cols.taps / 2) {
    fail<ValueError>("the padding ", padding.list(), " is more than half the kernel ", kernel.list());
  }
  return window;
}

Shape with_plane(Shape shape, int64_t rows, int64_t cols) {
  shape[shape.size() - 2] = rows;
  shape.back() = cols;
  return shape;
}

Tensor new_pooled(const Window& window, const Tensor& x) {
  return uninitialized(with_plane(x.shape(), window.rows.positions, window.cols.positions), compute_dtype(x.dtype()));
}

/// Whether one window is the whole plane. That would fill one lane of a vector, so it runs as a reduction.
bool is_global(const Window& window) {
  return window.rows.padding == 0 && window.cols.padding == 0 && window.taps() == window.size();
}

Tensor run_max(const Window& window, const Tensor& x) {
  if (is_global(window)) return reduce_max(x, {-2, -1}, {.keepdims = true});
  const Tensor y = new_pooled(window, x);
  if (y.numel() > 0) kernels::pool_max(window, array_of(y), array_of(dense(x, y.dtype())));
  return dense(y, x.dtype());
}

struct Weighting {
  Window window;
  PoolWeights share;
  bool spreads;

  Weighting adjoint() const { return {window, share, !spreads}; }
};

/// `planes` and `maxima` decide the weights, and are undefined for a mean.
Tensor run_weighted(const Weighting& how, const Tensor& x, const Tensor& planes, const Tensor& maxima) {
  const Shape whole = with_plane(x.shape(), how.window.rows.size, how.window.cols.size);
  if (how.share == PoolWeights::mean && is_global(how.window)) {
    return how.spreads ? broadcast_to(x / how.window.size(), whole) : mean(x, {-2, -1}, {.keepdims = true});
  }
  const DType compute = compute_dtype(x.dtype());
  const Tensor y = how.spreads ? uninitialized(whole, compute) : new_pooled(how.window, x);
  const auto run = [&](const kernels::WindowWeights& shares) {
    if (y.numel() == 0) return;
    (how.spreads ? kernels::pool_spread : kernels::pool_collect)(how.window, shares, array_of(y),
                                                                 array_of(dense(x, compute)));
  };
  planes.defined() ? run({how.share, array_of(dense(planes, compute)).data, array_of(dense(maxima, compute)).data})
                   : run({how.share});
  return dense(y, x.dtype());
}

Tensor weighted(const Weighting& how, const Tensor& x, const Tensor& planes = {}, const Tensor& maxima = {});

Tensor record_weighted(Op& op, const Weighting& how, const Tensor& x, const Tensor& planes, const Tensor& maxima) {
  if (planes.defined() && op.is_recorded()) {
    op.keep(alias_of(planes));
    op.keep(alias_of(maxima));
  }
  return op.record(run_weighted(how, x, planes, maxima), [how](const Backward& b) {
    return how.share == PoolWeights::mean ? weighted(how.adjoint(), b.grad())
                                          : weighted(how.adjoint(), b.grad(), b.kept(0), b.kept(1));
  });
}

Tensor weighted(const Weighting& how, const Tensor& x, const Tensor& planes, const Tensor& maxima) {
  Op op(how.spreads ? "pool_spread" : "pool_collect", {x});
  return record_weighted(op, how, x, planes, maxima);
}

PoolWeights share_of(Ties ties) {
  if (ties == Ties::split) return PoolWeights::split_maxima;
  return ties == Ties::first  ? PoolWeights::first_maximum
         : ties == Ties::last ? PoolWeights::last_maximum
                              : PoolWeights::all_maxima;
}

const PerAxis& or_kernel(const PerAxis& stride, const PerAxis& kernel) {
  return stride.list().empty() ? kernel : stride;
}

OpRow pool_row(const char* name, const char* summary, DTypes dtypes, Run run) {
  return {.name = name,
          .summary = summary,
          .inputs = {{"x"}},
          .attrs = {required_attr("kernel", Kind::integers), optional_attr("stride", Kind::integers),
                    attr("padding", Ints{0})},
          .dtypes = dtypes,
          .run = run,
          .samples = {{{{1, 2, 4, 5}}, {{"kernel", 2}}},
                      {{{2, 4, 3}}, {{"kernel", Ints{3, 2}}, {"stride", Ints{2, 1}}, {"padding", 1}}}}};
}

Ints stride_of(const Attrs& attrs) { return attrs.has("stride") ? attrs.integers("stride") : Ints(); }

}  // namespace

Tensor max_pool2d(const Tensor& x, const PerAxis& kernel, const MaxPoolOptions& options) {
  const PerAxis& stride = or_kernel(options.stride, kernel);
  Op op("max_pool2d", {x},
        {{"kernel", kernel.list()},
         {"stride", stride.list()},
         {"padding", options.padding.list()},
         {"ties", options.ties}});
  const Window window = checked_pool_window(x.shape(), kernel, stride, options.padding);
  op.keep_input();
  op.keep_result();
  return op.record(run_max(window, x), [how = Weighting{window, share_of(options.ties), true}](const Backward& b) {
    return weighted(how, b.grad(), b.input(), b.result());
  });
}

Tensor avg_pool2d(const Tensor& x, const PerAxis& kernel, const AvgPoolOptions& options) {
  const PerAxis& stride = or_kernel(options.stride, kernel);
  Op op("avg_pool2d", {x}, {{"kernel", kernel.list()}, {"stride", stride.list()}, {"padding", options.padding.list()}});
  require_floating(x);
  const Window window = checked_pool_window(x.shape(), kernel, stride, options.padding);
  return record_weighted(op, {window, PoolWeights::mean, false}, x, {}, {});
}

std::vector<OpRow> detail::pool_rows() {
  OpRow max_row =
      pool_row("max_pool2d", "The largest element of each window over the last two axes; a NaN wins.", DTypes::all,
               [](Inputs x, const Attrs& a) -> Outputs {
                 return {max_pool2d(x[0], a.integers("kernel"), {stride_of(a), a.integers("padding"), ties_of(a)})};
               });
  max_row.attrs.push_back(ties_attr(Ties::first));
  for (const Ties ties : {Ties::split, Ties::last}) {
    max_row.samples.push_back({{{3, 4}}, {{"kernel", 2}, {"stride", 1}, {"ties", ties}}});
  }
  return {
      max_row,
      pool_row("avg_pool2d", "The mean of each window over the last two axes; padding counts as zeros.", DTypes::floats,
               [](Inputs x, const Attrs& a) -> Outputs {
                 return {avg_pool2d(x[0], a.integers("kernel"), {stride_of(a), a.integers("padding")})};
               }),
  };
}

}  // namespace subgrad
