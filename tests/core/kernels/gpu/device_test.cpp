// Devices as a user meets them: moving, waiting, and what goes wrong.

#include <thread>

#include "core/kernels/gpu/support.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("a device is found by its name, and one that is absent says why", "[device]") {
  CHECK(devices().front() == Device());
  CHECK(std::ranges::count(devices(), device()) == 1);
  CHECK(Device(device().name()) == device());
  CHECK(throws<DeviceError>([] { Device("opencl:99").name(); }, {"opencl:99"}));
  for (const char* name : {"", "gpu", "CUDA", "cuda:", "cuda:-1", "cuda:1x", "cpu:1"}) {
    CHECK(throws<DeviceError>([&] { Device(name).name(); }, {"use cpu, cuda or opencl"}));
  }
}

TEST_CASE("to moves values in any layout, and gradients come back", "[device]") {
  Draw draw(1);
  for (const Placement placement : all_placements) {
    const Tensor x = placed(draw.tensor({3, 5}, DType::int16, Fill::noise), placement);
    CHECK(same(to(to(x, device()), "cpu"), x));
    CHECK(same(to(on_device(x), "cpu"), x));
    CHECK(on_device(x).to_vector<double>() == x.to_vector<double>());
    CHECK(to_string(on_device(x)) == to_string(x));
    CHECK(std::ranges::equal(elements<int>(on_device(x)), elements<int>(x)));
  }
  const Tensor w = variable(tensor({1.F, 2.F}));
  const Tensor scale = variable(tensor(3.F));
  const Tensor loss = sum(square(to(w, device())) * scale);
  const Tensor slope = grad(loss, {w}, {.create_graph = true})[0];
  CHECK(same(grad(sum(slope), {w}, {.retain_graph = true})[0], tensor({6.F, 6.F})));
  loss.backward();
  CHECK(same(w.grad(), tensor({6.F, 12.F})));
  CHECK(same(scale.grad(), tensor(5.F)));
  CHECK(same(to(to(to(w, device()), fresh_device()), "cpu"), detach(w)));
}

TEST_CASE("DefaultDevice places new tensors and modules on its thread, and no others", "[device]") {
  const Tensor host = ones({4, 2});
  const DefaultDevice guard(device());
  CHECK(zeros({2}).device() == device());
  CHECK(tensor({1, 2}).device() == device());
  CHECK(Linear(2, 3).weight.device() == device());
  CHECK(sum(host * 2).device().is_cpu());
  CHECK(DataLoader({host}, {.batch_size = 2, .shuffle = true}).next()[0].device().is_cpu());
  std::thread([] { CHECK(zeros({2}).device().is_cpu()); }).join();
}

TEST_CASE("a tensor in the wrong place is an error that names the remedy", "[device]") {
  const Tensor x = on_device(ones({2}));
  const std::string name = device().name();
  CHECK(throws<DeviceError>([&] { x + ones({2}); }, {"add: ", "two devices", name, "cpu", "sg::to"}));
  CHECK(throws<DeviceError>([&] { concat({ones({1}), x}); }, {"concat: ", "two devices"}));
  CHECK(throws<DeviceError>([&] { x* to(ones({}), fresh_device()); }, {"two devices", name, "fresh:0"}));
  CHECK(throws<DeviceError>([&] { (variable(x) * 2).backward({ones({2})}); }, {"backward: ", "two devices"}));
  const Tensor hooked = variable(x);
  on_grad(hooked, [](const Tensor& g) { return to(g, "cpu"); });
  CHECK(throws<DeviceError>([&] { sum(hooked).backward(); }, {"on_grad: ", "cpu", name}));
  CHECK(throws<DeviceError>([&] { x.data<float>(); }, {"data", name, "to_vector"}));
  CHECK(throws<DeviceError>([&] { x.mutable_data<float>(); }, {name}));
}

