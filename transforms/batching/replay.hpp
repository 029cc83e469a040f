#pragma once

#include <subgrad/transforms/batching/recording.hpp>

namespace subgrad::detail {

/// Repeats the steps of a recording that some results depend on, for other examples.
class BatchReplay {
 public:
  /// Both are tensors of the recording, which must outlive this.
  BatchReplay(Recording& recording, const std::vector<Tensor>& arguments, const std::vector<Tensor>& results);

  /// Each of `batches` has the same number of examples, at least one, along its first axis, and so has each result.
  std::vector<Tensor> run(const std::vector<Tensor>& batches) const;
  /// The same, one example after another. Only the steps whose results vary are repeated.
  std::vector<Tensor> loop(const std::vector<Tensor>& batches) const;

 private:
  class Run;

  void find_live_steps();
  void find_batched_values();
  bool sweeps_see_only_steps() const;

  const Recording& recording_;
  std::vector<size_t> arguments_;
  std::vector<size_t> results_;
  /// Positions of the steps that the results depend on.
  std::vector<size_t> live_;
  /// For each value, the last of those that reads it: `none` for a result, and 0 if none does.
  std::vector<size_t> last_use_;
  std::vector<bool> is_needed_;
  /// For each value and for each step, whether it gets an axis of examples.
  std::vector<bool> is_batched_;
  std::vector<bool> is_repeated_;
  /// The values whose gradients a repeated sweep gives.
  std::vector<size_t> swept_;
  bool can_batch_ = true;
};

}  // namespace subgrad::detail
