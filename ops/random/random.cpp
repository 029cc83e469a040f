#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/functions.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/index/sort.hpp>
#include <subgrad/ops/random/random.hpp>
#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/ops/reduce/scan.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <cmath>

namespace subgrad {

using namespace detail;
using kernels::Distribution;

namespace {

/// A new tensor, filled from the next blocks of the stream.
Tensor drawn(kernels::Random kernel, const Shape& shape, DType dtype) {
  Tensor y = uninitialized(shape, dtype);
  const RandomState start = reserve_random_blocks(ceil_div(y.numel(), kernels::elements_per_block(dtype)));
  kernel.stream = {start.seed, start.position};
  launch(kernel, {y}, {});
  return y;
}

Tensor random_floats(const char* name, Distribution distribution, const Shape& shape, DType dtype) {
  Op op(name, InputList{}, {{"shape", shape}, {"dtype", dtype}});
  if (!is_floating(dtype)) fail<DTypeError>("the dtype must be floating, not ", dtype, "; for integers use randint");
  return op.untracked(drawn({distribution}, shape, dtype));
}

/// Refuses the float64 `weights` unless each row has at least `needed` to draw from.
void check_weights(const Tensor& weights, int64_t needed) {
  check_range(weights, {0, largest_finite(DType::float64), [](Scalar weight, Details /*details*/) {
                          fail<ValueError>("a weight is ", weight, "; all must be finite and not negative");
                        }});
  const auto refuse = [](Scalar count, Details known) {
    fail<ValueError>("a row has ", count, " weights above 0, and needs at least ", known[0]);
  };
  check_range(sum(weights > 0, -1, {.dtype = DType::int64}), {needed, INT64_MAX, refuse, {&needed, 1}});
}

/// What the kernel `Multinomial` gives.
Tensor composed_multinomial(const Tensor& weights, const Tensor& uniform, int64_t count, bool replacement) {
  if (!replacement) {
    // A race: each index arrives after an exponential time whose rate is its weight. NaN is later than any time.
    const Tensor arrivals =
        where(weights > 0, log(-log(uniform)) - log(weights), std::numeric_limits<double>::quiet_NaN());
    return topk(arrivals, count, -1, {.largest = false}).indices;
  }
  // The totals are taken in order, so that a weight of 0 adds exactly nothing.
  const Tensor totals =
      linear_scan(ones({}, DType::float64), weights / reduce_max(weights, -1, {.keepdims = true}), -1);
  return searchsorted(totals, uniform * slice(totals, -1, -1), {.right = true});
}

/// `scale` times `x` where `kept` holds, and else 0.
Tensor thinned(const Tensor& kept, const Tensor& x, double scale) {
  const Tensor factor = parameter(scale, x.dtype());
  return map(kernels::Elementwise::scale_kept, x.dtype(), {kept, x, factor});
}

Tensor random_mask(const Shape& shape, double probability) {
  if (probability == 0) return filled(shape, false, DType::boolean);
  return drawn({.distribution = Distribution::bernoulli, .probability = probability}, shape, DType::boolean);
}

template <auto F>
OpRow float_row(const char* name, const char* summary) {
  OpRow row = shape_row<F>(name, summary);
  row.random = true;
  row.batch = batch::drawing;
  return row;
}

}  // namespace

Tensor rand(const Shape& shape, DType dtype) { return random_floats("rand", Distribution::uniform, shape, dtype); }

Tensor randn(const Shape& shape, DType dtype) { return random_floats("randn", Distribution::normal, shape, dtype); }

Tensor randint(int64_t low, int64_t high, const Shape& shape, DType dtype) {
  Op op("randint", InputList{}, {{"low", low}, {"high", high}, {"shape", shape}, {"dtype", dtype}});
  if (low >= high) fail<ValueError>("low, ", low, ", must be below high, ", high);
  if (!Scalar(low).fits(dtype) || !Scalar(high - 1).fits(dtype))
    fail<ValueError>(low, " to ", high - 1, " does not fit ", dtype);
  const uint64_t range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  return op.untracked(
      dense(drawn({.distribution = Distribution::integers, .low = low, .range = range}, shape, DType::int64), dtype));
}

Tensor randperm(int64_t n) {
  Op op("randperm", InputList{}, {{"n", n}});
  if (n < 0) fail<ValueError>("n cannot be negative, as ", n, " is");
  return op.untracked(drawn({Distribution::permutation}, {n}, DType::int64));
}

Tensor multinomial(const Tensor& weights, int64_t num_samples, const MultinomialOptions& options) {
  Op op("multinomial", {weights}, {{"num_samples", num_samples}, {"replacement", options.replacement}});
  if (weights.rank() == 0) fail<ShapeError>("the weights are a scalar, and need an axis to draw from");
  if (num_samples < 0) fail<ValueError>("num_samples cannot be negative, as ", num_samples, " is");
  const Tensor rows = dense(weights, DType::float64);
  check_weights(rows, options.replacement ? std::min<int64_t>(num_samples, 1) : num_samples);
  Shape shape = weights.shape();
  shape[shape.size() - 1] = num_samples;
  Tensor indices = uninitialized(shape, DType::int64);
  const Tensor uniform = rand(options.replacement ? shape : weights.shape(), DType::float64);
  if (const kernels::Multinomial kernel{options.replacement}; supports(kernel)) {
    launch(kernel, {indices}, {rows, uniform});
  } else if (indices.numel() > 0 && rows.size(-1) >= (options.replacement ? 1 : num_samples)) {
    indices = composed_multinomial(rows, uniform, num_samples, options.replacement);
  }
  return op.untracked(std::move(indices));
}

Tensor dropout(const Tensor& x, double p, const DropoutOptions& options) {
  Op op("dropout", {x}, {{"p", p}, {"training", options.training}});
  require_floating(x);
  if (!(p >= 0 && p <= 1)) fail<ValueError>("p must be from 0 to 1, not ", p);
  if (!options.training || p == 0) return op.record(alias_of(x), [](const Backward& b) { return b.grad(); });
  const Tensor kept = random_mask(x.shape(), 1 - p);
  const double scale = p < 1 ? 1 / (1 - p) : 0;
  op.keep(kept);
  return op.record(thinned(kept, x, scale), [scale](const Backward& b) {
    return Backward::may_fuse() ? thinned(b.kept(), b.grad(), scale) : where(b.kept(), b.grad() * scale, 0);
  });
}

std::vector<OpRow> detail::random_rows() {
  return {
      float_row<rand>("rand", "Uniform on [0, 1); float32 by default."),
      float_row<randn>("randn", "Normal, with mean 0 and variance 1; float32 by default."),
      {.name = "randint",
       .summary = "Integers from low to high - 1; int64 by default.",
       .inputs = {},
       .attrs = {required_attr("low", Kind::integer), required_attr("high", Kind::integer),
                 required_attr("shape", Kind::integers), dtype_attr()},
       .random = true,
       .run = [](Inputs, const Attrs& a) -> Outputs {
         return {randint(a.integer("low"), a.integer("high"), a.integers("shape"),
                         a.optional_dtype().value_or(DType::int64))};
       },
       .samples = {{{}, {{"low", -3}, {"high", 4}, {"shape", Ints{2, 3}}}}},
       .result = {infer::stated_shape, infer::int64},
       .batch = batch::drawing},
      {.name = "randperm",
       .summary = "The numbers from 0 to n - 1 in random order.",
       .inputs = {},
       .attrs = {required_attr("n", Kind::integer)},
       .random = true,
       .run = [](Inputs, const Attrs& a) -> Outputs { return {randperm(a.integer("n"))}; },
       .samples = {{{}, {{"n", 6}}}},
       .result = {[](const PartialCall& c) -> MaybeShape { return Shape{c.size_in("n")}; }, infer::int64}},
      {.name = "multinomial",
       .summary = "Indices into the last axis, drawn in proportion to the weights.",
       .inputs = {{"weights", Domain::positive}},
       .attrs = {required_attr("num_samples", Kind::integer), attr("replacement", false)},
       .random = true,
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {multinomial(x[0], a.integer("num_samples"), {a.flag("replacement")})};
       },
       .samples = {{{{3, 5}}, {{"num_samples", 2}}}, {{Shape{4}}, {{"num_samples", 9}, {"replacement", true}}}},
       .result = {[](const PartialCall& c) -> MaybeShape { return infer::with(c.x(), -1, c.size_in("num_samples")); },
                  infer::int64},
       .batch = batch::leading},
      {.name = "dropout",
       .summary = "0 with probability p, and else x / (1 - p).",
       .inputs = {{"x"}},
       .attrs = {attr("p", 0.5), attr("training", true)},
       .dtypes = DTypes::floats,
       .random = true,
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {dropout(x[0], a.real("p"), {a.flag("training")})}; },
       .samples = {{{{3, 7}}, {{"p", 0.25}}}, {{Shape{5}}, {{"training", false}}}},
       .batch = batch::leading},
  };
}

}  // namespace subgrad
