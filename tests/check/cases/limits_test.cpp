#include <subgrad/check/cases/generate.hpp>
#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/fail.hpp>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

using detail::text;

/// `count` steps, from v0 to v1 and so on. `others` are their further inputs.
std::string chain(int count, const char* op, const char* others = "") {
  std::string steps;
  for (int i = 0; i < count; ++i) {
    steps += text(i == 0 ? "" : ", ", R"({"op": ")", op, R"(", "inputs": ["v)", i, '"', others, R"(], "outputs": ["v)",
                  i + 1, R"("]})");
  }
  return R"("steps": [)" + steps + "]";
}

std::string fill(const Shape& shape) { return text(R"({"shape": )", shape, R"(, "data": 1})"); }

/// It expects a value error, which a limit must not pass for.
std::string case_of(const Shape& shape, const std::string& steps) {
  return text(R"({"version": 1, "cases": [{"inputs": {"v0": )", fill(shape), "}, ", steps, R"(, "error": "value"}]})");
}

std::string failure(const std::string& json, const CaseLimits& limits = {}) {
  return CaseFile::parse(json, "f.json", limits).run(0).failures.at(0);
}

struct GraphFolder : ScratchFolder {
  Graph read(const Shape& shape, const std::string& steps, const GraphLimits& limits = {}) const {
    const std::string json =
        text(R"({"version": 1, "constants": [{"name": "v0", "value": )", fill(shape), "}], ", steps, "}");
    return read_graph(write("g.json", json), limits);
  }
};

TEST_CASE("the tensors of a case are refused at the step that would pass the limit") {
  const std::string json = case_of({250}, chain(4, "neg"));
  CHECK(mentions(failure(json, {.case_bytes = 4999}), {"steps[3]", "1000 bytes, with the 4000 in use", "limit of 4999",
                                                       "--max-case-bytes or CaseLimits::case_bytes"}));
  CHECK(mentions(failure(json, {.case_bytes = 5000}), {"nothing threw"}));
}

TEST_CASE("a kernel's scratch memory counts towards a case's memory, and only while it is held") {
  // The input is 400 kB and each pair of results 1.2 MB, beside which a sort needs 1.6 MB.
  const std::string json = case_of({100'000}, R"("steps": [{"op": "sort", "inputs": ["v0"], "outputs": ["a", "i"]},
                                                          {"op": "sort", "inputs": ["v0"], "outputs": ["b", "j"]}])");
  CHECK(mentions(failure(json, {.case_bytes = 2'500'000}), {"steps[0]", "scratch memory", "--max-case-bytes"}));
  CHECK(mentions(failure(json, {.case_bytes = 4'500'000}), {"nothing threw"}));
}

