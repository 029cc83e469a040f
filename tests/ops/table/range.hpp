#pragma once

// Holds an op in a narrow float against itself in float64, which no product of a few narrow values can overflow.

#include <subgrad/core/kernels/cpu/linalg/gemm_loops.hpp>
#include <subgrad/core/kernels/launch.hpp>

#include <cfloat>
#include <cmath>

#include "ops/table/samples.hpp"

namespace subgrad::test {

/// The inputs of one call, and the upstream gradient of each result.
struct Point {
  Tensors inputs;
  Tensors upstream;

  template <class F>
  Point mapped(F f) const {
    Point other = *this;
    for (Tensors* list : {&other.inputs, &other.upstream}) {
      for (Tensor& x : *list) x = is_floating(x.dtype()) ? f(x) : x;
    }
    return other;
  }
};

/// The floating results and then the gradients, as float64.
inline std::vector<std::vector<double>> values_at(const Call& call, const Point& point, bool create_graph = false,
                                                  Device device = {}) {
  Tensors arguments = point.inputs;
  for (Tensor& x : arguments) x = to(x, device);
  arguments = as_variables(arguments);
  Tensors variables;
  std::copy_if(arguments.begin(), arguments.end(), std::back_inserter(variables), is_variable);
  std::vector<std::vector<double>> all;
  const Tensors results = call(arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].requires_grad()) continue;
    all.push_back(results[i].to_vector<double>());
    for (const Tensor& gradient : grad(results[i], variables, {to(point.upstream[i], device), create_graph, true}))
      all.push_back(gradient.to_vector<double>());
  }
  return all;
}

/// The powers of two by which values from 1/4 to 4 stay normal numbers of a dtype.
struct Exponents {
  int64_t low;
  int64_t high;

  explicit Exponents(DType dtype)
      : low(dtype == DType::float16 ? -12 : -124), high(dtype == DType::float16 ? 13 : 125) {}

  /// As often one at which functions saturate as any other.
  int64_t any(Draw& draw) const { return draw.coin() ? draw.between(0, 7) : draw.between(low, high); }
};

inline Tensor times_powers(const Tensor& x, DType dtype, detail::FunctionRef<int64_t()> exponent) {
  Reals values = values_of(x);
  for (Real& value : values) value = std::ldexp(value + std::copysign(0.25L, value), static_cast<int>(exponent()));
  return tensor_of(values, x.shape(), dtype);
}

inline Point draw_point(const Call& call, DType dtype) {
  Draw& draw = call.draw;
  const Exponents range(dtype);
  Point point{call.inputs(Values::generic, dtype), {}};
  // One input is far from 1, or each of two. Its elements share an exponent, or each has its own.
  const auto count = static_cast<int64_t>(point.inputs.size());
  const int64_t chosen = count == 2 && draw.coin() ? -1 : draw.between(0, count - 1);
  for (int64_t i = 0; i < count; ++i) {
    Tensor& x = point.inputs[i];
    const Domain domain = call.domain(i);
    if (!is_floating(x.dtype()) || (chosen >= 0 && i != chosen) || domain == Domain::sorted) continue;
    if (domain == Domain::probability) {
      // An input that draws its own stays off 0 and 1, past which it is refused.
      const auto small = [&] { return std::min<int64_t>(range.any(draw), -1); };
      x = call.row.input(i).draw == nullptr ? round(x) : times_powers(x, dtype, small);
      continue;
    }
    const int64_t shared = range.any(draw);
    const bool mixed = draw.between(0, 3) == 0 && domain != Domain::matrix;
    x = times_powers(x, dtype, [&] {
      return std::min<int64_t>(mixed ? range.any(draw) : shared, domain == Domain::sine ? 0 : range.high);
    });
  }
  const int64_t exponent = draw.one_of(
      std::array{int64_t{0}, range.low, range.high - draw.between(0, 8), draw.between(range.low, range.high)});
  for (const Tensor& y : call(point.inputs))
    point.upstream.push_back(
        times_powers(draw.tensor(y.shape(), DType::float32, Fill::noise) / 2, dtype, [&] { return exponent; }));
  return point;
}

/// For each value, how far it moves when all inputs and upstream gradients move by a small fraction, over that
/// fraction. For a sum that is about the sum of its terms' magnitudes.
inline std::vector<std::vector<double>> sensitivities(const Call& call, const Point& wide,
                                                      const std::vector<std::vector<double>>& exact) {
  constexpr double fraction = 0x1p-30;
  auto largest = exact;
  for (int direction = 0; direction < 4; ++direction) {
    const auto moved = values_at(call, wide.mapped([&](const Tensor& x) {
      return x * (call.draw.tensor(x.shape(), DType::float64, Fill::noise) * (fraction / 2) + 1);
    }));
    for (size_t i = 0; i < exact.size(); ++i) {
      for (size_t j = 0; j < exact[i].size(); ++j)
        largest[i][j] = std::max(std::abs(largest[i][j]), std::abs(moved[i][j] - exact[i][j]) / fraction);
    }
  }
  return largest;
}

