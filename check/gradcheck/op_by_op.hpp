#pragma once

// The third stage. The chain rule can leave the hull though every op is right, as `minimum(relu(x), x)` does at 0. Such
// a gradient passes if each recorded op passes alone, and the recorded ops are the function nearby too.

#include <subgrad/check/gradcheck/nearby.hpp>
#include <subgrad/check/gradcheck/recording.hpp>

namespace subgrad::detail::checker {

class OpByOp {
 public:
  /// Records the function at the inputs. Throws `Stop` if its ops cannot be run again.
  explicit OpByOp(Neighbourhood& nearby);

  /// The report of the first op that fails alone, or else of one that is undecided.
  std::optional<GradcheckReport> find_faulty_op() const;
  /// How the recorded ops, with their masks and constants frozen, differ from the function in this row, if they do.
  std::optional<std::string> find_difference(NearbyGradients& samples);

 private:
  Neighbourhood& nearby_;
  Subject& subject_;
  Recording recording_;
  Evaluation rerun_at_centre_;
  /// The function less the recorded ops, at each of some points nearby.
  std::vector<Reals> gaps_;
};

}  // namespace subgrad::detail::checker
