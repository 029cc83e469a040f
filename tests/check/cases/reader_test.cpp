#include "support/support.hpp"

namespace subgrad::test {
namespace {

const std::string clean = R"({"version": 1, "cases": [{"name": "total", "inputs": {"x": [1, 2]},
    "steps": [{"op": "cumsum", "inputs": ["x"], "attrs": {"axis": 0}, "outputs": ["y"]}], "expected": {"y": [1, 3]}}]})";

/// The clean file with its first `from` changed.
std::string edited(const std::string& from, const std::string& to) {
  return std::string(clean).replace(clean.find(from), from.size(), to);
}

Verdict refused(const std::string& json, Phrases phrases, const CaseLimits& limits = {}) {
  return throws<IoError>([&] { CaseFile::parse(json, "f.json", limits); }, phrases);
}

TEST_CASE("a byte-order mark, CRLF and comments change nothing") {
  CHECK(CaseFile::parse("\xEF\xBB\xBF// first\r\n" + edited("\n", " /* more */\r\n") + "\r\n").run(0).passed());
}

TEST_CASE("an unknown name is refused with the file, the case, the path and the nearest name") {
  CHECK(refused(edited("cumsum", "cumsun"),
                {R"(f.json: case "total": cases[0].steps[0].op: unknown op "cumsun"; the nearest is "cumsum")"}));
  CHECK(refused(edited("cumsum", "max"), {"nearest is \"reduce_max\""}));
  CHECK(refused(edited("axis", "axes"), {"cases[0].steps[0].attrs.axes", "nearest is \"axis\""}));
  CHECK(refused(edited("expected", "Expect"), {"\"total\"", "cases[0].Expect", "nearest is \"expected\""}));
  CHECK(refused(edited("outputs", "output"), {"steps[0].output", "nearest is \"outputs\""}));
  CHECK(refused(edited("cases", "case"), {"nearest is \"cases\""}));
  CHECK(refused(edited("0}", R"(0, "dtype": "int46"})"), {"attrs.dtype", "nearest is \"int64\""}));
  CHECK(refused(edited("\"name", R"("error": "Axis", "name)"), {"cases[0].error", "nearest is \"axis\""}));
}

TEST_CASE("names are defined once, before their use") {
  CHECK(refused(edited(R"(["x"])", R"(["y"])"), {"steps[0].inputs[0]", "unknown name \"y\""}));
  CHECK(refused(edited(R"(["y"])", R"(["x"])"), {"outputs[0]", "\"x\" is already defined"}));
  CHECK(refused(edited(R"({"y")", R"({"y 2")"), {R"(expected["y 2"])", "nearest is \"y\""}));
  CHECK(refused(edited("expected", "expected_grads"), {"unknown case input \"y\""}));
  CHECK(refused(edited("0}", R"({"from": "n"}})"), {"attrs.axis.from", "unknown name \"n\""}));
  CHECK(refused(edited("]}],", R"(]}, {"op": "grad", "inputs": ["y", "y"], "outputs": ["d"]}],)"),
                {"steps[1].inputs[1]", "unknown case input \"y\""}));
}

TEST_CASE("a step that does not fit its op is refused") {
  CHECK(refused(edited(R"(["x"])", R"(["x", "x"])"), {"steps[0].inputs", "2"}));
  CHECK(refused(edited(R"(["x"])", R"([""])"), {"cannot be left out"}));
  CHECK(refused(edited(R"(["y"])", R"(["y", "z"])"), {"cumsum gives only 1"}));
  CHECK(refused(edited(R"("axis": 0)", ""), {"cumsum needs the attribute \"axis\""}));
  CHECK(refused(edited("0}", "0.5}"), {"attrs.axis", "integer", "0.5"}));
  CHECK(refused(edited("0}", R"(0, "reverse": "true"})"), {"attrs.reverse", "true or false"}));
}

TEST_CASE("a case that checks nothing, or has a meaningless tolerance, is refused") {
  CHECK(refused(edited(R"({"y": [1, 3]})", "{}"), {"checks nothing"}));
  CHECK(refused(edited("\"name", R"("tolerance": {"rtol": -1}, "name)"), {"tolerance.rtol", "at least 0"}));
  CHECK(refused(edited("\"name", R"("tolerance": {"ulp": 1, "atol": 1}, "name)"), {"either"}));
  CHECK(refused(edited("\"name", R"("tolerance": 0.1, "name)"), {"\"exact\"", "found 0.1"}));
}

TEST_CASE("a file of another or no version is refused") {
  CHECK(refused(edited("1,", R"(2, "new": 0,)"), {"version 2 is not supported"}));
  CHECK(refused(edited(R"("version": 1,)", ""), {"\"version\" is missing"}));
}

TEST_CASE("text that is not sound JSON is refused with the cause") {
  CHECK(refused("", {"empty"}));
  CHECK(refused(edited("0}", R"(0, "axis": 1})"), {"steps[0].attrs", "\"axis\" is repeated"}));
  CHECK(refused(std::string("\xFF\xFE{\0}\0", 6), {"UTF-16"}));
  CHECK(refused(std::string(100000, '['), {"nesting", "limit of 64"}));
  CHECK(refused(edited("[1, 3]", "[1, NaN]"), {"line 2", "\"nan\""}));
  CHECK(refused(edited("[1, 3]", "[1, 1e999]"), {"overflow"}));
  CHECK(refused(edited("[1, 3]", "[1, 3, ]"), {"line 2", "remove the comma"}));
  CHECK(refused(clean + "}", {"invalid JSON"}));
  for (size_t length = 1; length < clean.size(); ++length) REQUIRE(refused(clean.substr(0, length), {"cut off"}));
}

TEST_CASE("sizes are checked against the limits before anything is allocated") {
  const auto fill = [](const std::string& size) { return edited("[1, 2]", R"({"data": 0, "shape": [)" + size + "]}"); };
  CHECK(CaseFile::parse(fill("268435456")).size() == 1);
  CHECK(refused(fill("268435457"), {"inputs.x.shape", "limit of 268435456 elements"}));
  CHECK(refused(fill("1000000000000"), {"limit of 3221225472 bytes"}, {.elements = int64_t{1} << 40}));
  CHECK(refused(clean, {"limit of 100 bytes"}, {.file_bytes = 100}));
}

TEST_CASE("a name with quotes or line breaks stays on its line") {
  CHECK(refused(edited(R"("total")", R"("a\n\"b\u001b", "bad": 0)"), {R"(case "a\n\"b\u001b")"}));
}

}  // namespace
}  // namespace subgrad::test