TEST_CASE("each kernel whose scratch memory grows with its input is charged for it") {
  const Tensor keys = ones({1, 100'000, 1});
  const Tensor queries = ones({1, 64, 1});
  const Tensor weights = cast(ones({100'000}), DType::float64);
  const Tensor image = ones({1, 1, 1, 20'063});
  const Tensor filters = ones({8, 1, 1, 20'000});
  const std::function<void()> calls[] = {[&] { attention(queries, keys, keys); }, [&] { multinomial(weights, 1); },
                                         [&] { conv2d(image, filters); }};
  for (const std::function<void()>& call : calls) {
    const detail::Budget budget({.bytes = {1'200'000}});
    CHECK(throws<detail::LimitError>(call, {"scratch memory"}));
  }
}

TEST_CASE("the scratch memory of worker threads is charged too") {
  const detail::Budget budget({.bytes = {1000}});
  const auto last_range_takes = [](int64_t bytes) {
    detail::parallel_for(2, detail::parallel_grain,
                         [&](int64_t /*begin*/, int64_t end) { const detail::Scratch scratch(end == 2 ? bytes : 0); });
  };
  at_each_thread_count([&] {
    CHECK(throws<detail::LimitError>([&] { last_range_takes(2000); }, {"scratch memory", "limit of 1000"}));
    for (int repeat = 0; repeat < 3; ++repeat) CHECK_NOTHROW(last_range_takes(800));
  });
}

TEST_CASE("upstream gradients count towards a case's memory when it is read") {
  const std::string json = case_of({2}, chain(1, "neg") + R"(, "grad_outputs": {"v1": )" + fill({1000}) + "}");
  CHECK(throws<IoError>([&] { CaseFile::parse(json, "f", {.case_bytes = 4000}); }, {"grad_outputs", "limit of 4000"}));
}

TEST_CASE("huge work on small tensors is refused before it starts") {
  const std::string pool = R"("steps": [{"op": "max_pool2d", "inputs": ["v0"], "outputs": ["y"],
                                         "attrs": {"kernel": 1024, "stride": 1}}])";
  CHECK(mentions(failure(case_of({1, 1, 2048, 2048}, pool)), {"limit of 34359738368", "--max-work"}));
  const std::string products = case_of({256, 256}, chain(3, "matmul", R"(, "v0")"));
  CHECK(mentions(failure(products, {.work = 5'000'000}), {"steps[2]", "CaseLimits::work"}));
}

TEST_CASE("a range is charged for its elements") {
  const std::string range =
      R"("steps": [{"op": "arange", "attrs": {"start": 0, "stop": 1000000, "step": 1}, "outputs": ["y"]}])";
  CHECK(mentions(failure(case_of({}, range), {.work = 500'000}), {"arange", "--max-work"}));
}

TEST_CASE("a pool is charged for every tap of a large window") {
  const std::string pool = R"("steps": [{"op": "avg_pool2d", "inputs": ["v0"], "outputs": ["y"],
                                         "attrs": {"kernel": [1081], "stride": [1]}}])";
  CHECK(mentions(failure(case_of({1, 1, 1100, 1100}, pool), {.work = 100'000'000}), {"avg_pool2d", "--max-work"}));
}

TEST_CASE("a scatter that runs in order is charged for its broadcast indices") {
  const std::string scatter = R"("steps": [
      {"op": "broadcast_to", "inputs": ["v0"], "attrs": {"shape": [5000000]}, "outputs": ["source"]},
      {"op": "zeros", "attrs": {"shape": [1], "dtype": "int64"}, "outputs": ["zero"]},
      {"op": "broadcast_to", "inputs": ["zero"], "attrs": {"shape": [5000000]}, "outputs": ["index"]},
      {"op": "scatter_add", "inputs": ["v0", "index", "source"], "attrs": {"axis": 0}, "outputs": ["y"]}])";
  CHECK(mentions(failure(case_of({1}, scatter), {.work = 1'000'000}), {"scatter_add", "--max-work"}));
}

TEST_CASE("checking indices is charged even if they gather nothing") {
  std::string steps = R"("steps": [{"op": "cast", "inputs": ["v0"], "attrs": {"dtype": "int64"}, "outputs": ["n"]},
                                   {"op": "zeros", "attrs": {"shape": [0, 3]}, "outputs": ["x"]})";
  for (int i = 0; i < 20; ++i) {
    steps += text(R"(, {"op": "take", "inputs": ["x", "n"], "attrs": {"axis": 1}, "outputs": ["y)", i, R"("]})");
  }
  CHECK(mentions(failure(case_of({1'000'000}, steps + "]"), {.work = 10'000'000}), {"take", "--max-work"}));
}

TEST_CASE("derivatives of derivatives meet the limit on work, however small their tensors are") {
  std::string steps = R"("steps": [{"op": "tanh", "inputs": ["v0"], "outputs": ["v1"]})";
  for (int i = 1; i < 60; ++i) {
    steps += text(R"(, {"op": "grad", "inputs": ["v)", i, R"(", "v0"], "outputs": ["v)", i + 1, R"("]})");
  }
  CHECK(mentions(failure(case_of({}, steps + "]"), {.work = 1 << 24}), {"--max-work"}));
}

TEST_CASE("an attribute cannot come from a huge tensor") {
  const std::string split = R"("steps": [{"op": "cast", "inputs": ["v0"], "attrs": {"dtype": "int8"}, "outputs": ["n"]},
      {"op": "split", "inputs": ["v0"], "attrs": {"sizes": {"from": "n"}}, "outputs": ["y"]}])";
  CHECK(mentions(failure(case_of({65537}, split)), {"sizes", "limit of 65536"}));
}

TEST_CASE_METHOD(GraphFolder, "steps are counted before they are read") {
  const std::string json = case_of({}, chain(3, "neg"));
  CHECK(throws<IoError>([&] { CaseFile::parse(json, "f", {.steps = 2}); }, {"limit of 2 steps", "--max-steps"}));
  CHECK(CaseFile::parse(json, "f", {.steps = 3}).size() == 1);
  CHECK(throws<IoError>([&] { read({}, chain(3, "neg"), {.steps = 2}); }, {"limit of 2 steps", "GraphLimits::steps"}));
  CHECK(read({}, chain(3, "neg"), {.steps = 3}).steps().size() == 3);
}

TEST_CASE("a file whose tree would be many times its size is refused") {
  std::string lists = "[";
  for (int i = 0; i < 200'000; ++i) lists += "[],";
  CHECK(
      throws<IoError>([&] { CaseFile::parse(lists, "f", {.file_bytes = 1 << 20}); }, {"so many", "--max-file-bytes"}));
}

TEST_CASE_METHOD(GraphFolder, "a graph cannot fill as much memory as its tensor files may take") {
  CHECK(throws<IoError>([&] { read({1 << 30}, chain(1, "neg")); }, {"limit of 2147483648", "--max-fill-bytes"}));
  CHECK(read({5}, chain(1, "neg"), {.fill_bytes = 20}).constants()["v0"].numel() == 5);
}

TEST_CASE_METHOD(GraphFolder, "a run is charged for the tensors that are alive, and only while it lasts") {
  const Graph graph = read({250}, chain(50, "neg"));
  const auto run = [&](const RunLimits& limits) { return graph.run({}, {"v50"}, limits)["v50"]; };
  CHECK(sum(run({.run_bytes = 2000})).item<float>() == 250);
  CHECK(throws<ValueError>([&] { run({.run_bytes = 1999}); }, {"limit of 1999", "--max-run-bytes", "in step 1"}));
  CHECK(throws<ValueError>([&] { run({.elements = 249}); }, {"limit of 249", "RunLimits::elements"}));
  CHECK(throws<ValueError>([&] { run({.work = 100'000}); }, {"limit of 100000", "RunLimits::work"}));
  CHECK(sum(ones({1000})).item<float>() == 1000);
}

TEST_CASE("the cases of a grid share their limits") {
  const ScratchFolder folder;
  const auto generate = [&](const char* shapes, const CaseLimits& limits) {
    const std::string grid =
        text(R"({"version": 1, "grids": [{"op": "matmul", "gradients": false, "shapes": )", shapes, "}]}");
    detail::generate_file(folder.write("grid.json", grid), folder.path("out.json"), {limits});
  };
  const char* const one = "[[[100, 1], [1, 100]]]";
  const char* const three = "[[[100, 1], [1, 100]], [[100, 1], [1, 101]], [[100, 1], [1, 102]]]";
  CHECK_NOTHROW(generate(one, {.case_bytes = 100'000}));
  CHECK(throws<Error>([&] { generate(three, {.case_bytes = 100'000}); }, {"--max-case-bytes"}));
  CHECK(throws<Error>([&] { generate(one, {.work = 1000}); }, {"--max-work"}));
}

TEST_CASE("a grid cannot write more than its limit through views") {
  const ScratchFolder folder;
  const std::string grid = folder.write("grid.json", R"({"version": 1, "grids": [
      {"op": "broadcast_to", "gradients": false, "shapes": [[1]], "attrs": {"shape": [[20000], [20001]]}}]})");
  CHECK(throws<Error>([&] { detail::generate_file(grid, folder.path("out.json"), {{.case_bytes = 100'000}}); },
                      {"to write", "--max-case-bytes"}));
  CHECK(folder.names().size() == 1);
}

// A sanitizer ends the program at such a request.
#ifdef __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED
#endif
#endif
#if !defined(SANITIZED) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST_CASE("running out of memory is an error that gives the size") {
  const Shape huge{int64_t{1} << 58};
  CHECK(throws<Error>([&] { zeros(huge); }, {"out of memory", "11529215046068"}));
  CHECK(throws<Error>([&] { broadcast_to(ones({1}), huge).to_vector<float>(); }, {"1152921504606846976 bytes"}));
}
#endif

}  // namespace
}  // namespace subgrad::test
