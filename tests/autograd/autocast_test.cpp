#include <subgrad/catch2.hpp>

#include <thread>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

constexpr DType bfloat16 = DType::bfloat16;
constexpr DType float32 = DType::float32;

Tensor noise(const Shape& shape, uint64_t seed = 1) { return Draw(seed).tensor(shape, float32, Fill::noise); }

TEST_CASE("under autocast a product rounds its inputs, and the parameter's gradient is float32") {
  // bfloat16 has 8 bits, so the weight becomes 1 and the input 3.
  const Tensor w = variable(tensor({{1.001F}}));
  const Tensor x = tensor({{3.004F}});
  const Autocast guard(bfloat16);
  const Tensor y = linear(x, w);
  CHECK(same(y, full({1, 1}, 3, bfloat16)));
  sum(y).backward();
  CHECK(same(w.grad(), tensor({{3.F}})));
}

TEST_CASE("autocast narrows the four products, and sums, norms, softmax and losses give float32") {
  const DType half = GENERATE(DType::bfloat16, DType::float16);
  const Tensor x = noise({2, 2, 2, 2});
  const Tensor h = cast(x, half);
  const Tensor row = ones({2}, half);
  const Autocast guard(half);
  CHECK(autocast_dtype() == half);
  for (const Tensor& y : {matmul(x, h), linear(x, x(0, 0), x(0, 0, 0)), conv1d(x[0], x[1]), conv2d(x, x, row),
                          attention(x, x, h), attention(x, x, x, {.mask = x, .grouped = true}), relu(h), h + h,
                          reduce_max(h), max_pool2d(h, 2), batch_norm(h, row, row), BatchNorm(2)(h)}) {
    CHECK(y.dtype() == half);
  }
  for (const Tensor& y :
       {sum(h), mean(h), prod(h), cumsum(h, 0), cumprod(h, 0), logcumsumexp(h, 0), var(h), stddev(h), norm(h),
        logsumexp(h), softmax(h), log_softmax(h), layer_norm(h), rms_norm(h, row),
        cross_entropy(h(0, 0), tensor({0, 1})), mse_loss(h, h), binary_cross_entropy_with_logits(h, h), exp(x)}) {
    CHECK(y.dtype() == float32);
  }
  CHECK(matmul(cast(x, DType::float64), x).dtype() == DType::float64);
  CHECK(matmul(ones({2}, DType::int32), ones({2}, DType::int32)).dtype() == DType::int32);
}

TEST_CASE("autocast nests, ends with its scope, and belongs to one thread") {
  const Tensor x = noise({2, 2});
  {
    const Autocast outer(bfloat16);
    {
      const Autocast off(float32);
      CHECK(matmul(x, x).dtype() == float32);
    }
    CHECK(matmul(x, x).dtype() == bfloat16);
    DType elsewhere = bfloat16;
    std::thread([&] { elsewhere = matmul(x, x).dtype(); }).join();
    CHECK(elsewhere == float32);
  }
  CHECK(throws<DTypeError>([] { const Autocast guard(DType::int8); }, {"Autocast", "int8"}));
  CHECK(autocast_dtype() == float32);
}

TEST_CASE("a sweep under autocast leaves the gradients of float32 ops in float32") {
  const Tensor w = variable(noise({3, 3}));
  const Tensor loss = sum(matmul(noise({4, 3}, 2), w));
  const Tensor outside = grad(loss, {w}, {.retain_graph = true})[0];
  const Autocast guard(bfloat16);
  CHECK(same(grad(loss, {w})[0], outside));
}

TEST_CASE("checkpoint recomputes under the autocast that it was called in") {
  const Tensor w = variable(noise({3, 3}));
  const auto f = [&](const Tensor& x) { return softmax(matmul(tanh(matmul(x, w)), w)); };
  const auto gradient = [&](bool checkpointed) {
    Tensor y;
    {
      const Autocast guard(bfloat16);
      y = checkpointed ? checkpoint(f, noise({2, 3})) : f(noise({2, 3}));
    }
    return grad(y, {w}, {.grad_output = noise({2, 3}, 5)})[0];
  };
  CHECK(same(gradient(true), gradient(false)));
}

TEST_CASE("gradcheck turns autocast off") {
  const Tensor w = noise({3, 2});
  const Autocast guard(bfloat16);
  const auto f = [&](const Tensor& x) {
    CHECK(autocast_dtype() == float32);
    return tanh(matmul(x, w));
  };
  CHECK_THAT(gradcheck(f, noise({2, 3}) * 0.1), Passes());
}

TEST_CASE("a case and a graph that were recorded under autocast hold its casts") {
  const ScratchFolder folder;
  const Tensor w = variable(noise({3, 3}));
  const auto f = [&](const Tensor& x) { return mean(linear(x, w)); };
  const auto under_autocast = [](auto body) {
    const Autocast guard(bfloat16);
    return body();
  };
  under_autocast([&] {
    const CaseRecorder recorder("mixed");
    f(noise({2, 3})).backward();
    recorder.write(folder.path("mixed.json"));
  });
  CHECK(mentions(content_of(folder.path("mixed.json")), {"\"cast\"", "bfloat16"}));
  CHECK(replay({folder.path("mixed.json")}).passed());

  const Graph graph = under_autocast([&] { return trace(f, {{"x", noise({2, 3})}}); });
  CHECK(same(graph.run({{"x", noise({2, 3}, 4)}}).tensors()[0], under_autocast([&] {
               return detach(f(noise({2, 3}, 4)));
             })));
}

TEST_CASE("a case in float32 replays as it is written under autocast") {
  const ScratchFolder folder;
  {
    const CaseRecorder recorder("plain");
    matmul(noise({2, 3}), noise({3, 2}));
    recorder.write(folder.path("plain.json"));
  }
  const Autocast guard(bfloat16);
  CHECK(replay({folder.path("plain.json")}).passed());
}

TEST_CASE("under autocast a recurrent layer keeps a slow gate, and attention a floating mask") {
  GRU layer(1, 1);
  {
    const NoGrad no_grad;
    for (const Tensor& parameter : layer.parameters()) assign(parameter, 0);
    assign(layer.weights[0].bias_ih, tensor({0, 7, 0}));
  }
  const Autocast guard(bfloat16);
  // The state is multiplied by sigmoid(7) at each step.
  CHECK(layer(zeros({100, 1}), ones({1, 1})).hidden.item<double>() ==
        Approx(std::pow(1 + std::exp(-7.), -100)).epsilon(1e-4));
  const Tensor weights =
      MultiheadAttention(4, 1).weights(zeros({1, 4}), zeros({2, 4}), {.mask = tensor({{300.F, 301.F}})});
  CHECK(weights(0, 0, 0).item<double>() == Approx(1 / (1 + std::exp(1.))));
}

TEST_CASE("a custom op gets row-major float32 in a model that is channels-last under autocast") {
  const CustomOp twice(
      "twice",
      [](const Tensor& x) {
        Tensor y = zeros_like(x);
        for (int64_t i = 0; i < x.numel(); ++i) y.mutable_data<float>()[i] = 2 * x.data<float>()[i];
        return y;
      },
      [](const CustomBackward& b) { return b.grad() * 2; });
  const Tensor x = variable(round(noise({2, 3, 4, 4})));
  const Autocast guard(bfloat16);
  const Tensor y = twice(cast(channels_last(x), bfloat16));
  CHECK(same(detach(y), detach(x) * 2));
  CHECK(same(grad(sum(y), {x})[0], full(x.shape(), 2)));
}

}  // namespace
}  // namespace subgrad::test
