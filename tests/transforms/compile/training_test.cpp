// Two runs that do the same, one of them under compile, must end in the same state.

#include "core/kernels/gpu/support.hpp"
#include "transforms/compile/support.hpp"

namespace subgrad::test {
namespace {

struct Net : Module {
  Tensor operator()(const Tensor& x) const { return head(drop(reshape(relu(norm(conv(x))), {x.size(0), -1}))); }
  void name_parts(Parts& parts) override {
    parts.module("conv", conv);
    parts.module("norm", norm);
    parts.module("drop", drop);
    parts.module("head", head);
  }

  Conv2d conv{2, 16, 3, {.padding = 1, .bias = false}};
  BatchNorm norm{16};
  Dropout drop{0.25};
  Linear head{16 * 4 * 4, 3};
};

using Step = std::function<Tensor(const Tensor&, const Tensor&)>;

struct Run {
  explicit Run(Device on = {}) : model(to(Net(), on)), on(on) {}

  Tensor loss(const Tensor& x, const Tensor& labels) const { return cross_entropy(model(x), labels); }
  void train(int steps, int64_t batch = 6) {
    for (int i = 0; i < steps; ++i) {
      const Tensor x = to(randn({batch, 2, 4, 4}), on);
      losses.push_back(detach(step(x, to(randint(0, 3, {batch}), on))));
    }
  }

