// Once the maxima are known, either pool is a weighted sum over each window. That sum and its adjoint are each other's
// derivatives.

#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/nn/general_pool.hpp>
#include <subgrad/ops/nn/im2col.hpp>
#include <subgrad/ops/nn/layer_inputs.hpp>
#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/reduce/scan.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::PoolWeights;
using kernels::WeightedPool;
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

Shape pooled_shape(const Window& window, const Tensor& x) {
  return with_plane(x.shape(), window.rows.positions, window.cols.positions);
}

/// Whether one window is the whole plane. That would fill one lane of a vector, so it runs as a reduction.
bool is_global(const Window& window) {
  return window.rows.padding == 0 && window.cols.padding == 0 && window.taps() == window.size();
}

/// The dtype of the arrays of a kernel. A device converts each element as it reads it, and the CPU wants a copy.
DType kernel_dtype(const Tensor& x) { return x.device().is_cpu() ? compute_dtype(x.dtype()) : x.dtype(); }

Tensor run_max(const Window& window, const Tensor& x) {
  const bool last = is_channels_last(x);
  if (is_global(window)) return dense_images(reduce_max(x, {-2, -1}, {.keepdims = true}), x.dtype(), last);
  const kernels::MaxPool kernel{window};
  if (x.numel() > 0 && !supports(kernel)) {
    const Tensor maxima = reduce_max(im2col(x, window, identity_of(kernels::Fold::max, x.dtype())), 1);
    return dense_images(reshape(maxima, pooled_shape(window, x)), x.dtype(), last);
  }
  const Tensor y = uninitialized_images(pooled_shape(window, x), kernel_dtype(x), last);
  if (y.numel() > 0) launch(kernel, {y}, {dense_images(x, y.dtype(), last)});
  return dense_images(y, x.dtype(), last);
}

/// What the kernel gives, from its inputs, in any shape.
Tensor composed_weighted(const WeightedPool& how, const Tensor& x, const Tensor& planes, const Tensor& maxima) {
  const Window& window = how.window;
  const auto by_window = [&](const Tensor& pooled) { return reshape(pooled, {-1, 1, window.positions()}); };
  Tensor terms = how.adjoint ? by_window(x) : im2col(x, window);
  if (how.weights == PoolWeights::mean) {
    terms = broadcast_to(terms / window.taps(), {terms.size(0), window.taps(), window.positions()});
  } else {
    const Tensor values = im2col(planes, window);
    const Tensor inside = im2col(filled({window.size()}, true, DType::boolean), window, false);
    Tensor hits = logical_and(inside, logical_or(values == by_window(maxima), isnan(values)));
    if (how.weights == PoolWeights::split_maxima) {
      terms = terms / sum(hits, 1, {.keepdims = true});
    } else if (how.weights != PoolWeights::all_maxima) {
      hits = logical_and(hits, cumsum(hits, 1, {.reverse = how.weights == PoolWeights::last_maximum}) == 1);
    }
    terms = where(hits, terms, 0);
  }
  return how.adjoint ? col2im(terms, window) : sum(terms, 1);
}

WeightedPool adjoint_of(const WeightedPool& how) { return {how.window, how.weights, !how.adjoint}; }

/// `planes` and `maxima` decide the weights, and are undefined for a mean.
Tensor run_weighted(const WeightedPool& how, const Tensor& x, const Tensor& planes, const Tensor& maxima) {
  const Shape shape =
      how.adjoint ? with_plane(x.shape(), how.window.rows.size, how.window.cols.size) : pooled_shape(how.window, x);
  const bool last = is_channels_last(planes.defined() ? planes : x);
  if (how.weights == PoolWeights::mean && is_global(how.window)) {
    return how.adjoint ? broadcast_to(x / how.window.size(), shape)
                       : dense_images(mean(x, {-2, -1}, {.keepdims = true}), x.dtype(), last);
  }
  if (x.numel() == 0) return uninitialized(shape, x.dtype());
  const bool composes = !supports(how);
  const DType dtype = composes ? compute_dtype(x.dtype()) : kernel_dtype(x);
  const auto ready = [&](const Tensor& given) { return given.defined() ? dense_images(given, dtype, last) : given; };
  if (composes)
    return dense_images(reshape(composed_weighted(how, ready(x), ready(planes), ready(maxima)), shape), x.dtype(),
                        last);
  const Tensor y = uninitialized_images(shape, dtype, last);
  launch(how, {y}, {ready(x), ready(planes), ready(maxima)});
  return dense_images(y, x.dtype(), last);
}

Tensor weighted(const WeightedPool& how, const Tensor& x, const Tensor& planes = {}, const Tensor& maxima = {});

Tensor record_weighted(Op& op, const WeightedPool& how, const Tensor& x, const Tensor& planes, const Tensor& maxima) {
  if (planes.defined() && op.is_recorded()) {
    op.keep(alias_of(planes));
    op.keep(alias_of(maxima));
  }
  return op.record(run_weighted(how, x, planes, maxima), [how](const Backward& b) {
    return how.weights == PoolWeights::mean ? weighted(adjoint_of(how), b.grad())
                                            : weighted(adjoint_of(how), b.grad(), b.kept(0), b.kept(1));
  });
}

Tensor weighted(const WeightedPool& how, const Tensor& x, const Tensor& planes, const Tensor& maxima) {
  Op op(how.adjoint ? "pool_spread" : "pool_collect", {x});
  return record_weighted(op, how, x, planes, maxima);
}

PoolWeights weights_for(Ties ties) {
  if (ties == Ties::split) return PoolWeights::split_maxima;
  return ties == Ties::first  ? PoolWeights::first_maximum
         : ties == Ties::last ? PoolWeights::last_maximum
                              : PoolWeights::all_maxima;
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
                      {{{2, 4, 3}}, {{"kernel", Ints{3, 2}}, {"stride", Ints{2, 1}}, {"padding", 1}}}},
          .result = {[](const PartialCall& c) -> MaybeShape {
            return infer::with(infer::with(c.x(), -1, inferred_positions(c, 1)), -2, inferred_positions(c, 2));
          }},
          .batch = batch::leading};
}

}  // namespace

Tensor max_pool2d(const Tensor& x, const PerAxis& kernel, const MaxPoolOptions& options) {
  if (options.ceil_mode || options.dilation.list() != Ints{1})
    return max_pool(x, for_axes("max_pool2d", "kernel size", kernel, 2), options);
  const PerAxis& stride = or_kernel(options.stride, kernel);
  Op op("max_pool2d", {x},
        {{"kernel", kernel.list()},
         {"stride", stride.list()},
         {"padding", options.padding.list()},
         {"ties", options.ties}});
  const Window window = checked_pool_window(x.shape(), kernel, stride, options.padding);
  op.keep_input();
  op.keep_result();
  return op.record(run_max(window, x),
                   [how = WeightedPool{window, weights_for(options.ties), true}](const Backward& b) {
                     return weighted(how, b.grad(), b.input(), b.result());
                   });
}

Tensor avg_pool2d(const Tensor& x, const PerAxis& kernel, const AvgPoolOptions& options) {
  if (options.ceil_mode || !options.count_include_pad)
    return avg_pool(x, for_axes("avg_pool2d", "kernel size", kernel, 2), options);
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
