// The modules against what make_expected.py recorded from PyTorch's. With SUBGRAD_TEST_DEVICE they run there.

#include <cmath>
#include <cstdlib>

#include "../../../examples/unet_model.hpp"
#include "support/support.hpp"
#include "train/modules/tied_model.hpp"

using namespace subgrad;
using namespace subgrad::test;

namespace {

Device place() {
  const char* const name = std::getenv("SUBGRAD_TEST_DEVICE");
  return name != nullptr ? name : "cpu";
}

Verdict agrees(const Tensor& actual, const Tensor& expected) {
  const std::vector<double> slack(static_cast<size_t>(expected.numel()), 1e-9);
  return same(to(detach(actual), "cpu"), Expected(values_of(expected), slack, expected.shape(), expected.dtype()));
}

void check_pass(const std::string& name, Module& module, detail::FunctionRef<Tensors(const Tensors&)> forward) {
  static const SafetensorsFile file(SUBGRAD_TESTS_DIR "/train/modules/expected.safetensors");
  static const NamedTensors all = file.read_all();
  INFO(name);
  const auto part = [&](const char* kind) { return all.under(name + "." + kind + "."); };

  std::string order;
  for (const std::string& key : module.state().names()) order += (order.empty() ? "" : " ") + key;
  REQUIRE(order == file.metadata().at(name));
  module.load(part("state"));

  Tensors inputs;
  for (size_t i = 0; i < part("input").size(); ++i) {
    const Tensor input = to(part("input")[std::to_string(i)], place());
    inputs.push_back(is_floating(input.dtype()) ? variable(input) : input);
  }
  const Tensors outputs = forward(inputs);
  REQUIRE(outputs.size() == part("output").size());
  Tensor loss = zeros({}, DType::float64);
  for (size_t i = 0; i < outputs.size(); ++i) {
    CHECK(agrees(outputs[i], part("output")[std::to_string(i)]));
    loss += sum(outputs[i] * to(part("upstream")[std::to_string(i)], place()));
  }
  loss.backward();

  for (const auto& [key, parameter] : module.named_parameters()) {
    INFO(key);
    CHECK(agrees(parameter.grad(), part("grad")[key]));
  }
  for (const auto& [key, gradient] : part("input_grad")) CHECK(agrees(inputs[std::stoul(key)].grad(), gradient));
  for (const auto& [key, buffer] : module.named_buffers()) CHECK(agrees(buffer, part("after")[key]));
}

template <class M, class Forward>
void check(const std::string& name, const M& fresh, Forward forward) {
  M module = to(cast(fresh, DType::float64), place());
  check_pass(name, module, [&](const Tensors& x) { return forward(module, x); });
}

template <class M>
void check(const std::string& name, const M& fresh) {
  check(name, fresh, [](const M& module, const Tensors& x) { return Tensors{module(x[0])}; });
}

template <class M>
M in_eval(M module) {
  module.eval();
  return module;
}

Tensor optional(const Tensors& x, size_t i) { return i < x.size() ? x[i] : Tensor(); }

}  // namespace

TEST_CASE("Linear and Embedding match PyTorch") {
  check("linear", Linear(3, 2));
  check("linear_no_bias", Linear(3, 2, {.bias = false}));
  check("embedding", Embedding(4, 3));
  check("embedding_padded", Embedding(4, 3, {.padding_index = -1}));
}

TEST_CASE("convolutions and pools match PyTorch") {
  check("conv1d", Conv1d(2, 3, 3));
  check("conv1d_spread", Conv1d(4, 2, 2, {.stride = 2, .padding = 1, .dilation = 3, .groups = 2, .bias = false}));
  check("conv2d", Conv2d(2, 2, 3, {.padding = 1}));
  check("conv2d_spread", Conv2d(2, 4, {2, 3}, {.stride = {2, 1}, .padding = {0, 2}, .dilation = {1, 2}, .groups = 2}));
  check("max_pool", MaxPool2d(2));
  check("max_pool_overlapping", MaxPool2d({3, 2}, {.stride = 1, .padding = 1}));
  check("avg_pool", AvgPool2d(3, {.stride = 2, .padding = 1}));
}

