#pragma once

// The ops that one call of a function ran, to be looked at one by one or run again on other values.

#include <subgrad/autograd/engine/observer.hpp>
#include <subgrad/check/gradcheck/subject.hpp>
#include <subgrad/core/generator.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <optional>

namespace subgrad::detail::checker {

/// Whether any of `sources` is on the tape behind any of `results`.
bool reaches(const Tensors& results, const Tensors& sources);

struct RecordedCall : OpCall {
  /// Where it found the random stream, if it drew from it.
  std::optional<RandomState> stream;

  /// Runs the op on other inputs with the same random numbers. If `widened`, an attribute that asks for a float
  /// narrower than float64 asks for that.
  Tensors run(const Tensors& arguments, bool widened = false) const;
  /// Whether it is custom or has a row, as `run` needs.
  bool can_run() const;
};

using RecordedCalls = std::vector<const RecordedCall*>;

/// Which results of its ops a rerun computes anew. The rest keep their recorded values.
enum class Rerun : uint8_t {
  tracked,  ///< those on the tape: masks, indices and detached values are frozen
  all,      ///< all that depend on the arguments
  widened,  ///< the same, with every float as float64
};

class Recording {
 public:
  /// Calls `function`. The arguments that are tracked are the ones that a rerun can change.
  Recording(const Function& function, Tensors arguments);

  const Tensors& results() const { return results_; }
  /// The calls that lead from the arguments to the results, in order.
  RecordedCalls calls(Rerun mode) const;
  /// Whether `x` is an argument or is tracked, and is no result of `contiguous` or `clone`.
  bool may_be_strided(const Tensor& x) const;
  /// Whether `x` is a result, or an input of a call that leads to one.
  bool is_used(const Tensor& x) const;
  /// Throws `Stop` if the ops cannot be run again: one has no row, or a part of the tape was made out of sight.
  void require_complete(Rerun mode) const;
  /// The `kept` calls get their inputs in the dtypes that they had, whatever the mode.
  Tensors rerun(const Tensors& arguments, Rerun mode, const RecordedCalls& kept = {}) const;

 private:
  /// How the function came by a tracked value that none of its ops returned.
  std::string origin_of(const Tensor& unseen) const;

  /// No node that the call made is older.
  uint64_t first_sequence_;
  Tensors arguments_;
  Tensors results_;
  std::vector<RecordedCall> calls_;
};

}  // namespace subgrad::detail::checker
