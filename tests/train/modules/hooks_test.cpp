#include "support/support.hpp"

namespace subgrad::test {
namespace {

struct Doubler : Module {
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [](const Tensor& x) { return x * 2; });
  }
  void name_parts(Parts& /*parts*/) override {}
};

TEST_CASE("hooks run in order, replace the input and the output, and are differentiated") {
  Doubler layer;
  Tensor seen;
  layer.after_forward([&](const Tensor& x, Tensor& y) { y = y * (seen = x); });
  layer.before_forward([](Tensor& x) { x = x + 1; });
  layer.after_forward([](const Tensor& /*x*/, Tensor& y) { y = y - 2; });
  const Tensor x = variable(tensor(2.));
  const Tensor y = layer(x);
  CHECK(y.item<double>() == 16);
  CHECK(seen.item<double>() == 3);
  CHECK(grad(y, {x})[0].item<double>() == 12);
}

TEST_CASE("a hook goes with copies of its module, until it is removed from all, which it may do itself") {
  Doubler layer;
  int calls = 0;
  ForwardHookHandle hook;
  hook = layer.before_forward([&](Tensor& /*x*/) {
    if (++calls == 2) hook.remove();
  });
  const Sequential net{layer, clone(layer), layer};
  net(tensor(1.));
  layer(tensor(1.));
  CHECK(calls == 2);
  CHECK_NOTHROW(hook.remove());
  CHECK(throws<ValueError>([&] { layer.before_forward(nullptr); }, {"empty"}));
}

template <class M, class... More>
void check_runs_hooks(M layer, const Tensor& x, const More&... more) {
  int calls = 0;
  layer.before_forward([&](Tensor& input) { calls += input.shape() == x.shape() ? 1 : 0; });
  layer.after_forward([&](const Tensor& /*x*/, Tensor& /*y*/) { calls += 10; });
  layer(x, more...);
  CAPTURE(layer);
  CHECK(calls == 11);
}

TEST_CASE("the library's modules run their hooks once") {
  const Tensor x = randn({2, 4, 4});
  const Tensor images = randn({2, 4, 4, 4});
  const TransformerEncoderLayer encoder(4, 2, {.feedforward = 4});
  const TransformerDecoderLayer decoder(4, 2, {.feedforward = 4});
  check_runs_hooks(Linear(4, 2), x);
  check_runs_hooks(Embedding(3, 2), tensor({1}));
  check_runs_hooks(Dropout(), x);
  check_runs_hooks(PReLU(), x);
  check_runs_hooks(Sequential{relu}, x);
  check_runs_hooks(MultiheadAttention(4, 2), x);
  check_runs_hooks(RNN(4, 2), x);
  check_runs_hooks(GRU(4, 2), x);
  check_runs_hooks(LSTM(4, 2), x);
  check_runs_hooks(encoder, x);
  check_runs_hooks(decoder, x, x);
  check_runs_hooks(TransformerEncoder(encoder, 2), x);
  check_runs_hooks(TransformerDecoder(decoder, 2), x, x);
  check_runs_hooks(LayerNorm(4), x);
  check_runs_hooks(RMSNorm(4), x);
  check_runs_hooks(BatchNorm(4), x);
  check_runs_hooks(Flatten(), x);
  check_runs_hooks(Conv1d(4, 2, 1), x);
  check_runs_hooks(Conv2d(4, 2, 1), images);
  check_runs_hooks(MaxPool2d(2), images);
  check_runs_hooks(AvgPool2d(2), images);
  check_runs_hooks(GroupNorm(2, 4), x);
  check_runs_hooks(ConvTranspose2d(4, 2, 1), images);
  check_runs_hooks(PixelShuffle(2), images);
}

}  // namespace
}  // namespace subgrad::test
