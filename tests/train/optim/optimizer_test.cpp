#include <cmath>

#include "support/support.hpp"

using namespace subgrad;
using namespace subgrad::test;

namespace {

void step_on(Optimizer& optimizer, const Tensor& loss) {
  optimizer.clear_grad();
  loss.backward();
  optimizer.step();
}

/// Each rule, with as many statistics as it can have.
using Maker = Optimizer (*)(const Tensors&);
const std::array<Maker, 3> makers{
    [](const Tensors& p) -> Optimizer {
      return SGD(p, {.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true});
    },
    [](const Tensors& p) -> Optimizer { return AdamW(p, {.learning_rate = 0.1, .beta2 = 0.5, .amsgrad = true}); },
    [](const Tensors& p) -> Optimizer { return RMSprop(p, {.alpha = 0.9, .momentum = 0.5, .centered = true}); }};

/// `values` after a step on each row of `gradients`, rounded to `rounding` after each.
Tensor stepped(Maker make, const Tensor& values, const Tensor& gradients, std::optional<DType> rounding = {}) {
  const Tensor w = variable(values);
  Optimizer optimizer = make({w});
  for (const Tensor& gradient : unbind(gradients)) {
    set_grad(w, gradient);
    optimizer.step();
    if (rounding) assign(values, reference::cast(values, *rounding));
  }
  return values;
}

}  // namespace

TEST_CASE("an element's update does not depend on its place, the strides or the threads") {
  Draw draw(1);
  for (const Maker make : makers) {
    for (const DType dtype : float_dtypes) {
      const Tensor start = draw.tensor({37, 67}, dtype, Fill::noise);
      const Tensor gradients = draw.tensor({3, 37, 67}, dtype, Fill::noise);
      const Tensor expected = stepped(make, clone(start), gradients);
      for (const Placement placement : all_placements) {
        if (placement == Placement::broadcast) continue;
        CHECK(computes([&] { return stepped(make, placed(clone(start), placement), gradients); }, expected));
      }
      for (int64_t n = 0; n <= 17; ++n) {
        const auto last = [&](const Tensor& x) { return slice(x(ellipsis, 5, Slice()), -1, 67 - n); };
        CHECK(computes([&] { return stepped(make, clone(last(start)), last(gradients)); }, last(expected)));
      }
    }
    const Tensor large = draw.tensor({3, 100003}, DType::float32, Fill::noise);
    CHECK(ignores_thread_count([&] { return stepped(make, clone(large[0]), slice(large, 0, 1)); }));
  }
}

TEST_CASE("float32 follows float64, and a half type is float32 rounded once a step") {
  Draw draw(2);
  for (const Maker make : makers) {
    for (const DType half : {DType::float16, DType::bfloat16}) {
      const Tensor inputs = draw.tensor({5, 100}, half, Fill::noise);
      const auto run = [&](DType dtype, std::optional<DType> rounding) {
        const Tensor all = reference::cast(inputs, dtype);
        return stepped(make, all[0], slice(all, 0, 1), rounding);
      };
      CHECK(same(run(half, {}), reference::cast(run(DType::float32, half), half)));
      CHECK(same(reference::cast(run(DType::float32, {}), DType::float64), about(run(DType::float64, {}), 1e-5)));
    }
  }
}

TEST_CASE("Adam steps by its rate on a float16 gradient whose square float16 cannot hold") {
  const Tensor w = variable(ones({}, DType::float16));
  Adam optimizer({w}, {.learning_rate = 0.25});
  step_on(optimizer, w * 1e-4);
  CHECK(w.item<double>() == 0.75);
}

TEST_CASE("centered RMSprop stays finite under a steady gradient") {
  const Tensor w = variable(zeros({200}));
  RMSprop optimizer({w}, {.alpha = 0.6, .centered = true});
  set_grad(w, Draw(3).tensor({200}, DType::float32, Fill::noise));
  for (int step = 0; step < 60; ++step) optimizer.step();
  CHECK(std::isfinite(sum(w).item<double>()));
}

TEST_CASE("an infinite weight without decay does not become NaN") {
  const Tensor w = variable(tensor({-inf, 1.0}));
  SGD optimizer({w}, {.learning_rate = 0.5});
  set_grad(w, tensor({0.0, 1.0}));
  optimizer.step();
  CHECK(same(w, tensor({-inf, 0.5})));
}