TEST_CASE("a bad index is never followed, and the next wait throws the CPU's error", "[device]") {
  const auto message = [](Device on, auto bad_call) {
    const DefaultDevice guard(on);
    try {
      const Tensor result = bad_call();
      sum(result).item<double>();
    } catch (const ValueError& error) {
      return std::string(error.what());
    }
    return std::string("nothing was thrown");
  };
  const auto check = [&](auto bad_call, const char* words) {
    CHECK(mentions(message(device(), bad_call), {words}));
    CHECK(message(device(), bad_call) == message(Device(), bad_call));
  };
  const int64_t far = int64_t{1} << 40;
  check(
      [&] {
        return take(ones({3}), tensor({int64_t{0}, far, -far}), 0);
      },
      "take: index 1099511627776 is out of range");
  check([] { return scatter_add(zeros({3}), arange(100) * 99999, ones({100}), 0); }, "scatter_add: index 99999");
  check([] { return cross_entropy(ones({2, 3}), tensor({0, 3})); }, "cross_entropy: label 3");
  check([] { return multinomial(tensor({1.F, -2.F}), 1); }, "multinomial: a weight is -2");

  const Tensor x = on_device(ones({5000}));
  take(x, on_device(tensor({int64_t{5000}})), 0);
  CHECK(throws<ValueError>([] { synchronize(device()); }, {"take: index 5000"}));
  take(x, on_device(tensor({int64_t{-5001}})), 0);
  CHECK(throws<ValueError>([&] { x.to_vector<float>(); }, {"take: index -5001"}));
  CHECK(sum(x).item<float>() == 5000);
}

TEST_CASE("a full device empties its cache before it gives up, and then goes on working", "[device]") {
  const Device small = fresh_device([](gpu::Driver::Properties& properties) { properties.memory_bytes = 1 << 20; });
  const DefaultDevice guard(small);
  zeros({150'000});
  CHECK(memory_stats(small).cached >= 600'000);
  const Tensor held = ones({200'000});
  CHECK(throws<DeviceError>([&] { held + 1; }, {"add: out of memory on fresh:0", "800000 bytes", "smaller batch"}));
  CHECK(throws<DeviceError>([] { zeros({int64_t{1} << 50}); }, {"out of memory"}));
  CHECK(sum(held).item<float>() == 200'000);
  release_cached_memory();
  CHECK(memory_stats(small).cached == 0);
}

TEST_CASE("a device says how much it has in use, has cached, and had at the peak", "[device]") {
  const Device fresh = fresh_device();
  const DefaultDevice guard(fresh);
  const auto stats = [&] {
    const MemoryStats now = memory_stats(fresh);
    return std::array{now.in_use, now.cached, now.peak};
  };
  using Bytes = std::array<int64_t, 3>;
  const Tensor kept = zeros({1024});
  CHECK(stats() == Bytes{4096, 0, 4096});
  zeros({4096});
  CHECK(stats() == Bytes{4096, 16384, 20480});
  reset_peak_memory(fresh);
  CHECK(stats() == Bytes{4096, 16384, 4096});
  release_cached_memory();
  CHECK(stats() == Bytes{4096, 0, 4096});
  CHECK(memory_stats(Device()).peak == 0);
}

TEST_CASE("attention on a device takes memory that is linear in the length", "[device]") {
  const DefaultDevice guard(device());
  const auto peak_at = [&](int64_t length) {
    const Tensor x = variable(ones({length, 4}));
    reset_peak_memory(device());
    sum(attention(x, x, x, {.causal = true})).backward();
    return memory_stats(device()).peak - memory_stats(device()).in_use;
  };
  // One whole matrix of scores would be 64 MiB.
  const int64_t peak = peak_at(4096);
  CHECK(peak < 16 << 20);
  CHECK(peak < 2.5 * peak_at(2048));
}

TEST_CASE("a device without float64 refuses it by name, and does without it", "[device]") {
  const DefaultDevice guard(fresh_device([](gpu::Driver::Properties& properties) { properties.has_float64 = false; }));
  CHECK(throws<DeviceError>([] { zeros({2}, DType::float64); }, {"fresh:0 has no float64"}));
  CHECK(mean(arange(0.5, 10, 1.0) * 2.0).item<double>() == 10);
  CHECK(std::abs(mean(square(randn({10000}))).item<double>() - 1) < 0.1);
}

TEST_CASE("threads share a device", "[device]") {
  const Tensor x = on_device(arange(20000));
  std::vector<int64_t> totals(4);
  std::vector<std::thread> threads;
  threads.reserve(totals.size());
  for (int64_t t = 0; t < 4; ++t) {
    threads.emplace_back([&, t] {
      for (int round = 0; round < 50; ++round) totals[t] += sum(x * t).item<int64_t>();
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (int64_t t = 0; t < 4; ++t) CHECK(totals[t] == 50 * t * (int64_t{19999} * 20000 / 2));
}

}  // namespace
}  // namespace subgrad::test
