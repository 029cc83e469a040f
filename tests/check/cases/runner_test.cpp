#include "support/support.hpp"

namespace subgrad::test {
namespace {

/// The failures of a case with these keys, one on a line.
std::string failures(const std::string& keys, const CaseLimits& limits = {}) {
  std::string lines;
  const CaseFile file = CaseFile::parse(R"({"version": 1, "cases": [{)" + keys + "}]}", "f.json", limits);
  for (const std::string& line : file.run(0).failures) lines += line + "\n";
  return lines;
}

const std::string product = R"("inputs": {"x": [1, 2], "w": [3, 4], "unused": [5]},
    "steps": [{"op": "mul", "inputs": ["x", "w"], "outputs": ["y"]}], )";
const std::string bad_axis = R"("inputs": {"x": [1, 2]},
    "steps": [{"op": "sum", "inputs": ["x"], "attrs": {"axes": 3}, "outputs": ["y"]}], )";
const std::string integer_result = R"("inputs": {"x": [1, 2]},
    "steps": [{"op": "argmax", "inputs": ["x"], "outputs": ["y"]}], )";

TEST_CASE("right values and gradients pass") {
  CHECK(failures(product + R"("expected": {"y": [3, 8]}, "expected_grads": {"x": [3, 4], "unused": [0]})").empty());
  CHECK(failures(product + R"("grad_outputs": {"y": [10, 100]}, "expected_grads": {"w": [10, 200]})").empty());
  CHECK(failures(product + R"("grad_outputs": {"y": [1, 1], "x": [7, 7]}, "expected_grads": {"x": [10, 11]})").empty());
  CHECK(failures(product + R"("expected_grads": {"unused": [0]})").empty());
}

TEST_CASE("a wrong value, shape, dtype or gradient fails") {
  CHECK(mentions(failures(product + R"("expected": {"y": [3, 9]})"), {"\"y\": 1 of 2", "[1], is 8, expected 9"}));
  CHECK(mentions(failures(product + R"("expected": {"y": [[3, 8]]})"), {"shape is [2], expected [1, 2]"}));
  CHECK(mentions(failures(product + R"("expected": {"y": {"dtype": "float64", "data": [3, 8]}})"),
                 {"dtype is float32, expected float64"}));
  CHECK(mentions(failures(product + R"("expected": {"y": [0, 0]}, "expected_grads": {"x": [3, 5], "unused": [1]})"),
                 {"\"y\": 2 of 2", "gradient of \"x\": 1 of 2", "gradient of \"unused\""}));
  CHECK(mentions(failures(integer_result + R"("expected": {"y": 1.5})"), {"int64 cannot hold 1.5"}));
}

TEST_CASE("the tolerance of a case applies to values and gradients") {
  const std::string near = product + R"("expected": {"y": [3, 8.000001]}, "expected_grads": {"x": [3, 4.000001]})";
  CHECK(failures(near).empty());
  CHECK(failures(near + R"(, "tolerance": {"ulp": 2})").empty());
  CHECK(mentions(failures(near + R"(, "tolerance": {"ulp": 1})"), {"gradient of \"x\""}));
  CHECK(mentions(failures(near + R"(, "tolerance": "exact")"), {"\"y\"", "gradient of \"x\""}));
  CHECK(mentions(failures(near + R"(, "tolerance": {"rtol": 0, "atol": 1e-9})"), {"\"y\"", "gradient of \"x\""}));
}

TEST_CASE("an error passes only if it is of the expected kind") {
  CHECK(failures(bad_axis + R"("error": "axis")").empty());
  CHECK(mentions(failures(bad_axis + R"("error": "shape")"), {"axis error", "expected an error of kind shape"}));
  CHECK(mentions(failures(bad_axis + R"("expected": {"y": 3})"), {"steps[0]: axis error: sum"}));
  CHECK(mentions(failures(product + R"("error": "value")"), {"nothing threw"}));
  CHECK(failures(integer_result + R"("expected_grads": {"x": [0, 0]}, "error": "autograd")").empty());
  CHECK(
      mentions(failures(product + R"("grad_outputs": {"y": [1]}, "expected_grads": {"x": [3, 4]})"), {"shape error"}));
}

TEST_CASE("a grad step tracks its input, also under NoGrad") {
  const NoGrad guard;
  CHECK(failures(R"("inputs": {"x": [3]}, "expected": {"d": [6]}, "steps": [
      {"op": "mul", "inputs": ["x", "x"], "outputs": ["y"]},
      {"op": "grad", "inputs": ["y", "x", ""], "outputs": ["d"]}])")
            .empty());
}

TEST_CASE("an attribute can come from a tensor") {
  CHECK(failures(R"("inputs": {"x": [[1, 2], [3, 4]], "a": {"dtype": "int64", "data": [1]}}, "expected": {"y": [3, 7]},
      "steps": [{"op": "sum", "inputs": ["x"], "attrs": {"axes": {"from": "a"}}, "outputs": ["y"]}])")
            .empty());
}

TEST_CASE("a result past a limit fails its case, and is no value error") {
  const std::string outer = R"("inputs": {"x": {"shape": [100000, 1], "data": 1}, "w": {"shape": [100000], "data": 1}},
      "steps": [{"op": "mul", "inputs": ["x", "w"], "outputs": ["y"]}], "error": "value")";
  CHECK(mentions(failures(outer), {"steps[0]", "limit of 268435456 elements"}));
  CHECK(mentions(failures(product + R"("expected": {"y": [3, 8]})", {.case_bytes = 27}), {"limit of 27 bytes"}));
  CHECK(failures(product + R"("expected": {"y": [3, 8]})", {.case_bytes = 36}).empty());
}

TEST_CASE("a replay goes on past failed cases and bad files") {
  const std::string files = SUBGRAD_TESTS_DIR "/cli/files/";
  size_t calls = 0;
  const ReplayReport report =
      replay({files + "absent.json", files}, {.on_case = [&](const CaseResult& /*result*/) { ++calls; }});
  CHECK(report.summary() == "2 passed, 2 failed");
  CHECK(calls == 4);
  REQUIRE(report.errors.size() == 2);
  CHECK(mentions(report.errors[0], {"absent.json", "No such file"}));
  CHECK_FALSE(report.passed());
  CHECK(replay({files + "passing.json"}).passed());
  CHECK_FALSE(replay({}).passed());
}

}  // namespace
}  // namespace subgrad::test
