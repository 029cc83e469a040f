// Every op in float32 and the half types against float64, over all exponents, with small and large upstream gradients.

#include "ops/table/range.hpp"

namespace subgrad::test {
namespace {

const auto narrow_floats = {DType::float16, DType::bfloat16, DType::float32};

TEST_CASE("every op keeps its accuracy over the whole range of exponents") {
  for_each_call([](const Call& call) { check_over_range(call, narrow_floats, 96); });
}

TEST_CASE("so do the forms that stand in for the optional kernels") {
  const detail::ScopedValue composes(detail::kernels::composes_everything, true);
  for_each_call([](const Call& call) { check_over_range(call, narrow_floats, 24); });
}

}  // namespace
}  // namespace subgrad::test