TEST_CASE("padding modes, and transposed and 3-D convolutions match PyTorch") {
  check("conv1d_same", Conv1d(2, 2, 2, {.dilation = 3, .same_padding = true}));
  check("conv2d_reflect", Conv2d(1, 2, {2, 3}, {.same_padding = true, .padding_mode = PadMode::reflect}));
  check("conv2d_circular", Conv2d(1, 1, 3, {.stride = 2, .padding = {1, 2}, .padding_mode = PadMode::circular}));
  check("conv3d", Conv3d(2, 2, 2, {.padding = {1, 0, 1}, .groups = 2, .padding_mode = PadMode::replicate}));
  check("conv_transpose1d", ConvTranspose1d(4, 2, 3, {.stride = 2, .padding = 1, .output_padding = 1, .groups = 2}));
  check("conv_transpose2d", ConvTranspose2d(2, 3, {2, 1}, {.stride = {2, 1}, .bias = false}));
  check("conv_transpose3d", ConvTranspose3d(1, 2, 2, {.dilation = {2, 1, 1}}));
}

TEST_CASE("the other pools and the layers that resize match PyTorch") {
  check("max_pool1d", MaxPool1d(2, {.ceil_mode = true}));
  check("max_pool2d_dilated", MaxPool2d(2, {.stride = 1, .dilation = 2}));
  check("max_pool3d", MaxPool3d(2));
  check("avg_pool1d", AvgPool1d(3, {.stride = 2, .padding = 1}));
  check("avg_pool2d_ceil", AvgPool2d(3, {.stride = 2, .padding = 1, .ceil_mode = true, .count_include_pad = false}));
  check("avg_pool3d", AvgPool3d({2, 1, 2}));
  check("adaptive_avg_pool", AdaptiveAvgPool2d({3, 2}));
  check("adaptive_max_pool", AdaptiveMaxPool3d(2));
  check("upsample", Upsample({.scale_factor = 1.5, .mode = Interpolation::cubic}));
  check("pixel_shuffle", Sequential{PixelUnshuffle(3), PixelShuffle(2)});
}

TEST_CASE("GroupNorm and InstanceNorm match PyTorch, running statistics included") {
  check("group_norm", GroupNorm(2, 4, {.eps = 0.1}));
  check("instance_norm", InstanceNorm(2));
  check("instance_norm_tracked", InstanceNorm(2, {.affine = true, .track_running_stats = true}));
  check("instance_norm_eval", in_eval(InstanceNorm(2, {.affine = true, .track_running_stats = true})));
}

TEST_CASE("the U-Net of the examples matches PyTorch") { check("unet", examples::UNet(2, 3)); }

TEST_CASE("the norms match PyTorch, running statistics included") {
  check("layer_norm", LayerNorm(4));
  check("layer_norm_2d", LayerNorm({2, 3}, {.eps = 0.1, .bias = false}));
  check("layer_norm_bare", LayerNorm(4, {.affine = false}));
  check("rms_norm", RMSNorm(4));
  check("rms_norm_2d", RMSNorm({2, 3}, {.eps = 0.1}));
  check("batch_norm_1d", BatchNorm(3));
  check("batch_norm_2d", BatchNorm(2, {.eps = 0.01, .momentum = 0.3}));
  check("batch_norm_eval", in_eval(BatchNorm(2)));
  check("batch_norm_average", BatchNorm(2, {.momentum = std::nullopt, .affine = false}));
  check("batch_norm_untracked", in_eval(BatchNorm(3, {.track_running_stats = false})));
}

TEST_CASE("MultiheadAttention matches PyTorch, in its output and its weights") {
  const auto causal = [](const MultiheadAttention& module, const Tensors& x) {
    return Tensors{module(x[0], {.causal = true}), module.weights(x[0], x[0], {.causal = true})};
  };
  const auto cross = [](const MultiheadAttention& module, const Tensors& x) {
    const AttentionMasks masks{.mask = x[3], .key_padding = x[4]};
    return Tensors{module(x[0], x[1], x[2], masks), module.weights(x[0], x[1], masks)};
  };
  // A dropout too rare to strike takes the path that stores the weights.
  for (const double p : {0.0, 1e-15}) {
    check("attention_causal", MultiheadAttention(4, 2, {.dropout = p, .batch_first = true}), causal);
    check("attention_unbatched", MultiheadAttention(4, 2, {.dropout = p, .bias = false}), causal);
    check("attention_cross", MultiheadAttention(4, 2, {.dropout = p}), cross);
    check("attention_widths",
          MultiheadAttention(4, 2, {.dropout = p, .key_width = 3, .value_width = 5, .batch_first = true}), cross);
  }
}

