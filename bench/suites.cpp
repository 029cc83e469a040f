#include <sstream>

#include "suites.hpp"

namespace bench {
namespace {

constexpr const char* op_rows = R"(
    max:16777216:all  max:256x1024:1  max:256x1024:0  max:4096x4096:1  max:4096x4096:0  max:1048576x4:1
    max:1048576x4:0  max:32x64x32x32:0,2,3  max:32x1024x128:1  mean:16777216:all  mean:256x1024:1  mean:4096x4096:0
    mean:32x64x32x32:0,2,3  mean:1048576x4:1  cumsum:16777216:0  cumsum:256x1024:1  cumsum:4096x4096:0
    cumsum:4096x192:1  reverse_cumsum:4096x192:1  minimum:1024x1024:1024)";

constexpr const char* odd_rows = R"(
    min:1000003:all  min:301x997:1  max:500001x2:1  min:400001x3:1  max:200003x7:1  max:300007x5:0  min:37x211x129:1
    max:1009x101x3:1  sum:333x1001:0  mean:400001x3:1  sum:200003x6:0  mean:17x33x57x61:0,2,3  mean:1009x101x5:1
    cumsum:5000011:0  cumsum:400001x3:1  cumsum:400001x3:0  reverse_cumsum:37x211x129:1  cumsum:1001x333:1
    maximum:400001x3:3  minimum:1001x999:1001x1
    sum:6000x1000x4:1  sum:100000x250:1)";

constexpr const char* products = R"(
    matmul:1024x1024:1024x1024  matmul:1024x1024t:1024x1024  matmul:1024x1024:1024x1024t  matmul:1000x1001:1001x999
    matmul:64x784:256x784t  matmul:768x512t:768x128  matmul:48x64x32:48x64x32t  matmul:1000x8x8:1000x8x8
    matmul:4096x1024:1024x4  matmul:4x1024:1024x4096  matmul:8x2048:2048x2048t  matmul:2048x2048:2048x1
    matmul:100000x16t:100000x16  matmul:2048x8:8x2048  matmul:1024x1024:1024x1024:float64
    matmul:2x4096:4096x4096  matmul:2x4096:4096x4096t)";

constexpr const char* convolutions = R"(
    conv:16x3x224x224:64x3x7x7s2  conv:16x64x56x56:64x64x3x3  conv:16x64x56x56:128x64x3x3s2  conv:16x256x14x14:256x256x3x3
    conv:16x512x7x7:512x512x3x3  conv:1x64x56x56:64x64x3x3  conv:1x256x14x14:256x256x3x3  conv:1x512x7x7:512x512x3x3
    conv:8x48x37x45:80x48x3x3  conv:16x32x28x28:64x32x5x5  conv:16x256x28x28:128x256x1x1  conv:16x24x56x56:144x24x1x1
    conv:16x144x56x56:144x1x3x3  conv:16x192x28x28:192x1x3x3s2  conv:8x96x56x56:96x1x7x7  conv:16x256x28x28:256x8x3x3)";

constexpr const char* other_layers = R"(
    attention:4x9x128x64  attention:1x12x1024x64  attention:1x8x4096x64  attention:1x4x2048x128  gelu:512x3072  gelu:64x1024)";

constexpr const char* special_ops = R"(
    gaussian_process:1000x3  gaussian_process:1000x3:float64
    segment_sum:200000x64:5000  segment_sum:2000000:1000  segment_max:200000x64:5000  segment_max:2000000:1000
    einsum:8x12x128x64,8x12x128x64:bhid,bhjd=bhij  einsum:256x64,32x64x64,256x64:bi,oij,bj=bo
    einsum:16x32x8x24,24x8x48:abcd,dce=aeb  einsum:4096x256,4096x256:ij,ij=i
    stft:16x16000:400  stft:4x220500:2048  stft:160000:512)";

constexpr const char* upsampling = R"(
    nearest:8x64x64x64:2  bilinear:8x64x64x64:2  bilinear:16x3x112x112:2  bilinear:2x21x32x32:8
    conv_transpose:8x128x32x32:128x64x2x2s2  conv_transpose:16x256x8x8:256x128x4x4s2
    conv_transpose:16x64x32x32:64x3x4x4s2  conv_transpose:8x64x28x28:64x32x3x3s2)";

