// The derivatives of every op in the table.

#include "ops/table/samples.hpp"

namespace subgrad::test {
namespace {

/// The checker's verdict, for an op that must reach `weakest` if it has a gradient at all.
void check_verdict(const Call& call, const Tensors& inputs, const GradcheckReport& report, GradVerdict weakest) {
  CAPTURE(report);
  const Tensors results = call(as_variables(inputs));
  if (call.is("detach")) {
    CHECK(report.mismatch.value().cause == GradCause::graph_cut);
  } else if (std::any_of(results.begin(), results.end(), std::mem_fn(&Tensor::requires_grad))) {
    CHECK_THAT(report, Passes(weakest));
  } else {
    CHECK(report.verdict == GradVerdict::nothing_to_check);
  }
}

/// A sample that asks for a narrower float is checked through its recording.
GradVerdict weakest_for(const Call& call, GradVerdict verdict) {
  return call.sample.attrs.optional_dtype().value_or(DType::float64) == DType::float64 ? verdict
                                                                                       : GradVerdict::right_as_recorded;
}

TEST_CASE("every op passes the first- and second-order checks") {
  for_each_call([](const Call& call) {
    const Tensors inputs = call.inputs(Values::generic);
    check_verdict(call, inputs, gradcheck(call, inputs), weakest_for(call, GradVerdict::smooth));
    check_verdict(call, inputs, gradgradcheck(call, inputs), weakest_for(call, GradVerdict::smooth));
  });
}

TEST_CASE("every op gives a subgradient at ties and zeros") {
  for_each_call([](const Call& call) {
    const Tensors inputs = call.inputs(Values::tied);
    const GradcheckReport report = gradcheck(call, inputs);
    const bool steps = call.is("sign") || call.is("floor") || call.is("ceil") || call.is("floor_divide") ||
                       call.is("remainder") || call.is("fmod") || call.is("unique");
    const bool takes_all = call.sample.attrs.has("ties") && call.sample.attrs.word("ties") == "all";
    if ((steps && report.verdict == GradVerdict::jump) ||
        (takes_all && report.verdict == GradVerdict::not_a_subgradient))
      return;
    check_verdict(call, inputs, report, weakest_for(call, GradVerdict::subgradient));
  });
}

TEST_CASE("the fused rule of every op is its composed rule") {
  for_each_call([](const Call& call) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      for (const Values values : {Values::generic, Values::tied}) {
        const Tensors inputs = call.inputs(values, dtype);
        check_all_close(results_and_gradients(call, inputs), results_and_gradients(call, inputs, true));
      }
    }
  });
}

TEST_CASE("jvp is the transpose of vjp for every op, at ties too") {
  for_each_call([](const Call& call) {
    for (const Values values : {Values::generic, Values::tied}) {
      const Tensors inputs = call.inputs(values);
      if (!call(as_variables(inputs)).front().requires_grad()) return;
      for (size_t input = 0; input < inputs.size(); ++input) {
        if (!is_floating(inputs[input].dtype())) continue;
        CAPTURE(input);
        const auto f = [&](const Tensor& x) {
          Tensors arguments = inputs;
          arguments[input] = x;
          return call(arguments).front();
        };
        const Tensor tangent = call.draw.tensor(inputs[input].shape(), DType::float64, Fill::noise);
        const auto [y, forward] = jvp(f, inputs[input], tangent);
        const Tensor cotangent = call.draw.tensor(y.shape(), y.dtype(), Fill::noise);
        const Tensor backward = vjp(f, inputs[input], cotangent).derivative;
        check_close(sum(cast(forward, DType::float64) * cotangent), sum(backward * tangent), y.dtype(), 1000);
      }
    }
  });
}

}  // namespace
}  // namespace subgrad::test
