#pragma once

// Captures what C++ code computes as a case file; see docs/replay.md.

#include <subgrad/io/named_tensors.hpp>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace subgrad {

/// For as long as it lives, notes the ops and the backward passes that its thread runs. It copies each tensor that
/// comes from outside, and keeps every result alive, so give it one training step and not a whole run.
class CaseRecorder {
 public:
  /// `name` is that of the case.
  [[nodiscard]] explicit CaseRecorder(std::string name = "recording");
  CaseRecorder(const CaseRecorder&) = delete;
  CaseRecorder& operator=(const CaseRecorder&) = delete;
  ~CaseRecorder();

  /// What the file is to call `x`, before or after its use. A result that has a name is also expected.
  void name(const Tensor& x, std::string_view name);
  /// The same for many, such as a module's `named_parameters()`.
  void name(const NamedTensors& tensors);

  /// A line for each thing that no step could repeat, such as a custom op. The file's note has them too.
  std::vector<std::string> cuts() const;

  /// Writes what has run so far, as one case for each backward pass. Large tensors go to `path` + ".safetensors".
  /// With nothing to write it is a `ValueError`.
  void write(const std::string& path) const;

 private:
  class Watcher;
  std::unique_ptr<Watcher> watcher_;
};

}  // namespace subgrad
