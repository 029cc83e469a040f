// Writes the steps of random programs as cases, for against_pytorch.py.

#include <subgrad/check/cases/write_case.hpp>
#include <subgrad/check/judge/op_traits.hpp>
#include <subgrad/core/base/fail.hpp>

#include <algorithm>
#include <cstdlib>

#include "programs/checks.hpp"
#include "support/catch.hpp"

namespace subgrad::test {
namespace {

using detail::HeldCase;
using detail::text;

/// The step on inputs named by their place, so that one which it reads twice has two gradients. It spells out
/// the default attributes and the inputs that are left out, as a request to an engine does.
HeldCase named_by_place(const StepCall& call, uint64_t seed) {
  constexpr const char* roundings[] = {"none", "pointwise", "blended"};
  HeldCase held{.name = text("seed ", seed), .note = roundings[static_cast<int>(rounding_of(call.row()))]};
  detail::Step step{call.step.op, {}, {"y0"}, with_defaults(call.row(), call.step.attrs)};
  for (const Tensor& x : call.inputs) {
    step.inputs.push_back(x.defined() ? text('x', step.inputs.size()) : "");
    if (x.defined()) held.inputs[step.inputs.back()] = x;
  }
  step.inputs.resize(std::max(step.inputs.size(), call.row().inputs.size()));
  while (step.outputs.size() < call.upstream.size()) step.outputs.push_back(text('y', step.outputs.size()));
  held.steps = {step};
  return held;
}

HeldCase with_outcome(HeldCase held, const StepCall& call) {
  const detail::Outcome outcome = run(call);
  for (size_t i = 0; i < outcome.results.size(); ++i) {
    held.expected[text('y', i)] = outcome.results[i];
    if (outcome.results[i].requires_grad()) held.grad_outputs[text('y', i)] = call.upstream[i];
  }
  for (size_t i = 0; i < outcome.gradients.size(); ++i) {
    if (outcome.gradients[i].defined()) held.expected_grads[text('x', i)] = outcome.gradients[i];
  }
  return held;
}

TEST_CASE("write the steps of random programs to SUBGRAD_CASE_FILE", "[.export]") {
  const char* path = std::getenv("SUBGRAD_CASE_FILE");
  REQUIRE(path != nullptr);
  std::vector<HeldCase> cases;
  for (const uint64_t seed : program_seeds(100)) {
    const Program program(seed);
    for (const StepCall& call : program.calls) cases.push_back(with_outcome(named_by_place(call, seed), call));
    for (const auto& [call, kind] : program.refused) cases.emplace_back(named_by_place(call, seed)).error = kind;
  }
  detail::write_cases("export", path, cases, "What subgrad gave. The note of a case says how its op rounds.");
}

}  // namespace
}  // namespace subgrad::test