inline bool is_one_of(const Call& call, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view name) { return call.is(name); });
}

/// Whether the call multiplies matrices on a unit of the processor that has no subnormal numbers.
inline bool uses_half_unit(const Call& call, DType dtype, Device device) {
  return device == Device() && detail::kernels::cpu::has_half_unit(dtype) &&
         (is_one_of(call, {"matmul", "linear", "einsum"}) || std::string_view(call.row.name).starts_with("conv"));
}

/// What is lost where a probability or a product under the smallest normal float32 counts as 0, as the manual says it
/// may. Later factors multiply the loss.
inline double flushed_at(const Call& call, const Point& point, DType dtype, Device device) {
  const auto size = [](const Tensor& x) { return std::max(1.0, reduce_max(abs(x)).item<double>()); };
  const bool has_probabilities = is_one_of(
      call, {"softmax", "softmin", "log_softmax", "logsumexp", "cross_entropy", "weighted_cross_entropy", "attention"});
  if (!has_probabilities && !uses_half_unit(call, dtype, device)) return 0;
  const bool is_chain =
      is_one_of(call, {"attention", "weighted_cross_entropy"}) || (call.is("einsum") && point.inputs.size() > 2);
  double loss = 32 * FLT_MIN * (has_probabilities || is_chain ? size(point.upstream[0]) : 1);
  for (const Tensor& x : point.inputs) loss *= is_chain ? size(x) : 1;
  return loss;
}

/// Whether a layer's sums of upstream gradients, times its weight or its values, can overflow float32. The manual
/// leaves that out.
inline bool overflows_inside(const Call& call, const Point& wide) {
  if (!is_one_of(call, {"softmax", "softmin", "log_softmax", "layer_norm", "rms_norm", "batch_norm", "group_norm",
                        "instance_norm", "attention"}))
    return false;
  const size_t factor = call.is("attention") ? 2 : call.is("batch_norm") ? 3 : 1;
  const double size = factor < wide.inputs.size() ? reduce_max(abs(wide.inputs[factor])).item<double>() : 1;
  return sum(abs(wide.upstream[0])).item<double>() * std::max(size, 1.0) > FLT_MAX / 2;
}

/// A value may be off by two steps of its dtype, and by what 128 roundings of the inputs in float32 would do.
inline void check_over_range(const Call& call, std::initializer_list<DType> dtypes, int trials, Device device = {}) {
  if (call.sample.shapes.empty() || (call.row.random && !call.is("dropout"))) return;
  // Their gradients are projections, whose errors are relative to the largest element.
  const bool by_largest = is_one_of(call, {"layer_norm", "rms_norm", "batch_norm", "group_norm", "instance_norm",
                                           "cosine_similarity", "cosine_embedding_loss"});
  for (const DType dtype : dtypes) {
    for (int trial = 0; trial < trials; ++trial) {
      const Point point = draw_point(call, dtype);
      const Point wide = point.mapped([](const Tensor& x) { return cast(x, DType::float64); });
      if (overflows_inside(call, wide)) continue;
      // Beside a tie its result has another shape, so there is no sensitivity to measure.
      if (call.is("unique") && unique(wide.inputs[0]).values.numel() < wide.inputs[0].numel()) continue;
      const auto exact = values_at(call, wide);
      const auto spread = sensitivities(call, wide, exact);
      const double flushed = flushed_at(call, point, dtype, device);
      const bool create_graph = trial % 2 == 1;
      const auto actual = values_at(call, point, create_graph, device);
      for (size_t i = 0; i < exact.size(); ++i) {
        for (size_t j = 0; j < exact[i].size(); ++j) {
          const double size = by_largest ? *std::ranges::max_element(spread[i]) : spread[i][j];
          const double slack = 2 * ulp(exact[i][j], dtype) + 128 * (FLT_EPSILON * size + FLT_TRUE_MIN) + flushed;
          const bool fits = std::abs(exact[i][j]) + slack <= highest(dtype) && size <= FLT_MAX / 8;
          if (!fits || std::abs(actual[i][j] - exact[i][j]) <= slack) continue;
          CAPTURE(dtype, trial, create_graph, point.inputs, point.upstream);
          FAIL_CHECK("element " << j << " of value " << i << " is " << actual[i][j] << ", not " << exact[i][j]
                                << " within " << slack);
          return;
        }
      }
      SUCCEED();
    }
  }
}

}  // namespace subgrad::test
