#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/elementwise/power.hpp>
#include <subgrad/ops/nn/device_rows.hpp>
#include <subgrad/ops/nn/layer_inputs.hpp>
#include <subgrad/ops/nn/normalization.hpp>
#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <cfloat>
#include <cmath>

namespace subgrad {

using namespace detail;
using kernels::Statistics;

namespace {

/// The places of an op's inputs, after `x`. One that it lacks is `absent`.
struct Places {
  static constexpr size_t absent = 0;
  size_t weight;
  size_t bias;
};
constexpr size_t mean_place = 1;
constexpr size_t var_place = 2;

/// One call: `x` is seen as [outer, groups, inner], and each group is normalized alone.
struct Plan {
  AroundAxis shape;
  bool along_inner;
  Statistics source;
  double eps;
  DType dtype;
  Places places;
  /// See `kernels_convert`.
  bool converts;
  bool channels_last = false;
  /// See `Normalize::is_tall`.
  bool keeps_bfloat16 = false;

  DType compute() const { return compute_dtype(dtype); }
  int64_t parameter_size() const { return along_inner ? shape.inner : shape.size; }
  /// The dtype in which the kernels take or give a tensor of `wanted`.
  DType stored(DType wanted) const { return converts && is_floating(wanted) ? wanted : compute(); }
  /// A weight or a bias as the kernels take it. Those that convert also do without one.
  Tensor parameter_or(const Tensor& given, double neutral) const {
    if (given.defined()) return dense(given, stored(given.dtype()));
    return converts ? Tensor() : filled({parameter_size()}, neutral, compute());
  }
  kernels::Normalize kernel() const {
    return {channels_last ? AroundAxis{shape.outer * shape.inner, shape.size, 1} : shape, along_inner, source, eps};
  }
  /// The same for the input, the result or a gradient of either.
  DType stored_images(DType wanted) const { return keeps_bfloat16 ? DType::bfloat16 : stored(wanted); }
  /// The input or its gradient as the kernels take it, and room for one that they give.
  Tensor ready(const Tensor& x) const { return dense_images(x, stored_images(x.dtype()), channels_last); }
  Tensor blank(const Shape& whole, DType wanted) const {
    return uninitialized_images(whole, stored_images(wanted), channels_last);
  }
};

Tensor row_of(const Tensor& matrix, int64_t row) {
  return view_of(matrix, Layout({matrix.size(1)}), row * matrix.size(1));
}

void give_if_wanted(Backward& b, size_t place, FunctionRef<Tensor()> gradient) {
  if (place != Places::absent && b.wants(place)) b.give(place, cast(gradient(), b.spec(place).dtype));
}

void composed_rule(Backward& b, const Plan& plan) {
  const Ints within{0, 2};
  const Ints across = plan.along_inner ? Ints{0, 1} : within;
  const auto grouped = [&](const Tensor& x) {
    return reshape(cast(x, plan.compute()), {plan.shape.outer, plan.shape.size, plan.shape.inner});
  };
  const auto aligned = [&](const Tensor& x) { return unsqueeze(cast(x, plan.compute()), plan.along_inner ? 0 : 1); };
  const auto group_mean = [&](const Tensor& x) { return mean(x, within, {.keepdims = true}); };
  const bool given = plan.source == Statistics::given;

  // The rough centre and scale of the forward pass are constants that cancel. They keep the rest near 1, wherever the
  // data lie, and the halves keep the difference from overflowing.
  const Tensor rough = unsqueeze(row_of(b.kept(), 3), 1) * 0.5;
  const Tensor centre = unsqueeze(given ? b.input(mean_place) : row_of(b.kept(), 0), 1);
  Tensor unit = grouped(b.input(0)) * 0.5 - widened(centre) * 0.5;
  Tensor scale;
  if (given) {
    scale = rsqrt(aligned(b.input(var_place)) + plan.eps);
    unit = unit * (scale * 2);
  } else {
    unit = unit * (rough * 2);
    if (plan.source == Statistics::moments) unit = unit - group_mean(unit);
    const Tensor correction = rsqrt(group_mean(square(unit)) + square(rough * std::sqrt(plan.eps)));
    scale = rough * correction;
    unit = unit * correction;
  }
  const Tensor g = grouped(b.grad());
  give_if_wanted(b, plan.places.weight, [&] { return sum(g * unit, across); });
  give_if_wanted(b, plan.places.bias, [&] { return sum(g, across); });
  const Tensor& weight = b.input(plan.places.weight);
  Tensor dx = (weight.defined() ? g * aligned(weight) : g) * scale;
  if (given) {
    give_if_wanted(b, mean_place, [&] { return -sum(dx, within); });
    give_if_wanted(b, var_place, [&] { return sum(dx * unit * scale, within) * -0.5; });
  } else {
    dx = (plan.source == Statistics::moments ? dx - group_mean(dx) : dx) - unit * group_mean(dx * unit);
  }
  if (b.wants(0)) b.give(0, cast(reshape(dx, b.spec(0).shape), b.spec(0).dtype));
}

void fused_rule(Backward& b, const Plan& plan) {
  const Tensor x = plan.ready(b.input(0));
  const Tensor weight = plan.parameter_or(b.input(plan.places.weight), 1);
  const auto if_wanted = [&](size_t place) {
    if (place == Places::absent || !b.wants(place)) return Tensor();
    return uninitialized({plan.parameter_size()}, plan.stored(b.spec(place).dtype));
  };
  const Tensor dx = plan.blank(x.shape(), x.dtype());
  const Tensor dweight = if_wanted(plan.places.weight);
  const Tensor dbias = if_wanted(plan.places.bias);
  launch(kernels::NormalizeGradient{plan.kernel()}, {dx, dweight, dbias}, {x, weight, b.kept(), plan.ready(b.grad())});
  if (b.wants(0)) b.give(0, cast(dx, b.spec(0).dtype));
  give_if_wanted(b, plan.places.weight, [&] { return Tensor(dweight); });
  give_if_wanted(b, plan.places.bias, [&] { return Tensor(dbias); });
}

/// What the kernel `Normalize` gives, from its inputs.
Tensor composed_normalize(const Plan& plan, const Tensor& x, const Tensor& weight, const Tensor& bias,
                          const Tensor& statistics) {
  const auto statistic = [&](int64_t row) { return unsqueeze(row_of(statistics, row), 1); };
  const auto aligned = [&](const Tensor& vector) { return unsqueeze(vector, plan.along_inner ? 0 : 1); };
  const auto group_mean = [](const Tensor& terms) { return mean(terms, {0, 2}, {.keepdims = true}); };
  const auto put = [&](int64_t row, const Tensor& values) { copy_into(statistic(row), reshape(values, {-1, 1})); };
  if (plan.source == Statistics::mean_square) fill(statistics, 0);
  Tensor halves = reshape(x, {plan.shape.outer, plan.shape.size, plan.shape.inner}) * 0.5;
  for (int64_t term = 0; term < 2 && plan.source != Statistics::mean_square; ++term) {
    if (plan.source == Statistics::moments) put(term, group_mean(halves) * 2);
    halves = halves - statistic(term) * 0.5;
  }
  if (plan.source == Statistics::given) {
    put(3, rsqrt(statistic(2) + plan.eps) * 2);
  } else {
    // In units of the largest deviation, no square overflows.
    const double floor = std::sqrt(plan.eps) / 2;
    const Tensor size = clamp(reduce_max(abs(halves), {0, 2}, {.keepdims = true}), std::max(floor, double{FLT_MIN}),
                              largest_finite(x.dtype()));
    const Tensor spread = group_mean(square(halves / size));
    put(2, spread * size * size * 4);
    put(3, rsqrt(spread + square(floor / size)) / size);
  }
  return reshape(halves * statistic(3) * aligned(weight) + aligned(bias), x.shape());
}

/// What a batch norm has besides its parameters. Only the kernels that convert are given these.
struct Extras {
  Tensor mean = {};
  Tensor var = {};
  const RunningStatistics* running = nullptr;
};

Tensor run_normalize(const Plan& plan, const Tensor& x, const Tensor& weight, const Tensor& bias,
                     const Tensor& statistics, const Extras& extras) {
  if (x.numel() > 0 && !supports(plan.kernel())) return composed_normalize(plan, x, weight, bias, statistics);
  Tensor y = plan.blank(x.shape(), plan.dtype);
  if (x.numel() == 0) return y;
  if (const RunningStatistics* const running = extras.running) {
    for (const Tensor* buffer : {&running->mean, &running->var, &running->batches}) declare_write(*buffer);
    launch(plan.kernel(), {y, statistics, running->mean, running->var, running->batches},
           {x, weight, bias, host_scalar(running->share, DType::float64)});
  } else {
    launch(plan.kernel(), {y, statistics}, {x, weight, bias, extras.mean, extras.var});
  }
  return y;
}

/// Runs the kernel and records the op. `statistics` is filled in, unless the plan says that they are given.
Tensor record_normalized(Op& op, const Plan& plan, const Tensor& x, const Tensor& weight, const Tensor& bias,
                         const Tensor& statistics, const Extras& extras = {}) {
  if (!(plan.eps >= 0)) fail<ValueError>("eps must be 0 or more, not ", plan.eps);
  require_vector(weight, plan.parameter_size(), "weight");
  require_vector(bias, plan.parameter_size(), "bias");
  const Tensor y = run_normalize(plan, plan.ready(x), plan.parameter_or(weight, 1), plan.parameter_or(bias, -0.0),
                                 statistics, extras);
  op.keep_input();
  op.keep_input(plan.places.weight);
  op.keep(statistics);
  return op.record(dense_images(y, plan.dtype, plan.channels_last), [plan](Backward& b) {
    if (b.grad().numel() == 0) return;
    const bool wants_statistics = plan.source == Statistics::given && (b.wants(mean_place) || b.wants(var_place));
    const bool fused = Backward::may_fuse() && !wants_statistics && supports(kernels::NormalizeGradient{plan.kernel()});
    (fused ? fused_rule : composed_rule)(b, plan);
  });
}

/// With `widens`, `Autocast` asks for float32 in place of a half type.
Tensor normalize_rows(Op& op, Statistics source, double eps, bool widens, const Tensor& x, const Tensor& weight,
                      const Tensor& bias) {
  const DType dtype = widens ? DType::float32 : floating_result({x, weight, bias});
  if (x.rank() == 0) fail<ShapeError>("the input is a scalar, and needs an axis to normalize");
  const int64_t rows = x.numel() == 0 ? 0 : x.numel() / x.size(-1);
  const Places places{1, bias.defined() ? 2 : Places::absent};
  const Plan plan{{1, rows, x.size(-1)}, true, source, eps, dtype, places, kernels_convert(x)};
  return record_normalized(op, plan, x, weight, bias, uninitialized({4, rows}, plan.compute()));
}

/// `batch_norm`, which leaves in `statistics` those that it used.
Tensor normalize_channels(const Tensor& x, const Tensor& mean, const Tensor& var, const Tensor& weight,
                          const Tensor& bias, const BatchNormOptions& options, Tensor& statistics,
                          const RunningStatistics* running = nullptr) {
  // Under `Autocast` half images stay so beside float32 parameters, since all that follows them is bound by memory.
  const bool stays_half =
      autocast_widens({x}) && compute_dtype(floating_result({x, mean, var, weight, bias})) == DType::float32;
  if (stays_half && needs_own_cast(x))
    return cast(normalize_channels(as_float32(x), mean, var, weight, bias, options, statistics, running), x.dtype());
  Op op("batch_norm", {x, mean, var, weight, bias}, {{"eps", options.eps}, {"training", options.training}});
  const DType dtype = stays_half ? x.dtype() : floating_result({x, mean, var, weight, bias});
  if (x.rank() < 2) fail<ShapeError>("the input must be [batch, channels, ...], not of shape ", x.shape());
  Plan plan{around_axis(x.shape(), 1),
            false,
            options.training ? Statistics::moments : Statistics::given,
            options.eps,
            dtype,
            {3, 4},
            kernels_convert(x),
            is_channels_last(x)};
  plan.keeps_bfloat16 =
      x.dtype() == DType::bfloat16 && dtype == x.dtype() && plan.kernel().is_tall() && supports(plan.kernel());
  require_vector(mean, x.size(1), "mean");
  require_vector(var, x.size(1), "variance");
  statistics = uninitialized({4, x.size(1)}, plan.compute());
  if (!plan.converts || x.numel() == 0) fill(statistics, 0);
  Extras extras{.running = running};
  if (options.training) {
    if (plan.shape.outer == 1 && plan.shape.inner == 1) {
      fail<ValueError>("training needs more than one value for each channel, but the input has shape ", x.shape());
    }
  } else {
    if (!mean.defined() || !var.defined()) fail<ValueError>("outside training, the mean and the variance are required");
    if (plan.converts) {
      extras = {dense(mean, mean.dtype()), dense(var, var.dtype())};
    } else {
      copy_into(row_of(statistics, 0), mean);
      copy_into(row_of(statistics, 2), var);
    }
    op.keep_input(mean_place);
    op.keep_input(var_place);
  }
  return record_normalized(op, plan, x, weight, bias, statistics, extras);
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const NormalizationOptions& options) {
  const bool widens = autocast_widens({x, weight, bias});
  if (widens && needs_cast(x)) return layer_norm(as_float32(x), weight, bias, options);
  Op op("layer_norm", {x, weight, bias}, {{"eps", options.eps}});
  return normalize_rows(op, Statistics::moments, options.eps, widens, x, weight, bias);
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, const NormalizationOptions& options) {
  const bool widens = autocast_widens({x, weight});
  if (widens && needs_cast(x)) return rms_norm(as_float32(x), weight, options);
  Op op("rms_norm", {x, weight}, {{"eps", options.eps}});
  return normalize_rows(op, Statistics::mean_square, options.eps, widens, x, weight, {});
}

Tensor batch_norm(const Tensor& x, const Tensor& mean, const Tensor& var, const Tensor& weight, const Tensor& bias,
                  const BatchNormOptions& options) {
  Tensor statistics;
  return normalize_channels(x, mean, var, weight, bias, options, statistics);
}

NormalizedBatch detail::normalize_batch(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  Tensor statistics;
  Tensor y = normalize_channels(x, {}, {}, weight, bias, {eps, true}, statistics);
  return {std::move(y), row_of(statistics, 0) + row_of(statistics, 1), row_of(statistics, 2)};
}

bool RunningStatistics::fit(const Tensor& x) const {
  // A trace must see the writes, as calls of `assign`.
  if (!kernels_convert(x) || x.numel() == 0 || TraceWatch::active != nullptr) return false;
  const auto is_plain = [&](const Tensor& buffer, const Shape& shape) {
    return buffer.defined() && buffer.device() == x.device() && buffer.shape() == shape && buffer.is_contiguous();
  };
  return is_plain(mean, {x.size(1)}) && is_floating(mean.dtype()) && is_plain(var, {x.size(1)}) &&
         is_floating(var.dtype()) && is_plain(batches, {}) && batches.dtype() == DType::int64;
}

Tensor detail::normalize_and_track(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
                                   const RunningStatistics& running) {
  Tensor statistics;
  return normalize_channels(x, {}, {}, weight, bias, {eps, true}, statistics, &running);
}

std::vector<OpRow> detail::normalization_rows() {
  const auto optional = [](const char* name, Domain domain = Domain::real) {
    return InputSpec{name, domain, InputSpec::Count::optional};
  };
  return {
      {.name = "layer_norm",
       .summary = "Takes the last axis to mean 0 and variance 1, then scales and shifts it.",
       .inputs = {{"x"}, optional("weight"), optional("bias")},
       .attrs = {attr("eps", 1e-5)},
       .dtypes = DTypes::floats,
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {layer_norm(x[0], x[1], x[2], {a.real("eps")})}; },
       .samples = {{{{3, 5}, Shape{5}, Shape{5}}}, {{{2, 2, 4}}, {{"eps", 0.1}}}},
       .result = {infer::first_shape},
       .batch = batch::row_norm},
      {.name = "rms_norm",
       .summary = "Takes the last axis to a mean square of 1, then scales it.",
       .inputs = {{"x"}, optional("weight")},
       .attrs = {attr("eps", 1e-5)},
       .dtypes = DTypes::floats,
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {rms_norm(x[0], x[1], {a.real("eps")})}; },
       .samples = {{{{3, 5}, Shape{5}}}, {{{2, 2, 4}}, {{"eps", 0.1}}}},
       .result = {infer::first_shape},
       .batch = batch::row_norm},
      {.name = "batch_norm",
       .summary = "Normalizes each channel of axis 1 by the given statistics, or in training by those of the batch.",
       .inputs = {{"x"}, optional("mean"), optional("var", Domain::positive), optional("weight"), optional("bias")},
       .attrs = {attr("eps", 1e-5), attr("training", false)},
       .dtypes = DTypes::floats,
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {batch_norm(x[0], x[1], x[2], x[3], x[4], {a.real("eps"), a.flag("training")})};
       },
       .samples = {{{{2, 3, 2}, Shape{3}, Shape{3}, Shape{3}, Shape{3}}},
                   {{{2, 2, 3}, Shape{2}, Shape{2}, Shape{2}, Shape{2}}, {{"training", true}}},
                   {{{5, 3}}, {{"training", true}, {"eps", 0.1}}}},
       .result = {infer::first_shape},
       .batch = batch::channel_norm},
  };
}

}  // namespace subgrad