constexpr const char* per_example = R"(
    per_example:256x20x64x64x5  per_example_loop:256x20x64x64x5  per_example:64x784x256x10  per_example_loop:64x784x256x10)";

constexpr const char* image_models = "resnet18:1x224 resnet18:16x224 mobilenet_v2:1x224 mobilenet_v2:16x224";
constexpr const char* language_models = "lora:4x128 prompt:1x128 decode:1x128";
constexpr const char* half_layers =
    "matmul:1024x1024:1024x1024 matmul:512x576:1536x576t conv:16x64x56x56:64x64x3x3 attention:1x12x1024x64";

/// Without AVX-512, libtorch has no fast product for bfloat16, and would take minutes for a step.
bool peer_has_bfloat16() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bw");
#else
  return false;
#endif
}

constexpr const char* tenfold = R"(
    max:4096x4096:1  max:40960x4096:1  mean:4096x4096:0  mean:40960x4096:0  cumsum:16777216:0  cumsum:167772160:0
    chain:8:100000  chain:8:1000000)";

// On a device, a row has 2^26 elements or more, which is far beyond its cache.
constexpr const char* device_op_rows = R"(
    max:67108864:all  max:65536x1024:1  max:256x262144:0  max:8192x8192:1  max:8192x8192:0  max:16777216x4:1
    max:16777216x4:0  max:256x64x64x64:0,2,3  max:512x1024x128:1  mean:67108864:all  mean:65536x1024:1  mean:8192x8192:0
    mean:256x64x64x64:0,2,3  mean:16777216x4:1  cumsum:67108864:0  cumsum:65536x1024:1  cumsum:8192x8192:0
    cumsum:393216x192:1  reverse_cumsum:393216x192:1  minimum:65536x1024:1024)";

constexpr const char* device_odd_rows = R"(
    min:67108879:all  min:67313x997:1  max:22369623x3:1  max:13421773x5:0  min:2467x211x129:1  sum:67043x1001:0
    mean:587x33x57x61:0,2,3  cumsum:201529x333:1  maximum:22369623x3:3  minimum:67177x999:67177x1
    max:3x22369623:1  cumsum:3x22369623:1  cumsum:22369623x3:1)";

constexpr const char* device_products = R"(
    matmul:8192x8192:8192x8192:bfloat16  matmul:16384x768:3072x768t:bfloat16  matmul:16384x3072t:16384x768:bfloat16
    matmul:192x1024x64:192x1024x64t:bfloat16  matmul:4096x4096:4096x4096  matmul:4096x4096:4096x4096t
    matmul:4001x4003:4003x3999)";

constexpr const char* device_layers = R"(
    attention:16x12x1024x64  attention:2x16x4096x128  gelu:32768x3072  conv:256x3x224x224:64x3x7x7s2
    conv:256x64x56x56:64x64x3x3  conv:256x64x56x56:128x64x3x3s2  conv:256x512x7x7:512x512x3x3)";

constexpr const char* small_steps = "chain:8:1000 mlp cnn transformer";

constexpr const char* light_ops = "loss:4000000 ode:64:300 stencil:512x512:20 chamfer:2000x3";
constexpr const char* onnx_models =
    "onnx:1x3x224x224:resnet18 onnx:1x3x224x224:mobilenet_v2 onnx:1x128:minilm onnx:1x80x3000:whisper_encoder";

std::vector<Runner> beside_jax() { return {Runner::subgrad, Runner::fused, Runner::jax}; }
std::vector<Runner> beside_onnxruntime() { return {Runner::subgrad, Runner::fused, Runner::onnxruntime}; }

std::vector<Runner> on_a_device() { return {Runner::subgrad, Runner::pytorch, Runner::compiled}; }

std::vector<Runner> in_both_layouts() {
  return {Runner::subgrad, Runner::libtorch, Runner::plain, Runner::subgrad_by_rows, Runner::libtorch_by_rows};
}

