#pragma once

#include <cstdint>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

namespace bench {

using Sizes = std::vector<int64_t>;

enum class Op : uint8_t {
  max,
  min,
  sum,
  mean,
  cumsum,
  reverse_cumsum,
  minimum,
  maximum,
  matmul,
  conv,
  attention,
  gelu,
  segment_sum,
  segment_max,
  stft,
  nearest,
  bilinear,
  conv_transpose,
  einsum,
  gaussian_process,
  per_example,
  per_example_loop,
  chain,
  loss,
  ode,
  stencil,
  chamfer,
  onnx,
  mlp,
  cnn,
  transformer,
  resnet18,
  mobilenet_v2,
  gpt2,
  lora,
  prompt,
  decode,
};

/// Padded to a multiple of 128.
inline constexpr int64_t gpt2_vocabulary = 50304;
inline constexpr int64_t llama_vocabulary = 49152;
inline constexpr int64_t llama_weights = 134515008;

inline int64_t product_of(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

/// One op on operands of given shapes, a chain of tiny ops, or a model.
struct Workload {
  std::string name;
  Op op;
  std::vector<Sizes> shapes = {};
  Sizes axes = {};
  /// For each operand of `matmul`, whether its last two axes are swapped first.
  std::vector<bool> transposed = {};
  /// The ops in a chain, the segments, the samples of a frame, or the factor of a resizing.
  int64_t length = 0;
  std::string dtype = "float32";
  int64_t stride = 1;
  /// For those with images. A runner may turn it off.
  bool channels_last = true;
  std::string equation = {};
  /// For `onnx`: a file, or the name of one that onnx_models.py writes.
  std::string model = {};
  /// Whether subgrad runs it under `compile`. A runner sets it.
  bool compiled = false;

  bool is_model() const { return op >= Op::mlp; }
  bool is_published() const { return op >= Op::resnet18; }
  bool is_llama() const { return op >= Op::lora; }
  /// Those that only the two C++ libraries run.
  bool is_special() const { return op >= Op::segment_sum && op < Op::chain; }
  bool is_light() const { return op >= Op::loss && op <= Op::chamfer; }
  bool is_per_example() const { return op == Op::per_example || op == Op::per_example_loop; }
  bool has_images() const {
    return op == Op::conv || (op >= Op::nearest && op <= Op::conv_transpose) || op == Op::resnet18 ||
           op == Op::mobilenet_v2;
  }
  bool is_floating() const { return dtype.find("float") != std::string::npos; }
  int64_t item_bytes() const { return std::stoi(dtype.substr(dtype.find_first_of("123456789"))) / 8; }
  bool has_forward() const { return op < Op::chain || op == Op::onnx || (is_published() && op != Op::lora); }
  bool has_backward() const {
    return op != Op::matmul && op != Op::onnx && !is_per_example() && op < Op::prompt && is_floating();
  }
  bool is_bound_by_memory() const { return op < Op::matmul || op == Op::gelu; }
  /// For one that is.
  double result_bytes() const;
  /// Whether a bare loop can stand for its limit.
  bool has_limit() const { return op <= Op::matmul || op == Op::decode; }
};

/// Reads one of the forms that `workload_forms` describes.
Workload parse_workload(const std::string& spec);

inline constexpr const char* workload_forms =
    "  OP:SHAPE:AXES[:DTYPE]     max, min, sum, mean, cumsum, reverse_cumsum: max:32x64x8:0,2  mean:4096:all:int8\n"
    "  OP:SHAPE:SHAPE[:DTYPE]    minimum, maximum, matmul (t transposes): minimum:64x8:8  matmul:64x784:256x784t\n"
    "  conv:SHAPE:SHAPE[sSTRIDE][:DTYPE]   images and filters, padded by half: conv:16x64x56x56:128x64x3x3s2\n"
    "  OP:SHAPE[:DTYPE]          gelu; attention, which is causal: attention:1x12x1024x64\n"
    "  OP:SHAPE:NUMBER[:DTYPE]   segment_sum, segment_max (segments), stft (frame), nearest, bilinear (factor)\n"
    "  conv_transpose:SHAPE:SHAPE[sSTRIDE][:DTYPE]   conv_transpose:8x128x32x32:128x64x2x2s2\n"
    "  einsum:SHAPES:EQUATION[:DTYPE]      with = for the arrow: einsum:8x16,16x4:ij,jk=ik\n"
    "  gaussian_process:SHAPE[:DTYPE]      the marginal likelihood of POINTSxCOORDINATES\n"
    "  OP:SHAPE[:DTYPE]          per_example, per_example_loop: the gradients of an MLP, for BATCHxWIDTHxWIDTH...\n"
    "  MODEL:SHAPE[:DTYPE]       resnet18, mobilenet_v2 on BATCHxSIDE; gpt2, lora, prompt, decode on BATCHxTOKENS\n"
    "  chain:SHAPE:OPS           chain:8:1000\n"
    "  OP:SHAPE[:DTYPE]          loss, of a dozen element-wise ops; chamfer, of two clouds of POINTSxCOORDINATES\n"
    "  OP:SHAPE:STEPS[:DTYPE]    ode, stencil: stencil:512x512:20\n"
    "  onnx:SHAPE:MODEL          a file, or resnet18, mobilenet_v2, minilm or whisper_encoder: onnx:1x128:minilm\n"
    "  mlp, cnn, transformer     a training step\n";

}  // namespace bench
