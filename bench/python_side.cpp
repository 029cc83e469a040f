// JAX, PyTorch and ONNX Runtime each run in a Python process of their own, which answers each line of JSON with one
// line.

#include <subgrad/io/npy.hpp>

#include <nlohmann/json.hpp>
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <map>

#include "models.hpp"

namespace bench {
namespace {

class Worker {
 public:
  Worker(Runner runner, std::string python) : name_(name_of(runner)) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 || mkdtemp(folder_.data()) == nullptr) {
      throw std::runtime_error("cannot make a socket pair and a folder for " + name_);
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO}) posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
    std::string script = std::filesystem::read_symlink("/proc/self/exe")
                             .replace_filename(runner == Runner::jax           ? "jax_worker.py"
                                               : runner == Runner::onnxruntime ? "onnx_worker.py"
                                                                               : "torch_worker.py");
    std::string cores = std::to_string(threads);
    char* const arguments[] = {python.data(), script.data(), cores.data(), device.data(), nullptr};
    const int error = posix_spawnp(nullptr, python.c_str(), &actions, nullptr, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start " + python);
    answers_ = fdopen(ends[0], "r");
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    std::fclose(answers_);
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  /// Throws what the worker caught.
  nlohmann::json ask(const nlohmann::json& request) const {
    const std::string line = request.dump() + '\n';
    char text[4096];
    if (send(fileno(answers_), line.data(), line.size(), MSG_NOSIGNAL) < 0 ||
        std::fgets(text, sizeof(text), answers_) == nullptr) {
      throw std::runtime_error("the " + name_ + " worker stopped");
    }
    nlohmann::json answer = nlohmann::json::parse(text);
    if (answer.is_object()) throw std::runtime_error(name_ + ": " + answer.at("error").get<std::string>());
    return answer;
  }

  const std::string& folder() const { return folder_; }

 private:
  std::string name_;
  std::string folder_ = std::filesystem::temp_directory_path() / "subgrad-bench-XXXXXX";
  std::FILE* answers_;
};

std::map<Runner, Worker> workers;

nlohmann::json json_of(const Draw& draw) { return nlohmann::json::array({draw.shape, draw.seed, draw.low, draw.high}); }

class PythonSide final : public Side {
 public:
  PythonSide(Runner runner, const Workload& workload, const Inputs& inputs) : worker_(workers.at(runner)) {
    nlohmann::json operands = nlohmann::json::array();
    for (const Draw& operand : inputs.operands) operands.push_back(json_of(operand));
    worker_.ask({{"do", "load"},
                 {"op", workload.name.substr(0, workload.name.find(':'))},
                 {"operands", operands},
                 {"examples", json_of(inputs.examples)},
                 {"labels", json_of(inputs.labels)},
                 {"upstream_seed", upstream_seed},
                 {"axes", workload.axes},
                 {"transposed", workload.transposed},
                 {"length", workload.length},
                 {"stride", workload.stride},
                 {"dtype", workload.dtype},
                 {"backward", workload.has_backward()},
                 {"rate", training_rate},
                 {"samples", on_device() ? samples : 0},
                 {"file", workload.op == Op::onnx ? onnx_file(workload) : ""},
                 {"compile", runner == Runner::compiled}});
  }

  double seconds(Pass pass, int64_t count) override {
    return worker_.ask({{"do", "time"}, {"pass", name_of(pass)}, {"count", count}});
  }

  std::vector<Array> results() override {
    std::vector<Array> arrays(worker_.ask({{"do", "results"}, {"folder", worker_.folder()}}).get<size_t>());
    for (size_t i = 0; i < arrays.size(); ++i) {
      const subgrad::Tensor x = subgrad::read_npy(worker_.folder() + "/result" + std::to_string(i) + ".npy");
      arrays[i] = {x.shape().to_vector(), x.to_vector<float>()};
    }
    return arrays;
  }

  double device_peak_bytes() override { return worker_.ask({{"do", "peak"}}); }

 private:
  const Worker& worker_;
};

}  // namespace

std::unique_ptr<Side> python_side(Runner runner, const Workload& workload, const Inputs& inputs) {
  return std::make_unique<PythonSide>(runner, workload, inputs);
}

std::string start_python(Runner runner, const std::string& python) {
  return workers.try_emplace(runner, runner, python).first->second.ask({{"do", "version"}});
}

bool is_started(Runner runner) { return workers.contains(runner); }

double pytorch_copy_seconds(int64_t bytes) {
  return workers.at(Runner::pytorch).ask({{"do", "copy"}, {"bytes", bytes}});
}

}  // namespace bench
