#include <subgrad/core/kernels/cpu/elementwise/algebra.hpp>
#include <subgrad/core/kernels/cpu/random/multinomial.hpp>
#include <subgrad/core/kernels/cpu/random/random.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/random/random.hpp>
#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <cmath>

namespace subgrad {

using namespace detail;

namespace {

/// Takes from the stream what filling `y` will use.
kernels::Stream stream_for(const Tensor& y) {
  const RandomState start = reserve_random_blocks(kernels::random_blocks(array_of(y)));
  return {start.seed, start.position};
}

Tensor random_floats(const char* name, void (*fill)(const kernels::Array&, kernels::Stream), const Shape& shape,
                     DType dtype) {
  Op op(name, InputList{}, {{"shape", shape}, {"dtype", dtype}});
  if (!is_floating(dtype)) fail<DTypeError>("the dtype must be floating, not ", dtype, "; for integers use randint");
  Tensor y = uninitialized(shape, dtype);
  fill(array_of(y), stream_for(y));
  return op.untracked(std::move(y));
}

/// Throws unless each row of `weights` has at least `needed` to draw from.
void check_weights(const Tensor& weights, int64_t needed) {
  if (weights.numel() > 0) {
    for (const double extreme : {reduce_min(weights).item<double>(), reduce_max(weights).item<double>()}) {
      if (extreme < 0 || !std::isfinite(extreme))
        fail<ValueError>("a weight is ", extreme, "; all must be finite and not negative");
    }
  }
  const auto fewest = reduce_min(sum(weights > 0, -1, {.dtype = DType::int64})).item<int64_t>();
  if (fewest < needed) fail<ValueError>("a row has ", fewest, " weights above 0, and needs at least ", needed);
}

/// `scale` times `x` where `kept` holds, and else 0.
Tensor thinned(const Tensor& kept, const Tensor& x, double scale) {
  const Tensor factor = parameter(scale, x.dtype());
  return map(kernels::Algebra::scale_kept, x.dtype(), {kept, x, factor});
}

Tensor random_mask(const Shape& shape, double probability) {
  if (probability == 0) return filled(shape, false, DType::boolean);
  Tensor mask = uninitialized(shape, DType::boolean);
  kernels::fill_bernoulli(array_of(mask), stream_for(mask), probability);
  return mask;
}

template <auto F>
OpRow float_row(const char* name, const char* summary) {
  OpRow row = shape_row<F>(name, summary);
  row.random = true;
  return row;
}

}  // namespace

Tensor rand(const Shape& shape, DType dtype) { return random_floats("rand", kernels::fill_uniform, shape, dtype); }

Tensor randn(const Shape& shape, DType dtype) { return random_floats("randn", kernels::fill_normal, shape, dtype); }

Tensor randint(int64_t low, int64_t high, const Shape& shape, DType dtype) {
  Op op("randint", InputList{}, {{"low", low}, {"high", high}, {"shape", shape}, {"dtype", dtype}});
  if (low >= high) fail<ValueError>("low, ", low, ", must be below high, ", high);
  if (!Scalar(low).fits(dtype) || !Scalar(high - 1).fits(dtype))
    fail<ValueError>(low, " to ", high - 1, " does not fit ", dtype);
  const Tensor y = uninitialized(shape, DType::int64);
  kernels::fill_integers(array_of(y), stream_for(y), low, static_cast<uint64_t>(high) - static_cast<uint64_t>(low));
  return op.untracked(dense(y, dtype));
}

Tensor randperm(int64_t n) {
  Op op("randperm", InputList{}, {{"n", n}});
  if (n < 0) fail<ValueError>("n cannot be negative, as ", n, " is");
  Tensor order = uninitialized({n}, DType::int64);
  kernels::fill_permutation(array_of(order), stream_for(order));
  return op.untracked(std::move(order));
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
  const auto draw = options.replacement ? kernels::draw_with_replacement : kernels::draw_without_replacement;
  draw(array_of(indices), array_of(rows), array_of(uniform));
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
       .samples = {{{}, {{"low", -3}, {"high", 4}, {"shape", Ints{2, 3}}}}}},
      {.name = "randperm",
       .summary = "The numbers from 0 to n - 1 in random order.",
       .inputs = {},
       .attrs = {required_attr("n", Kind::integer)},
       .random = true,
       .run = [](Inputs, const Attrs& a) -> Outputs { return {randperm(a.integer("n"))}; },
       .samples = {{{}, {{"n", 6}}}}},
      {.name = "multinomial",
       .summary = "Indices into the last axis, drawn in proportion to the weights.",
       .inputs = {{"weights", Domain::positive}},
       .attrs = {required_attr("num_samples", Kind::integer), attr("replacement", false)},
       .random = true,
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {multinomial(x[0], a.integer("num_samples"), {a.flag("replacement")})};
       },
       .samples = {{{{3, 5}}, {{"num_samples", 2}}}, {{Shape{4}}, {{"num_samples", 9}, {"replacement", true}}}}},
      {.name = "dropout",
       .summary = "0 with probability p, and else x / (1 - p).",
       .inputs = {{"x"}},
       .attrs = {attr("p", 0.5), attr("training", true)},
       .dtypes = DTypes::floats,
       .random = true,
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {dropout(x[0], a.real("p"), {a.flag("training")})}; },
       .samples = {{{{3, 7}}, {{"p", 0.25}}}, {{Shape{5}}, {{"training", false}}}}},
  };
}

}  // namespace subgrad
