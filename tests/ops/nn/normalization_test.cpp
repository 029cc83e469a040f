#include "ops/nn/checks.hpp"

namespace subgrad::test {
namespace {

const auto by_layer = [](const Tensors& x) { return layer_norm(x[0], x[1], x[2], {.eps = 0.25}); };
const auto by_rms = [](const Tensors& x) { return rms_norm(x[0], x[1], {.eps = 0.25}); };
const auto by_batch = [](const Tensors& x) {
  return batch_norm(x[0], {}, {}, x[1], x[2], {.eps = 0.25, .training = true});
};
const auto by_given = [](const Tensors& x) { return batch_norm(x[0], x[3], x[4] * x[4], x[1], x[2], {.eps = 0.25}); };

/// The definition, for `in[0]` of shape [outer, groups, inner] with parameters along `axis`.
Tensor normalized(const Tensors& in, size_t axis, bool centres) {
  const Shape& shape = in[0].shape();
  Reals x = values_of(in[0]);
  const Reals weight = values_of(in[1]);
  const Reals bias = in.size() > 2 ? values_of(in[2]) : Reals(weight.size());
  const std::vector<int64_t> members = offsets_of({shape[0], shape[2]}, {shape[1] * shape[2], 1});
  for (int64_t group = 0; group < shape[1]; ++group) {
    Real* const first = x.data() + group * shape[2];
    Real mean = 0;
    Real variance = 0;
    for (const int64_t at : members) mean += centres ? first[at] / members.size() : 0;
    for (const int64_t at : members) variance += (first[at] - mean) * (first[at] - mean) / members.size();
    for (const int64_t at : members) {
      const int64_t own = axis == 1 ? group : at;
      first[at] = (first[at] - mean) / std::sqrt(variance + 0.25) * weight[own] + bias[own];
    }
  }
  return tensor_of(x, shape, in[0].dtype());
}

double tolerance_of(const Tensor& x) { return x.dtype() == DType::float64 ? 1e-12 : 1e-5; }

void check_norm(Function f, const Tensors& in, size_t axis, bool centres, Draw& draw) {
  CAPTURE(in[0].shape(), in[0].dtype(), centres);
  REQUIRE(computes([&] { return f(in); }, about(normalized(in, axis, centres), tolerance_of(in[0]))));
  REQUIRE(rules_agree(f, in, draw, 10 * tolerance_of(in[0])));
}

TEST_CASE("layer_norm and rms_norm match plain loops, and their rules agree") {
  Draw draw(13);
  for (const int64_t n : edge_lengths(2048)) {
    const int64_t rows = n % 5 == 0 && n < 100 ? 70 : draw.between(0, 9);
    const Tensors in = noise(draw, {{1, rows, n}, {n}, {n}}, either_float(draw));
    check_norm(by_layer, in, 2, true, draw);
    check_norm(by_rms, {in[0], in[1]}, 2, false, draw);
  }
}

TEST_CASE("batch_norm matches plain loops in training, and its rules agree") {
  Draw draw(14);
  for (const int64_t n : edge_lengths(128)) {
    for (const Shape& shape : {Shape{3, 2, n}, Shape{19, n, 1}}) {
      const Tensors in = noise(draw, {shape, {shape[1]}, {shape[1]}, {shape[1]}, {shape[1]}}, either_float(draw));
      check_norm(by_batch, {in[0], in[1], in[2]}, 1, true, draw);
      REQUIRE(rules_agree(by_given, in, draw, 100 * tolerance_of(in[0])));
    }
  }
}

TEST_CASE("norms are as accurate far from zero") {
  Draw draw(15);
  Tensors in = noise(draw, {{1, 3, 1001}, {1001}, {1001}}, DType::float32);
  in[0] = in[0] + 1e6;
  check_norm(by_layer, in, 2, true, draw);
  check_norm(by_batch, {in[0], slice(in[1], 0, 0, 3), slice(in[2], 0, 0, 3)}, 1, true, draw);
  CHECK(computes([] { return layer_norm(full({7}, 0.1e9)); }, about(zeros({7}), 0)));
}

TEST_CASE("batch_norm uses the given statistics outside training") {
  const Tensor x = tensor({{3.F, 1.F}, {5.F, 7.F}});
  const Tensor mean = tensor({1.F, 3.F});
  const Tensor var = tensor({3.F, 15.F});
  CHECK(computes([&] { return batch_norm(x, mean, var, {}, {}, {.eps = 1}); }, tensor({{1.F, -0.5F}, {2.F, 1.F}})));
  CHECK(same(batch_norm(x, mean, var, tensor({2.F, 4.F}), tensor({1.F, 0.F}), {.eps = 1}),
             tensor({{3.F, -2.F}, {5.F, 4.F}})));
}

TEST_CASE("normalize_batch also gives the statistics of the batch") {
  const auto [y, mean, var] = detail::normalize_batch(variable(tensor({{3.F, 1.F}, {5.F, 9.F}})), {}, {}, 0);
  CHECK(same(y, tensor({{-1.F, -1.F}, {1.F, 1.F}})));
  CHECK(same(mean, tensor({4.F, 5.F})));
  CHECK(same(var, tensor({1.F, 16.F})));
  CHECK((y.requires_grad() && !mean.requires_grad() && !var.requires_grad()));
}

TEST_CASE("a NaN spoils its own row alone, and half types keep their dtype") {
  const Tensor x = cast(tensor({{1., nan}, {600., 1000.}}), DType::float16);
  CHECK(computes([&] { return layer_norm(x); }, cast(tensor({{nan, nan}, {-1., 1.}}), DType::float16)));
}

TEST_CASE("norms have first and second derivatives") {
  Draw draw(16);
  CHECK(matches_differences(by_layer, noise(draw, {{2, 3}, {3}, {3}})));
  CHECK(matches_differences(by_rms, noise(draw, {{2, 3}, {3}})));
  CHECK(matches_differences(by_batch, noise(draw, {{2, 2, 2}, {2}, {2}})));
  CHECK(matches_differences(by_given, noise(draw, {{2, 2, 2}, {2}, {2}, {2}, {2}})));
  CHECK(matches_differences([](const Tensors& x) { return layer_norm(x[0]); }, noise(draw, {{4}})));
}

TEST_CASE("norms have the same bits at any thread count") {
  Draw draw(17);
  CHECK(repeats_on_threads(by_layer, noise(draw, {{701, 99}, {99}, {99}}, DType::float32)));
  CHECK(repeats_on_threads(by_batch, noise(draw, {{701, 99}, {99}, {99}}, DType::float32)));
}

TEST_CASE("norms name the input at fault") {
  const Tensor x = ones({2, 3});
  CHECK(throws<ShapeError>([&] { layer_norm(x, ones({2})); }, {"layer_norm", "weight", "[3]", "[2]"}));
  CHECK(throws<ShapeError>([&] { rms_norm(tensor(1.F)); }, {"rms_norm", "scalar"}));
  CHECK(throws<ValueError>([&] { layer_norm(x, {}, {}, {.eps = -1}); }, {"eps", "-1"}));
  CHECK(throws<DTypeError>([&] { layer_norm(cast(x, DType::int32)); }, {"int32"}));
  CHECK(throws<ShapeError>([&] { batch_norm(x, ones({3}), ones({2})); }, {"batch_norm", "variance"}));
  CHECK(throws<ValueError>([&] { batch_norm(x, {}, {}); }, {"required"}));
  CHECK(throws<ValueError>([&] { batch_norm(ones({1, 3}), {}, {}, {}, {}, {.training = true}); }, {"more than one"}));
}

TEST_CASE("batch_norm of channels-last images matches float64 by rows, at any thread count") {
  Draw draw(30);
  for (const Shape& shape : {Shape{1, 3, 1, 31}, Shape{2, 19, 4, 4}, Shape{3, 40, 21, 23}}) {
    for (const bool training : {false, true}) {
      CAPTURE(shape, training);
      Tensors inputs = noise(draw, {shape, {shape[1]}, {shape[1]}}, DType::float32);
      inputs[0] = inputs[0] + 100;
      const auto by_rows = [&](const Tensors& in) {
        return batch_norm(in[0], full({shape[1]}, 99, in[1].dtype()), full({shape[1]}, 3, in[1].dtype()), in[1], in[2],
                          {.training = training});
      };
      const auto last = [&](const Tensors& in) { return by_rows({channels_last(in[0]), in[1], in[2]}); };
      REQUIRE(computes([&] { return last(inputs); },
                       about(cast(by_rows(cast_all(inputs, DType::float64)), DType::float32), 2e-6)));
      REQUIRE(rules_agree(last, inputs, draw, 1e-4));
      REQUIRE(repeats_on_threads(last, inputs));
    }
  }
}

TEST_CASE("batch_norm of bfloat16 images has the bits of float32 rounded once") {
  Draw draw(31);
  for (const Shape& shape : {Shape{1, 3, 1, 31}, Shape{2, 19, 4, 4}, Shape{3, 24, 5, 7}, Shape{3, 64, 21, 23}}) {
    for (const bool training : {false, true}) {
      CAPTURE(shape, training);
      const Tensors drawn = noise(draw, {shape, shape, {shape[1]}, {shape[1]}}, DType::float32);
      const Tensor g = cast(drawn[1], DType::bfloat16);
      const Tensor mean = full({shape[1]}, 0.5), var = full({shape[1]}, 3.0);
      const Tensors in{variable(channels_last(cast(drawn[0] + 1, DType::bfloat16))), variable(drawn[2]),
                       variable(drawn[3])};
      REQUIRE(is_channels_last(in[0]));
      const auto norm = [&](const Tensor& x) { return batch_norm(x, mean, var, in[1], in[2], {.training = training}); };
      on_each_isa([&] {
        const Tensor wide = cast(norm(cast(in[0], DType::float32)), DType::bfloat16);
        const Autocast guard(DType::bfloat16);
        const Tensor y = norm(in[0]);
        CHECK(same(y, wide));
        const Tensors expected = grad(wide, in, {g}), actual = grad(y, in, {g});
        for (size_t i = 0; i < in.size(); ++i) CHECK(same(actual[i], expected[i]));
      });
    }
  }
}

TEST_CASE("a tall batch_norm takes data whose squares are out of range, and keeps a NaN in its channel") {
  const Tensor unit = tile(tensor({{1.F}, {-1.F}}), {20, 1});
  const Tensor y = batch_norm(unit * tensor<float>({3e38F, 1e-30F, nan}), {}, {}, {}, {}, {.eps = 0, .training = true});
  CHECK(same(y, about(unit * tensor<float>({1, 1, nan}), 1e-6)));
}

}  // namespace
}  // namespace subgrad::test
