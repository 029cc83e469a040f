#include <algorithm>
#include <cmath>
#include <map>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

/// The Kolmogorov-Smirnov distance from a distribution, times the root of the sample's size.
double scaled_distance(const Tensor& sample, double (*cdf)(double)) {
  std::vector<double> values = sample.to_vector<double>();
  std::sort(values.begin(), values.end());
  const auto n = static_cast<double>(values.size());
  double distance = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    distance = std::max(distance, std::abs(cdf(values[i]) - static_cast<double>(i) / n));
  }
  return distance * std::sqrt(n);
}

// Sound samples pass each of these limits 999 times in 1,000.
constexpr double distance_limit = 1.95;
constexpr double normal_limit = 3.3;
constexpr double chi_squared_limit_for_24_bins = 49.8;

template <class Key>
double chi_squared(const std::map<Key, int>& counts, double expected) {
  double total = 0;
  for (const auto& entry : counts) total += std::pow(entry.second - expected, 2) / expected;
  return total;
}

TEST_CASE("one seed gives one stream, whatever the threads and the ISA") {
  const std::array<Tensor (*)(), 6> draws{[] { return rand({100003}); },
                                          [] { return randn({100003}); },
                                          [] { return rand({70001}, DType::float64); },
                                          [] { return randn({70001}, DType::float64); },
                                          [] { return randint(-5, 1000, {100003}); },
                                          [] { return randperm(50001); }};
  for (const auto draw : draws) {
    const auto seeded = [&](uint64_t seed) {
      manual_seed(seed);
      return draw();
    };
    const Tensor first = seeded(7);
    CHECK_FALSE(same(draw(), first));
    CHECK_FALSE(same(seeded(8), first));
    CHECK_FALSE(same(seeded(7 + (uint64_t{1} << 32)), first));
    at_each_thread_count([&] { CHECK(computes([&] { return seeded(7); }, first)); });
  }
}

TEST_CASE("a saved random state resumes the stream") {
  manual_seed(1);
  rand({5});
  const RandomState state = random_state();
  const Tensor next = randn({9});
  set_random_state(state);
  CHECK(same(randn({9}), next));
}

TEST_CASE("rand is uniform and randn is normal") {
  manual_seed(2);
  for (const DType dtype : {DType::float32, DType::float64}) {
    CHECK(scaled_distance(rand({50000}, dtype), [](double x) { return x; }) < distance_limit);
    CHECK(scaled_distance(randn({50000}, dtype), [](double x) { return std::erfc(-x / std::sqrt(2)) / 2; }) <
          distance_limit);
  }
}

TEST_CASE("rand stays below 1 in every dtype") {
  manual_seed(3);
  for (const DType dtype : float_dtypes) {
    const Tensor x = rand({100000}, dtype);
    CHECK(reduce_min(x).item<double>() >= 0);
    CHECK(reduce_max(x).item<double>() < 1);
  }
}

TEST_CASE("normal draws are uncorrelated, within a call and between calls") {
  manual_seed(4);
  constexpr int64_t n = 250000;
  const auto score = [](const Tensor& a, const Tensor& b) { return std::abs(sum(a * b).item<double>()) / 500; };
  const Tensor x = randn({n});
  for (const int64_t lag : {1, 2, 4, 16}) CHECK(score(slice(x, 0, lag), slice(x, 0, 0, -lag)) < normal_limit);
  CHECK(score(x, randn({n})) < normal_limit);
}

TEST_CASE("randint covers its range evenly") {
  manual_seed(5);
  std::map<int, int> counts;
  for (const int value : randint(-4, 20, {24000}, DType::int8).to_vector<int>()) ++counts[value];
  CHECK(counts.size() == 24);
  CHECK(counts.begin()->first == -4);
  CHECK(counts.rbegin()->first == 19);
  CHECK(chi_squared(counts, 1000) < chi_squared_limit_for_24_bins);
  // A plain remainder of 64 bits would put half of these, not a third, in the lowest third.
  const Tensor wide = randint(INT64_MIN, int64_t{1} << 62, {30000});
  CHECK(mean(wide < -(int64_t{1} << 62)).item<double>() == Approx(1.0 / 3).margin(0.01));
}

TEST_CASE("randperm gives each order equally often") {
  manual_seed(6);
  std::map<std::vector<int>, int> counts;
  for (int i = 0; i < 4800; ++i) ++counts[randperm(4).to_vector<int>()];
  CHECK(counts.size() == 24);
  CHECK(chi_squared(counts, 200) < chi_squared_limit_for_24_bins);
  std::vector<int64_t> order = randperm(1000).to_vector<int64_t>();
  std::sort(order.begin(), order.end());
  CHECK(same(tensor(order), arange(1000)));
}

}  // namespace
}  // namespace subgrad::test
