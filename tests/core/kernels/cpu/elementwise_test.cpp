#include <cmath>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

using reference::Arithmetic;
using Binary = Tensor (*)(const Operand&, const Operand&);

constexpr std::array arithmetic_ops{Arithmetic::add, Arithmetic::sub, Arithmetic::mul, Arithmetic::div};

Verdict computes_arithmetic(Arithmetic op, const Tensor& x, const Tensor& y) {
  constexpr std::array<Binary, 4> ops{add, sub, mul, div};
  const auto compute = [&] { return ops[static_cast<size_t>(op)](x, y); };
  if (op == Arithmetic::sub && x.dtype() == DType::boolean && y.dtype() == DType::boolean) {
    return throws<DTypeError>([&] { compute(); }, {"sub", "bool"});
  }
  return computes(compute, reference::arithmetic(op, x, y));
}

struct Comparison {
  const char* name;
  Binary op;
  Real (*holds)(Real, Real);
};
constexpr std::array<Comparison, 6> comparisons{{
    {"equal", equal, [](Real a, Real b) -> Real { return a == b; }},
    {"not_equal", not_equal, [](Real a, Real b) -> Real { return a != b; }},
    {"less", less, [](Real a, Real b) -> Real { return a < b; }},
    {"less_equal", less_equal, [](Real a, Real b) -> Real { return a <= b; }},
    {"greater", greater, [](Real a, Real b) -> Real { return a > b; }},
    {"greater_equal", greater_equal, [](Real a, Real b) -> Real { return a >= b; }},
}};

Verdict computes_each(Tensor (*op)(const Tensor&), const Tensor& x, DType dtype, Real (*f)(Real)) {
  return computes([&] { return op(x); }, tensor_of(reference::map(x, f), x.shape(), dtype));
}

/// Small inputs always run; large ones take turns.
bool takes_turn(const Trial& t) { return t.x.numel() < 5000 || t.draw.between(0, 3) == 0; }

TEST_CASE("arithmetic rounds correctly, and integers wrap") {
  for_each_trial(all_dtypes, all_fills, [](const Trial& t) {
    Tensor x = t.x;
    Tensor y = t.draw.partner(x, t.draw.one_of(all_fills));
    if (t.draw.coin()) std::swap(x, y);
    for (const Arithmetic op : arithmetic_ops) {
      if (!takes_turn(t)) continue;
      CAPTURE(x, y, op);
      REQUIRE(computes_arithmetic(op, x, y));
    }
  });
}

TEST_CASE("comparisons match the reference") {
  for_each_trial(all_dtypes, all_fills, [](const Trial& t) {
    const Tensor y = t.draw.partner(t.x, t.draw.one_of(all_fills));
    const Comparison comparison = t.draw.one_of(comparisons);
    CAPTURE(t, y, comparison.name);
    REQUIRE(computes([&] { return comparison.op(t.x, y); }, reference::map(t.x, y, DType::boolean, comparison.holds)));
  });
}

TEST_CASE("operands of any two dtypes meet in the promoted one") {
  Draw draw(4);
  for (const DType left : all_dtypes) {
    for (const DType right : all_dtypes) {
      const Tensor x = draw.strided({3, 347}, left, Fill::ties);
      const Tensor y = draw.strided({347}, right, Fill::ties);
      CAPTURE(left, right);
      for (const Arithmetic op : arithmetic_ops) REQUIRE(computes_arithmetic(op, x, y));
      for (const Comparison& c : comparisons) {
        REQUIRE(computes([&] { return c.op(x, y); }, reference::map(x, y, DType::boolean, c.holds)));
      }
      REQUIRE(computes([&] { return minimum(x, y); }, reference::extreme_of_pair(reference::Side::min, x, y)));
      REQUIRE(computes([&] { return where(x < y, x, y); }, reference::where(x < y, x, y)));
      REQUIRE(computes([&] { return logical_and(x, y); },
                       reference::map(x, y, DType::boolean, [](Real a, Real b) -> Real { return a != 0 && b != 0; })));
      REQUIRE(computes([&] { return logical_or(x, y); },
                       reference::map(x, y, DType::boolean, [](Real a, Real b) -> Real { return a != 0 || b != 0; })));
    }
  }
}

TEST_CASE("neg, relu and the tests of one element match the reference") {
  for_each_trial(all_dtypes, all_fills, [](const Trial& t) {
    if (!takes_turn(t)) return;
    const Tensor& x = t.x;
    INFO(t);
    REQUIRE(computes_each(isnan, x, DType::boolean, [](Real a) -> Real { return std::isnan(a); }));
    REQUIRE(computes_each(isinf, x, DType::boolean, [](Real a) -> Real { return std::isinf(a); }));
    REQUIRE(computes_each(isfinite, x, DType::boolean, [](Real a) -> Real { return std::isfinite(a); }));
    REQUIRE(computes_each(logical_not, x, DType::boolean, [](Real a) -> Real { return a == 0; }));
    if (x.dtype() == DType::boolean) return;
    const Tensor zero = tensor_of({0}, {}, x.dtype());
    const Tensor minus_one = tensor_of({-1}, {}, x.dtype());
    REQUIRE(computes([&] { return neg(x); }, reference::arithmetic(Arithmetic::mul, x, minus_one)));
    REQUIRE(computes([&] { return relu(x); }, about(reference::extreme_of_pair(reference::Side::max, x, zero), 0)));
  });
}

