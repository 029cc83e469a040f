#pragma once

#include <subgrad/check/shrink/failure_tests.hpp>

#include <atomic>

namespace subgrad::detail {

struct UserCommand {
  /// The program and its arguments, which no shell reads. Each `{}` stands for the path of a case file; if there is
  /// none, the path is the last argument.
  std::vector<std::string> words;
  /// A failure counts only if the command prints this.
  std::string match = {};
  /// A run that takes longer is killed, with all that it started.
  double timeout_seconds = 30;
  /// So is one that is going on when this is set.
  const std::atomic<bool>* interrupted = nullptr;
};

/// A case fails if the command ends on it with a code other than 0 or a signal, and each of those is a failure of its
/// own. Until it has found one, the test throws if the command cannot start, hangs, or fails on a trivial case too.
/// It also throws in place of writing a case whose tensors are above `case_bytes`.
FailureTest command_test(UserCommand command, const CaseLimits& limits = {});

}  // namespace subgrad::detail
