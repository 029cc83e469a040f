#pragma once

// What the libraries have in common here. No source file includes two of them.

#include <chrono>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "workload.hpp"

namespace bench {

// The flags set these before anything runs.
inline int threads = 2;
inline std::string device = "cpu";
inline std::string onnx_folder;
inline bool is_dry = false;

inline std::string onnx_file(const Workload& workload) {
  if (workload.model.ends_with(".onnx")) return workload.model;
  if (onnx_folder.empty()) throw std::invalid_argument("give the folder of " + workload.model + ".onnx with --onnx");
  return onnx_folder + '/' + workload.model + ".onnx";
}

inline bool on_device() { return is_dry || device != "cpu"; }
/// Waits for all that subgrad has queued.
void wait_for_device();

/// `plain` is no library, but a bare loop that moves the same bytes or does the same multiply-adds. Images are
/// channels-last, but for the two runners that take them by rows. libtorch and JAX run on the CPU, and PyTorch on a
/// device. `fused` is subgrad under `compile`, and `compiled` is PyTorch under its own, anywhere.
enum class Runner : uint8_t {
  subgrad,
  libtorch,
  jax,
  plain,
  subgrad_by_rows,
  libtorch_by_rows,
  fused,
  pytorch,
  compiled,
  onnxruntime
};
/// `both` is forward on tracked operands and backward to contiguous gradients; for a model, a whole training step.
enum class Pass : uint8_t { forward, both };

constexpr const char* name_of(Runner runner) {
  constexpr const char* names[] = {
      "subgrad",  "libtorch", "JAX",           "plain",       "subgrad, row-major", "libtorch, row-major",
      "compiled", "PyTorch",  "torch.compile", "ONNX Runtime"};
  return names[static_cast<int>(runner)];
}
constexpr const char* name_of(Pass pass) { return pass == Pass::forward ? "forward" : "both"; }

inline std::vector<Pass> passes_of(const Workload& workload) {
  std::vector<Pass> passes;
  if (workload.has_forward()) passes.push_back(Pass::forward);
  if (workload.has_backward()) passes.push_back(Pass::both);
  return passes;
}

/// Row-major values.
struct Array {
  Sizes shape;
  std::vector<float> values;
};

/// Stands for values that are uniform from `low` up to `high`. Each is a hash of the seed and its place, so that every
/// side makes the same ones where it needs them. worker.py and device.cpp repeat the hash.
struct Draw {
  Sizes shape;
  uint32_t seed = 0;
  float low = 0;
  float high = 1;

  /// With the variance that keeps a signal's size.
  static Draw weights(const Sizes& shape, uint32_t seed);
  Array array() const;
};

struct Inputs {
  /// For a small model, its parameters.
  std::vector<Draw> operands;
  /// What takes no gradient: a model's batch and its labels, or else a window and the ids of segments.
  Draw examples;
  Draw labels;
};

/// The gradient of a result is drawn with this seed.
inline constexpr uint32_t upstream_seed = 1000;
/// Of a result on a device, only this many elements are fetched, and the mean magnitude of all.
inline constexpr int64_t samples = 8192;

/// One library, set up for one workload with its own copy of the inputs.
class Side {
 public:
  virtual ~Side() = default;

  /// Runs a pass `count` times, and returns the seconds that it took.
  virtual double seconds(Pass pass, int64_t count) = 0;
  /// The result, then the gradients if there are any.
  virtual std::vector<Array> results() = 0;
  /// The most that it holds on a device during a step, with its inputs, weights and optimizer.
  virtual double device_peak_bytes() = 0;
};

/// A side that runs in this process.
class LocalSide : public Side {
 public:
  double seconds(Pass pass, int64_t count) final {
    wait_for_device();
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < count; ++i) run(pass);
    wait_for_device();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  double device_peak_bytes() final;

 private:
  virtual void run(Pass pass) = 0;
};

Inputs random_inputs(const Workload& workload);

std::unique_ptr<Side> subgrad_side(const Workload& workload, const Inputs& inputs);
std::unique_ptr<Side> onnx_side(const Workload& workload, const Inputs& inputs);
std::unique_ptr<Side> libtorch_side(const Workload& workload, const Inputs& inputs);
std::unique_ptr<Side> python_side(Runner runner, const Workload& workload, const Inputs& inputs);
std::unique_ptr<Side> plain_side(const Workload& workload);

/// The profiler's table for each pass of subgrad.
std::string subgrad_profile(const Workload& workload);
/// The same under `compile`.
std::string compiled_profile(const Workload& workload);

/// For 8 and for 64 threads: the shares that a loop is cut into, and the gain that the cuts allow over one thread.
std::string many_cores_row(const Workload& workload);

// These set the library's threads, and return its version and instruction set.
std::string start_subgrad();
std::string start_libtorch();
std::string start_python(Runner runner, const std::string& python);
bool is_started(Runner runner);

/// The rate of a plain read and copy, and the multiply-add peak.
std::string machine_limits();
/// Measures and gives the rates of a plain read, copy and fill on the device. PyTorch's copy counts if it is faster.
std::string device_limits();
/// The seconds that a pass would take at those rates, if it is bound by them.
std::optional<double> device_limit(const Workload& workload, Pass pass);
/// PyTorch's seconds for one copy of that many bytes.
double pytorch_copy_seconds(int64_t bytes);

}  // namespace bench