TEST_CASE("GRU and LSTM match PyTorch") {
  const auto gru = [](const GRU& module, const Tensors& x) {
    const auto [output, hidden] = module(x[0], optional(x, 1));
    return Tensors{output, hidden};
  };
  const auto lstm = [](const LSTM& module, const Tensors& x) {
    const auto [output, hidden, cell] = module(x[0], optional(x, 1), optional(x, 2));
    return Tensors{output, hidden, cell};
  };
  check("gru", GRU(3, 2), gru);
  check("gru_deep", GRU(3, 2, {.layers = 2, .batch_first = true, .bidirectional = true}), gru);
  check("gru_unbatched", GRU(3, 2, {.bias = false, .batch_first = true}), gru);
  check("lstm", LSTM(3, 2, {.batch_first = true}), lstm);
  check("lstm_deep", in_eval(LSTM(3, 2, {.layers = 2, .dropout = 0.5, .bidirectional = true})), lstm);
  check("lstm_dropped", LSTM(3, 2, {.layers = 2, .dropout = 1}), lstm);
}

TEST_CASE("RNN, projections and sequences of several lengths match PyTorch") {
  const auto plain = [](const auto& module, const Tensors& x) {
    const auto [output, hidden] = module(x[0], optional(x, 1));
    return Tensors{output, hidden};
  };
  const auto packed = [](const auto& module, const Tensors& x) {
    const auto [output, hidden] = module.with_lengths(x[0], x[1], optional(x, 2));
    return Tensors{output, hidden};
  };
  const auto packed_lstm = [](const LSTM& module, const Tensors& x) {
    const auto [output, hidden, cell] = module.with_lengths(x[0], x[1], optional(x, 2), optional(x, 3));
    return Tensors{output, hidden, cell};
  };
  check("rnn", RNN(3, 2), plain);
  check("rnn_relu", RNN(3, 2, {.layers = 2, .batch_first = true, .bidirectional = true, .relu = true}), plain);
  check("rnn_packed", RNN(2, 2, {.bidirectional = true}), packed);
  check("gru_packed", GRU(2, 2, {.batch_first = true}), packed);
  check("lstm_packed", LSTM(2, 3, {.layers = 2, .bidirectional = true, .proj_size = 2}), packed_lstm);
  check("lstm_projected", LSTM(2, 3, {.proj_size = 1}), [](const LSTM& module, const Tensors& x) {
    const auto [output, hidden, cell] = module(x[0]);
    return Tensors{output, hidden, cell};
  });
}

TEST_CASE("a recurrent layer never reads its padding, and refuses lengths and options that do not fit") {
  const GRU gru(1, 2);
  const Tensor first = ones({1, 2, 2});
  const auto [output, hidden] = gru.with_lengths(tensor({{{1.F}, {NAN}}, {{NAN}, {NAN}}}), tensor({1, 0}), first);
  CHECK(same(detach(hidden[0][1]), first[0][1]));
  CHECK(all(isfinite(grad(sum(output), {gru.weights[0].weight_ih})[0])).item<bool>());
  CHECK(throws<ShapeError>([&] { gru.with_lengths(ones({3, 2, 1}), tensor({1})); }, {"GRU", "lengths", "[2]"}));
  CHECK(throws<DTypeError>([&] { gru.with_lengths(ones({3, 2, 1}), ones({2})); }, {"lengths", "float32"}));
  CHECK(throws<ValueError>([] { GRU(1, 2, {.proj_size = 1}); }, {"only LSTM"}));
  CHECK(throws<ValueError>([] { LSTM(1, 2, {.proj_size = 2}); }, {"proj_size", "below"}));
  CHECK(throws<ValueError>([] { LSTM(1, 2, {.relu = true}); }, {"only RNN"}));
}

