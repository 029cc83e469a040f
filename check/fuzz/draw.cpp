#include <subgrad/check/fuzz/draw.hpp>
#include <subgrad/core/base/split_mix.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

namespace subgrad::detail {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
using Numbers = std::vector<Scalar>;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// Floats round to nearest, and integers wrap.
Tensor tensor_of(const Numbers& numbers, const Shape& shape, DType dtype) {
  return visit_dtype(dtype, [&]<class T>(T) {
    std::vector<Stored<T>> elements(numbers.size());
    for (size_t i = 0; i < numbers.size(); ++i) elements[i] = numbers[i].as<T>();
    return tensor_from(elements.data(), elements.size(), dtype, shape);
  });
}

int64_t highest_integer(DType dtype) { return INT64_MAX >> (63 - traits_of(dtype).digits); }
int64_t lowest_integer(DType dtype) { return traits_of(dtype).is_signed ? -highest_integer(dtype) - 1 : 0; }
double least_float(DType dtype) { return smallest_normal(dtype) * epsilon_of(dtype); }

Strides strides_for(const Shape& shape, Placement placement) {
  Strides strides = shape;
  int64_t stride = placement == Placement::stepped ? 3 : 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    const size_t axis = placement == Placement::permuted ? i : shape.size() - 1 - i;
    strides[axis] = placement == Placement::flipped && i % 2 == 0 ? -stride : stride;
    stride *= shape[axis] + (placement == Placement::offset ? 1 : 0);
  }
  return strides;
}

Numbers integer_limits(DType dtype) {
  const int64_t low = lowest_integer(dtype);
  const int64_t high = highest_integer(dtype);
  return {low, high, low + 1, high - 1};
}

Numbers rare_values(DType dtype, Fill fill) {
  if (!is_floating(dtype)) return integer_limits(dtype);
  if (fill == Fill::specials) return {nan, -nan, inf, -inf};
  return {nan, inf, -inf, -largest_finite(dtype), largest_finite(dtype), least_float(dtype), -least_float(dtype)};
}

Numbers hard_values(DType dtype, Hard kind) {
  if (!is_floating(dtype)) {
    Numbers numbers = integer_limits(dtype);
    for (const int digits : {7, 8, 15, 16, 24, 31, 32, 53}) {
      const int64_t power = int64_t{1} << digits;
      if (digits < traits_of(dtype).digits) numbers.insert(numbers.end(), {power, power + 1, power - 1});
      if (digits < traits_of(dtype).digits && traits_of(dtype).is_signed) numbers.emplace_back(-power - 1);
    }
    return numbers;
  }
  if (kind == Hard::nan) return {nan, -nan};
  const double step = epsilon_of(dtype);
  const double top = largest_finite(dtype);
  const double normal = smallest_normal(dtype);
  std::vector<double> sizes{kind == Hard::infinities ? inf : 0};
  if (kind == Hard::subnormals) sizes = {least_float(dtype), normal / 2, normal - least_float(dtype), normal};
  if (kind == Hard::limits) {
    sizes = {top, top * (1 - step / 2), normal, 1 + step, 1 - step / 2, 0.5 - step / 4, 1 / step + 1, 0.5 / step + 0.5};
    for (const double power : {0x1p24 + 1, 0x1p31, 0x1p32, 0x1p63}) {
      if (power < top) sizes.push_back(power);
    }
  }
  Numbers numbers;
  for (const double size : sizes) numbers.insert(numbers.end(), {size, -size});
  return numbers;
}

void fill_with_ties(Numbers& values, DType dtype, Draw& draw) {
  // Some inputs stop at zero, so that it is their extreme.
  const int64_t low = traits_of(dtype).is_signed && draw.between(0, 3) > 0 ? -2 : 0;
  const int64_t high = low < 0 && draw.between(0, 2) == 0 ? 0 : dtype == DType::boolean ? 1 : 2;
  for (Scalar& value : values) {
    const int64_t whole = draw.between(low, high);
    value = whole == 0 && draw.coin() ? Scalar(-0.0) : Scalar(whole);
  }
}

