#include <cmath>
#include <numbers>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

/// Whether a sample has that mean and deviation, within four standard errors.
void check_moments(const Tensor& sample, double average, double deviation) {
  const Tensor x = cast(detach(sample), DType::float64);
  const double noise = 4 * deviation / std::sqrt(static_cast<double>(x.numel()));
  CHECK(std::abs(mean(x).item<double>() - average) < noise);
  CHECK(std::abs(stddev(x).item<double>() - deviation) < 1.5 * noise);
}

double largest(const Tensor& x) { return reduce_max(abs(detach(x))).item<double>(); }

TEST_CASE("the initialisers draw from PyTorch's distributions") {
  manual_seed(1);
  // The fan-in is 120, and the fan-out 1200.
  const Tensor w = variable(zeros({200, 20, 3, 2}));
  init_uniform(w, 1, 4);
  check_moments(w, 2.5, std::sqrt(0.75));
  init_normal(w, {.mean = -1, .stddev = 0.02});
  check_moments(w, -1, 0.02);
  init_xavier_normal(w, {.gain = 2});
  check_moments(w, 0, 2 * std::sqrt(2.0 / 1320));
  init_xavier_uniform(w);
  check_moments(w, 0, std::sqrt(2.0 / 1320));
  CHECK(std::abs(largest(w) / std::sqrt(6.0 / 1320) - 1) < 1e-3);
  init_kaiming_normal(w);
  check_moments(w, 0, std::sqrt(2.0 / 120));
  init_kaiming_uniform(w, {.gain = 1, .fan_out = true});
  check_moments(w, 0, std::sqrt(1.0 / 1200));
  CHECK(std::abs(largest(w) / std::sqrt(3.0 / 1200) - 1) < 1e-3);
}

TEST_CASE("a truncated normal stays within its bounds, and keeps its shape far out in a tail") {
  manual_seed(2);
  const Tensor x = zeros({20000}, DType::float64);
  // The moments are those of scipy.stats.truncnorm.
  init_truncated_normal(x);
  check_moments(x, 0, 0.879626);
  CHECK(largest(x) <= 2);
  init_truncated_normal(x, {.stddev = 0.02});
  check_moments(x, 0, 0.02);
  init_truncated_normal(x, {.low = -inf, .high = -10});
  check_moments(x, -10.098093, 0.097187);
  init_truncated_normal(x, {.mean = 1, .stddev = 2, .low = 1, .high = inf});
  check_moments(x, 2.595769, 1.205621);
}

TEST_CASE("an orthogonal start has orthonormal rows or columns, and no preferred sign") {
  manual_seed(3);
  for (const Shape& shape : {Shape{3, 2, 4}, Shape{9, 4}}) {
    const Tensor w = variable(zeros(shape));
    init_orthogonal(w, {.gain = 2});
    const Tensor m = reshape(detach(w), {shape[0], -1});
    const Tensor gram = m.size(0) < m.size(1) ? matmul(m, transpose(m)) : matmul(transpose(m), m);
    CHECK(largest(gram - 4 * eye(gram.size(0))) < 1e-5);
  }
  const Tensor many = zeros({400, 2, 2});
  for (int64_t i = 0; i < many.size(0); ++i) init_orthogonal(many[i]);
  check_moments(many(Slice{}, 0, 0), 0, std::sqrt(0.5));
}

TEST_CASE("an initialiser writes only to its view, takes half types and empty tensors, and refuses the rest") {
  const Tensor w = variable(zeros({2, 3}, DType::bfloat16));
  init_uniform(w[1], 2, 2);
  CHECK(same(sum(detach(w), 1), tensor_of({0, 6}, {2}, DType::bfloat16)));
  CHECK_NOTHROW(init_kaiming_uniform(zeros({3, 0})));
  CHECK(throws<ShapeError>([] { init_xavier_normal(zeros({3})); }, {"init_xavier_normal", "[3]"}));
  CHECK(throws<DTypeError>([] { init_normal(zeros({3}, DType::int32)); }, {"init_normal", "int32"}));
  CHECK(throws<ValueError>([&] { init_uniform(w, 1, 0); }, {"1 and 0"}));
  CHECK(throws<ValueError>([&] { init_truncated_normal(w, {.mean = 100}); }, {"outside the bounds"}));
}

}  // namespace
}  // namespace subgrad::test
