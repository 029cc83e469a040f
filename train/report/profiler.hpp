#pragma once

#include <subgrad/train/modules/module.hpp>

#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

namespace subgrad {

struct ProfileTotals {
  int64_t calls = 0;
  double seconds = 0;
  /// The size of the tensors that were taken and given. A view counts for nothing.
  int64_t bytes = 0;
};

struct ProfileRow {
  std::string name;
  ProfileTotals forward;
  ProfileTotals backward;
};

/// Times the ops, their gradients and the optimizers' steps on this thread, until the end of its scope or `stop()`. It
/// waits for a device after each, and keeps about 100 bytes for each.
class Profiler {
 public:
  /// Knows modules only by the `NameScope`s that the ops run in.
  [[nodiscard]] Profiler();
  /// Also by their names in `model`. An op belongs to the module whose tensor it takes. One that takes none belongs to
  /// the smallest module that holds both the one before it and the one after.
  [[nodiscard]] explicit Profiler(const Module& model);
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  void stop();

  /// The slowest first.
  std::vector<ProfileRow> by_op() const;
  /// In the order of their first ops. A module includes those inside it, and the one named "" is everything.
  std::vector<ProfileRow> by_module() const;
  /// Writes each call in Chrome's trace format, which Perfetto opens too.
  void save_trace(const std::string& path) const;

 private:
  class Log;
  std::unique_ptr<Log> log_;
};

/// Prints the table by op, and that by module if there are any.
std::ostream& operator<<(std::ostream& out, const Profiler& profiler);

}  // namespace subgrad