void fill_with_distinct(Numbers& values, DType dtype, Draw& draw) {
  const int64_t count = std::ssize(values);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t place = i - count / 2;
    values[i] =
        is_floating(dtype) ? Scalar(8 * static_cast<double>(place) / static_cast<double>(count)) : Scalar(place);
    std::swap(values[i], values[draw.between(0, i)]);
  }
}

/// From one to very many, so that slices with none, one and several all occur.
void strew(Numbers& values, const Numbers& rare, Draw& draw) {
  const int64_t count = values.empty() ? 0 : 1 + (std::ssize(values) >> draw.between(1, 10));
  for (int64_t i = 0; i < count; ++i) {
    const Scalar value = draw.one_of(rare);
    values[draw.between(0, std::ssize(values) - 1)] = value;
  }
}

/// One of `rare` in a row of places, as a mask or padding leaves it. It mostly starts where a line does.
void overlay(Numbers& values, const Numbers& rare, int64_t line, Draw& draw) {
  if (values.empty()) return;
  const Scalar value = draw.one_of(rare);
  const int64_t size = std::ssize(values);
  const int64_t kind = draw.between(0, 3);
  const int64_t start = kind == 0 ? 0 : kind == 1 ? draw.between(0, size - 1) : line * draw.between(0, size / line - 1);
  std::fill_n(values.begin() + start, draw.between(1, kind < 2 ? size - start : line), value);
}

Numbers edge_values(DType dtype) {
  Numbers numbers = is_floating(dtype) ? Numbers{inf, -inf, largest_finite(dtype), -largest_finite(dtype), -0.0, 0.5}
                                       : integer_limits(dtype);
  for (int64_t whole = traits_of(dtype).is_signed ? -2 : 0; whole <= 2; ++whole) numbers.emplace_back(whole);
  return numbers;
}

/// Each of `rare` in a stretch of its own, and again in a long tensor.
void strew_each(Numbers& values, const Numbers& rare, Draw& draw) {
  const int64_t size = std::ssize(values);
  const int64_t count = std::min(size, std::max<int64_t>(std::ssize(rare), size / 64));
  const int64_t first = draw.between(0, std::ssize(rare) - 1);
  for (int64_t i = 0; i < count; ++i)
    values[draw.between(size * i / count, size * (i + 1) / count - 1)] = rare[(first + i) % std::ssize(rare)];
}

}  // namespace

Tensor placed(const Tensor& x, Placement placement) {
  if (x.numel() == 0 || x.rank() == 0) return x;
  if (placement == Placement::broadcast) {
    Strides strides = x.strides();
    strides[0] = 0;
    return view_of(x, {x.shape(), strides});
  }
  const Strides strides = strides_for(x.shape(), placement);
  int64_t start = placement == Placement::offset ? 1 : 0;
  int64_t size = start + 1;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const int64_t reach = strides[axis] * (x.shape()[axis] - 1);
    start -= std::min<int64_t>(reach, 0);
    size += std::abs(reach);
  }
  const Scalar gap = is_floating(x.dtype()) ? Scalar(nan) : Scalar(highest_integer(x.dtype()));
  Tensor result = view_of(filled({size}, gap, x.dtype(), Device()), {x.shape(), strides}, start);
  copy_into(result, x);
  return result;
}

uint64_t Draw::bits() { return scrambled(state_ += split_mix_step); }

double Draw::unit() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

int64_t Draw::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(unit() * static_cast<double>(high - low + 1));
}

