// Training on a device: what crosses, what is launched, and what is saved.

#include "core/kernels/gpu/support.hpp"
#include "support/scratch_folder.hpp"

namespace subgrad::test {
namespace {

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
      const Activity activity = activity_of(step);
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
  const Activity activity =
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

/// Forty tensors of many sizes and layouts, in two dtypes, each with a gradient.
Tensors many_parameters(Device on) {
  Draw draw(3);
  Tensors parameters;
  for (int64_t i = 0; i < 40; ++i) {
    const DType dtype = i % 10 == 9 ? DType::bfloat16 : DType::float32;
    const Tensor values = to(draw.tensor({2, i * i}, dtype, Fill::noise), on);
    parameters.push_back(variable(i == 5 ? transpose(values) : i == 6 ? values[1] : values));
    set_grad(parameters.back(), draw.tensor(parameters.back().shape(), dtype, Fill::noise));
  }
  return parameters;
}

TEST_CASE("an optimizer updates many tensors in a few launches", "[device]") {
  const Tensors on_host = many_parameters(Device());
  const Tensors placed = many_parameters(device());
  AdamW reference(on_host, {.amsgrad = true});
  AdamW optimizer(placed, {.amsgrad = true});
  for (int step = 0; step < 2; ++step) reference.step();
  optimizer.step();
  // Three for float32 and one for bfloat16, and two copies of the tensor that is not contiguous.
  CHECK(activity_of([&] { optimizer.step(); }).launches == 6);
  for (size_t i = 0; i < placed.size(); ++i) CHECK(same(back(placed[i]), contiguous(detach(on_host[i]))));
}

TEST_CASE("a device skips a step that is not finite, as an if on the host would", "[device]") {
  using Make = Optimizer (*)(const Tensors&);
  const Make make = GENERATE(
      as<Make>(), [](const Tensors& p) -> Optimizer { return Adam(p, {.learning_rate = 0.1}); },
      [](const Tensors& p) -> Optimizer { return SGD(p, {.learning_rate = 0.1, .momentum = 0.9, .dampening = 0.5}); });
  const auto train = [&](Device on) {
    const Tensors w{variable(to(tensor({1.F, -2.F}), on)), variable(to(tensor({3.F}), on))};
    Optimizer optimizer = make(w);
    const auto step = [&](double scale, bool uses_both) {
      optimizer.clear_grad();
      (sum(square(w[0]) * (uses_both ? w[1] : detach(w[1]))) * scale).backward();
      if (!on.is_cpu()) return optimizer.step_if(isfinite(clip_grad_norm_tensor(w, 5)));
      if (std::isfinite(clip_grad_norm(w, 5))) optimizer.step();
    };
    const Activity activity = activity_of([&] {
      step(inf, true);
      step(1, false);
      step(nan, true);
      step(2, true);
      step(0.1, true);
    });
    CHECK(activity.downloads == 0);
    CHECK(optimizer.state()["0.step"].item<int>() == 3);
    CHECK(optimizer.state()["1.step"].item<int>() == 2);
    optimizer.step();
    return to(detach(concat(w)), "cpu");
  };
  CHECK_THAT(train(device()), CloseTo(train(Device()), {.ulp = 16}));
}

/// A model with buffers and dropout, and all that its checkpoint holds.
struct Run {
  Run(Device on, const std::string& path)
      : model(to(Sequential{Linear(3, 4), BatchNorm(4), Dropout(0.25), Linear(4, 1)}, on)),
        optimizer(model.parameters()),
        loader({Draw(4).tensor({40, 3}, DType::float32, Fill::noise)},
               {.batch_size = 8, .shuffle = true, .prefetch = 2, .device = on}),
        checkpoint(path) {
    checkpoint.add("model", model).add("optimizer", optimizer).add("loader", loader);
  }

  /// Returns the weights.
  Tensor steps(int count) {
    for (int step = 0; step < count; ++step) {
      optimizer.clear_grad();
      const Tensor loss = mean(square(model(loader.next()[0])));
      (step == 1 ? loss * nan : loss).backward();
      optimizer.step_if(isfinite(clip_grad_norm_tensor(model.parameters(), 1)));
    }
    return to(detach(model.parameters()[0]), "cpu");
  }

