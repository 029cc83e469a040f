#pragma once

// What the libraries have in common here. No source file includes two of them.

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "workload.hpp"

namespace bench {

inline constexpr int threads = 2;

/// `plain` is no library, but a bare loop that moves the same bytes or does the same multiply-adds. Images are
/// channels-last, but for the two runners that take them by rows.
enum class Runner : uint8_t { subgrad, libtorch, jax, plain, subgrad_by_rows, libtorch_by_rows };
/// `both` is forward on tracked operands and backward to contiguous gradients; for a model, a whole training step.
enum class Pass : uint8_t { forward, both };

constexpr const char* name_of(Runner runner) {
  constexpr const char* names[] = {"subgrad", "libtorch", "JAX", "plain", "subgrad, row-major", "libtorch, row-major"};
  return names[static_cast<int>(runner)];
}
constexpr const char* name_of(Pass pass) { return pass == Pass::forward ? "forward" : "both"; }

/// Row-major values.
struct Array {
  Sizes shape;
  std::vector<float> values;
};

struct Inputs {
  /// For a model, its parameters.
  std::vector<Array> operands;
  /// The gradient of the result.
  Array upstream;
  /// A model's batch, and its labels.
  Array examples;
  Array labels;
};

/// One library, set up for one workload with its own copy of the inputs.
class Side {
 public:
  virtual ~Side() = default;

  /// Runs a pass `count` times, and returns the seconds that it took.
  virtual double seconds(Pass pass, int64_t count) = 0;
  /// The result, then the gradients if there are any.
  virtual std::vector<Array> results() = 0;
};

/// A side that runs in this process.
class LocalSide : public Side {
 public:
  double seconds(Pass pass, int64_t count) final {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < count; ++i) run(pass);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  virtual void run(Pass pass) = 0;
};

Inputs random_inputs(const Workload& workload);

std::unique_ptr<Side> subgrad_side(const Workload& workload, const Inputs& inputs);
std::unique_ptr<Side> libtorch_side(const Workload& workload, const Inputs& inputs);
std::unique_ptr<Side> jax_side(const Workload& workload, const Inputs& inputs);
std::unique_ptr<Side> plain_side(const Workload& workload);

/// The profiler's table for each pass of subgrad.
std::string subgrad_profile(const Workload& workload);

/// For 8 and for 64 threads: the shares that a loop is cut into, and the gain that the cuts allow over one thread.
std::string many_cores_row(const Workload& workload);

// These set the library's threads, and return its version and instruction set.
std::string start_subgrad();
std::string start_libtorch();
std::string start_jax(const std::string& python);

/// The rate of a plain read and copy, and the multiply-add peak.
std::string machine_limits();

}  // namespace bench