Tensor Draw::tensor(const Shape& shape, DType dtype, Fill fill) {
  Numbers values(numel(shape));
  if (fill == Fill::distinct && dtype != DType::boolean) {
    fill_with_distinct(values, dtype, *this);
  } else if (fill == Fill::noise && dtype != DType::boolean) {
    for (Scalar& value : values) value = is_floating(dtype) ? Scalar(8 * unit() - 4) : Scalar(bits());
  } else {
    fill_with_ties(values, dtype, *this);
  }
  if (fill >= Fill::specials) strew(values, rare_values(dtype, fill), *this);
  return tensor_of(values, shape, dtype);
}

Tensor Draw::strided(const Shape& shape, DType dtype, Fill fill) {
  const Tensor x = tensor(shape, dtype, fill);
  return coin() ? x : placed(x, static_cast<Placement>(between(1, static_cast<int>(Placement::broadcast))));
}

Tensor Draw::partner(const Tensor& x, Fill fill) {
  if (coin()) return strided(x.shape(), x.dtype(), fill);
  Shape shape;
  for (const int64_t size : x.shape()) {
    if (coin()) {
      shape.push_back(size);
    } else if (!shape.empty() || coin()) {
      shape.push_back(1);
    }
  }
  return strided(shape, x.dtype(), fill);
}

Tensor Draw::integers(const Shape& shape, int64_t low, int64_t high, DType dtype) {
  Numbers values(numel(shape));
  for (Scalar& value : values) value = between(low, high);
  return tensor_of(values, shape, dtype);
}

Tensor Draw::hardened(const Tensor& x, Hard kind, bool each_one) {
  const DType dtype = x.dtype();
  Numbers values;
  if (is_floating(dtype)) {
    for (const double value : x.to_vector<double>()) values.emplace_back(value);
  } else {
    for (const int64_t value : x.to_vector<int64_t>()) values.emplace_back(value);
  }
  const int digits = traits_of(dtype).digits;
  if (kind == Hard::edges) {
    const Numbers edges = edge_values(dtype);
    for (Scalar& value : values) value = one_of(edges);
  } else if (kind < Hard::offset || dtype == DType::boolean) {
    if (each_one || coin()) {
      (each_one ? strew_each : strew)(values, hard_values(dtype, kind), *this);
    } else {
      overlay(values, hard_values(dtype, kind), x.rank() > 0 ? x.size(-1) : 1, *this);
    }
  } else if (!is_floating(dtype)) {
    // Unsigned arithmetic wraps, as the cast after it does.
    const auto power = [&] { return (uint64_t{1} << between(1, digits - 1)) + 1; };
    const uint64_t common = traits_of(dtype).is_signed && coin() ? 0 - power() : power();
    for (Scalar& value : values) {
      const auto bits = static_cast<uint64_t>(value.as<int64_t>());
      value = kind == Hard::offset ? bits + common : bits * (kind == Hard::scaled ? common : power());
    }
  } else {
    // Most factors are those of real data. The rest reach the ends of the range.
    const double range = std::log2(largest_finite(dtype)) - 3;
    const double reach = std::min(range, one_of(std::array{7.0, 12.0, 40.0, range}));
    const auto factor = [&] { return std::exp2(reach * (2 * unit() - 1)); };
    const double distance = std::round(std::exp2(3 + unit() * (std::min<double>(digits, range) - 3)));
    const double offset = coin() ? distance : -distance;
    const double common = factor();
    for (Scalar& value : values) {
      const auto real = value.as<double>();
      value = kind == Hard::offset ? real + offset : real * (kind == Hard::scaled ? common : factor());
    }
  }
  return tensor_of(values, x.shape(), dtype);
}

std::vector<int64_t> edge_lengths(int64_t limit) {
  std::vector<int64_t> lengths;
  for (int64_t n = 0; n <= 17; ++n) lengths.push_back(n);
  for (const int64_t edge : {32, 64, 128, 256, 512, 1024, 2048, 16384, 32768, 65536}) {
    if (edge <= limit) lengths.insert(lengths.end(), {edge - 1, edge, edge + 1});
  }
  return lengths;
}

}  // namespace subgrad::detail
