// Devices as a user meets them: moving, waiting, training, and what goes wrong.

#include <thread>

#include "core/kernels/gpu/support.hpp"
#include "support/scratch_folder.hpp"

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
  CHECK(backend_of(small).cached_bytes() >= 600'000);
  const Tensor held = ones({200'000});
  CHECK(throws<DeviceError>([&] { held + 1; }, {"add: out of memory on fresh:0", "800000 bytes", "smaller batch"}));
  CHECK(throws<DeviceError>([] { zeros({int64_t{1} << 50}); }, {"out of memory"}));
  CHECK(sum(held).item<float>() == 200'000);
  release_cached_memory();
  CHECK(backend_of(small).cached_bytes() == 0);
}

TEST_CASE("a device without float64 refuses it by name, and does without it", "[device]") {
  const DefaultDevice guard(fresh_device([](gpu::Driver::Properties& properties) { properties.has_float64 = false; }));
  CHECK(throws<DeviceError>([] { zeros({2}, DType::float64); }, {"fresh:0 has no float64"}));
  CHECK(mean(arange(0.5, 10, 1.0) * 2.0).item<double>() == 10);
  CHECK(std::abs(mean(square(randn({10000}))).item<double>() - 1) < 0.1);
}

struct Maxout : Module {
  Tensor operator()(const Tensor& x) const { return output(reduce_max(reshape(hidden(x), {-1, 2, 8}), 1)); }
  void name_parts(Parts& parts) override {
    parts.module("hidden", hidden);
    parts.module("output", output);
  }
  Linear hidden{12, 16}, output{8, 3};
};

TEST_CASE("in a training step nothing crosses but the batch and the loss", "[device]") {
  Draw draw(2);
  const Tensor pixels = draw.integers({32, 12}, 0, 255, DType::uint8);
  const Tensor labels = draw.integers({32}, 0, 2);
  const Maxout first;
  const auto train = [&](Device on) {
    const Maxout model = to(first, on);
    SGD optimizer(model.parameters(), {.learning_rate = 0.1, .momentum = 0.9});
    optimizer.set_schedule(linear_schedule(10, 1, 0));
    const auto step = [&] {
      const Tensor loss = cross_entropy(model(to(pixels, on) / 255.0 - 0.3), to(labels, on));
      optimizer.clear_grad();
      loss.backward();
      optimizer.step();
      loss.item<double>();
    };
    for (int i = 0; i < 10; ++i) {
      if (on.is_cpu()) {
        step();
        continue;
      }
      const gpu::Activity activity = activity_of(step);
      CHECK(activity.uploads == 2);
      CHECK(activity.uploaded_bytes == 32 * 12 + 32 * 8);
      CHECK(activity.downloads == 1);
      CHECK(activity.downloaded_bytes == 4 + 16);  // the flag for bad indices comes with the loss
      CHECK((i == 0 || activity.compilations == 0));
    }
    return to(detach(model.hidden.weight), "cpu");
  };
  const Tensor weights = train(device());
  CHECK_THAT(weights, CloseTo(train(Device())));
  CHECK(same(train(device()), weights));
}

TEST_CASE("a layer makes its own states and masks beside its input, whatever the default device", "[device]") {
  const Tensor x = Draw(1).tensor({3, 2, 4}, DType::float32, Fill::noise);
  const auto check = [&](const auto& layer, auto run) {
    const Tensor expected = detach(run(layer, x));
    CHECK_THAT(back(run(to(layer, device()), on_device(x))), CloseTo(expected));
    const DefaultDevice guard(device());
    CHECK(same(detach(run(layer, x)), expected));
  };
  check(LSTM(4, 4), [](const LSTM& layer, const Tensor& v) { return layer(v).output; });
  check(GRU(4, 4), [](const GRU& layer, const Tensor& v) { return layer(v).output; });
  check(MultiheadAttention(4, 2),
        [](const auto& layer, const Tensor& v) { return layer.weights(v, v, {.causal = true}); });
}

TEST_CASE("a graph with a free axis is traced and run on a device", "[device]") {
  const Tensor x = on_device(ones({2, 2, 2}));
  const Tensor scale = on_device(ones({4}));
  const Graph graph =
      trace([&](const Tensor& v) { return Flatten()(v) * scale; }, {{"x", x}}, {.free_axes = {{"x", 0}}});
  CHECK(same(back(graph.run({{"x", on_device(ones({3, 2, 2}))}}).begin()->second), ones({3, 4})));
  CHECK(throws<DeviceError>([&] { graph.run({{"x", ones({3, 2, 2})}}); }, {"two devices", "in step"}));
}

TEST_CASE("LBFGS keeps its history beside its parameters, and resumes from a file", "[device]") {
  const ScratchFolder folder;
  const auto train = [&](Device on, Device by_default) {
    const Tensor w = variable(to(tensor({1.0, -2.0, 3.0}), on));
    const DefaultDevice guard(by_default);
    LBFGS optimizer({w}, {.max_iterations = 2});
    Checkpoint checkpoint(folder.path("state.safetensors"));
    checkpoint.add("optimizer", optimizer);
    for (int step = 0; step < 2; ++step) {
      optimizer.step([&] {
        optimizer.clear_grad();
        Tensor loss = sum(square(square(w)));
        loss.backward();
        return loss;
      });
      checkpoint.save();
      checkpoint.load();
    }
    return to(detach(w), "cpu");
  };
  const Tensor expected = train(Device(), Device());
  CHECK_THAT(train(device(), Device()), CloseTo(expected));
  CHECK(same(train(Device(), device()), expected));
}

TEST_CASE("each optimizer takes the CPU's steps on a device, and resumes there from a file", "[device]") {
  using Make = Optimizer (*)(const Tensors&);
  const Make make = GENERATE(
      as<Make>(),
      [](const Tensors& p) -> Optimizer {
        return SGD(p, {.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true});
      },
      [](const Tensors& p) -> Optimizer { return Adam(p, {.amsgrad = true}); },
      [](const Tensors& p) -> Optimizer { return AdamW(p); },
      [](const Tensors& p) -> Optimizer { return RMSprop(p, {.momentum = 0.5, .centered = true}); });
  const ScratchFolder folder;
  const auto train = [&](Device on) {
    const Tensor w = variable(to(Draw(1).tensor({300}, DType::float32, Fill::noise), on));
    for (int step = 0; step < 3; ++step) {
      Optimizer optimizer = make({w});
      if (step > 0) optimizer.load_state(read_safetensors(folder.path("state")));
      optimizer.clear_grad();
      sum(w * w * (step - 0.5)).backward();
      clip_grad_value({w}, 3);
      optimizer.step();
      write_safetensors(folder.path("state"), optimizer.state());
    }
    CHECK(clip_grad_norm({w}, 1) > 1);
    CHECK(std::abs(clip_grad_norm({w}, 1) - 1) < 1e-5);
    return to(detach(w), "cpu");
  };
  CHECK(same(train(device()), train(Device())));
}

TEST_CASE("weights are saved from a device and loaded onto one", "[device]") {
  const ScratchFolder folder;
  const Maxout saved = to(Maxout(), device());
  write_safetensors(folder.path("weights"), saved.state());
  Maxout loaded = to(Maxout(), device());
  const DefaultDevice guard(device());
  const NamedTensors file = read_safetensors(folder.path("weights"));
  CHECK(file["hidden.bias"].device().is_cpu());
  loaded.load(file);
  CHECK(loaded.hidden.weight.to_vector<float>() == saved.hidden.weight.to_vector<float>());
}

TEST_CASE("checkpoint, the anomaly mode and gradcheck work on a device", "[device]") {
  const Tensor x = variable(on_device(tensor({1.F, 3.F, 3.F})));
  Tensor loss;
  const gpu::Activity activity =
      activity_of([&] { (loss = sum(checkpoint([](const Tensor& v) { return v * v; }, x))).backward(); });
  CHECK(activity.downloads == 0);
  CHECK(same(back(x.grad()), tensor({2.F, 6.F, 6.F})));

  int calls = 0;
  sum(checkpoint([&](const Tensor& v) { return square(v + ++calls); }, x)).backward();
  CHECK(throws<AutogradError>([] { synchronize(device()); }, {"checkpoint", "other values"}));

  CHECK(gradcheck([](const Tensor& v) { return reduce_max(v); }, x).verdict == GradVerdict::subgradient);
  const AnomalyMode anomalies;
  CHECK(throws<AutogradError>([&] { sqrt(-x); }, {"NaN in forward", "sqrt"}));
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
