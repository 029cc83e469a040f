#include <subgrad/catch2.hpp>
#include <subgrad/check/engines/message.hpp>
#include <subgrad/core/base/system/process.hpp>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

using detail::text;

CaseFile negation_of(int first) {
  return CaseFile::parse(text(R"({"version": 1, "cases": [{"inputs": {"x": [)", first, R"(, 2]}, "expected": {"y": [)",
                              -first, R"(, -2]}, "expected_grads": {"x": [-1, -1]},
                              "steps": [{"op": "neg", "inputs": ["x"], "outputs": ["y"]}]}]})"));
}

/// An engine that says these bytes, and then waits.
std::vector<std::string> saying(const std::string& bytes) { return {SUBGRAD_MISBEHAVING_ENGINE, "say", bytes}; }

TEST_CASE("an engine that fails loses that one case, with the cause, and is started again") {
  ProcessEngine engine({SUBGRAD_MISBEHAVING_ENGINE}, {.timeout_seconds = 120});
  const char* const crash = detail::for_this_system("signal 9", "signal 9", "exception 0xc000001d");
  const std::map<int, std::string> causes{{101, text("ended with ", crash, "; its last output was:\nsubgrad 1 2 0")},
                                          {102, "ended with exit code 0"},
                                          {104, "printed more than 64 MiB"},
                                          {105, R"(garbage: a message cannot start with "Segmentation fault?")"},
                                          {106, "garbage: its message is followed by"},
                                          {107, R"(reply lacks "y")"},
                                          {108, "3 GiB of tensors"},
                                          {109, "not a safetensors file"},
                                          {110, R"(unknown status "fine")"},
                                          {111, "gave an error: no <luck>"}};
  for (const auto& [first, cause] : causes) {
    const CaseResult result = negation_of(first).run(0, engine);
    REQUIRE(result.failed());
    CHECK(mentions(result.failures[0], {cause}));
    CHECK(result.failures[0].size() < 2000);
    CHECK(negation_of(1).run(0, engine).passed());
  }
}

TEST_CASE("an engine that hangs is killed at the timeout") {
  ProcessEngine engine({SUBGRAD_MISBEHAVING_ENGINE}, {.timeout_seconds = 1.5});
  CHECK(mentions(negation_of(103).run(0, engine).failures.at(0), {"did not answer within 1.5 s"}));
  CHECK(negation_of(1).run(0, engine).passed());
}

TEST_CASE("what an engine does not take is a skip, with its reason") {
  ProcessEngine engine({SUBGRAD_MISBEHAVING_ENGINE});
  CHECK(engine.info().version == "7");
  CHECK(negation_of(112).run(0, engine).skip_reason == "not today");
  const CaseFile other = CaseFile::parse(R"({"version": 1, "cases": [{"inputs": {"x": 0}, "expected": {"y": 1},
                                             "steps": [{"op": "exp", "inputs": ["x"], "outputs": ["y"]}]}]})");
  CHECK(other.run(0, engine).skip_reason == "it lacks the op exp");
}

TEST_CASE("tensors far larger than a socket's buffer go both ways, in every dtype") {
  ProcessEngine engine({SUBGRAD_MISBEHAVING_ENGINE}, {.timeout_seconds = 120});
  for (const DType dtype : {DType::int8, DType::int64, DType::bfloat16, DType::float64}) {
    const Tensor x = transpose(Draw(1).tensor({700, 1001}, dtype, Fill::ties));
    CHECK(same(engine.run({{{"x", x}}, {{"neg", {"x"}, {"y"}}}, {"y"}}).outputs["y"], contiguous(-x)));
  }
}

TEST_CASE("the gradients of an outside engine can be checked") {
  ProcessEngine engine({SUBGRAD_MISBEHAVING_ENGINE}, {.timeout_seconds = 120});
  CHECK_THAT(*negation_of(1).gradcheck(0, engine), Passes());
  CHECK(throws<UnsupportedError>([&] { negation_of(112).gradcheck(0, engine); }, {"not today"}));
}

TEST_CASE("an engine that cannot start is an error that says why") {
  const auto refuses = [](const std::vector<std::string>& command, Phrases phrases) {
    return throws<IoError>([&] { const ProcessEngine engine(command); }, phrases);
  };
  CHECK(refuses({"/no/such/engine"}, {"cannot run", "No such file"}));
  CHECK(refuses({SUBGRAD_MISBEHAVING_ENGINE, "refuse", "no license"}, {"exit code 3", "no license"}));
  CHECK(refuses(saying("subgrad 2 2 0\n{}"), {"version 2", "speaks version 1"}));
  CHECK(refuses(saying("subgrad 1 2 0\n{}"), {"name"}));
  CHECK(refuses(saying("subgrad 1 19 0\n{\"error\": \"no GPU\"}"), {"no GPU"}));
  CHECK(refuses(saying("subgrad 1 27 0\n{\"name\": \"m\", \"onnx\": true}"), {"ONNX component"}));
}

TEST_CASE("the words of a command reach it as they are") {
  const std::vector<std::string> words{"",       "two words", R"(")", R"(a\"b)", R"(C:\my folder\)", R"(\\x\\)", "*",
                                       "%PATH%", "$HOME",     "&",    "é張"};
  std::vector<std::string> command{SUBGRAD_MISBEHAVING_ENGINE, "refuse"};
  std::string shown = "<refuse>";
  for (const std::string& word : words) shown += '<' + command.emplace_back(word) + '>';
  CHECK(throws<IoError>([&] { const ProcessEngine engine(command); }, {"output was:\n" + shown}));
#ifdef _WIN32
  CHECK(throws<IoError>([] { const ProcessEngine engine({"engine.BAT. ", "a&b"}); }, {"batch file"}));
#endif
}

TEST_CASE("a request spells out each step as version 1 of the protocol has it") {
  const Graph::Step norm{"norm", {"x"}, {"y"}, {{"axes", 0}, {"p", inf}}};
  const Graph::Step layer{"layer_norm", {"y"}, {"z"}, {{"eps", 1e-5}}};
  const std::string json =
      R"({"inputs": ["x"], "steps": [{"op": "norm", "inputs": ["x"], "outputs": ["y"], "attrs": {"axes": [0], )"
      R"("keepdims": false, "p": "inf"}, "changed": ["axes", "p"]}, {"op": "layer_norm", "inputs": ["y", "", ""], )"
      R"("outputs": ["z"], "attrs": {"eps": 1e-05}, "changed": []}], "outputs": ["z"], "grad_outputs": [], "gradients": []})";
  const std::string bytes = detail::request_bytes({{{"x", ones({2, 2})}}, {norm, layer}, {"z"}});
  const size_t json_start = bytes.find('\n') + 1;
  const std::string data = bytes.substr(json_start + json.size());
  CHECK(bytes.substr(0, json_start + json.size()) == text("subgrad 1 ", json.size(), ' ', data.size(), '\n', json));
  const ScratchFolder folder;
  CHECK(same(read_safetensors(folder.write("data", data))["input/x"], ones({2, 2})));
}

TEST_CASE("a message is taken only once it is whole") {
  const std::string whole = detail::message_bytes("{}", {{"x", ones({3})}});
  for (size_t size = 0; size < whole.size(); ++size) {
    std::string part = whole.substr(0, size);
    REQUIRE_FALSE(detail::take_message(part));
  }
}

}  // namespace
}  // namespace subgrad::test
