#pragma once

// What must hold of a random program. A last bit that differs can cross a jump in a later step, so each step is judged
// on the inputs that it met, and the whole on how the sweep joins the steps.

#include <subgrad/check/fuzz/program.hpp>

#include "support/compare.hpp"
#include "support/gradients.hpp"

namespace subgrad::test {

using detail::Program;
using detail::StepCall;

/// `SUBGRAD_PROGRAMS` is a count of seeds from 0, or a range such as `500-599`.
std::vector<uint64_t> program_seeds(uint64_t default_count);

/// The step, and its tensors with their strides.
std::string described(const StepCall& call);

/// Whether the step gives, on each ISA, the values and gradients of float64 on dense copies under the composed rules;
/// and those of the plain loop, where the tests have one.
/// If the call's tensors have been `placed` on a device, it runs there.
Verdict agrees_with_float64(const StepCall& call, const StepCall* placed = nullptr);

/// Whether every value and gradient has the same bits at 1, 2 and 3 threads, on each ISA.
Verdict ignores_thread_count(const Program& program);

/// Whether the gradient of each value is the sum of what the steps that read it give by themselves.
Verdict follows_the_chain_rule(const Program& program);

}  // namespace subgrad::test