TEST_CASE("a new learning rate scales the whole velocity") {
  const Tensor w = variable(tensor(10.f));
  SGD optimizer({w}, {.learning_rate = 1, .momentum = 0.5});
  step_on(optimizer, 2 * w);  // velocity 2
  optimizer.set_learning_rate(0.25);
  step_on(optimizer, 2 * w);  // velocity 3
  CHECK(same(w, tensor(10 - 2 - 0.75f)));
}

TEST_CASE("a parameter without a gradient is left alone, whatever its velocity and decay") {
  const Tensor a = variable(tensor(4.0));
  const Tensor b = variable(tensor(4.0));
  SGD optimizer({a, b}, {.learning_rate = 0.5, .momentum = 0.5, .weight_decay = 0.25});
  step_on(optimizer, a + b);
  const Tensor pending = b * b;
  step_on(optimizer, a * 1);
  CHECK(a.item<double>() == 1.625);
  CHECK(b.item<double>() == 3);
  CHECK_NOTHROW(pending.backward());
}

TEST_CASE("a step that its condition skips counts in the schedule, but not in Adam's correction") {
  const Tensor w = variable(tensor({1.0}));
  Adam optimizer({w}, {.learning_rate = 0.25, .eps = 0});
  set_grad(w, tensor({4.0}));
  optimizer.step_if(tensor(false));
  CHECK(w.item<double>() == 1);
  optimizer.step_if(tensor({true}));
  CHECK(w.item<double>() == Approx(0.75));
  CHECK(optimizer.steps() == 2);
  CHECK(throws<ValueError>([&] { optimizer.step_if(tensor(1.0)); }, {"one bool", "float64"}));
  CHECK(throws<ValueError>([&] { LBFGS({w}).step_if(tensor(true)); }, {"closure"}));
}

TEST_CASE("a step leaves the gradient as it was") {
  for (const Maker make : makers) {
    const Tensor w = variable(tensor({4.0, 5.0}));
    Optimizer optimizer = make({w});
    step_on(optimizer, sum(3 * w));
    CHECK(same(w.grad(), tensor({3.0, 3.0})));
  }
}

TEST_CASE("tied weights are updated once, and frozen ones not at all") {
  const Tensor w = variable(tensor(4.0));
  const Tensor frozen = tensor(2.0);
  SGD optimizer({w, frozen, w}, {.learning_rate = 0.5, .momentum = 0.9});
  step_on(optimizer, w * frozen);
  CHECK(w.item<double>() == 3);
  CHECK(frozen.item<double>() == 2);
  CHECK(optimizer.parameters().size() == 2);
  CHECK_FALSE(optimizer.state().contains("1.momentum_buffer"));
}

TEST_CASE("a step makes a pending backward over the old weights an error") {
  for (const Maker make : makers) {
    const Tensor w = variable(tensor(4.0));
    Optimizer optimizer = make({w});
    const Tensor pending = w * w;
    step_on(optimizer, w * 2);
    CHECK_THROWS_AS(pending.backward(), AutogradError);
  }
}

TEST_CASE("a step that cannot write one parameter writes none") {
  const Tensor good = variable(tensor({1.0, 2.0}));
  const Tensor repeated = variable(broadcast_to(tensor(1.0), {2}));
  Adam optimizer({good, repeated});
  CHECK(throws<ValueError>([&] { step_on(optimizer, sum(good * repeated)); }, {"Adam", "broadcast"}));
  CHECK(same(good, tensor({1.0, 2.0})));
  CHECK(optimizer.steps() == 0);
}

TEST_CASE("a closure starts from cleared gradients, and is recorded even under NoGrad") {
  const Tensor w = variable(tensor(4.0));
  SGD optimizer({w}, {.learning_rate = 0.25});
  (100 * w).backward();
  const NoGrad no_grad;
  const Tensor loss = optimizer.step([&] {
    Tensor square = w * w;
    square.backward();
    return square;
  });
  CHECK(loss.item<double>() == 16);
  CHECK_FALSE(loss.requires_grad());
  CHECK(w.item<double>() == 2);
}

TEST_CASE("rates are set for one group or all, and the schedule scales them") {
  SGD optimizer({variable(tensor(1.0))}, {.learning_rate = 8});
  optimizer.set_learning_rate(4);
  CHECK(optimizer.add_group({variable(tensor(1.0))}) == 1);
  CHECK(optimizer.learning_rate(1) == 8);
  optimizer.set_schedule(step_schedule(1, 0.5));
  optimizer.step();
  optimizer.set_learning_rate(3, 1);
  CHECK(optimizer.scheduled_rate() == 2);
  CHECK(optimizer.scheduled_rate(1) == 1.5);
  optimizer.set_learning_rate(1);
  CHECK(optimizer.learning_rate(0) + optimizer.learning_rate(1) == 2);
  CHECK(throws<ValueError>([&] { optimizer.learning_rate(2); }, {"no group 2", "0 to 1"}));
}

