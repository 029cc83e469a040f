#include <subgrad/check/gradcheck/narrow/grid.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace subgrad::detail::checker {
namespace {

/// That of the least normal number.
int least_exponent(DType dtype) { return dtype == DType::float16 ? -14 : -126; }

}  // namespace

double rounded_to(DType dtype, double value) {
  if (dtype == DType::float64 || value == 0 || !std::isfinite(value)) return value;
  const double gap = std::ldexp(epsilon_of(dtype), std::max(std::ilogb(value), least_exponent(dtype)));
  return std::nearbyint(value / gap) * gap;
}

Grid::Grid(Subject& subject) : subject_(subject), dtype_(subject.problem().narrow->dtype), origin_(subject.origin()) {
  // Other ops may scale or shift an input before it is narrowed, so only a lone kernel's dtype says what it holds.
  const bool is_alone = subject.problem().narrow->is_one_kernel;
  for (const Block& block : subject.input_blocks())
    held_in_.resize(block.range.end, is_alone ? dtype_ : subject.problem().inputs[block.position].dtype());
  for (size_t i = 0; i < size(); ++i) origin_[i] = rounded_to(held_in_[i], origin_[i]);
}

double Grid::gap_at(double value) const {
  return epsilon() * std::max(std::abs(value), dtype_ == DType::float16 ? 0x1p-14 : 0x1p-126);
}

double Grid::least_move(size_t element) const {
  return std::isinf(origin_[element]) ? 0
                                      : gap_at(origin_[element] == 0 ? subject_.scales()[element] : origin_[element]);
}

std::vector<size_t> Grid::first_equals(bool mirrored) const {
  std::map<double, size_t> seen;
  std::vector<size_t> firsts;
  for (const double value : origin_)
    firsts.push_back(seen.try_emplace(mirrored ? std::abs(value) : value, firsts.size()).first->second);
  return firsts;
}

Reals Grid::moved(RealSpan start, double factor, RealSpan move) const {
  Reals point(start.begin(), start.end());
  for (size_t i = 0; i < size(); ++i) {
    if (move[i] != 0) point[i] = rounded_to(held_in_[i], start[i] + factor * move[i]);
  }
  return point;
}

Evaluation Grid::evaluate(RealSpan point) const { return subject_.evaluate_at(point); }

Reals Grid::gradient(const Evaluation& at, RealSpan weights) const {
  Row row{std::vector<size_t>(weights.size()), {weights.begin(), weights.end()}};
  std::iota(row.outputs.begin(), row.outputs.end(), 0);
  Reals gradient = subject_.gradient(at, row);
  for (size_t i = 0; i < size(); ++i) gradient[i] /= subject_.scales()[i];
  return gradient;
}

Reals Grid::shaken(RealSpan weights) const {
  Reals result(weights.size());
  for (size_t i = 0; i < result.size(); ++i) {
    if (weights[i] != 0) result[i] = rounded_to(DType::bfloat16, weights[i] * rng().between(0.75, 1.25));
  }
  return result;
}

}  // namespace subgrad::detail::checker
