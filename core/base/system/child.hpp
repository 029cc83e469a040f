#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace subgrad::detail {

/// The descriptor on which an engine finds its channel: a socket, or on Windows a pipe that goes both ways.
inline constexpr int engine_descriptor = 3;

/// A running command, which ends with this object, as do the processes that it has started. Its standard input is
/// empty, and Ctrl-C does not reach it.
class Child {
 public:
  /// What else ends a wait for the child's output.
  enum class Channel { ignored, readable, readable_or_writable };

  /// No shell sees the words. A command that cannot start is an `IoError`.
  explicit Child(std::vector<std::string> words, bool with_channel = false);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// How it failed, empty if it succeeded, or nothing while it runs.
  std::optional<std::string> ending() const;

  /// Waits up to `milliseconds` for what it prints. Adds that to `words`, and returns whether there was any.
  bool read_into(std::string& words, int milliseconds, Channel channel = Channel::ignored);

  /// Gives the channel as many bytes as it takes without waiting, and returns how many those were.
  size_t send(std::string_view bytes);
  /// Adds to `bytes` what has come through the channel, without waiting. Returns how many, or nothing once it is
  /// closed.
  std::optional<size_t> receive(std::string& bytes);
  /// Closes the channel.
  void hang_up();

 private:
  struct Process;
  std::unique_ptr<Process> process_;
};

}  // namespace subgrad::detail
