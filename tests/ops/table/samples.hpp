#pragma once

// Calls of every op, made from the samples and the domains in its row.

#include <subgrad/catch2.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/ops/table/table.hpp>

#include "support/support.hpp"

namespace subgrad::test {

using detail::Domain;
using detail::OpRow;

enum class Values : uint8_t {
  generic,  ///< away from every kink and jump
  tied,     ///< whole numbers from -2 to 2, as far as the domain allows
  small,    ///< whole numbers that the dtype holds and no op overflows on
  eighths,  ///< multiples of 1/8, which every float dtype holds
};

struct Call {
  const OpRow& row;
  const detail::Sample& sample;
  Draw& draw;

  Domain domain(size_t input) const { return row.input(input).domain; }
  bool is(std::string_view name) const { return name == row.name; }

  /// With the same random numbers each time.
  Tensors operator()(const Tensors& inputs) const {
    manual_seed(1);
    return detail::run_op(row, inputs, sample.attrs);
  }

  Tensors inputs(Values values, DType dtype = DType::float64) const { return inputs(sample.shapes, values, dtype); }
  Tensors inputs(const std::vector<Shape>& shapes, Values values, DType dtype) const {
    detail::PrivateStream stream({.seed = draw.bits()});
    dtype = taken(dtype);
    Tensors all;
    for (const Shape& shape : shapes) {
      const auto own = row.input(all.size()).draw;
      all.push_back(own != nullptr ? own(partial(shapes, dtype), shape)
                                   : input(shape, domain(all.size()), values, dtype));
    }
    return all;
  }

  /// `dtype`, or if that is a float and the op takes none, an integer of its width.
  DType taken(DType dtype) const {
    if (!is_floating(dtype) || contains(row.dtypes, dtype)) return dtype;
    return dtype == DType::float64 ? DType::int64 : DType::int32;
  }

  /// The call before it runs.
  detail::PartialCall partial(const std::vector<Shape>& shapes, DType dtype) const {
    detail::PartialCall call{row, {}, detail::with_defaults(row, sample.attrs)};
    for (const Shape& shape : shapes) call.inputs.emplace_back(detail::TensorType{dtype, shape});
    return call;
  }

 private:
  Real element(Domain kind, Values values, DType dtype) const {
    if (kind == Domain::condition) return draw.between(0, 1);
    const Real any = values == Values::generic   ? 4 * draw.unit() - 2
                     : values == Values::eighths ? draw.between(-16, 16) / 8.0
                     : values == Values::tied    ? draw.between(-2, 2)
                                                 : draw.between(0, dtype == DType::boolean ? 1 : 2);
    const bool whole = values == Values::tied || values == Values::small;
    const Real size = whole ? std::max<Real>(std::abs(any), 1) : std::abs(any) + 0.25;
    if (kind == Domain::probability) return whole ? any != 0 : std::abs(any) / 2;
    if (kind == Domain::above_one) return size + 1;
    if (kind == Domain::sine) return any / 4;
    return kind == Domain::positive ? size : kind == Domain::nonzero ? std::copysign(size, any) : any;
  }

  Tensor input(const Shape& shape, Domain kind, Values values, DType dtype) const {
    Reals elements(numel(shape));
    for (Real& value : elements) value = element(kind, values, dtype);
    if (kind == Domain::sorted) std::sort(elements.begin(), elements.end());
    return tensor_of(elements, shape, kind == Domain::condition ? DType::boolean : dtype);
  }
};

inline void for_each_call(detail::FunctionRef<void(const Call&)> body) {
  for (const detail::OpFamily& family : detail::op_families()) {
    for (const OpRow& row : family.rows) {
      Draw draw(1);
      for (size_t sample = 0; sample < row.samples.size(); ++sample) {
        CAPTURE(row.name, sample);
        CHECK_NOTHROW(body({row, row.samples[sample], draw}));
      }
    }
  }
}

inline Tensors as_variables(Tensors inputs) {
  for (Tensor& x : inputs) x = is_floating(x.dtype()) ? variable(x) : x;
  return inputs;
}

/// The results of a call, and then its gradients under an upstream gradient that depends only on the shapes.
inline Tensors results_and_gradients(const Call& call, const Tensors& inputs, bool create_graph = false,
                                     Placement upstream = Placement::dense) {
  const Tensors arguments = as_variables(inputs);
  Tensors variables;
  std::copy_if(arguments.begin(), arguments.end(), std::back_inserter(variables), is_variable);
  Tensors all;
  Tensors gradients;
  for (const Tensor& y : call(arguments)) {
    all.push_back(detach(y));
    if (!y.requires_grad()) continue;
    const Tensor g = to(placed(Draw(2).tensor(y.shape(), y.dtype(), Fill::ties), upstream), y.device());
    for (const Tensor& gradient : grad(y, variables, {g, create_graph, true})) gradients.push_back(detach(gradient));
  }
  all.insert(all.end(), gradients.begin(), gradients.end());
  return all;
}

/// Within `roundings` of `dtype`, taken at the size of the largest finite element, since terms may cancel.
inline void check_close(const Tensor& actual, const Tensor& expected, DType dtype, double roundings) {
  Real size = 1;
  for (const Real value : values_of(expected)) size = std::isfinite(value) ? std::max(size, std::abs(value)) : size;
  const double atol = is_floating(dtype) ? roundings * ulp(1, dtype) * static_cast<double>(size) : 0;
  CHECK_THAT(actual, CloseTo(expected, {.rtol = 0, .atol = atol}));
}

inline void check_all_close(const Tensors& actual, const Tensors& expected) {
  REQUIRE(actual.size() == expected.size());
  for (size_t result = 0; result < actual.size(); ++result) {
    CAPTURE(result);
    check_close(actual[result], expected[result], expected[result].dtype(), 16);
  }
}

}  // namespace subgrad::test