std::vector<Workload> parse_all(const std::string& specs, const char* suffix = "") {
  std::istringstream words(specs);
  std::vector<Workload> workloads;
  for (std::string spec; words >> spec;) workloads.push_back(parse_workload(spec + suffix));
  return workloads;
}

}  // namespace

std::vector<Suite> device_suites() {
  return {
      {"ops", "The 20 op rows", parse_all(device_op_rows), on_a_device()},
      {"odd", "Odd sizes, short last axes and middle axes", parse_all(device_odd_rows), on_a_device()},
      {"matmul", "Matrix products", parse_all(device_products), on_a_device()},
      {"training", "Tiny ops and training steps", parse_all(small_steps), on_a_device()},
      {"layers", "Layers in bfloat16", parse_all(device_layers, ":bfloat16"), on_a_device()},
      {"compiled",
       "Compiled training steps",
       parse_all("mlp cnn transformer resnet18:256x224:bfloat16 gpt2:16x1024:bfloat16"),
       {Runner::subgrad, Runner::fused, Runner::compiled}},
      {"models", "Published models in bfloat16", parse_all("resnet18:256x224 gpt2:16x1024", ":bfloat16"), on_a_device(),
       true},
  };
}

std::vector<Suite> cpu_suites() {
  const std::vector everyone{Runner::subgrad, Runner::libtorch, Runner::jax, Runner::plain};
  const std::vector pair{Runner::subgrad, Runner::libtorch};
  const std::string models = std::string(image_models) + ' ' + language_models;
  return {
      {"ops", "The 20 op rows", parse_all(op_rows), everyone},
      {"odd", "Odd sizes, short last axes and middle axes", parse_all(odd_rows), everyone},
      {"matmul", "Matrix products", parse_all(products), {Runner::subgrad, Runner::libtorch, Runner::plain}},
      {"training", "Tiny ops and training steps", parse_all(small_steps), pair, true},
      {"light", "Many light ops, compiled", parse_all(light_ops), beside_jax()},
      {"compiled",
       "Compiled training steps",
       parse_all("mlp cnn transformer"),
       {Runner::subgrad, Runner::fused, Runner::libtorch, Runner::compiled}},
      {"onnx", "ONNX models, compiled", parse_all(onnx_models), beside_onnxruntime()},
      {"conv", "Convolutions", parse_all(convolutions), in_both_layouts()},
      {"layers", "Attention and GELU", parse_all(other_layers), pair},
      {"special", "Gaussian processes, segments, einsum and stft", parse_all(special_ops), pair},
      {"upsampling", "Interpolation and transposed convolutions", parse_all(upsampling), in_both_layouts()},
      {"vmap", "Per-example gradients, by vmap and by a loop", parse_all(per_example), pair},
      {"models", "Published models", parse_all(models), in_both_layouts(), true},
      {"bfloat16", "Layers and models in bfloat16", parse_all(half_layers + (' ' + models), ":bfloat16"),
       peer_has_bfloat16() ? std::vector{Runner::subgrad, Runner::libtorch, Runner::plain}
                           : std::vector{Runner::subgrad, Runner::plain},
       true},
      {"float64", "The op rows in float64", parse_all(op_rows, ":float64"), pair},
      {"int32", "The op rows in int32", parse_all(op_rows, ":int32"), pair},
      {"int8", "The op rows in int8", parse_all(op_rows, ":int8"), pair},
      {"scale", "Ten times the size", parse_all(tenfold), {Runner::subgrad, Runner::plain}, true},
  };
}

Suite suite_of(const Workload& workload) {
  if (workload.is_light()) return {"", "Your light ops", {workload}, beside_jax()};
  if (workload.op == Op::onnx) return {"", "Your ONNX models", {workload}, beside_onnxruntime()};
  if (on_device()) return {"", "Your workloads", {workload}, on_a_device(), workload.is_model()};
  if (workload.op > Op::matmul && workload.has_forward())
    return {"", "Your layers and models", {workload}, in_both_layouts()};
  if (!workload.has_forward()) return {"", "Your steps", {workload}, {Runner::subgrad, Runner::libtorch}, true};
  return {"", "Your ops", {workload}, {Runner::subgrad, Runner::libtorch, Runner::jax, Runner::plain}};
}

}  // namespace bench
