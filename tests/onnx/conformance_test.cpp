#include <subgrad/core/base/words.hpp>

#include <filesystem>

#include "core/kernels/gpu/support.hpp"
#include "onnx/models.hpp"
#include "support/scratch_folder.hpp"

namespace subgrad::test {
namespace {

/// Debian 13's release of the tests has four whose expected values are wrong; see docs/onnx.md.
bool expects_wrongly(std::string_view name) {
  return std::filesystem::exists(SUBGRAD_ONNX_TEST_DATA "/node/test_dft_inverse_opset19") &&
         detail::is_among(
             name,
             "test_dft_inverse test_dft_inverse_opset19 "
             "test_resize_downsample_scales_cubic_align_corners test_resize_downsample_scales_linear_align_corners");
}

void check_own_tests(Device on) {
  const DefaultDevice guard(on);
  const ReplayReport report = replay({SUBGRAD_ONNX_TEST_DATA}, {.onnx = run_onnx_test});
  CHECK(report.errors.empty());
  int node_tests_passed = 0;
  for (const CaseResult& result : report.cases) {
    if (result.failed() && !expects_wrongly(result.name)) FAIL_CHECK(result);
    if (result.passed() && result.file.ends_with("/node/" + result.name)) ++node_tests_passed;
    if (result.name == "test_bernoulli") CHECK(mentions(result.skip_reason, {"random draw"}));
  }
  // Close to the number that pass, so that an op cannot slip into being skipped.
  CHECK(node_tests_passed >= 811);
}

TEST_CASE("ONNX's own tests pass, or are skipped with a reason", "[.][onnx_data]") { check_own_tests(Device()); }
TEST_CASE("they do so on a device", "[.][onnx_data_on_device]") { check_own_tests(device()); }

TEST_CASE("a model that was traced on a device with a free axis is exported", "[.][export_from_device]") {
  const ScratchFolder folder;
  const Sequential model = to(Sequential{Flatten(), Linear(4, 2)}, device());
  write_onnx(folder.path("model.onnx"), trace(model, {{"x", on_device(ones({2, 2, 2}))}}, {.free_axes = {{"x", 0}}}));
  const Tensor x = Draw(1).tensor({3, 2, 2}, DType::float32, Fill::noise);
  CHECK_THAT(read_onnx(folder.path("model.onnx")).run({{"x", x}}).begin()->second, CloseTo(back(model(on_device(x)))));
}

}  // namespace
}  // namespace subgrad::test
