// A back end may lack any optional kernel, so each has a composed form that gives the same.

#include <subgrad/core/kernels/launch.hpp>

#include "ops/table/samples.hpp"

namespace subgrad::test {
namespace {

template <class F>
auto composed(F f) {
  const detail::ScopedValue composes(detail::kernels::composes_everything, true);
  return f();
}

TEST_CASE("every op gives the same results and gradients without the optional kernels") {
  for_each_call([](const Call& call) {
    for (const DType dtype : {DType::float16, DType::float32, DType::float64}) {
      for (const Values values : {Values::generic, Values::tied}) {
        CAPTURE(dtype, values);
        const Tensors inputs = call.inputs(values, dtype);
        const auto run = [&] { return results_and_gradients(call, inputs); };
        check_all_close(composed(run), run());
      }
    }
  });
}

TEST_CASE("the composed forms put NaNs and infinities where the kernels do") {
  for_each_call([](const Call& call) {
    if (call.row.random || call.sample.shapes.empty() || call.domain(0) != Domain::real) return;
    for (int trial = 0; trial < 4; ++trial) {
      Tensors inputs = call.inputs(Values::tied);
      inputs[0] = call.draw.tensor(inputs[0].shape(), call.taken(DType::float64), Fill::specials);
      CAPTURE(inputs[0]);
      check_all_close(composed([&] { return call(inputs); }), call(inputs));
    }
  });
}

TEST_CASE("every optimizer takes the same steps without its kernel") {
  using Make = Optimizer (*)(const Tensors&);
  const Make make = GENERATE(
      as<Make>(), [](const Tensors& p) -> Optimizer { return SGD(p, {.learning_rate = 0.1}); },
      [](const Tensors& p) -> Optimizer {
        return SGD(p, {.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true});
      },
      [](const Tensors& p) -> Optimizer { return Adam(p, {.weight_decay = 0.1, .amsgrad = true}); },
      [](const Tensors& p) -> Optimizer { return AdamW(p); },
      [](const Tensors& p) -> Optimizer { return RMSprop(p, {.momentum = 0.5, .centered = true}); });
  const auto train = [&] {
    const Tensor w = variable(Draw(1).tensor({3, 5}, DType::float32, Fill::noise));
    Optimizer optimizer = make({w});
    for (int step = 0; step < 5; ++step) {
      optimizer.clear_grad();
      sum(sin(w * (step + 1))).backward();
      optimizer.step();
    }
    return detach(w);
  };
  CHECK(same(composed(train), train()));
}

TEST_CASE("clipping finds the same norm without the dot product") {
  const Tensor w = variable(zeros({2}));
  set_grad(w, tensor({3e30F, 4e30F}));
  CHECK(composed([&] { return clip_grad_norm({w}, inf); }) == clip_grad_norm({w}, inf));
}

TEST_CASE("attention by blocks of queries gives the gradients of one whole matrix, the mask's too") {
  const Shape mask_shape = GENERATE(Shape{700}, Shape{650, 1}, Shape{2, 650, 700});
  const bool causal = GENERATE(false, true);
  Draw draw(1);
  Tensors x;
  for (const Shape& shape : {Shape{2, 650, 3}, Shape{700, 3}, Shape{2, 700, 2}, mask_shape})
    x.push_back(variable(draw.tensor(shape, DType::float64, Fill::noise)));
  const Tensor g = draw.tensor({2, 650, 2}, DType::float64, Fill::noise);
  const auto outcome = [&](bool by_blocks) {
    const detail::ScopedValue<bool> composed(detail::kernels::composes_everything, by_blocks);
    const Tensor y = attention(x[0], x[1], x[2], {.causal = causal, .mask = x[3]});
    Tensors all = grad(y, x, {.grad_output = g, .create_graph = !by_blocks});
    all.push_back(y);
    return all;
  };
  const Tensors actual = outcome(true);
  const Tensors expected = outcome(false);
  for (size_t i = 0; i < actual.size(); ++i)
    CHECK_THAT(actual[i], CloseTo(expected[i], {.rtol = 1e-10, .atol = 1e-10}));
}

}  // namespace
}  // namespace subgrad::test
