#pragma once

// The checker's own arithmetic and random numbers. They use none of the ops that are being checked.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace subgrad::detail::checker {

using Reals = std::vector<double>;
using RealSpan = std::span<const double>;

/// The positions from `begin` to short of `end`.
struct Range {
  size_t begin = 0;
  size_t end = 0;

  size_t size() const { return end - begin; }
  RealSpan of(RealSpan values) const { return values.subspan(begin, size()); }
};

double dot(RealSpan a, RealSpan b);
/// The Euclidean norm, which neither overflows nor underflows.
double norm(RealSpan values);
/// The position of the largest magnitude. There must be at least one value.
size_t largest_at(RealSpan values);
/// The upper of the two middle values. There must be at least one.
double median(Reals values);
bool all_finite(RealSpan values);
/// factor * a.
Reals scaled(double factor, RealSpan a);
/// a + factor * b.
Reals plus(RealSpan a, double factor, RealSpan b);
inline Reals minus(RealSpan a, RealSpan b) { return plus(a, -1, b); }

/// A seeded source of numbers that gives the same ones on every platform.
class Rng {
 public:
  explicit Rng(uint64_t seed) : state_(seed) {}

  /// Uniform from `low` to `high`.
  double between(double low, double high);
  /// Magnitudes from 0.5 to 1.5 with random signs, so that no element goes unweighted.
  Reals weights(size_t count);
  /// Values from -1 to 1 in random order, each in a slot of its own, so that none is close to another or to zero.
  Reals spread(size_t count);

 private:
  uint64_t bits();

  uint64_t state_;
};

}  // namespace subgrad::detail::checker
