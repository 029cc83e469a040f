#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace bench {

using Sizes = std::vector<int64_t>;

enum class Op : uint8_t { max, min, sum, mean, cumsum, reverse_cumsum, minimum, maximum };

/// One op on float32 operands of given shapes.
struct Workload {
  std::string name;
  Op op;
  std::vector<Sizes> shapes;
  Sizes axes;
};

/// Reads "OP:SHAPE:AXES", such as "max:32x64x8:0,2" or "mean:4096:all", or for two operands "OP:SHAPE:SHAPE".
Workload parse_workload(const std::string& spec);

/// The rows that speed is judged on.
std::vector<Workload> standard_workloads();

}  // namespace bench
