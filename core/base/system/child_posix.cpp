#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/system/child.hpp>
#include <subgrad/core/base/system/descriptor.hpp>

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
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

struct Child::Process {
  pid_t id = 0;       // also that of its process group
  Descriptor output;  // closed once it is drained
  Descriptor socket;
};

Child::Child(std::vector<std::string> words, bool with_channel) : process_(std::make_unique<Process>()) {
  if (words.empty()) fail<ValueError>("the command is empty");
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  std::array<Descriptor, 2> pipe_ends = connected_ends(false);
  std::array<Descriptor, 2> socket_ends = with_channel ? connected_ends(true) : std::array<Descriptor, 2>();
  std::string setting = text("SUBGRAD_ENGINE_FD=", engine_descriptor);
  std::vector<char*> variables(with_channel ? 1 : 0, setting.data());
  for (char** variable = environ; *variable != nullptr; ++variable) variables.push_back(*variable);
  variables.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipe_ends[1].number(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, pipe_ends[1].number(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (with_channel) posix_spawn_file_actions_adddup2(&actions, socket_ends[1].number(), engine_descriptor);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error =
      posix_spawnp(&process_->id, arguments[0], &actions, &attributes, arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw IoError(text("cannot run \"", words[0], "\": ", std::generic_category().message(error)));
  process_->output = std::move(pipe_ends[0]);
  process_->socket = std::move(socket_ends[0]);
  // macOS ignores MSG_DONTWAIT in a send, so the socket itself does not wait.
  if (with_channel) fcntl(process_->socket.number(), F_SETFL, O_NONBLOCK);
}

Child::~Child() {
  kill(-process_->id, SIGKILL);
  kill(process_->id, SIGKILL);  // in case it has left the group
  while (waitpid(process_->id, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<std::string> Child::ending() const {
  // It is not reaped, so its number stays ours.
  siginfo_t info{};
  if (waitid(P_PID, process_->id, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0) return std::nullopt;
  if (info.si_code != CLD_EXITED) return text("signal ", info.si_status);
  return info.si_status == 0 ? "" : text("exit code ", info.si_status);
}

bool Child::read_into(std::string& words, int milliseconds, Channel channel) {
  const int socket = channel == Channel::ignored ? -1 : process_->socket.number();
  const short events = channel == Channel::readable ? POLLIN : POLLIN | POLLOUT;
  std::array<pollfd, 2> wanted{{{process_->output.number(), POLLIN, 0}, {socket, events, 0}}};
  if (poll(wanted.data(), wanted.size(), milliseconds) <= 0 || wanted[0].revents == 0) return false;
  const int64_t count = process_->output.read_some(words);
  if (count == 0) process_->output = Descriptor();
  return count > 0;
}

size_t Child::send(std::string_view bytes) {
  return std::max<ssize_t>(::send(process_->socket.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL), 0);
}

std::optional<size_t> Child::receive(std::string& bytes) {
  const int64_t count = process_->socket.read_some(bytes);
  if (count > 0) return count;
  return count < 0 && errno == EAGAIN ? std::optional<size_t>(0) : std::nullopt;
}

void Child::hang_up() { shutdown(process_->socket.number(), SHUT_RDWR); }

}  // namespace subgrad::detail
