#include <sstream>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("anomaly mode names the op that made a NaN in forward") {
  const Tensor x = variable(tensor({0.F, 1.F}));
  {
    const AnomalyMode watched;
    const NameScope outer("encoder");
    const NameScope inner("layer 2");
    CHECK(throws<AutogradError>([&] { -x / x; },
                                {"forward", "div(float32[2], float32[2]) -> float32[2]", "%2", "\"encoder/layer 2\""}));
    CHECK(throws<AutogradError>([&] { x* inf; }, {"mul", "input 1 holds an infinity"}));
    CHECK(throws<AutogradError>([&] { -tensor(nan); }, {"neg", "untracked", "input 0 already held one"}));
    CHECK_NOTHROW(where(isnan(tensor(nan)), 0., tensor(nan)));
  }
  CHECK_NOTHROW(x / x);
}

TEST_CASE("anomaly mode names the op that made a NaN in backward") {
  const Tensor x = variable(tensor({0.F, 1.F}));
  const Tensor inverse = [&] {
    const NameScope scope("head");
    return 1 / (x + 0);
  }();
  const Tensor loss = sum(where(x > 0, inverse, 0));
  const AnomalyMode watched;
  CHECK(throws<AutogradError>([&] { loss.backward(); },
                              {"backward", "derivative of div(float32[], float32[2])", "\"head\"", "%2"}));
  CHECK(Tape(loss)[2].op == "div");
  CHECK_FALSE(x.has_grad());

  CHECK(throws<AutogradError>([&] { (x - x).backward({.grad_output = full({2}, inf)}); }, {"adding up", "variable"}));
  CHECK(throws<AutogradError>([&] { (-x[0]).backward({.grad_output = tensor(nan)}); }, {"grad_output", "neg"}));
  on_grad(x, [](const Tensor& g) { return g * nan; });
  CHECK(throws<AutogradError>([&] { sum(x).backward(); }, {"a hook", "%0"}));
}

TEST_CASE("anomaly mode passes a NaN that a rule makes and drops") {
  const CustomOp guarded(
      "guarded", [](const Tensors& x) { return x[0]; },
      [](const CustomBackward& b) { return where(b.input() == 0, 0, b.grad() * b.input() / b.input()); });
  const AnomalyMode watched;
  CHECK_NOTHROW(guarded(variable(tensor(0.F))).backward());
}

TEST_CASE("the tape shows scopes, and a gradient's ops take the scope of their op") {
  const Tensor x = variable(ones({2}));
  const Tensor y = [&] {
    const NameScope scope("two\nlines");
    return x * x;
  }();
  std::ostringstream out;
  out << Tape(-y);
  CHECK(out.str() ==
        "%0 = variable() -> float32[2]\n"
        "%1 = mul(%0, %0) -> float32[2]  # two\\x0alines\n"
        "%2 = neg(%1) -> float32[2]\n");
  CHECK(Tape(grad(sum(y), {x}, {.create_graph = true})[0])[1].scope == "two\nlines");
}

TEST_CASE("a drawing has every op and edge, and users' names stay text") {
  const Tensor x = variable(ones({2}));
  const NameScope scope(R"(a"]; \N &lt;)");
  const std::string dot = to_dot(Tape(split(x, {1, 1})[1] * 2));
  CHECK(mentions(dot, {"digraph tape {", R"(n0 [label="%0 variable\nfloat32[2]")", R"(label="a\"]; \\N &amp;lt;";)",
                       "n0 -> n1 ", R"(n1 -> n2 [label=" out 1 in 0"];)", R"(n2_1 -> n2 [label=" in 1"];)"}));
}

}  // namespace
}  // namespace subgrad::test
