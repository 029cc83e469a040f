#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/graph/execute.hpp>
#include <subgrad/graph/op_parts.hpp>
#include <subgrad/ops/table/rows.hpp>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

Tensor squash(const Tensor& x) {
  detail::ComposedOp op("squash", {x});
  return op.result(x / (1 + abs(x)));
}

Tensor per_row(const Tensor& x) {
  detail::ComposedOp op("per_row", {x});
  return op.result(x / x.size(0));
}

std::optional<detail::OpParts> parts_of(const detail::OpRow& row, const detail::MaybeShape& shape) {
  const detail::PartialCall call{row, {detail::TensorType{DType::float32, shape}}, {}};
  return detail::parts_of({row.name, {"x"}, {"y"}}, call, [](const std::string& name) { return name == "y/abs"; });
}

TEST_CASE("the parts of a composed op compute it, for any size and rank") {
  const auto parts = parts_of(detail::floating_row("squash", "", detail::run_unary<squash>), std::nullopt);
  REQUIRE(parts);
  detail::Values values{{"x", tensor({-3.F, 0.F, 1.F})}};
  for (const auto& [name, constant] : parts->constants) values[name] = constant;
  for (const detail::Step& step : parts->steps) detail::run_step(step, values);
  CHECK(same(values.at(parts->results.at(0)), tensor({-0.75F, 0.F, 0.5F})));
  CHECK_FALSE(values.contains("y/abs"));
}

TEST_CASE("an op has no parts if it uses a size that is free, or a kernel of its own") {
  const detail::OpRow row = detail::floating_row("per_row", "", detail::run_unary<per_row>);
  CHECK(parts_of(row, Shape{4, any_size}));
  CHECK_FALSE(parts_of(row, Shape{any_size, 4}));
  CHECK_FALSE(parts_of(*detail::find_op("exp"), Shape{4}));
}

}  // namespace
}  // namespace subgrad::test
