#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/check/cases/write_case.hpp>
#include <subgrad/check/shrink/command.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/io/descriptor.hpp>

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <filesystem>

extern char** environ;

namespace subgrad::detail {
namespace {

/// A running command in a process group of its own, which ends with this object.
class Child {
 public:
  explicit Child(std::vector<std::string> words) {
    std::vector<char*> arguments(words.size() + 1);
    for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) throw IoError("cannot make a pipe for the command: " + last_system_error());
    output_ = ends[0];

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addclose(&actions, ends[0]);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int error = posix_spawnp(&id_, arguments[0], &actions, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error == 0) return;
    close(output_);
    throw IoError(text("cannot run ", json_string(words[0]), ": ", std::generic_category().message(error)));
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    kill(-id_, SIGKILL);
    kill(id_, SIGKILL);  // in case it has left the group
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
    }
    close(output_);
  }

  /// How it failed, empty if it succeeded, or nothing while it runs. It is not reaped, so its number stays ours.
  std::optional<std::string> ending() const {
    siginfo_t info{};
    if (waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0) return std::nullopt;
    if (info.si_code != CLD_EXITED) return text("signal ", info.si_status);
    return info.si_status == 0 ? "" : text("exit code ", info.si_status);
  }

  /// Waits a moment for more output, and adds it to `words`. Returns whether there was any.
  bool read_into(std::string& words) {
    pollfd wanted{is_drained_ ? -1 : output_, POLLIN, 0};
    if (poll(&wanted, 1, 1) <= 0) return false;
    std::array<char, 4096> block{};
    const ssize_t count = read(output_, block.data(), block.size());
    is_drained_ = count == 0;
    if (count > 0) words.append(block.data(), static_cast<size_t>(count));
    return count > 0;
  }

 private:
  pid_t id_ = 0;
  int output_ = -1;
  bool is_drained_ = false;
};

class CommandTest {
 public:
  CommandTest(UserCommand command, const CaseLimits& limits)
      : command_(std::move(command)), most_written_(run_limits(limits).bytes) {
    if (mkdtemp(folder_.data()) == nullptr) throw IoError(text("cannot make ", folder_, ": ", last_system_error()));
  }
  CommandTest(const CommandTest&) = delete;
  CommandTest& operator=(const CommandTest&) = delete;
  ~CommandTest() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::optional<Finding> find(const HeldCase& test) {
    Tally written{most_written_};
    count_written(test, written);
    const std::optional<std::string> failure = run_on(test);
    if (!failure && !has_failed_) {
      throw Error(is_interrupted() ? std::string("interrupted")
                                   : text("the command did not end within ", command_.timeout_seconds, " s on ",
                                          json_string(test.name), "; raise --timeout"));
    }
    if (!failure || failure->empty()) return std::nullopt;
    if (!std::exchange(has_failed_, true)) require_telling(*failure);
    return Finding{*failure, "", text("makes the command end with ", *failure)};
  }

 private:
  bool is_interrupted() const { return command_.interrupted != nullptr && *command_.interrupted; }

  /// A command with a wrong flag fails on everything, and would shrink any case to nonsense.
  void require_telling(const std::string& failure) const {
    const TensorsByName one{{"x", filled({1}, 1, DType::float32)}};
    if (run_on({.name = "trivial", .inputs = one, .expected = one}) != failure) return;
    throw Error(text("the command ends with ", failure,
                     " on a case without steps too; fix it, or give --match a text that only the failure prints"));
  }

  std::vector<std::string> words_for(const std::string& path) const {
    std::vector<std::string> words = command_.words;
    for (std::string& word : words) {
      for (size_t at = word.find("{}"); at != std::string::npos; at = word.find("{}", at + path.size())) {
        word.replace(at, 2, path);
      }
    }
    if (words == command_.words) words.push_back(path);
    return words;
  }

  /// How the command failed, empty if it did not, or nothing if it was killed.
  std::optional<std::string> run_on(const HeldCase& test) const {
    const std::string path = folder_ + "/case.json";
    write_cases("shrink", path, {&test, 1}, "");
    Child child(words_for(path));
    const auto start = std::chrono::steady_clock::now();
    bool matched = command_.match.empty();
    for (std::string tail;;) {
      const std::optional<std::string> ending = child.ending();
      const bool printed = child.read_into(tail);
      matched = matched || tail.find(command_.match) != std::string::npos;
      tail.erase(0, tail.size() - std::min(tail.size(), command_.match.size()));
      if (ending && (matched || !printed)) return matched ? *ending : "";
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      if (taken.count() > command_.timeout_seconds || is_interrupted()) return std::nullopt;
    }
  }

  UserCommand command_;
  Limit most_written_;
  std::string folder_ = std::filesystem::temp_directory_path() / "subgrad-shrink-XXXXXX";
  bool has_failed_ = false;
};

}  // namespace

FailureTest command_test(UserCommand command, const CaseLimits& limits) {
  if (command.words.empty()) fail<ValueError>("the command is empty");
  return [state = std::make_shared<CommandTest>(std::move(command), limits)](
             const HeldCase& test, const Evaluation& /*run*/) { return state->find(test); };
}

}  // namespace subgrad::detail
