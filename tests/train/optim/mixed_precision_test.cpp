#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

void take_steps(Optimizer& optimizer, const Tensor& w, int steps) {
  for (int step = 0; step < steps; ++step) {
    optimizer.clear_grad();
    sum(w).backward();
    optimizer.step();
  }
}

Tensor half_weight() { return variable(full({3}, 0.05, DType::bfloat16)); }
AdamW slow_adam(const Tensor& w, bool master_weights) {
  return AdamW({w}, {.learning_rate = 1e-5, .weight_decay = 0, .master_weights = master_weights});
}

TEST_CASE("master weights keep steps that are too small for a half parameter") {
  // Under a constant gradient, each of Adam's steps is the rate.
  const double start = half_weight()[0].item<double>();
  for (const bool keeps : {false, true}) {
    const Tensor w = half_weight();
    AdamW optimizer = slow_adam(w, keeps);
    take_steps(optimizer, w, 1000);
    CHECK(same(detach(w), full({3}, keeps ? start - 0.01 : start, DType::bfloat16)));
  }
}

TEST_CASE("with master weights each optimizer gives the rounding of its float32 run") {
  const DType half = GENERATE(DType::bfloat16, DType::float16);
  const auto run = [&](DType dtype, int which) {
    const Tensor w = variable(cast(cast(Draw(1).tensor({5}, DType::float32, Fill::noise), half), dtype));
    Optimizer optimizer = which == 0   ? Optimizer(SGD({w}, {.momentum = 0.9, .master_weights = true}))
                          : which == 1 ? Optimizer(Adam({w}, {.master_weights = true}))
                                       : Optimizer(RMSprop({w}, {.master_weights = true}));
    take_steps(optimizer, w, 20);
    CHECK(optimizer.state().contains("0.master") == (dtype == half));
    return cast(detach(w), half);
  };
  for (int which = 0; which < 3; ++which) CHECK(same(run(half, which), run(DType::float32, which)));
}

TEST_CASE("a write to a parameter replaces its master where it changed the value") {
  const Tensor w = half_weight();
  AdamW optimizer = slow_adam(w, true);
  take_steps(optimizer, w, 5);
  const double kept = optimizer.state().at("0.master")[0].item<double>();
  {
    const NoGrad no_grad;
    assign(w[1], 2);
  }
  take_steps(optimizer, w, 1);
  CHECK(same(optimizer.state().at("0.master"), about(cast(tensor({kept, 2.0, kept}) - 1e-5, DType::float32), 1e-7)));
}

TEST_CASE("master weights resume with the same bits, and start from the parameters where a checkpoint has none") {
  const ScratchFolder folder;
  const bool saved_with = GENERATE(true, false);
  const auto run = [&](bool keeps, bool resumes, int steps) {
    const Tensor w = half_weight();
    AdamW optimizer = slow_adam(w, keeps);
    Checkpoint checkpoint(folder.path("run.safetensors"));
    checkpoint.add("model", NamedTensors{{"w", w}}).add("optimizer", optimizer);
    if (resumes) checkpoint.load();
    take_steps(optimizer, w, steps);
    checkpoint.save();
    return optimizer.state();
  };
  const Tensor unbroken = run(true, false, saved_with ? 14 : 7).at("0.master");
  run(saved_with, false, 7);
  CHECK(same(run(true, true, 7).at("0.master"), about(unbroken, saved_with ? 0 : 1e-8)));
}

TEST_CASE("a scaled loss keeps a gradient that float16 would lose") {
  const auto gradient = [](bool scales) {
    const Tensor w = variable(ones({1, 1}));
    LossScaler scaler;
    const Autocast guard(DType::float16);
    const Tensor loss = sum(linear(ones({1, 1}), w)) * 0x1p-30;
    (scales ? scaler.scaled(loss) : loss).backward();
    if (scales) CHECK(scaler.unscale({w, w}).item<bool>());
    return w.grad().item<double>();
  };
  CHECK(gradient(false) == 0);
  CHECK(gradient(true) == 0x1p-30);
}

TEST_CASE("the scale halves and the step is skipped on overflow, and it doubles after an interval without") {
  const Tensor w = variable(zeros({1, 1}));
  SGD optimizer({w}, {.learning_rate = 1});
  LossScaler scaler({.interval = 2});
  std::vector<double> scales;
  for (int step = 0; step < 5; ++step) {
    optimizer.clear_grad();
    const Autocast guard(DType::float16);
    scaler.scaled(sum(linear(ones({1, 1}), w))).backward();
    scaler.step(optimizer);
    scales.push_back(scaler.scale());
  }
  // The largest float16 is 65504.
  CHECK(scales == std::vector<double>{32768, 32768, 65536, 32768, 32768});
  CHECK(w.item<double>() == -3);
}

TEST_CASE("the scale is checkpointed, and a checkpoint without one still resumes") {
  const ScratchFolder folder;
  const std::string path = folder.path("run.safetensors");
  Checkpoint(path).save();
  LossScaler scaler({.scale = 8});
  CHECK(Checkpoint(path).add("scaler", scaler).resume());
  CHECK(scaler.scale() == 8);

  Checkpoint(path).add("scaler", scaler).save();
  LossScaler other;
  Checkpoint(path).add("scaler", other).load();
  CHECK(other.scale() == 8);
}

TEST_CASE("LossScaler refuses bad settings and float16 gradients") {
  CHECK(throws<ValueError>([] { LossScaler({.scale = 0}); }, {"LossScaler", "scale"}));
  CHECK(throws<ValueError>([] { LossScaler({.backoff = 2}); }, {"backoff"}));
  CHECK(throws<ValueError>([] { LossScaler({.interval = 0}); }, {"interval"}));
  const Tensor w = variable(ones({2}, DType::float16));
  LossScaler scaler;
  CHECK(throws<ValueError>([&] { scaler.unscale({w}); }, {"scaled(loss)"}));
  scaler.scaled(sum(w)).backward();
  CHECK(throws<DTypeError>([&] { scaler.unscale({w}); }, {"float16", "Autocast"}));
}

TEST_CASE("a gradient is unscaled once and by the scale of its loss, however many calls and optimizers there are") {
  const Tensor w = variable(ones({1}));
  const Tensor v = variable(ones({1}));
  SGD first({w}, {.learning_rate = 0.5});
  SGD second({v}, {.learning_rate = 0.5});
  LossScaler scaler({.interval = 1});
  const bool overflows = GENERATE(false, true);
  scaler.scaled(sum(w * (overflows ? 1e38 : 1) + v)).backward();
  scaler.unscale({w});
  scaler.step(first);
  scaler.step(second);
  CHECK(w.item<double>() == (overflows ? 1 : 0.5));
  CHECK(v.item<double>() == 0.5);
  CHECK(scaler.scale() == (overflows ? 32768 : 131072));
}

TEST_CASE("a state with master weights names the option that it needs") {
  const Tensor w = half_weight();
  AdamW with = slow_adam(w, true);
  take_steps(with, w, 1);
  CHECK(throws<ValueError>([&] { slow_adam(w, false).load_state(with.state()); }, {"0.master", "master_weights"}));
}

}  // namespace
}  // namespace subgrad::test
