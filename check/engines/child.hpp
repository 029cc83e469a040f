#pragma once

#include <subgrad/io/descriptor.hpp>

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace subgrad::detail {

/// The descriptor on which an engine finds its socket.
inline constexpr int engine_descriptor = 3;

/// A running command in a process group of its own, which ends with this object. Its standard input is empty.
class Child {
 public:
  /// One that cannot start is an `IoError`.
  explicit Child(std::vector<std::string> words, bool with_socket = false);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// How it failed, empty if it succeeded, or nothing while it runs. It is not reaped, so its number stays ours.
  std::optional<std::string> ending() const;

  /// Waits up to `milliseconds` for what it prints, or for the poll events `on_socket`. Adds what it printed to
  /// `words`, and returns whether there was any.
  bool read_into(std::string& words, int milliseconds, short on_socket = 0);

  int socket() const { return socket_.number(); }

 private:
  pid_t id_ = 0;
  Descriptor output_;  // closed once it is drained
  Descriptor socket_;
};

}  // namespace subgrad::detail