TEST_CASE("where selects, in value and in gradient") {
  for_each_trial(all_dtypes, all_fills, [](const Trial& t) {
    if (!takes_turn(t)) return;
    const Tensor y = t.draw.partner(t.x, Fill::limits);
    const Tensor condition = reference::cast(t.draw.partner(t.x, Fill::ties), DType::boolean);
    CAPTURE(t, y, condition);
    REQUIRE(computes([&] { return where(condition, t.x, y); }, reference::where(condition, t.x, y)));
    if (!is_floating(y.dtype())) return;
    REQUIRE(has_gradient([&](const Tensor& x) { return where(condition, y, x); }, t.x, t.x,
                         reference::where(condition, tensor_of({0}, {}, y.dtype()), t.x)));
  });
}

TEST_CASE("cast converts between all dtypes") {
  Draw draw(5);
  for (const DType from : all_dtypes) {
    for (const int64_t n : edge_lengths(2048)) {
      const Tensor x = draw.strided({n}, from, draw.coin() ? Fill::noise : Fill::limits);
      for (const DType to : all_dtypes) {
        CAPTURE(x, from);
        REQUIRE(computes([&] { return cast(x, to); }, reference::cast(x, to)));
      }
    }
  }
}

TEST_CASE("copies read any layout") {
  for_each_trial(all_dtypes, std::array{Fill::noise}, [](const Trial& t) {
    const DType to = t.draw.coin() ? t.x.dtype() : t.draw.one_of(all_dtypes);
    INFO(t);
    REQUIRE(computes([&] { return contiguous(cast(t.x, to)); }, reference::cast(t.x, to)));
  });
}

/// The finite values of a half type from zero upwards, from the definition of the format.
Reals half_values(DType dtype) {
  Reals values{0};
  while (values.back() < highest(dtype))
    values.push_back(values.back() + ulp(static_cast<double>(values.back()), dtype));
  return values;
}

TEMPLATE_TEST_CASE("every half value widens exactly, and narrowing rounds to nearest even", "", Float16, BFloat16) {
  constexpr DType half = dtype_of<TestType>;
  const DType wide = GENERATE(DType::float32, DType::float64);
  const int sign = GENERATE(1, -1);
  Reals steps = half_values(half);
  const int64_t count = std::ssize(steps);
  // The next step would be a power of two; its bits are those of infinity.
  steps.push_back(2 * steps[count - 1] - steps[count - 2]);
  const auto halves = [&](auto position) {
    std::vector<TestType> values(count);
    for (int64_t i = 0; i < count; ++i) values[i].bits = static_cast<uint16_t>(position(i) | (sign < 0 ? 0x8000 : 0));
    return tensor(values);
  };
  const auto between = [&](Real fraction, int nudge) {
    Reals values(count);
    for (int64_t i = 0; i < count; ++i) {
      const Real value = steps[i] + fraction * (steps[i + 1] - steps[i]);
      values[i] = sign * (value + nudge * Real{ulp(static_cast<double>(value), wide)});
    }
    return tensor_of(values, {count}, wide);
  };
  const auto narrows = [&](const Tensor& x, const Tensor& to) { return computes([&] { return cast(x, half); }, to); };
  const Tensor all = halves([](int64_t i) { return i; });
  CHECK(computes([&] { return cast(all, wide); }, between(0, 0)));
  CHECK(narrows(between(0, 0), all));
  CHECK(narrows(between(0.5, -1), all));
  CHECK(narrows(between(0.5, 0), halves([](int64_t i) { return i + i % 2; })));
  CHECK(narrows(between(0.5, 1), halves([](int64_t i) { return i + 1; })));
}

TEST_CASE("casts to integers drop the fraction, and casts to halves keep the specials") {
  CHECK(same(cast(tensor({-1.9, -0.5, 2.9, nan}), DType::int8), tensor<int8_t>({-1, 0, 2, 0})));
  CHECK(same(cast(tensor({300, -1}), DType::uint8), tensor<uint8_t>({44, 255})));
  CHECK(same(cast(tensor({0.5, -0.0, nan}), DType::boolean), tensor({true, false, true})));
  for (const DType dtype : float_dtypes) {
    const Tensor specials = tensor({nan, inf, -inf, -0.0});
    CHECK(computes([&] { return cast(cast(specials, dtype), DType::float64); }, specials));
  }
}

}  // namespace
}  // namespace subgrad::test
