#pragma once

// Averages the segments of one probe until their mean error is either explained or beyond doubt.

#include <subgrad/check/gradcheck/narrow/segment.hpp>

namespace subgrad::detail::checker {

/// The means of some segments.
struct Tally {
  size_t count = 0;
  double claimed = 0;
  double measured = 0;
  double allowance = 0;
  double hidden = 0;
  double worst_rounding = 0;
  /// The standard error of the mean of `claimed - measured`.
  double spread = 0;

  double error() const { return claimed - measured; }
  /// The size of the change that errors are a share of.
  double signal() const;
  /// Whether the error exceeds the allowance by that many standard errors.
  bool is_off_by(double deviations) const;
};

/// A mismatch that neither rounding, kinks nor jumps explain.
struct Contradiction {
  Probe probe;
  Tally tally;
  /// The path on which it was largest.
  Path path;
};

/// The least error that a trial would have noticed, in the change of its weighted sum and as a share of that change.
struct Resolution {
  double absolute;
  double relative;
};

class Trial {
 public:
  /// Takes a few segments, and more while they look wrong.
  Trial(const Grid& grid, Probe probe);

  const Probe& probe() const { return probe_; }
  /// Whether values and gradients were finite on some path.
  bool is_finite() const { return !segments_.empty(); }
  /// Whether no value changed and no gradient said that one would.
  bool is_constant() const;
  /// Whether a mismatch remains that could be neither confirmed nor explained.
  bool is_unclear() const { return is_unclear_; }
  const std::optional<Contradiction>& contradiction() const { return contradiction_; }

  Resolution resolution() const { return resolution_at(1); }
  /// The relative resolution that `sharpen` could reach.
  double promise() const;
  /// Takes more segments until the relative resolution is `goal`, or more would not help.
  void sharpen(double goal);

 private:
  Resolution resolution_at(double growth) const;
  bool is_off_by(double deviations) const;
  void extend_to(size_t count);
  void settle();
  void confirm(bool far);

  const Grid& grid_;
  Probe probe_;
  std::vector<Segment> segments_;
  size_t drawn_ = 0;
  bool is_confirmed_ = false;
  bool is_unclear_ = false;
  std::optional<Contradiction> contradiction_;
};

}  // namespace subgrad::detail::checker
