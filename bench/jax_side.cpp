// JAX runs in a Python process of its own, jax_worker.py, which answers each line of JSON with one line.

#include <subgrad/core/from_values.hpp>
#include <subgrad/io/npy.hpp>

#include <nlohmann/json.hpp>
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <optional>

#include "side.hpp"

namespace bench {
namespace {

class Worker {
 public:
  explicit Worker(std::string python) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 || mkdtemp(folder_.data()) == nullptr) {
      throw std::runtime_error("cannot make a socket pair and a folder for JAX");
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO}) posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
    std::string script = JAX_WORKER;
    std::string cores = std::to_string(threads);
    char* const arguments[] = {python.data(), script.data(), cores.data(), nullptr};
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

  std::string ask(const nlohmann::json& request) const {
    const std::string line = request.dump() + '\n';
    char answer[256];
    if (send(fileno(answers_), line.data(), line.size(), MSG_NOSIGNAL) < 0 ||
        std::fgets(answer, sizeof(answer), answers_) == nullptr) {
      throw std::runtime_error("the JAX worker stopped");
    }
    return {answer, std::strcspn(answer, "\n")};
  }

  const std::string& folder() const { return folder_; }

 private:
  std::string folder_ = std::filesystem::temp_directory_path() / "subgrad-bench-XXXXXX";
  std::FILE* answers_;
};

std::optional<Worker> worker;

std::string file_of(const std::string& name) { return worker->folder() + '/' + name + ".npy"; }

class JaxSide final : public Side {
 public:
  JaxSide(const Workload& workload, const Inputs& inputs) {
    const auto save = [](const std::string& name, const Array& array) {
      subgrad::write_npy(file_of(name), subgrad::tensor(array.values, array.shape));
    };
    for (size_t i = 0; i < inputs.operands.size(); ++i) save("operand" + std::to_string(i), inputs.operands[i]);
    if (workload.has_backward()) save("upstream", inputs.upstream);
    worker->ask({{"do", "load"},
                 {"folder", worker->folder()},
                 {"op", workload.name.substr(0, workload.name.find(':'))},
                 {"axes", workload.axes},
                 {"transposed", workload.transposed},
                 {"dtype", workload.dtype},
                 {"backward", workload.has_backward()}});
  }

  double seconds(Pass pass, int64_t count) override {
    return std::stod(worker->ask({{"do", "time"}, {"pass", name_of(pass)}, {"count", count}}));
  }

  std::vector<Array> results() override {
    std::vector<Array> arrays(std::stoul(worker->ask({{"do", "results"}})));
    for (size_t i = 0; i < arrays.size(); ++i) {
      const subgrad::Tensor x = subgrad::read_npy(file_of("result" + std::to_string(i)));
      arrays[i] = {x.shape().to_vector(), x.to_vector<float>()};
    }
    return arrays;
  }
};

}  // namespace

std::unique_ptr<Side> jax_side(const Workload& workload, const Inputs& inputs) {
  return std::make_unique<JaxSide>(workload, inputs);
}

std::string start_jax(const std::string& python) { return worker.emplace(python).ask({{"do", "version"}}); }

}  // namespace bench
