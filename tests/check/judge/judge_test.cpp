#include <subgrad/check/judge/conventions.hpp>
#include <subgrad/check/judge/step_judge.hpp>

#include "check/kernel_engines.hpp"

namespace subgrad::test {
namespace {

using detail::text;

constexpr JudgeOptions lenient{.any_subgradient = true};

CaseResult run_on(KernelEngine engine, const CaseFile& file, const JudgeOptions& judging = {}) {
  return file.run(0, engine, judging);
}

Verdict differs_by(const CaseResult& result, const std::string& topic) {
  const bool is_so = result.mark == CaseMark::convention && result.skipped();
  return is_so ? mentions(result.skip_reason, {text("differs by convention (", topic, ')')}) : Verdict{text(result)};
}

KernelEngine maximum_with(const Tensor& gradient) {
  return KernelEngine().add("reduce_max", own_kernel("reduce_max"), [=](const KernelCall&) { return gradient; });
}

TEST_CASE("a plain float32 sum of 20,000 terms passes, and one that drops a term does not") {
  for (const Tensor& x : {full({20'000}, 0.1), Draw(3).tensor({20'000}, DType::float32, Fill::noise) + 0.01}) {
    const CaseFile file = case_of("sum", {x});
    CHECK(run_on(engine_of("sum", plain_sum), file).passed());
    const Kernel short_sum = [](const KernelCall& call) { return sum(call.inputs[0]) - 2; };
    CHECK(fails_with(run_on(engine_of("sum", short_sum), file), {"sum(float32[20000])", "within"}));
  }
  // The default tolerance alone would have failed it.
  CHECK(mentions(run_on(engine_of("sum", plain_sum), case_of("sum", {full({20'000}, 0.1)})).notes.at(0),
                 {"within its rounding"}));
}

TEST_CASE("a tolerance that a case states holds for an engine too") {
  const CaseFile file = case_of("sum", {full({20'000}, 0.1)}, {}, {}, {.rtol = 1e-6});
  CHECK(fails_with(run_on(engine_of("sum", plain_sum), file), {"states a tolerance of its own"}));
}

TEST_CASE("a right engine does not excuse a case that expects the wrong value") {
  const auto expecting = [](const char* value) {
    return CaseFile::parse(text(R"({"version": 1, "cases": [{"inputs": {"x": {"shape": [20000], "data": 0.1}},
        "steps": [{"op": "sum", "inputs": ["x"], "outputs": ["y"]}], "expected": {"y": )",
                                value, "}}]}"));
  };
  SubgradEngine engine;
  CHECK(expecting("2010").run(0, engine).failed());
  CHECK(expecting("1999.66").run(0, engine).passed());  // what a plain loop gives
}

TEST_CASE("a half type may round its result, but not its running total") {
  const Tensor x = full({4096}, 1, DType::float16);
  const Kernel stalling = [](const KernelCall&) { return full({}, 2048, DType::float16); };
  const Kernel rounded = [](const KernelCall&) { return full({}, 4100, DType::float16); };
  CHECK(run_on(engine_of("sum", stalling), case_of("sum", {x})).failed());
  CHECK(run_on(engine_of("sum", rounded), case_of("sum", {x})).passed());
}

TEST_CASE("another tie rule passes only when asked to, and is named") {
  const CaseFile file = case_of("reduce_max", {tensor({4.F, 1.F, 4.F, 4.F})}, {}, tensor(3.F));
  const auto note_for = [&](std::initializer_list<float> gradient) {
    const CaseResult result = run_on(maximum_with(tensor(gradient)), file, lenient);
    return result.passed() ? result.notes.at(0) : "failed";
  };
  CHECK(fails_with(run_on(maximum_with(tensor({3.F, 0.F, 0.F, 0.F})), file),
                   {"valid subgradient", "\"first\"", "--any-subgradient"}));
  CHECK(note_for({3, 0, 0, 0}) == "reduce_max follows the tie rule \"first\"");
  CHECK(note_for({0, 0, 0, 3}) == "reduce_max follows the tie rule \"last\"");
  CHECK(mentions(note_for({0.5, 0, 2.5, 0}), {"none of split, first and last"}));
  CHECK(note_for({0, 0, 0, 0}) == "failed");
  CHECK(note_for({1.5, 0, 1.5, 1.5}) == "failed");
  CHECK(note_for({4, 0, -1, 0}) == "failed");
  CHECK(note_for({2, 1, 0, 0}) == "failed");
  CHECK(fails_with(run_on(maximum_with(tensor({3.F, 0.F, 3.F, 3.F})), file, lenient),
                   {"\"all\", which gives no subgradient"}));
}

TEST_CASE("a tie of many elements may give all of its gradient to one") {
  const Tensor x = zeros({5000}, DType::float64);
  const Tensor upstream = tensor(0.53);
  const Tensor to_first = where(arange(5000) == 0, upstream, x);
  const Tensor to_two = 0.25 * to_first + 0.75 * flip(to_first);
  CHECK(run_on(maximum_with(to_two), case_of("reduce_max", {x}, {}, upstream), lenient).passed());
  CHECK(run_on(maximum_with(to_two * (1 + 1e-9)), case_of("reduce_max", {x}, {}, upstream), lenient).failed());
}

TEST_CASE("a gradient may have the rounding of terms that cancel in it, and no more") {
  const auto passes = [](const std::string& op, const Tensors& inputs, const Tensor& upstream, const Tensor& error) {
    const auto backward = [=](const KernelCall& call) {
      Tensors gradients = own_backward(op)(call);
      gradients[0] = gradients[0] + cast(error, gradients[0].dtype());
      return gradients;
    };
    const detail::StepCall call{{op, {}, {"y"}, {}}, inputs, {upstream}};
    KernelEngine engine = KernelEngine().add(op, own_kernel(op), backward);
    return !detail::judge_alone(engine, call).is_wrong();
  };
  const Tensors gated{cast(tensor({10.F, 6.359375F}), DType::float16)};
  CHECK(passes("glu", gated, ones({1}, DType::float16), tensor({0.F, 0.0025F})));
  CHECK(!passes("glu", gated, ones({1}, DType::float16), tensor({0.F, 0.1F})));
  const Tensors pair{tensor({3e-9F}), tensor({0.F, 2.F, -2.F})};
  CHECK(passes("huber_loss", pair, tensor(1.F), tensor(-1e-9F)));
  CHECK(!passes("huber_loss", pair, tensor(1.F), tensor(1e-5F)));
  const Tensors system{tensor({{0.F, 1.F}, {0.03F, 3.F}}), tensor({{0.F}, {1.F}})};
  CHECK(passes("lstsq", system, ones({2, 1}), tensor({{0.F, 0.03F}, {0.F, 0.F}})));
  CHECK(!passes("lstsq", system, ones({2, 1}), tensor({{0.F, 5.F}, {0.F, 0.F}})));
}

TEST_CASE("the ties of an infinity norm share its gradient too") {
  const CaseFile file = case_of("norm", {tensor({-2.F, 2.F})}, {{"p", inf}}, tensor(1.F));
  const auto with = [&](const Tensor& gradient) {
    return run_on(KernelEngine().add("norm", own_kernel("norm"), [&](const KernelCall&) { return gradient; }), file,
                  lenient);
  };
  CHECK(with(tensor({-1.F, 0.F})).passed());
  CHECK(with(tensor({-1.F, 1.F})).failed());
}

TEST_CASE("at the kink of relu any slope from 0 to 1 is a subgradient") {
  const CaseFile file = case_of("relu", {tensor({-1.F, 0.F, 2.F})}, {}, tensor({2.F, 2.F, 2.F}));
  const auto with_slope = [&](double slope) {
    const auto backward = [=](const KernelCall& call) {
      return call.grads[0] * where(call.inputs[0] == 0, slope, sign(call.outputs[0]));
    };
    return run_on(KernelEngine().add("relu", own_kernel("relu"), backward), file, lenient);
  };
  CHECK(with_slope(0.5).notes == std::vector<std::string>{"relu follows a slope of 0.5 at the kink"});
  CHECK(with_slope(1).passed());
  CHECK(with_slope(1.1).failed());
  CHECK(with_slope(-0.1).failed());
}

TEST_CASE("what engines rightly differ on is told apart from what is wrong") {
  const Kernel ignoring_nan = [](const KernelCall& call) {
    return reduce_max(where(isnan(call.inputs[0]), -inf, call.inputs[0]));
  };
  const CaseFile with_nan = case_of("reduce_max", {tensor({1.F, NAN, 2.F})});
  CHECK(differs_by(run_on(engine_of("reduce_max", ignoring_nan), with_nan), "NaN"));
  CHECK(fails_with(run_on(engine_of("reduce_max", ignoring_nan), with_nan, {.strict = true}), {"by convention"}));

  const Kernel first = [](const KernelCall& call) { return call.inputs[0]; };
  const CaseFile zeros_of_both = case_of("maximum", {tensor(-0.F), tensor(0.F)}, {}, {}, {.exact = true});
  CHECK(differs_by(run_on(engine_of("maximum", first), zeros_of_both), "signed zero"));

  const Kernel refusing = [](const KernelCall&) -> Tensor { throw std::runtime_error("no identity"); };
  CHECK(differs_by(run_on(engine_of("reduce_max", refusing), case_of("reduce_max", {zeros({0})})), "empty axes"));
  CHECK(fails_with(run_on(engine_of("reduce_max", refusing), case_of("reduce_max", {zeros({1})})), {"no identity"}));
  const Kernel one = [](const KernelCall&) { return tensor(1.F); };
  CHECK(run_on(engine_of("sum", one), case_of("sum", {zeros({0})})).failed());

  const auto mean_of = [](int result) { return engine_of("mean", [=](const KernelCall&) { return tensor(result); }); };
  CHECK(differs_by(run_on(mean_of(1), case_of("mean", {tensor({1, 2})})), "integer means"));
  CHECK(run_on(mean_of(3), case_of("mean", {tensor({1, 2})})).failed());

  CHECK(differs_by(
      run_on(engine_of("sum", own_kernel("sum", {{"dtype", DType::int64}})), case_of("sum", {tensor({1, 2})})),
      "dtypes"));
  const Kernel saturating = [](const KernelCall&) { return tensor(INT32_MAX); };
  CHECK(differs_by(run_on(engine_of("add", saturating), case_of("add", {tensor(INT32_MAX), tensor(1)})),
                   "integers out of range"));
}

TEST_CASE("a NaN excuses no fault that is there without it, and none in arithmetic") {
  const Kernel skipping_last = [](const KernelCall& call) { return call.inputs[0][0]; };
  CHECK(fails_with(run_on(engine_of("reduce_max", skipping_last), case_of("reduce_max", {tensor({1.F, NAN, 2.F})})),
                   {"is 1, expected 2"}));
  const Kernel clipping = [](const KernelCall& call) { return tanh(nan_to_num(call.inputs[0])); };
  CHECK(run_on(engine_of("tanh", clipping), case_of("tanh", {tensor({NAN})})).failed());
}

TEST_CASE("a case of several steps is blamed on the step that is wrong") {
  const CaseFile file = CaseFile::parse(R"({"version": 1, "cases": [{"inputs": {"x": [1, 3, 3]},
      "steps": [{"op": "mul", "inputs": ["x", "x"], "outputs": ["y"]}, {"op": "reduce_max", "inputs": ["y"], "outputs": ["z"]}],
      "expected": {"z": 9}, "expected_grads": {"x": [0, 3, 3]}}]})");
  KernelEngine engine;
  engine.add("mul", own_kernel("mul"), own_backward("mul"));
  engine.add("reduce_max", own_kernel("reduce_max"), own_backward("reduce_max", {{"ties", Ties::last}}));
  CHECK(run_on(engine, file, lenient).notes == std::vector<std::string>{"reduce_max follows the tie rule \"last\""});
  engine.add("mul", own_kernel("mul"), [](const KernelCall& call) {
    return Tensors{call.grads[0] * call.inputs[1], {}};
  });
  CHECK(fails_with(run_on(engine, file, lenient), {"mul(float32[3], float32[3]): the gradient of y"}));
}

/// Right at each step, but it runs the whole program with another op in the place of one.
class Miscompiling : public SubgradEngine {
 public:
  Miscompiling(std::string op, std::string other) : op_(std::move(op)), other_(std::move(other)) {}

  EngineReply run(const EngineRequest& request) override {
    EngineRequest changed = request;
    for (Graph::Step& step : changed.steps) {
      if (step.op == op_ && request.outputs.size() < request.steps.size()) step.op = other_;
      if (step.attrs.has("ties")) step.attrs.set("ties", "first");
    }
    return SubgradEngine::run(changed);
  }

 private:
  std::string op_;
  std::string other_;
};

TEST_CASE("a fault of the whole program shows beside a kink, a tie rule, a mask and large values") {
  const auto result_for = [](const Tensor& x, const char* last, Miscompiling engine) {
    detail::HeldCase test{.inputs = {{"x", x}},
                          .steps = {{"clone", {"x"}, {"a"}}, {"maximum", {"a", "x"}, {"b"}}, {last, {"b"}, {"y"}}},
                          .expected_grads = {{"x", {}}}};
    detail::expect(test, detail::evaluate(test, {}));
    return CaseFile::parse(detail::cases_to_json({&test, 1})).run(0, engine, lenient);
  };
  CHECK(result_for(tensor({0.F, 2.F}), "relu", {"neg", "clone"}).passed());
  CHECK(fails_with(result_for(tensor({0.F, 2.F}), "relu", {"clone", "detach"}),
                   {"whole program the gradient of \"x\" at [1] is 0"}));
  CHECK(fails_with(result_for(tensor({1e6F, 1.F}), "square", {"clone", "detach"}), {"whole program"}));
  CHECK(fails_with(result_for(tensor({-INFINITY, 0.F}), "exp", {"exp", "relu"}), {"whole program \"y\" at [1] is 0"}));
}

TEST_CASE("a convention excuses only what it explains") {
  const auto gives = [](const char* op, const Tensors& inputs, const Tensor& result) {
    return run_on(engine_of(op, [&](const KernelCall&) { return result; }), case_of(op, inputs));
  };
  CHECK(gives("silu", {tensor({NAN})}, tensor({0.F})).failed());
  CHECK(gives("sum", {tensor({1000, 2000})}, tensor(int8_t{-72})).failed());
  CHECK(gives("argmin", {tensor({2, 1})}, tensor(1.9F)).failed());
  CHECK(gives("var", {tensor({1.F, 9.F})}, tensor(0)).failed());
  CHECK(gives("add", {tensor(uint8_t{200}), tensor(uint8_t{100})}, tensor(uint8_t{77})).failed());
  CHECK(gives("sum", {ones({20'000})}, tensor(19'999.F)).failed());
  const Kernel spoiling = [](const KernelCall& call) {
    return where(any(isnan(call.inputs[0])), 9, relu(call.inputs[0]));
  };
  CHECK(run_on(engine_of("relu", spoiling), case_of("relu", {tensor({NAN, 1.F})})).failed());
}

TEST_CASE("a result of the wrong shape is called that, though it breaks the backward pass") {
  KernelEngine engine;
  engine.add(
      "exp", [](const KernelCall& call) { return reshape(exp(call.inputs[0]), {-1}); }, own_backward("exp"));
  CHECK(fails_with(run_on(engine, case_of("exp", {ones({2, 2})}, {}, ones({2, 2}))),
                   {"has the shape [4], expected [2, 2]"}));
}

TEST_CASE("an engine without gradients is judged on its values, and says so") {
  const CaseResult result = run_on(engine_of("exp", own_kernel("exp")), case_of("exp", {ones({2})}, {}, ones({2})));
  CHECK(result.passed());
  CHECK(mentions(result.notes.at(0), {"gradients were not checked"}));
}

TEST_CASE("any error passes a case that expects one") {
  const CaseFile file = case_of("cumsum", {ones({2})}, {{"axis", 1}});
  CHECK(run_on(engine_of("cumsum", [](const KernelCall&) -> Tensor { throw std::logic_error("no"); }), file).passed());
  CHECK(fails_with(run_on(engine_of("cumsum", [](const KernelCall& call) { return call.inputs[0]; }), file),
                   {"nothing threw"}));
}

TEST_CASE("all the cases pass on subgrad as an engine, and the judge needs none of its leniency") {
  SubgradEngine engine;
  const ReplayReport report = replay({SUBGRAD_TESTS_DIR "/cases"}, {.engine = &engine, .judging = {.strict = true}});
  CHECK_THAT(report, Passes());
  CHECK(report.skipped_count() == 0);
}

TEST_CASE("a tamed call keeps no upstream gradient for a result whose size has changed") {
  const detail::StepCall call{{"unique", {"x"}, {"y"}}, {tensor({inf, 1.0})}, {ones({2}, DType::float64)}};
  CHECK(detail::run(detail::with_ordinary_values(call)).results[0].numel() == 1);
}

}  // namespace
}  // namespace subgrad::test
