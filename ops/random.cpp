#include <subgrad/autograd/op.hpp>
#include <subgrad/core/kernels/random.hpp>
#include <subgrad/ops/random.hpp>
#include <subgrad/ops/rows.hpp>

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

template <auto F>
OpRow float_row(const char* name, const char* summary) {
  return {.name = name,
          .summary = summary,
          .inputs = {},
          .attrs = {required_attr("shape", Kind::integers), dtype_attr()},
          .random = true,
          .run = [](Inputs, const Attrs& a) -> Outputs {
            return {F(a.integers("shape"), a.optional_dtype().value_or(DType::float32))};
          },
          .samples = {{{}, {{"shape", Ints{2, 3}}}}}};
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
  };
}

}  // namespace subgrad