TEST_CASE("PReLU, a limited Embedding and attention with extra keys match PyTorch") {
  check("prelu", PReLU(3));
  check("embedding_limited", Embedding(5, 3, {.max_norm = 1.2, .norm_type = 1}),
        [](const Embedding& module, const Tensors& x) {
          const Tensor y = module(x[0]);
          return Tensors{y, clone(module.weight)};
        });
  const auto extended = [](const MultiheadAttention& module, const Tensors& x) {
    const AttentionMasks masks{.causal = true, .key_padding = optional(x, 1)};
    return Tensors{module(x[0], masks), module.weights(x[0], x[0], masks)};
  };
  check("attention_extra_keys", MultiheadAttention(4, 2, {.add_bias_kv = true, .add_zero_attn = true}), extended);
  check("attention_zero_key", MultiheadAttention(4, 2, {.add_zero_attn = true}), extended);
}

TEST_CASE("transformer layers and their stacks match PyTorch") {
  const auto encode = [](const auto& module, const Tensors& x) { return Tensors{module(x[0], {.key_padding = x[1]})}; };
  const auto decode = [](const auto& module, const Tensors& x) {
    return Tensors{module(x[0], x[1], {.causal = true}, {.key_padding = x[2]})};
  };
  const TransformerLayerOptions plain{.feedforward = 3, .dropout = 0};
  const TransformerLayerOptions modern{
      .feedforward = 3, .activation = gelu, .eps = 0.1, .batch_first = true, .norm_first = true, .bias = false};
  check("encoder_layer", TransformerEncoderLayer(4, 2, {.feedforward = 3, .dropout = 0, .activation = PReLU()}),
        encode);
  check("encoder_dropped", TransformerEncoderLayer(4, 2, {.feedforward = 3, .dropout = 1}), encode);
  check("decoder_layer", TransformerDecoderLayer(4, 2, plain), decode);
  check("encoder", in_eval(TransformerEncoder({4, 2, modern}, 2, LayerNorm(4))), encode);
  check("decoder", in_eval(TransformerDecoder({4, 2, modern}, 2)), decode);
}

TEST_CASE("nested and tied modules match PyTorch") {
  Sequential inner;
  inner.add("flat", Flatten());
  inner.add("act", gelu);
  inner.add("out", Linear(8, 2));
  check("sequential",
        Sequential{Conv2d(1, 2, 2), relu, BatchNorm(2), inner, [](const Tensor& x) { return softmax(x); }});
  check("tied", Tied());
}

TEST_CASE("new modules start as PyTorch's do") {
  manual_seed(1);
  NamedTensors state;
  state.add_all(Linear(20, 2000).state(), "linear.");
  state.add_all(Conv1d(6, 2000, 3, {.groups = 2}).state(), "conv1d.");
  state.add_all(Conv2d(2, 2000, {2, 3}).state(), "conv2d.");
  state.add_all(Embedding(100, 50).state(), "embedding.");
  state.add_all(LayerNorm(3).state(), "layer_norm.");
  state.add_all(RMSNorm(3).state(), "rms_norm.");
  state.add_all(BatchNorm(3).state(), "batch_norm.");
  state.add_all(MultiheadAttention(64, 2).state(), "attention.");
  state.add_all(MultiheadAttention(64, 2, {.key_width = 40, .value_width = 100}).state(), "attention_widths.");
  state.add_all(GRU(3, 400).state(), "gru.");
  state.add_all(LSTM(3, 300).state(), "lstm.");

  const NamedTensors expected = read_safetensors(SUBGRAD_TESTS_DIR "/train/modules/first_values.safetensors");
  REQUIRE(state.size() == expected.size());
  for (const auto& [name, tensor] : state) {
    INFO(name);
    const std::vector<double> theirs = expected[name].to_vector<double>();
    const Tensor x = cast(tensor, DType::float64);
    // Four standard errors of a difference of two samples; nothing for a constant.
    const double noise = 4 * theirs[1] * std::sqrt(2.0 / static_cast<double>(x.numel()));
    CHECK(std::abs(mean(x).item<double>() - theirs[0]) <= noise);
    CHECK(std::abs(std::sqrt(mean(square(x - mean(x))).item<double>()) - theirs[1]) <= noise / 2);
    // The largest magnitude is the bound of a uniform sample, and only roughly fixed for a normal one.
    const double share = name == "embedding.weight" ? 0.25 : 0.01;
    CHECK(std::abs(reduce_max(abs(x)).item<double>() - theirs[2]) <= share * theirs[2]);
  }
}
