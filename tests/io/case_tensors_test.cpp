// Tensors that a case file takes from files.

#include <subgrad/check/cases/write_case.hpp>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

namespace fs = std::filesystem;

/// A case that is right if `input` is [1, 2].
std::string case_with(const std::string& input) {
  return R"({"version": 1, "cases": [{"name": "total", "inputs": {"x": )" + input + R"(},
      "steps": [{"op": "cumsum", "inputs": ["x"], "attrs": {"axis": 0}, "outputs": ["y"]}],
      "expected": {"y": {"file": "data/w.safetensors", "key": "y"}},
      "grad_outputs": {"y": {"file": "x.npy"}},
      "expected_grads": {"x": {"file": "data/../data/w.safetensors", "key": "dx"}}}]})";
}

class CaseFolder : public ScratchFolder {
 public:
  CaseFolder() {
    fs::create_directories(detail::to_path(path("cases/data")));
    write_npy(path("cases/x.npy"), tensor({1., 2.}));
    write_npy(path("cases2.npy"), tensor({1., 2.}));
    write_safetensors(path("cases/data/w.safetensors"), {{"y", tensor({1., 3.})}, {"dx", tensor({3., 2.})}});
  }

  CaseFile read(const std::string& input, const CaseLimits& limits = {}) const {
    return CaseFile::read(write("cases/c.json", case_with(input)), limits);
  }

  Verdict refused(const std::string& input, std::string_view cause, const CaseLimits& limits = {}) const {
    return throws<IoError>([&] { read(input, limits); }, {"c.json", "\"total\"", "cases[0].inputs.x", cause});
  }
};

TEST_CASE_METHOD(CaseFolder, "a case takes each kind of tensor from a file, in the file's dtype") {
  CHECK(read(R"({"file": "x.npy"})").run(0).passed());
  CHECK(!read(R"({"file": "data/w.safetensors", "key": "y"})").run(0).passed());
  CHECK(mentions(read("[1, 2]").run(0).failures.at(0), {"float32", "float64"}));
}

TEST_CASE_METHOD(CaseFolder, "a case cannot refer to a file outside its folder") {
  CHECK(refused(R"({"file": "../cases2.npy"})", "outside"));
  if (make_link(path("cases2.npy"), path("cases/link.npy"))) CHECK(refused(R"({"file": "link.npy"})", "outside"));
  CHECK(refused(R"({"file": "none/../link.npy"})", "link.npy"));
  CHECK(refused(R"({"file": ")" + path("cases/x.npy") + "\"}", "relative"));
  CHECK(refused(R"({"file": "x.npy\u0000.txt"})", "relative"));
  CHECK(throws<IoError>([] { CaseFile::parse(case_with("[1, 2]")); }, {"no folder"}));
}

#ifndef _WIN32
TEST_CASE_METHOD(CaseFolder, "a case that is a link finds its tensors beside the link, or else beside its target") {
  read(R"({"file": "x.npy"})");
  fs::create_symlink("cases/c.json", path("linked.json"));
  CHECK(CaseFile::read(path("linked.json")).run(0).passed());
  write_npy(path("x.npy"), tensor({5., 6.}));
  CHECK(!CaseFile::read(path("linked.json")).run(0).passed());
}

TEST_CASE_METHOD(CaseFolder, "the tensors of a case that is written through a link go where a reader finds them") {
  fs::create_symlink("cases/new.json", path("linked.json"));
  CHECK(detail::tensor_file_for(path("linked.json")) == path("cases/new.json.safetensors"));
  write("new.json.safetensors", "another case's");
  CHECK(detail::tensor_file_for(path("linked.json")) == path("linked.json.safetensors"));
}
#endif

TEST_CASE_METHOD(CaseFolder, "a bad reference makes the case file invalid") {
  write("cases/cut.npy", content_of(path("cases/x.npy")).substr(0, 130));
  CHECK(refused(R"({"file": "cut.npy"})", "cut.npy' is cut off"));
  CHECK(refused(R"({"file": "none.npy"})", "No such file"));
  CHECK(refused(R"({"file": "data"})", "not a regular file"));
  CHECK(refused(R"({"file": "data/w.safetensors"})", R"("key" is missing)"));
  CHECK(refused(R"({"file": "data/w.safetensors", "key": "dX"})", R"(nearest is "dx")"));
  CHECK(refused(R"({"file": "x.npy", "key": "x"})", "it is a .npy file"));
  CHECK(refused(R"({"file": "x.npy", "dtype": "int8"})", R"(unknown key "dtype")"));
  CHECK(refused(R"({"fiel": "x.npy"})", R"(nearest is "file")"));
  CHECK(refused(R"({"file": "x.npy"})", "limit of 1 elements", {.elements = 1}));
  CHECK(refused(R"({"file": "x.npy"})", "limit of 15 bytes", {.case_bytes = 15}));
}

TEST_CASE_METHOD(CaseFolder, "a tensor file that changes before its case runs fails the case") {
  const CaseFile file = read(R"({"file": "x.npy"})");
  write_safetensors(path("cases/data/w.safetensors"), {});
  CHECK(mentions(file.run(0).failures.at(0), {"w.safetensors", "has changed"}));
}

}  // namespace
}  // namespace subgrad::test
