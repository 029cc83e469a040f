// What each row says of its results and of its inputs, held against real runs.

#include "ops/table/samples.hpp"

namespace subgrad::test {
namespace {

using detail::PartialCall;
using detail::TensorType;

/// Whether `inferred` says nothing that is untrue of `shape`.
bool allows(const detail::MaybeShape& inferred, const Shape& shape) {
  const auto fits = [](int64_t size, int64_t actual) { return size == any_size || size == actual; };
  return !inferred || std::ranges::equal(*inferred, shape, fits);
}

/// With `exact`, each size must be known.
void check_inference(PartialCall call, const Tensors& results, bool exact) {
  for (; call.output < results.size(); ++call.output) {
    const TensorType type = detail::infer_result(call);
    const Tensor& result = results[call.output];
    CAPTURE(call.output, type.shape.has_value(), type.shape.value_or(Shape()), result.shape());
    CHECK(type.dtype == result.dtype());
    CHECK((exact ? type.shape == result.shape() : allows(type.shape, result.shape())));
  }
}

PartialCall types_of(const Call& call, const Tensors& inputs) {
  PartialCall partial = call.partial({}, DType::float32);
  for (const Tensor& x : inputs) partial.inputs.emplace_back(TensorType{x.dtype(), x.shape()});
  return partial;
}

TEST_CASE("every row draws inputs that its op takes, and infers the dtype and shape of the results") {
  for_each_call([](const Call& call) {
    // The length of a range, and the result of an operand that is placed by `axis`, are left to the run.
    const bool exact = !call.row.sized_by_data && !call.is("arange") &&
                       !((call.is("minimum") || call.is("maximum")) && call.sample.attrs.has("axis"));
    for (const DType dtype : all_dtypes) {
      if (!contains(call.row.dtypes, dtype)) continue;
      if (call.is("multinomial") && dtype == DType::boolean) continue;  // too few of its weights may be true
      for (const bool ties : {false, true}) {
        CAPTURE(dtype, ties);
        const Tensors inputs = detail::draw_inputs(call.partial(call.sample.shapes, dtype), ties);
        check_inference(types_of(call, inputs), call(inputs), exact);
      }
    }
  });
}

TEST_CASE("every row infers the dtype of mixed inputs") {
  for_each_call([](const Call& call) {
    for (size_t narrow = 0; narrow < call.sample.shapes.size(); ++narrow) {
      Tensors inputs = call.inputs(Values::eighths, DType::float64);
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (i != narrow && is_floating(inputs[i].dtype())) inputs[i] = cast(inputs[i], DType::float16);
      }
      check_inference(types_of(call, inputs), call(inputs), false);
    }
  });
}

TEST_CASE("inference says nothing untrue when a size, a rank or an attribute is not known") {
  for_each_call([](const Call& call) {
    const Tensors inputs = call.inputs(Values::generic);
    const Tensors results = call(inputs);
    const PartialCall known = types_of(call, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (int64_t axis = -1; axis < inputs[i].rank(); ++axis) {
        CAPTURE(i, axis);
        PartialCall vague = known;
        axis < 0 ? vague.inputs[i]->shape.reset() : static_cast<void>((*vague.inputs[i]->shape)[axis] = any_size);
        check_inference(vague, results, false);
      }
    }
    for (const Attrs::Entry& attr : known.attrs) {
      if (std::holds_alternative<std::string>(attr.value)) continue;
      CAPTURE(attr.name);
      PartialCall vague{call.row, known.inputs, {}};
      for (const Attrs::Entry& other : known.attrs) {
        if (other.name != attr.name) vague.attrs.set(other.name, other.value);
      }
      const Ints* const list = std::get_if<Ints>(&attr.value);
      const DType dtype = std::holds_alternative<double>(attr.value) ? DType::float64 : DType::int64;
      vague.pending.push_back({attr.name, {dtype, list != nullptr ? Shape{std::ssize(*list)} : Shape{}}});
      check_inference(vague, results, false);
    }
  });
}

TEST_CASE("a row draws indices from their whole range") {
  const PartialCall call{*detail::find_op("take"),
                         {TensorType{DType::float32, Shape{2, 9}}, TensorType{DType::float32, Shape{500}}},
                         {{"axis", 1}}};
  const Tensor indices = detail::draw_inputs(call)[1];
  CHECK(reduce_min(indices).item<int>() == 0);
  CHECK(reduce_max(indices).item<int>() == 8);
}

}  // namespace
}  // namespace subgrad::test
