#pragma once

#include <cstdint>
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
  chain,
  mlp,
  cnn,
  transformer,
};

/// One op on operands of given shapes, a chain of tiny ops, or a training step.
struct Workload {
  std::string name;
  Op op;
  std::vector<Sizes> shapes = {};
  Sizes axes = {};
  /// For each operand of `matmul`, whether its last two axes are swapped first.
  std::vector<bool> transposed = {};
  /// The ops in a chain.
  int64_t length = 0;
  std::string dtype = "float32";

  bool is_training() const { return op >= Op::mlp; }
  bool is_floating() const { return dtype.starts_with("float"); }
  bool has_forward() const { return op < Op::chain; }
  bool has_backward() const { return op != Op::matmul && is_floating(); }
};

/// Reads one of the forms that `workload_forms` describes.
Workload parse_workload(const std::string& spec);

inline constexpr const char* workload_forms =
    "  OP:SHAPE:AXES[:DTYPE]     max, min, sum, mean, cumsum, reverse_cumsum: max:32x64x8:0,2  mean:4096:all:int8\n"
    "  OP:SHAPE:SHAPE[:DTYPE]    minimum, maximum, matmul (t transposes): minimum:64x8:8  matmul:64x784:256x784t\n"
    "  chain:SHAPE:OPS           chain:8:1000\n"
    "  mlp, cnn, transformer     a training step\n";

}  // namespace bench
