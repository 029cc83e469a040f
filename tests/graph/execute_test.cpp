#include <subgrad/graph/execute.hpp>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

using detail::run_step;
using detail::Step;

TEST_CASE("a real attribute prints with all the digits that tell it from its neighbours") {
  CHECK(to_string(AttrValue(0.12345678)) == "0.12345678");
  CHECK(to_string(AttrValue(0.0001)) == "0.0001");
}

TEST_CASE("an attribute follows the tensor that it is linked to") {
  const Step step{.op = "sum", .inputs = {"x"}, .outputs = {"y"}, .linked_attrs = {{"axes", "a"}, {"keepdims", "k"}}};
  detail::Values values{{"x", tensor({{1, 2}, {3, 4}})}, {"a", tensor({0})}, {"k", tensor(false)}};
  run_step(step, values);
  CHECK(same(values["y"], tensor({4, 6})));
  values["a"] = tensor(-1);
  values["k"] = tensor(true);
  run_step(step, values);
  CHECK(same(values["y"], tensor({3, 7}, {2, 1})));

  values["a"] = tensor({0.5});
  CHECK(throws<DTypeError>([&] { run_step(step, values); }, {"sum", "axes", "float64"}));
  values["a"] = tensor({0}, {1, 1});
  CHECK(throws<ShapeError>([&] { run_step(step, values); }, {"sum", "axes", "[1, 1]"}));
}

TEST_CASE("the result of a grad step can be differentiated again") {
  detail::Values values{{"x", variable(tensor({2.0, -3.0}))}, {"g", tensor({10.0, 100.0})}};
  run_step({"mul", {"x", "x"}, {"square"}}, values);
  run_step({"mul", {"square", "x"}, {"cube"}}, values);
  run_step({"grad", {"cube", "x", ""}, {"first"}}, values);
  run_step({"grad", {"first", "x", "g"}, {"second"}}, values);
  CHECK(same(values["first"], tensor({12.0, 27.0})));
  CHECK(same(values["second"], tensor({120.0, -1800.0})));
}

TEST_CASE("a grad step gives zeros for a constant, and refuses what has no gradient") {
  detail::Values values{{"x", variable(tensor({2.0, 3.0}))}, {"c", tensor(1.0)}, {"n", tensor(1)}};
  run_step({"grad", {"c", "x"}, {"d"}}, values);
  CHECK(same(values["d"], tensor({0.0, 0.0})));
  CHECK(throws<AutogradError>([&] { run_step({"grad", {"n", "x"}, {"e"}}, values); }, {"int32"}));
  CHECK(throws<AutogradError>([&] { run_step({"grad", {"x", "c"}, {"e"}}, values); }, {"not tracked"}));
  CHECK(throws<ShapeError>([&] { run_step({"grad", {"x", "x", "c"}, {"e"}}, values); }, {"[]", "[2]"}));
}

TEST_CASE("a step that cannot run leaves the values as they were") {
  detail::Values values{{"x", tensor(1.0)}};
  CHECK(throws<ValueError>([&] { run_step({"nothing", {"x"}, {"y"}}, values); }, {"no op \"nothing\""}));
  CHECK(throws<ValueError>([&] { run_step({"neg", {"z"}, {"y"}}, values); }, {"no value named \"z\""}));
  CHECK(throws<ValueError>([&] { run_step({"neg", {"x"}, {"y", "z"}}, values); }, {"names 2 outputs"}));
  CHECK(values.size() == 1);
}

}  // namespace
}  // namespace subgrad::test