  Net model;
  Device on;
  SGD optimizer{model.parameters(), {.learning_rate = 0.02, .momentum = 0.9}};
  Step step;
  Tensors losses;
};

Step plain_step(Run& run) {
  return [&run](const Tensor& x, const Tensor& labels) {
    run.optimizer.clear_grad();
    Tensor loss = run.loss(x, labels);
    loss.backward();
    run.optimizer.step();
    return loss;
  };
}

/// Returns the number of captures.
int64_t check_same_runs(const std::function<Step(Run&)>& make_step, const std::function<void(Run&)>& script,
                        double tolerance = 1e-4, const CompileOptions& options = {}, Device on = {}) {
  std::vector<Tensors> ends;
  int64_t captures = 0;
  for (const bool compiles : {false, true}) {
    manual_seed(5);
    Run run(on);
    const Compiled plan = compile(make_step(run), options);
    run.step = compiles ? plan : make_step(run);
    script(run);
    Tensors& end = ends.emplace_back(run.losses);
    for (const NamedTensors& state : {run.model.state(), run.optimizer.state()}) {
      for (const auto& [name, x] : state) end.push_back(x);
    }
    for (const Tensor& x : run.model.parameters()) end.push_back(x.has_grad() ? x.grad() : tensor(0));
    end.push_back(rand({}));
    captures = plan.captures();
    if (compiles) CHECK(plan.plan().remark.empty());
  }
  CHECK(agree(ends[1], ends[0], tolerance));
  return captures;
}

TEST_CASE("a step with batch norm, dropout and a schedule is captured once") {
  const auto script = [](Run& run) {
    run.optimizer.set_schedule(cosine_schedule(6));
    run.train(6);
  };
  CHECK(check_same_runs(plain_step, script) == 1);
  CHECK(check_same_runs(plain_step, script, 1e-4, {.check = true}) == 1);
}

TEST_CASE("a step is the same on a device", "[.][compile_on_device]") {
  CHECK(check_same_runs(
            plain_step, [](Run& run) { run.train(3); }, 1e-4, {}, device()) == 1);
}

TEST_CASE("a rate, a loaded state, eval, freeze, a hook and a new group take effect") {
  const auto script = [](Run& run) {
    run.train(2);
    const Net saved = clone(run.model);
    NamedTensors state;
    for (const auto& [name, x] : run.optimizer.state()) state.add(name, clone(x));
    run.optimizer.set_learning_rate(0.1);
    run.train(2);
    run.model.load(saved.state());
    run.optimizer.load_state(state);
    run.train(2);
    for (int round = 0; round < 2; ++round) {
      run.model.eval();
      run.train(1);
      run.model.train();
      run.model.conv.freeze();
      run.train(1);
      run.model.unfreeze();
      run.train(1, 4);
    }
    const ForwardHookHandle hook = run.model.head.after_forward([](const Tensor& /*x*/, Tensor& y) { y = y * 2; });
    run.train(1);
    hook.remove();
    const HookHandle halving = on_grad(run.model.head.bias, [](const Tensor& g) { return g / 2; });
    run.train(1);
    halving.remove();
    run.optimizer.add_group(run.model.head.parameters(), {.learning_rate = 0.001});
    run.train(2);
    run.optimizer = SGD(run.model.parameters(), {.learning_rate = 0.01});
    run.train(2);
  };
  CHECK(check_same_runs(plain_step, script) == 8);
}

TEST_CASE("a mode or a rate that the step sets itself takes effect") {
  const auto make = [](Run& run) -> Step {
    return [&run](const Tensor& x, const Tensor& labels) {
      run.model.train();
      Tensor loss = plain_step(run)(x, labels);
      run.optimizer.set_learning_rate(0.05);
      return loss;
    };
  };
  check_same_runs(make, [](Run& run) {
    for (int epoch = 0; epoch < 2; ++epoch) {
      run.model.eval();
      run.optimizer.set_learning_rate(0.001);
      run.train(3);
    }
  });
}

TEST_CASE("clipping, a skipped step, a loss scaler and an average of the weights work inside") {
  std::optional<LossScaler> scaler;
  std::optional<WeightAverage> average;
  const auto make = [&](Run& run) -> Step {
    return [&](const Tensor& x, const Tensor& labels) {
      run.model.clear_grad();
      const Autocast half(DType::float16);
      const Tensor loss = run.loss(x, labels);
      scaler->scaled(loss).backward();
      const Tensor finite = scaler->unscale(run.model.parameters());
      clip_grad_value(run.model.parameters(), 0.3);
      const Tensor norm = clip_grad_norm_tensor(run.model.parameters(), 0.5);
      run.optimizer.step_if(finite);
      average->update();
      return where(finite, loss + norm, -1);
    };
  };
  const auto script = [&](Run& run) {
    scaler.emplace(LossScalerOptions{.scale = 1e7, .backoff = 0.01, .interval = 2});
    average.emplace(run.model.state());
    run.train(6);
    CHECK(run.losses[0].item<double>() == -1);
    CHECK(run.losses[5].item<double>() > 0);
    run.losses.insert(run.losses.end(), {tensor(scaler->scale()), average->weights()["head.weight"]});
  };
  CHECK(check_same_runs(make, script, 1e-2) == 1);
  CHECK(check_same_runs(make, script, 1e-2, {.check = true}) == 1);
  const Tensor w = variable(ones({2}));
  CHECK(throws<ValueError>([&] { compile([&] { clip_grad_norm({w}, 1); })(); }, {"clip_grad_norm_tensor"}));
}

TEST_CASE("a compiled loss trains under an eager optimizer") {
  const auto make = [](Run& run) -> Step {
    return [&run](const Tensor& x, const Tensor& y) { return run.loss(x, y); };
  };
  const auto script = [](Run& run) {
    run.step = [&run, loss_of = run.step](const Tensor& x, const Tensor& labels) {
      return run.optimizer.step([&] {
        Tensor loss = loss_of(x, labels);
        loss.backward();
        return loss;
      });
    };
    run.train(4);
  };
  CHECK(check_same_runs(make, script) == 1);
}

TEST_CASE("Adam keeps a sparse embedding's other rows as they are") {
  std::vector<Tensors> ends;
  for (const bool compiles : {false, true}) {
    manual_seed(1);
    const Embedding table(10, 3, {.sparse = true});
    Adam optimizer(table.parameters(), {.learning_rate = 0.1});
    const auto step = [&](const Tensor& ids) {
      optimizer.clear_grad();
      sum(square(table(ids))).backward();
      Tensor norm = clip_grad_norm_tensor(table.parameters(), 1);
      optimizer.step();
      return norm;
    };
    const Compiled plan = compile(step);
    Tensors& end = ends.emplace_back(table.parameters());
    for (const Tensor& ids : {tensor({1, 1, 2}), tensor({3, 4, 5}), tensor({1, 7, -1})})
      end.push_back(compiles ? plan(ids) : step(ids));
    if (compiles) CHECK(plan.plan().remark.empty());
  }
  CHECK(agree(ends[1], ends[0]));
}

TEST_CASE("an optimizer that is made inside runs eagerly, and L-BFGS is refused by name") {
  const Compiled inner = compile([](const Tensor& x) {
    const Tensor w = variable(clone(x));
    SGD optimizer({w}, {.learning_rate = 0.25});
    square(w).backward();
    optimizer.step();
    return detach(w);
  });
  for (int call = 0; call < 2; ++call) CHECK(same(inner(tensor(4.F)), tensor(2.F)));

  const Tensor w = variable(ones({}));
  LBFGS search({w});
  const auto closure = [&] {
    Tensor loss = square(w);
    loss.backward();
    return loss;
  };
  CHECK(throws<CompileError>([&] { compile([&] { search.step(closure); })(); }, {"LBFGS", "host"}));
  search.step(compile(closure));
  CHECK(std::abs(w.item<float>()) < 1e-4);
}

}  // namespace
}  // namespace subgrad::test
