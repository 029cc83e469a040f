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
    maximum:400001x3:3  minimum:1001x999:1001x1)";

constexpr const char* products = R"(
    matmul:1024x1024:1024x1024  matmul:1024x1024t:1024x1024  matmul:1024x1024:1024x1024t  matmul:1000x1001:1001x999
    matmul:64x784:256x784t  matmul:768x512t:768x128  matmul:48x64x32:48x64x32t  matmul:1000x8x8:1000x8x8
    matmul:4096x1024:1024x4  matmul:4x1024:1024x4096  matmul:8x2048:2048x2048t  matmul:2048x2048:2048x1
    matmul:100000x16t:100000x16  matmul:2048x8:8x2048  matmul:1024x1024:1024x1024:float64)";

constexpr const char* tenfold = R"(
    max:4096x4096:1  max:40960x4096:1  mean:4096x4096:0  mean:40960x4096:0  cumsum:16777216:0  cumsum:167772160:0
    chain:8:100000  chain:8:1000000)";

std::vector<Workload> parse_all(const char* specs, const char* suffix = "") {
  std::istringstream words(specs);
  std::vector<Workload> workloads;
  for (std::string spec; words >> spec;) workloads.push_back(parse_workload(spec + suffix));
  return workloads;
}

}  // namespace

std::vector<Suite> standard_suites() {
  const std::vector everyone{Runner::subgrad, Runner::libtorch, Runner::jax, Runner::plain};
  const std::vector pair{Runner::subgrad, Runner::libtorch};
  return {
      {"ops", "The 20 op rows", parse_all(op_rows), everyone},
      {"odd", "Odd sizes, short last axes and middle axes", parse_all(odd_rows), everyone},
      {"matmul", "Matrix products", parse_all(products), {Runner::subgrad, Runner::libtorch, Runner::plain}},
      {"training", "Tiny ops and training steps", parse_all("chain:8:1000 mlp cnn transformer"), pair, true},
      {"float64", "The op rows in float64", parse_all(op_rows, ":float64"), pair},
      {"int32", "The op rows in int32", parse_all(op_rows, ":int32"), pair},
      {"int8", "The op rows in int8", parse_all(op_rows, ":int8"), pair},
      {"scale", "Ten times the size", parse_all(tenfold), {Runner::subgrad, Runner::plain}, true},
  };
}

Suite suite_of(const Workload& workload) {
  if (!workload.has_forward()) return {"", "Your steps", {workload}, {Runner::subgrad, Runner::libtorch}, true};
  return {"", "Your ops", {workload}, {Runner::subgrad, Runner::libtorch, Runner::jax, Runner::plain}};
}

}  // namespace bench
