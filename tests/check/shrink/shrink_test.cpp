#include <subgrad/check/shrink/command.hpp>
#include <subgrad/check/shrink/shrink.hpp>
#include <subgrad/core/base/system/process.hpp>

#include "check/written_cases.hpp"

namespace subgrad::test {
namespace {

using detail::built_in_test;
using detail::command_test;
using detail::HeldCase;

class Shrinking {
 public:
  ScratchFolder folder;
  std::string input =
      folder.path(detail::for_this_system(R"(it's a "case".json)", R"(it's a "case".json)", "it's a case.json"));
  std::string output = folder.path("small.json");

  void record(const std::function<void()>& body) const {
    manual_seed(1);
    const CaseRecorder recorder;
    body();
    recorder.write(input);
  }

  /// The small case, which must replay.
  HeldCase shrink(const detail::FailureTest& test) const {
    const std::string before = content_of(input);
    const bool fails = detail::shrink_file(input, output, test).has_value();
    REQUIRE(fails);
    CHECK(content_of(input) == before);
    CHECK(replays(output));
    return read_back(output);
  }
  HeldCase shrink(const char* test) const { return shrink(built_in_test(test, {})); }

  /// Runs a shell script, whose own path has a space and quotes, on the case file.
  detail::UserCommand script(const std::string& lines) const {
    return {{"sh", folder.write("my 'test'.sh", lines), "{}"}};
  }
};

std::string ops_of(const HeldCase& held) {
  std::string ops;
  for (const detail::Step& step : held.steps) ops += (ops.empty() ? "" : " ") + step.op;
  return ops;
}

int64_t largest_input(const HeldCase& held) {
  int64_t largest = 0;
  for (const auto& [name, x] : held.inputs) largest = std::max(largest, x.numel());
  return largest;
}

/// Ones, but for one element off the diagonal.
Tensor planted(const Shape& shape, float value) {
  Tensor x = ones(shape);
  assign(x(5, 11), value);
  return x;
}

TEST_CASE_METHOD(Shrinking, "a recorded step of 200 ops shrinks to its one NaN source") {
  const bool in_backward = GENERATE(false, true);
  const Tensor mask = planted({32, 32}, in_backward ? 0 : -1);
  record([&] {
    Tensor h = randn({32, 32});
    for (int layer = 0; layer < 50; ++layer) {
      h = dropout(tanh(linear(h, variable(randn({32, 32})))), 0.1);
      if (layer == 23) h = sqrt(exp(h) * mask) * abs(mask);
    }
    cross_entropy(h, randint(0, 32, {32})).backward();
  });
  REQUIRE(read_back(input).steps.size() >= 200);
  const HeldCase small = shrink("nan");
  CHECK(ops_of(small) == "sqrt");
  CHECK(largest_input(small) == 1);
  CHECK(small.expected_grads.size() == (in_backward ? 1 : 0));
  CHECK(isnan((in_backward ? small.expected_grads : small.expected).begin()->second).item<bool>());
}

TEST_CASE_METHOD(Shrinking, "the NaN that is kept is the one that reached the result") {
  record([] {
    const Tensor x = tensor({-1.F, 2.F});
    sum(sqrt(nan_to_num(log(x)) + x)).item<float>();
  });
  CHECK(ops_of(shrink("nan")) == "sqrt");
}

TEST_CASE_METHOD(Shrinking, "elements that fail only together are kept, and indices follow their axis") {
  const float inf = std::numeric_limits<float>::infinity();
  Tensor x = planted({20, 300}, inf);
  SECTION("far apart") {
    assign(x(5, 290), -inf);
    record([&] { sum(x, 1); });
    CHECK(same(shrink("nan").inputs.begin()->second, tensor({{inf, -inf}})));
  }
  SECTION("labels") {
    record([&] { cross_entropy(x, full({20}, 250, DType::int64)); });
    CHECK(largest_input(shrink("nan")) <= 2);
  }
}

TEST_CASE_METHOD(Shrinking, "an error stays the same error") {
  folder.write(input.substr(input.rfind('/') + 1), R"({"version": 1, "cases": [{
      "inputs": {"x": {"shape": [9, 7], "data": 1}, "w": {"shape": [8, 5], "data": 1}}, "expected": {"z": 0},
      "steps": [{"op": "exp", "inputs": ["x"], "outputs": ["e"]}, {"op": "matmul", "inputs": ["e", "w"], "outputs": ["y"]},
                {"op": "sum", "inputs": ["y"], "attrs": {"axes": 9}, "outputs": ["z"]}]}]})");
  const HeldCase small = shrink("throws");
  CHECK(ops_of(small) == "matmul");
  CHECK(small.error == "shape");
  CHECK(largest_input(small) == 2);
}

TEST_CASE_METHOD(Shrinking, "a wrong gradient shrinks to its tie") {
  const Tensor x = variable(tensor({1.F, 4.F, 2.F, 4.F, 3.F}));
  record([&] { exp(reduce_max(x * 0.5, all_axes, {.ties = Ties::all})).backward(); });
  const HeldCase small = shrink("gradcheck");
  CHECK(ops_of(small) == "reduce_max");
  CHECK(same(small.inputs.begin()->second, tensor({2.F, 2.F})));
}

