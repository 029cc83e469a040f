#pragma once

// Engines of one kernel, and cases of one step, for the tests of the judge and of the fuzzer.

#include <subgrad/catch2.hpp>
#include <subgrad/check/cases/write_case.hpp>
#include <subgrad/check/judge/step_call.hpp>

#include "support/support.hpp"

namespace subgrad::test {

using Kernel = std::function<Tensor(const KernelCall&)>;

inline KernelEngine engine_of(const std::string& op, const Kernel& forward) { return KernelEngine().add(op, forward); }

/// subgrad's own op, with those attributes changed.
inline Kernel own_kernel(const std::string& op, const Attrs& changes = {}) {
  return [=](const KernelCall& call) {
    Attrs attrs = call.attrs;
    for (const auto& [name, value] : changes) attrs.set(name, value);
    return detail::run_op(*detail::find_op(op), call.inputs, attrs)[0];
  };
}

/// The backward of that.
inline auto own_backward(const std::string& op, const Attrs& changes = {}) {
  return [=](const KernelCall& call) {
    Attrs attrs = call.attrs;
    for (const auto& [name, value] : changes) attrs.set(name, value);
    return detail::run({{op, {}, {"y"}, attrs}, call.inputs, call.grads}).gradients;
  };
}

/// Adds the elements of a float32 tensor one after the other, in float32.
inline Tensor plain_sum(const KernelCall& call) {
  float total = 0;
  for (const float term : call.inputs[0].to_vector<float>()) total += term;
  return tensor(total);
}

/// It expects what subgrad computes, with gradients if there is an `upstream` one.
inline CaseFile case_of(const std::string& op, const Tensors& inputs, const Attrs& attrs = {},
                        const Tensor& upstream = {}, const Tolerance& tolerance = {}) {
  detail::HeldCase test = detail::case_of({{op, {}, {"y"}, attrs}, inputs, {upstream}});
  test.tolerance = tolerance;
  detail::expect(test, detail::evaluate(test, {}));
  return CaseFile::parse(detail::cases_to_json({&test, 1}));
}

inline Verdict fails_with(const CaseResult& result, Phrases phrases) {
  return result.failed() ? mentions(detail::text(result), phrases)
                         : Verdict{"it did not fail: " + detail::text(result)};
}

}  // namespace subgrad::test
