// Every row of the op table on a device, in what `subgrad selftest` does not try.

#include "core/kernels/gpu/support.hpp"
#include "ops/table/range.hpp"

namespace subgrad::test {
namespace {

void check_on_device(const Call& call, const Tensors& inputs, const Tensors& placed_inputs) {
  const Tensors expected = results_and_gradients(call, inputs);
  Tensors actual;
  const Activity activity = activity_of([&] {
    const DefaultDevice guard(inputs.empty() ? device() : Device());
    actual = results_and_gradients(call, placed_inputs);
  });
  if (!call.row.sized_by_data && !call.row.by_host &&
      std::ranges::none_of(placed_inputs, [](const Tensor& x) { return x.device().is_cpu(); }))
    CHECK(activity.downloads == 0);
  CHECK(actual.at(0).device() == device());
  for (Tensor& x : actual) x = to(x, "cpu");
  check_all_close(actual, expected);
}

TEST_CASE("every op keeps its accuracy over the whole range of exponents on a device", "[table]") {
  for_each_call([](const Call& call) {
    if (&call.sample == &call.row.samples.front()) check_over_range(call, {DType::float32}, 32, device());
  });
}

TEST_CASE("every op takes a host scalar beside tensors on a device", "[table]") {
  for_each_call([](const Call& call) {
    const std::vector<Shape>& shapes = call.sample.shapes;
    for (size_t scalar = 0; scalar < shapes.size() && shapes.size() > 1 && &call.sample == &call.row.samples.back();
         ++scalar) {
      CAPTURE(scalar);
      Tensors inputs = call.inputs(Values::generic, DType::float32);
      inputs[scalar] = reshape(inputs[scalar], {-1})[0];
      try {
        call(inputs);
      } catch (const Error&) {
        continue;
      }
      Tensors moved = inputs;
      for (size_t i = 0; i < moved.size(); ++i) moved[i] = i == scalar ? moved[i] : to(moved[i], device());
      check_on_device(call, inputs, moved);
    }
  });

  // The samples do not show these.
  const Tensor x = to(tensor({1.F, 2.F, 3.F}), device());
  CHECK(take(x, tensor(int64_t{-1}), 0).item<float>() == 3);
  CHECK(same(back(stack({x[1], tensor(5.F)})), tensor({2.F, 5.F})));
  CHECK(searchsorted(x, tensor(2.5F)).item<int>() == 2);
  CHECK(cross_entropy(x * 0, tensor(1)).item<float>() == std::log(3.F));
}

}  // namespace
}  // namespace subgrad::test
