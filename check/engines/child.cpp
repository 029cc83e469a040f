#include <subgrad/check/engines/child.hpp>
#include <subgrad/graph/json.hpp>

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>

extern char** environ;

namespace subgrad::detail {
namespace {

/// The two ends of a pipe or a socket. No other child inherits them, and neither has a number that a child is to see.
std::array<Descriptor, 2> connected_ends(bool is_socket) {
  std::array<int, 2> numbers{};
  if ((is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, numbers.data()) : pipe(numbers.data())) != 0) {
    throw IoError("cannot connect to the command: " + last_system_error());
  }
  const std::array<Descriptor, 2> first{Descriptor(numbers[0]), Descriptor(numbers[1])};
  const auto moved = [](int number) { return Descriptor(fcntl(number, F_DUPFD_CLOEXEC, engine_descriptor + 1)); };
  return {moved(numbers[0]), moved(numbers[1])};
}

}  // namespace

Child::Child(std::vector<std::string> words, bool with_socket) {
  if (words.empty()) fail<ValueError>("the command is empty");
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  std::array<Descriptor, 2> pipe_ends = connected_ends(false);
  std::array<Descriptor, 2> socket_ends = with_socket ? connected_ends(true) : std::array<Descriptor, 2>();
  std::string setting = text("SUBGRAD_ENGINE_FD=", engine_descriptor);
  std::vector<char*> variables(with_socket ? 1 : 0, setting.data());
  for (char** variable = environ; *variable != nullptr; ++variable) variables.push_back(*variable);
  variables.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipe_ends[1].number(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, pipe_ends[1].number(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (with_socket) posix_spawn_file_actions_adddup2(&actions, socket_ends[1].number(), engine_descriptor);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawnp(&id_, arguments[0], &actions, &attributes, arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw IoError(text("cannot run ", json_string(words[0]), ": ", std::generic_category().message(error)));
  output_ = std::move(pipe_ends[0]);
  socket_ = std::move(socket_ends[0]);
}

Child::~Child() {
  kill(-id_, SIGKILL);
  kill(id_, SIGKILL);  // in case it has left the group
  while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<std::string> Child::ending() const {
  siginfo_t info{};
  if (waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0) return std::nullopt;
  if (info.si_code != CLD_EXITED) return text("signal ", info.si_status);
  return info.si_status == 0 ? "" : text("exit code ", info.si_status);
}

bool Child::read_into(std::string& words, int milliseconds, short on_socket) {
  std::array<pollfd, 2> wanted{{{output_.number(), POLLIN, 0}, {on_socket != 0 ? socket() : -1, on_socket, 0}}};
  if (poll(wanted.data(), wanted.size(), milliseconds) <= 0 || wanted[0].revents == 0) return false;
  const int64_t count = output_.read_some(words);
  if (count == 0) output_ = Descriptor();
  return count > 0;
}

}  // namespace subgrad::detail