TEST_CASE_METHOD(Shrinking, "lost precision shrinks to the steps that cancel") {
  record([] { sum(tanh(exp(randn({6, 5})) + 1e8 - 1e8)); });
  const HeldCase small = shrink("float64");
  CHECK(ops_of(small) == "add sub");
  CHECK(largest_input(small) == 1);
}

#ifndef _WIN32
TEST_CASE_METHOD(Shrinking, "a command decides what fails") {
  record([] { sum(exp(tanh(sin(randn({4, 3}))))); });
  SECTION("by its exit code") {
    const char* lines = R"(grep -q '"op": "tanh"' "$1" && exit 3; grep -q '"op": "sin"' "$1" && exit 4; exit 0)";
    const HeldCase small = shrink(command_test(script(lines)));
    CHECK(ops_of(small) == "tanh");
    CHECK(largest_input(small) == 1);
  }
  SECTION("by what it prints") {
    detail::UserCommand command = script(R"(cat "$1" >&2; exit 1)");
    CHECK(throws<Error>([&] { shrink(command_test(command)); }, {"exit code 1", "without steps too"}));
    command.match = R"("op": "exp")";
    CHECK(ops_of(shrink(command_test(command))) == "exp");
  }
  SECTION("a hang is not its failure") {
    detail::UserCommand command = script(R"(grep -q '"op": "sum"' "$1" && kill -TERM $$; sleep 600)");
    command.timeout_seconds = 0.5;
    CHECK(ops_of(shrink(command_test(command))) == "sum");
  }
  SECTION("one that cannot tell is an error, and nothing is written") {
    detail::UserCommand hanging = script("sleep 600");
    hanging.timeout_seconds = 0.05;
    CHECK(throws<Error>([&] { shrink(command_test(hanging)); }, {"did not end within 0.05 s"}));
    CHECK(throws<IoError>([&] { shrink(command_test({{folder.path("absent")}})); }, {"cannot run", "No such file"}));
    CHECK_FALSE(detail::shrink_file(input, output, command_test(script("exit 0"))));
    CHECK(folder.names().size() == 2);
  }
}
#endif

TEST_CASE_METHOD(Shrinking, "shrink writes no case above the limit, though views keep it small in memory") {
  const CaseLimits limits{.case_bytes = 100'000};
  const auto shrink_steps = [&](const std::string& steps, const detail::FailureTest& test) {
    const std::string path = folder.write("view.json", R"({"version": 1, "cases": [{
        "inputs": {"x": {"shape": [1], "data": -1}}, "error": "value", "steps": [)" +
                                                           steps + "]}]}");
    return detail::shrink_file(path, output, test, {limits});
  };
  const std::string view = R"({"op": "broadcast_to", "inputs": ["x"], "attrs": {"shape": [30000]}, "outputs": ["v"]})";
  const detail::FailureTest has_view = [](const HeldCase& test, const detail::Evaluation& /*run*/) {
    return test.steps[0].op == "broadcast_to" ? std::optional(detail::Finding{}) : std::nullopt;
  };
  SECTION("as its result, or for a command") {
    for (const detail::FailureTest& test : {has_view, command_test(script(R"(touch "$0.ran")"), limits)}) {
      CHECK(throws<Error>([&] { shrink_steps(view, test); }, {"to write", "limit of 100000", "--max-case-bytes"}));
      CHECK(folder.names().size() == 2);
    }
  }
  SECTION("a cut that would pass the limit is left out") {
    REQUIRE(shrink_steps(view + R"(, {"op": "sum", "inputs": ["v"], "outputs": ["y"]})", has_view));
    CHECK(ops_of(read_back(output)) == "broadcast_to sum");
  }
  SECTION("a case that is too large at first may shrink to fit") {
    REQUIRE(shrink_steps(view + R"(, {"op": "log", "inputs": ["x"], "outputs": ["y"]})", built_in_test("nan", limits)));
    CHECK(ops_of(read_back(output)) == "log");
  }
}

TEST_CASE_METHOD(Shrinking, "shrink never overwrites its input, and writes what it has when time is up") {
  record([] { sum(log(randn({50, 50}))); });
  const detail::FailureTest nan = built_in_test("nan", {});
  std::filesystem::create_hard_link(detail::to_path(input), detail::to_path(folder.path("hard.json")));
  CHECK(throws<ValueError>([&] { detail::shrink_file(input, folder.path("hard.json"), nan); }, {"would overwrite"}));
  if (make_link(input, folder.path("link.json")))
    CHECK(throws<ValueError>([&] { detail::shrink_file(input, folder.path("link.json"), nan); }, {"would overwrite"}));

  const std::string renamed = folder.path("renamed.json");
  std::filesystem::rename(detail::to_path(input), detail::to_path(renamed));
  CHECK(throws<ValueError>([&] { detail::shrink_file(renamed, input, nan); }, {"would overwrite", ".safetensors"}));
  CHECK(throws<ValueError>([&] { detail::shrink_file(renamed, output, nan, {.filters = {"other"}}); }, {"filter"}));

  CHECK(detail::shrink_file(renamed, output, nan, {.seconds = 0}).value().stopped_early);
  CHECK(ops_of(read_back(output)) == "log sum");
  CHECK(replays(output));
}

}  // namespace
}  // namespace subgrad::test
