#pragma once

#include <memory>

namespace subgrad {

/// Until the end of the scope, the first NaN in a result or a gradient on this thread is an `AutogradError` that names
/// the op, its shapes, its place on the tape and its `NameScope`. So is `+=` on a frozen parameter, which
/// would leave that parameter as it is. It reads every value, so it is for debugging.
class AnomalyMode {
 public:
  [[nodiscard]] AnomalyMode();
  ~AnomalyMode();

 private:
  class Watcher;
  std::unique_ptr<Watcher> watcher_;
};

}  // namespace subgrad