TEST_CASE("a loaded state is a copy that goes on as the original does") {
  for (const Maker make : makers) {
    const Tensor a = variable(tensor({1.0, -2.0}));
    Optimizer first = make({a});
    step_on(first, sum(a * a * a));
    first.set_learning_rate(0.03);
    const Tensor b = variable(clone(detach(a)));
    Optimizer second = make({b});
    second.load_state(first.state());
    step_on(first, sum(a * a * a));
    step_on(second, sum(b * b * b));
    CHECK(same(b, a));
    CHECK(second.steps() == 2);
  }
}

TEST_CASE("a state that does not fit is refused whole, with every cause") {
  const Tensor w = variable(ones({2}));
  Adam source({w}, {.amsgrad = true});
  step_on(source, sum(w));
  NamedTensors state = source.state();
  state.set("learning_rates", tensor({-1.0}));
  state.set("0.step", tensor(int64_t{-4}));
  state.set("0.exp_avg", zeros({3}));
  state.set("0.exp_avg_sq", zeros({2}, DType::float64));
  state.set("groups", tensor({int64_t{1}}));
  Adam target({w});
  CHECK(throws<ValueError>([&] { target.load_state(state); },
                           {"holds -1", "'0.step' is -4", "shape [3]", "as float64", "'0.max_exp_avg_sq' was saved",
                            "parameter 0 in group 1"}));
  CHECK(target.steps() == 0);
}

TEST_CASE("optimizers refuse parameters and settings that cannot train") {
  const Tensor w = variable(tensor(1.0));
  CHECK(throws<ValueError>([&] { SGD(Tensors{}).step(); }, {"SGD", "empty"}));
  CHECK(throws<ValueError>([&] { Adam({w, w * 2}); }, {"Adam", "parameter 1", "variable()"}));
  CHECK(throws<ValueError>([&] { Adam({w, Tensor()}); }, {"parameter 1 is undefined"}));
  CHECK(throws<ValueError>([&] { SGD({w}, {.learning_rate = -1}); }, {"learning_rate", "-1"}));
  CHECK(throws<ValueError>([&] { SGD({w}, {.momentum = NAN}); }, {"momentum"}));
  CHECK(throws<ValueError>([&] { SGD({w}, {.nesterov = true}); }, {"nesterov"}));
  CHECK(throws<ValueError>([&] { SGD({w}, {.momentum = 0.9, .dampening = 0.1, .nesterov = true}); }, {"nesterov"}));
  CHECK(throws<ValueError>([&] { AdamW({w}, {.beta2 = 1}); }, {"AdamW", "beta2", "below 1"}));
  CHECK(throws<ValueError>([&] { RMSprop({w}, {.eps = -1}); }, {"RMSprop", "eps"}));
  CHECK(throws<ValueError>([&] { SGD({w}).set_learning_rate(inf); }, {"learning_rate", "inf"}));
  CHECK(throws<ValueError>([&] { SGD({w}).add_group({w}, {.weight_decay = -1}); }, {"weight_decay"}));
}

TEST_CASE("schedules keep their last value, and refuse what is no factor") {
  CHECK(cosine_schedule(10, 0.25)(1000) == 0.25);
  CHECK(cosine_schedule(10, 0.25)(0) == 1);
  CHECK(warmup_schedule(3)(0) == 0.25);
  CHECK(warmup_schedule(3)(3) == 1);
  CHECK(warmup_schedule(0, step_schedule(2, 0.5))(5) == 0.25);
  CHECK(throws<ValueError>([] { step_schedule(0); }, {"step_schedule", "steps", "0"}));
  CHECK(throws<ValueError>([] { Schedule().restarting_every(0); }, {"restarting_every"}));
  CHECK(throws<ValueError>([] { Schedule([](int64_t step) { return 1.0 / step; })(0); }, {"step 0", "inf"}));
}

