#include "check/written_cases.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("a training step with dropout replays as it ran, after the optimizer has written") {
  const DType dtype = GENERATE(DType::float32, DType::float16);
  const ScratchFolder folder;
  manual_seed(5);
  const Linear layer = cast(Linear(40, 30), dtype);
  const BatchNorm norm = cast(BatchNorm(30), dtype);
  Adam adam(layer.parameters());
  const Tensor weight_before = clone(detach(layer.weight));

  CaseRecorder recorder("step");
  recorder.name(layer.named_parameters());
  const Tensor hidden = dropout(relu(norm(layer(randn({8, 40}, dtype)))), 0.3);
  const Tensor loss = cross_entropy(hidden, randint(0, 30, {8}));
  loss.backward();
  adam.step();
  recorder.name(loss, "loss");
  recorder.write(folder.path("step.json"));

  CHECK(folder.names() == std::set<std::string>{"step.json", "step.json.safetensors"});
  CHECK(recorder.cuts().empty());
  CHECK(replays(folder.path("step.json")));
  const detail::HeldCase held = read_back(folder.path("step.json"));
  CHECK(held.name == "step");
  CHECK(same(held.inputs.at("weight"), weight_before));
  CHECK_FALSE(same(detach(layer.weight), weight_before));
  CHECK(same(held.expected.at("loss"), detach(loss)));
  CHECK(same(held.expected_grads.at("weight"), layer.weight.grad()));
}

TEST_CASE("each backward pass is a case, with the values and the gradients of its own time") {
  const ScratchFolder folder;
  const Tensor w = variable(tensor({3.F}));
  CaseRecorder recorder;
  recorder.name(w, "w");
  for (int step = 0; step < 2; ++step) {
    sum(w * w).backward();
    const NoGrad no_grad;
    assign(w, w - 1);
  }
  recorder.write(folder.path("two.json"));

  CHECK(replays(folder.path("two.json")));
  const CaseFile file = CaseFile::read(folder.path("two.json"));
  REQUIRE(file.size() == 2);
  CHECK(same(read_back(file, 0).expected_grads.at("w"), tensor({6.F})));
  CHECK(same(read_back(file, 1).expected_grads.begin()->second, tensor({4.F})));
}

TEST_CASE("a custom op, or history from before the scope, is a stated cut") {
  const ScratchFolder folder;
  const CustomOp triple(
      "triple", [](const std::vector<Tensor>& x) { return x[0] * 3; },
      [](const CustomBackward& b) { return b.grad() * 3; });
  const Tensor x = variable(tensor({2.F}));
  const Tensor earlier = x * 100;
  CaseRecorder recorder;
  recorder.name(x, "x");
  sum(square(triple(x * x)) + earlier).backward();
  recorder.write(folder.path("cut.json"));

  CHECK(recorder.cuts().size() == 2);
  CHECK(mentions(content_of(folder.path("cut.json")), {R"(custom op \"triple\" is cut out)", "before the recording"}));
  CHECK(replays(folder.path("cut.json")));
  const detail::HeldCase held = read_back(folder.path("cut.json"));
  CHECK(same(held.expected_grads.at("triple"), tensor({24.F})));
  CHECK(same(held.expected_grads.at("x"), tensor({288.F})));  // of 9 x^4
}

TEST_CASE("what the steps do not show still replays") {
  const ScratchFolder folder;
  const Tensor x = variable(tensor({1.F, 2.F}));
  std::vector<float> lent{1, 2};
  const std::function<void()> bodies[] = {
      [&] {
        const Tensor scale = [&] {
          const NoGrad no_grad;
          return exp(x);
        }();
        sum(scale * cast(x, DType::float32)).backward();
      },
      [&] {
        const Tensor buffer = zeros({2});
        const Tensor first = buffer + x;
        assign(buffer, 7);
        sum(first + buffer * x).backward();
      },
      [&] {
        const Tensor view = wrap(lent.data(), {2});
        const Tensor first = view + x;
        lent[0] = 50;
        sum(square(first + view)).backward();
      },
      [&] { sum(square(grad(sum(x * x * x), {x}, {.create_graph = true})[0]) + x).backward(); },
      [&] { sum(checkpoint([](const std::vector<Tensor>& v) { return dropout(tanh(v[0])); }, {x})[0] * x).backward(); },
      [&] { sum(dropout(x, 1) + dropout(x, 0.5, {.training = false})).backward(); },
      [&] {
        sort(x * x).values.backward({.grad_output = tensor({3.F, 5.F})});
      },
  };
  for (const std::function<void()>& body : bodies) {
    CAPTURE(&body - bodies);
    const CaseRecorder recorder;
    body();
    recorder.write(folder.path("case.json"));
    CHECK(replays(folder.path("case.json")));
    CHECK_FALSE(read_back(folder.path("case.json")).expected_grads.empty());
  }
}

TEST_CASE("a backward pass that throws is still written") {
  const ScratchFolder folder;
  const Tensor x = variable(tensor({0.F}));
  CaseRecorder recorder;
  recorder.name(x, "x");
  const AnomalyMode anomalies;
  CHECK_THROWS_AS(sum(sqrt(x) * 0).backward(), AutogradError);
  recorder.write(folder.path("case.json"));
  CHECK(isnan(read_back(folder.path("case.json")).expected_grads.at("x")).item<bool>());
}

TEST_CASE("the op at which the anomaly mode throws is recorded, whichever was opened first") {
  const ScratchFolder folder;
  std::optional<AnomalyMode> outer;
  if (GENERATE(false, true)) outer.emplace();
  const CaseRecorder recorder;
  std::optional<AnomalyMode> inner;
  if (!outer) inner.emplace();
  CHECK_THROWS_AS(log(tensor({-1.F}) + 0), AutogradError);
  inner.reset();
  recorder.write(folder.path("case.json"));
  CHECK(read_back(folder.path("case.json")).steps.back().op == "log");
}

TEST_CASE("recording leaves the random stream as it would be, and an empty recording is an error") {
  const ScratchFolder folder;
  const auto draws = [] {
    manual_seed(3);
    return dropout(ones({50})) + rand({50});
  };
  const Tensor unrecorded = draws();
  const CaseRecorder recorder;
  CHECK(throws<ValueError>([&] { recorder.write(folder.path("none.json")); }, {"no op"}));
  CHECK(folder.names().empty());
  CHECK(same(draws(), unrecorded));
}

}  // namespace
}  // namespace subgrad::test
