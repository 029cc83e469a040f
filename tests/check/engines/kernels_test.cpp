#include "check/kernel_engines.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("a kernel gets contiguous copies of its inputs, and every attribute") {
  const Tensor x = transpose(tensor({{1.F, 2.F}, {3.F, 4.F}}));
  KernelEngine engine = engine_of("cumsum", [](const KernelCall& call) {
    CHECK(call.inputs[0].is_contiguous());
    CHECK_FALSE(call.attrs.flag("reverse"));
    Tensor result = cumsum(call.inputs[0], call.attrs.integer("axis"));
    assign(call.inputs[0], 0);
    return result;
  });
  CHECK(case_of("cumsum", {x}, {{"axis", 1}}).run(0, engine).passed());
  CHECK(x(1, 1).item<float>() == 4);
}

TEST_CASE("other dtypes and ops, and what a kernel declines, are skipped") {
  KernelEngine engine("mine", {DType::float32});
  engine.add("take", own_kernel("take"));
  engine.add("exp", [](const KernelCall&) -> Tensor { throw UnsupportedError("too steep"); });
  CHECK(case_of("take", {ones({2}), tensor({1})}).run(0, engine).passed());
  CHECK(case_of("take", {ones({2}, DType::float64), tensor({1})}).run(0, engine).skip_reason == "it takes no float64");
  CHECK(case_of("exp", {ones({2})}).run(0, engine).skip_reason == "too steep");
  CHECK(case_of("log", {ones({2})}).run(0, engine).skip_reason == "it lacks the op log");
  CHECK(throws<ValueError>([&] { engine.add("cumsun", own_kernel("cumsum")); }, {"the nearest is \"cumsum\""}));
}

TEST_CASE("a gradient check on an engine runs the kernel of the case's own dtype") {
  const Tensor x = tensor({0.5F, 2.F, 2.F, -1.F});
  const auto check = [&](const std::string& op, const Attrs& changes, double factor) {
    KernelEngine engine("mine", {DType::float32});
    engine.add(op, own_kernel(op), [&](const KernelCall& call) { return own_backward(op, changes)(call)[0] * factor; });
    return *case_of(op, {x}).gradcheck(0, engine);
  };
  CHECK(check("tanh", {}, 1).verdict == GradVerdict::right_to_precision);
  CHECK(check("tanh", {}, 1.01).verdict == GradVerdict::wrong_gradient);
  CHECK_THAT(check("reduce_max", {{"ties", Ties::first}}, 1), Passes());
  CHECK(check("reduce_max", {{"ties", Ties::all}}, 1).verdict == GradVerdict::not_a_subgradient);
}

}  // namespace
}  // namespace subgrad::test