TEST_CASE("clipping by norm counts a tied gradient once, and passes over absent and empty ones") {
  const Tensor a = variable(tensor(0.0));
  const Tensor b = variable(zeros({1}, DType::float16));
  const Tensor empty = variable(zeros({0}));
  const Tensor unused = variable(tensor(0.0));
  (3 * a + sum(4 * b) + sum(empty)).backward();
  const Tensors all{a, b, a, empty, unused, tensor(1.0)};
  CHECK(clip_grad_norm(all, inf) == 5);
  CHECK(clip_grad_norm(all, 100, {.p = inf}) == 4);
  CHECK(a.grad().item<double>() == 3);
  CHECK(clip_grad_norm(all, 2.5) == 5);
  CHECK(a.grad().item<double>() == Approx(1.5).epsilon(1e-6));
  CHECK(b.grad().item<double>() == 2);
  CHECK_FALSE(unused.has_grad());
  CHECK(clip_grad_norm({unused}, 1) == 0);
  CHECK(throws<ValueError>([&] { clip_grad_norm(all, -1); }, {"max_norm", "-1"}));
  CHECK(throws<ValueError>([&] { clip_grad_norm(all, 1, {.p = 0}); }, {"p must"}));
}

TEST_CASE("the norm of a gradient is exact at any length, and where its squares overflow float32") {
  for (const int64_t length : edge_lengths()) {
    const Tensor w = variable(zeros({length}));
    set_grad(w, Draw(length).tensor({length}, DType::float32, Fill::noise) * 1e30);
    Real squares = 0;
    for (const Real g : values_of(w.grad())) squares += g * g;
    on_each_isa([&] { CHECK(clip_grad_norm({w}, inf) == Approx(std::sqrt(squares)).epsilon(1e-13)); });
  }
  const Tensor w = variable(zeros({200003}));
  set_grad(w, Draw(4).tensor(w.shape(), DType::float32, Fill::noise));
  CHECK(ignores_thread_count([&] { return tensor(clip_grad_norm({w}, inf)); }));
}

TEST_CASE("clipping does not hide a NaN") {
  const Tensor w = variable(zeros({4}, DType::float64));
  set_grad(w, tensor({test::nan, -inf, 0.5, 7.0}));
  clip_grad_value({w}, 2);
  CHECK(same(w.grad(), tensor({test::nan, -2.0, 0.5, 2.0})));
  for (const double p : {1.0, 2.0, inf}) CHECK(std::isnan(clip_grad_norm({w}, 1, {.p = p})));
  CHECK(throws<ValueError>([&] { clip_grad_value({w}, -1); }, {"limit", "-1"}));
}

TEST_CASE("a parameter that is frozen for a while goes on with its velocity") {
  const Tensor w = variable(tensor(10.0));
  SGD optimizer({w}, {.learning_rate = 1, .momentum = 0.5});
  step_on(optimizer, 2 * w);
  freeze(w);
  optimizer.step();
  optimizer.clear_grad();
  CHECK(w.item<double>() == 8);
  unfreeze(w);
  step_on(optimizer, 2 * w);
  CHECK(w.item<double>() == 5);
}

TEST_CASE("a statistic that gets no gradient decays to zero, not into the subnormals") {
  using Make = Optimizer (*)(const Tensors&);
  const Make make = GENERATE(
      as<Make>(), [](const Tensors& p) -> Optimizer { return Adam(p, {.beta2 = 0.9}); },
      [](const Tensors& p) -> Optimizer { return SGD(p, {.momentum = 0.9}); },
      [](const Tensors& p) -> Optimizer { return RMSprop(p, {.alpha = 0.9, .momentum = 0.9, .centered = true}); });
  const Tensor w = variable(ones({3}));
  Optimizer optimizer = make({w});
  for (int step = 0; step < 1200; ++step) step_on(optimizer, sum(w) * (step == 0 ? 1 : 0));
  int statistics = 0;
  for (const auto& [name, x] : optimizer.state()) {
    if (x.shape() != w.shape() || x.dtype() != w.dtype()) continue;
    CHECK(all(x == 0).item<bool>());
    ++statistics;
  }
  CHECK(statistics > 0);
}

TEST_CASE("a gradient whose square overflows is no harm while its mean square fits") {
  const Tensor w = variable(zeros({1}));
  Adam adam({w}, {.learning_rate = 0.5});
  step_on(adam, sum(w) * 1e20);
  CHECK(same(detach(w), about(full({1}, -0.5), 1e-6)));

  const Tensor wide = variable(zeros({2}, DType::float64));
  set_grad(wide, tensor({3e200, 4e200}));
  CHECK(clip_grad_norm({wide}, 1) == Approx(5e200));
}