  Sequential model;
  Adam optimizer;
  DataLoader loader;
  Checkpoint checkpoint;
};

TEST_CASE("a checkpoint resumes with the same bits on its device, and closely on another", "[device]") {
  const ScratchFolder folder;
  const Device saver = GENERATE(device(), Device());
  Run whole(saver, folder.path("run"));
  whole.steps(3);
  whole.checkpoint.save();
  const Tensor expected = whole.steps(4);
  for (const Device loader : {device(), Device()}) {
    Run resumed(loader, folder.path("run"));
    resumed.checkpoint.load();
    const Tensor actual = resumed.steps(4);
    CHECK_THAT(actual, CloseTo(expected, {.rtol = 1e-4, .exact = loader == saver}));
  }
}

TEST_CASE("a progress line waits for its metrics only when it is written", "[device]") {
  const ScratchFolder folder;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> out(
      fdopen(detail::Descriptor(folder.path("log"), detail::Opening::create).release(), "w"), std::fclose);
  const Tensor losses = on_device(tensor({1.F, 2.F, 6.F}));
  Progress progress(3, {.out = out.get(), .seconds_between_lines = 1e9});
  for (int step = 0; step < 3; ++step)
    CHECK(activity_of([&] { progress.advance({{"loss", losses[step]}}); }).downloads == (step == 2 ? 1 : 0));
  CHECK(mentions(content_of(folder.path("log")), {"loss 3"}));

  // One that ends early cannot throw, so it leaves a bad index to the next wait.
  Progress(2, {.out = out.get()}).advance({{"loss", take(losses, on_device(tensor({int64_t{3}})), 0)}});
  CHECK(throws<ValueError>([] { synchronize(device()); }, {"take: index 3"}));
}

TEST_CASE("a step in mixed precision with a scaled loss waits for nothing, and follows the CPU", "[device]") {
  Draw draw(9);
  const Tensor x = draw.tensor({8, 12}, DType::float32, Fill::noise);
  const Maxout first;
  std::vector<double> scales;
  const auto train = [&](Device on) {
    const Maxout model = to(first, on);
    const Tensor inputs = to(x, on);
    SGD optimizer(model.parameters(), {.learning_rate = 0.1});
    LossScaler scaler({.scale = 0x1p19});
    const auto steps = [&] {
      for (int step = 0; step < 8; ++step) {
        const Autocast guard(DType::float16);
        optimizer.clear_grad();
        scaler.scaled(mean(model(inputs))).backward();
        scaler.step(optimizer);
      }
    };
    on.is_cpu() ? steps() : [&] { CHECK(activity_of(steps).downloads == 0); }();
    scales.push_back(scaler.scale());
    return to(detach(model.hidden.weight), "cpu");
  };
  CHECK(same(train(device()), about(train(Device()), 2e-3)));
  // The gradient of each output's bias is a third of the scale, which float16 holds only from 2^17 down.
  CHECK((scales[0] == scales[1] && scales[0] <= 0x1p17 && scales[0] >= 0x1p14));
}

TEST_CASE("master weights, channels-last, rotary positions and a cache work on a device", "[kernels]") {
  Draw draw(10);
  const Tensor x = draw.tensor({1, 2, 4, 4}, DType::float32, Fill::noise);
  const Sequential net = channels_last(Sequential{Conv2d(2, 2, 3, {.padding = 1}), BatchNorm(2), relu, MaxPool2d(2)});
  const auto results = [&](Device on) {
    const DefaultDevice chosen(on);
    const Tensor w = variable(full({3}, 0.05, DType::bfloat16));
    SGD optimizer({w}, {.learning_rate = 1e-4, .master_weights = true});
    sum(w).backward();
    for (int step = 0; step < 10; ++step) optimizer.step();

    const Tensor images = variable(to(x, on));
    const Tensor heads = to(net, on)(images);
    const Tensor keys = slice(heads, 1, 0, 1);
    KeyValueCache cache;
    cache.append(detach(keys), detach(keys));
    const KeysAndValues all = cache.append(detach(keys), detach(keys));
    const Tensor y =
        attention(Rotary(arange(2), 2)(heads), all.keys, all.values, {.causal_from_end = true, .grouped = true});
    return Tensors{detach(w), detach(y), grad(sum(y), {images})[0]};
  };
  const Tensors expected = results(Device());
  const Tensors found = results(device());
  for (size_t i = 0; i < found.size(); ++i) CHECK(same(back(found[i]), about(expected[i], 1e-5)));
}

}  // namespace
}  // namespace subgrad::test
