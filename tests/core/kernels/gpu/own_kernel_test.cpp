// A user's own code on a device.

#include "core/kernels/gpu/support.hpp"

#if __has_include(<dlpack/dlpack.h>)
#include <subgrad/dlpack.hpp>
#endif

namespace subgrad::test {
namespace {

TEST_CASE("a user's kernel takes views, numbers and any dtype, and is compiled once for each", "[device]") {
  const DeviceKernel kernel("const idx i = GLOBAL_ID; if (i < y_count) STORE(y, i, twice(LOAD(x, i)) * a0 + shift);",
                            "INLINE T twice(T v) { return v + v; }");
  const auto run = [&](DType dtype, int64_t rows) {
    const Tensor x = transpose(on_device(reshape(remainder(arange(0, 2 * rows, 1, dtype), 8), {2, rows})));
    const Tensor both = on_device(zeros({2, rows, 2}, dtype));
    kernel.launch(x.numel(), {{"y", both[1]}}, {{"x", x}, {"a0", 1.5}, {"shift", tensor(-1)}});
    CHECK(same(back(both), stack({zeros({rows, 2}, dtype), back(x) * 3 - 1})));
  };
  run(DType::bfloat16, 3);
  run(DType::float32, 3);
  CHECK(activity_of([&] { run(DType::float32, 300); }).new_kernels == 0);
  run(DType::float32, 0);
}

TEST_CASE("the items of a user's kernel share memory within a group", "[device][races]") {
  const DeviceKernel reverse(R"(
    SHARED f32 tile[GROUP_SIZE];
    tile[LOCAL_ID] = x[GLOBAL_ID];
    BARRIER();
    y[GLOBAL_ID] = tile[GROUP_SIZE - 1 - LOCAL_ID];)");
  const Tensor x = reshape(arange(512.0), {2, 256});
  const Tensor y = on_device(zeros_like(x));
  reverse.launch(512, {{"y", y}}, {{"x", on_device(x)}});
  CHECK(same(back(y), contiguous(flip(x, 1))));
}

TEST_CASE("a user's kernel refuses what it cannot run, and says why", "[device]") {
  const DeviceKernel kernel("y[0] = 1;");
  const Tensor y = on_device(zeros({2, 2}));
  const auto misspelt = [&] { DeviceKernel("\ny[0] = absent;").launch(1, {{"y", y}}); };
  CHECK(throws<DeviceError>(misspelt, {"absent"}));
  // NVIDIA's compiler for OpenCL ignores #line.
  if (!device().name().starts_with("opencl") || !backend_of(device()).properties().model.starts_with("NVIDIA"))
    CHECK(throws<DeviceError>(misspelt, {"body", "2"}));
  CHECK(throws<ValueError>([&] { kernel.launch(1, {{"y = 0; int z", y}}); }, {"cannot name an argument"}));
  CHECK(throws<ValueError>([&] { kernel.launch(1, {{"y", y}}, {{"y", 1}}); }, {"two arguments are named y"}));
  CHECK(throws<ValueError>([&] { kernel.launch(1, {{"y", transpose(y)}}); }, {"contiguous"}));
  CHECK(throws<ValueError>([&] { kernel.launch(-1, {{"y", y}}); }, {"-1"}));
  CHECK(throws<DeviceError>([&] { kernel.launch(1, {{"y", y}}, {{"x", ones({2})}}); }, {"two devices"}));
  CHECK(throws<DeviceError>([&] { kernel.launch(1, {{"y", zeros({1})}}); }, {"DeviceKernel: ", "CPU"}));
  CHECK(throws<AutogradError>([&] { kernel.launch(1, {{"y", variable(y)}}); }, {"NoGrad"}));
}

TEST_CASE("a kernel in a custom backward has no second derivative", "[device]") {
  const DeviceKernel product("if (GLOBAL_ID < z_count) z[GLOBAL_ID] = x[GLOBAL_ID] * y[GLOBAL_ID];");
  const auto times = [&](const Tensor& x, const Tensor& y) {
    Tensor z = zeros_like(x);
    product.launch(z.numel(), {{"z", z}}, {{"x", x}, {"y", y}});
    return z;
  };
  const CustomOp squared(
      "squared", [&](const Tensor& x) { return times(x, x); },
      [&](const CustomBackward& b) { return times(b.input(), b.grad()) * 2; });
  const Tensor x = variable(on_device(tensor({1.F, 3.F})));
  const Tensor slope = grad(sum(squared(x)), {x}, {.create_graph = true})[0];
  CHECK(same(back(slope), tensor({2.F, 6.F})));
  CHECK(throws<AutogradError>([&] { grad(sum(slope), {x}); }, {"squared"}));
}

TEST_CASE("a tensor's buffer and its device's queue can be reached", "[device]") {
  const Tensor x = on_device(ones({3, 5}));
  CHECK(native_buffer(x[2]).handle == native_buffer(x).handle);
  CHECK(native_buffer(x[2]).byte_offset == 40);
  CHECK(native_queue(device()).context != nullptr);
  CHECK(throws<DeviceError>([] { native_buffer(ones({1})); }, {"CPU"}));
  CHECK(throws<DeviceError>([] { native_queue(Device()); }, {"CPU"}));
}

#if __has_include(<dlpack/dlpack.h>)
TEST_CASE("a device's tensor goes through DLPack and back without a copy", "[device]") {
  const int64_t before = memory_stats(device()).in_use;
  Tensor returned;
  {
    const Tensor x = on_device(reshape(arange(6.0), {2, 3}));
    const Activity activity = activity_of([&] { returned = from_dlpack(to_dlpack(flip(x[1], 0))); });
    CHECK(activity.launches + activity.uploads + activity.downloads == 0);
    assign(returned[0], 9);
    CHECK(x(1, 2).item<float>() == 9);
  }
  CHECK(same(back(returned + 1), tensor({10.F, 5.F, 4.F})));
  CHECK(memory_stats(device()).in_use > before);
  returned = {};
  CHECK(memory_stats(device()).in_use == before);
}
#endif

// Faults that Oclgrind must report; see check_races.cmake.

TEST_CASE("a planted race", "[.][planted_race]") {
  const Tensor y = on_device(zeros({256}));
  DeviceKernel("SHARED f32 tile[GROUP_SIZE]; tile[LOCAL_ID] = LOCAL_ID; y[LOCAL_ID] = tile[255 - LOCAL_ID];")
      .launch(256, {{"y", y}});
  CHECK_NOTHROW(synchronize(device()));
}

TEST_CASE("a planted overread", "[.][planted_overread]") {
  const Tensor y = on_device(zeros({256}));
  DeviceKernel("y[LOCAL_ID] = x[LOCAL_ID + 1];").launch(256, {{"y", y}}, {{"x", on_device(zeros({256}))}});
  CHECK_NOTHROW(synchronize(device()));
}

}  // namespace
}  // namespace subgrad::test
