#pragma once

// What replay, gradcheck and fuzz can run on in place of subgrad's own kernels; see docs/engines.md.

#include <subgrad/autograd/list_function.hpp>
#include <subgrad/graph/graph.hpp>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace subgrad {

/// An engine throws this for a call that it does not take. The case is then skipped, with the message as the reason.
class UnsupportedError : public Error {
 public:
  using Error::Error;
};

struct EngineInfo {
  std::string name;
  std::string version = {};
  /// It is asked for no other ops. Without a list it has them all.
  std::optional<std::vector<std::string>> ops = std::nullopt;
  bool gradients = true;
};

struct EngineRequest {
  NamedTensors inputs;
  /// No attribute comes from a tensor, and those that have a default are filled in.
  std::vector<Graph::Step> steps;
  /// The values to give back.
  std::vector<std::string> outputs;
  /// The upstream gradient of each result to differentiate.
  NamedTensors grad_outputs = {};
  /// The inputs whose gradients to give back.
  std::vector<std::string> gradients = {};
};

struct EngineReply {
  NamedTensors outputs;
  NamedTensors gradients = {};
};

/// Something that runs steps, and perhaps their backward pass.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual EngineInfo info() const = 0;
  /// Any exception but `UnsupportedError` is the engine's error.
  virtual EngineReply run(const EngineRequest& request) = 0;
  /// For an engine that is given a translation of the steps: one that runs the same translation on subgrad. What is
  /// wrong there too is not held against this engine.
  virtual Engine* control() { return nullptr; }
};

/// subgrad's own kernels on a device, judged as any other engine's are.
class SubgradEngine : public Engine {
 public:
  explicit SubgradEngine(Device device = {}) : device_(device) {}

  EngineInfo info() const override;
  EngineReply run(const EngineRequest& request) override;

 private:
  Device device_;
};

/// The same kernels under `compile`. Each request is captured and run on other values, and then replayed on its own.
class CompiledEngine : public Engine {
 public:
  explicit CompiledEngine(Device device = {}) : device_(device) {}

  EngineInfo info() const override;
  EngineReply run(const EngineRequest& request) override;

 private:
  Device device_;
};

/// What a kernel of a `KernelEngine` is given. The tensors are contiguous and on the host.
struct KernelCall {
  /// An optional input that is left out is undefined.
  std::vector<Tensor> inputs;
  Attrs attrs;
  /// For a backward kernel only: the results, and the gradient of each. That of an integer result is undefined.
  std::vector<Tensor> outputs = {};
  std::vector<Tensor> grads = {};
};

/// Your own kernels, by the name of their op, which run in this process.
class KernelEngine : public Engine {
 public:
  /// A call whose inputs, indices and conditions aside, are not all of `dtypes` is unsupported. No dtypes is all.
  explicit KernelEngine(std::string name = "kernels", std::vector<DType> dtypes = {})
      : name_(std::move(name)), dtypes_(std::move(dtypes)) {}

  /// `forward` takes a `const KernelCall&`, and returns a tensor or a vector of them. An unknown op is a `ValueError`.
  template <class Forward>
  KernelEngine& add(const std::string& op, Forward forward) {
    return define(op, {as_kernel(std::move(forward)), {}});
  }
  /// `backward` likewise returns a gradient for each input, which may be undefined for zeros.
  template <class Forward, class Backward>
  KernelEngine& add(const std::string& op, Forward forward, Backward backward) {
    return define(op, {as_kernel(std::move(forward)), as_kernel(std::move(backward))});
  }

  EngineInfo info() const override;
  EngineReply run(const EngineRequest& request) override;

 private:
  using Kernel = std::function<std::vector<Tensor>(const KernelCall&)>;
  struct Kernels {
    Kernel forward;
    Kernel backward;
  };

  template <class F>
  static Kernel as_kernel(F f) {
    return [f = std::move(f)](const KernelCall& call) mutable { return detail::as_list(f(call)); };
  }
  KernelEngine& define(const std::string& op, Kernels kernels);

  std::string name_;
  std::vector<DType> dtypes_;
  std::map<std::string, Kernels> kernels_;
};

/// Turns requests into models for an engine that runs those, and runs the models on subgrad.
class OnnxTranslator : public Engine {
 public:
  /// The bytes of the model. Steps that it cannot express are `UnsupportedError`.
  virtual std::string model(const EngineRequest& request) = 0;
};

struct ProcessEngineOptions {
  /// For one request. To start, the program gets as long, and at least two minutes.
  double timeout_seconds = 10;
  /// For an engine that runs ONNX models: `onnx_translator()` of <subgrad/onnx.hpp>.
  std::shared_ptr<OnnxTranslator> onnx = nullptr;
  /// Once this is set, the program is killed, and what was using it stops.
  const std::atomic<bool>* interrupted = nullptr;
};

/// Another program, which speaks the protocol of docs/engine-protocol.md. If it crashes, hangs or sends garbage, that
/// request fails, and the program is started again for the next.
class ProcessEngine : public Engine {
 public:
  /// Starts the program, with its arguments, which no shell reads. One that does not greet is an `IoError`.
  explicit ProcessEngine(std::vector<std::string> command, ProcessEngineOptions options = {});
  ~ProcessEngine() override;

  EngineInfo info() const override { return info_; }
  EngineReply run(const EngineRequest& request) override;
  Engine* control() override { return takes_onnx_ ? options_.onnx.get() : nullptr; }

 private:
  class Connection;

  void start();

  std::vector<std::string> command_;
  ProcessEngineOptions options_;
  EngineInfo info_;
  bool takes_onnx_ = false;
  std::unique_ptr<Connection> connection_;
};

}  // namespace subgrad
