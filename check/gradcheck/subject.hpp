#pragma once

// The function under test, seen as a map from one flat vector of float64 to another. An offset from the inputs, and a
// gradient, are in units of each element's own scale, so that one step and one tolerance suit them all.

#include <subgrad/autograd/engine/sweep.hpp>
#include <subgrad/check/gradcheck.hpp>
#include <subgrad/check/gradcheck/reals.hpp>
#include <subgrad/core/base/axes.hpp>

#include <optional>

namespace subgrad::detail::checker {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensors(const Tensors&)>;

inline constexpr double least_tolerance = 1e-6;

/// The arithmetic of a function that holds a kernel which cannot compute in float64.
struct Narrow {
  /// The coarsest dtype on the way.
  DType dtype;
  /// Whether the function is that kernel and nothing else but casts.
  bool is_one_kernel;
  /// Whether it is a rerun of recorded ops, which has no hooks and reads no values out.
  bool is_recorded = false;
};

struct Problem {
  Function function;
  Tensors inputs;
  /// Which inputs are differentiated. The others are passed through.
  std::vector<bool> varied;
  GradcheckOptions options;
  /// Whether the backward pass under test is the one that builds a graph.
  bool create_graph = false;
  /// If set, the function is checked over the wide steps that its rounding needs.
  std::optional<Narrow> narrow = std::nullopt;
};

/// The unit in which an element moves.
enum class Scaling : uint8_t {
  usual,     ///< its magnitude, but at least that of the largest element, up to 1
  relative,  ///< its magnitude, unless that is zero
  unit,      ///< its magnitude, but at least 1
};

/// Ends a check that cannot go on.
struct Stop {
  GradcheckReport report;
};

/// A weighted sum of output elements. Its gradient is that mix of the Jacobian's rows.
struct Row {
  std::vector<size_t> outputs;
  Reals weights;

  static Row single(size_t output) { return {{output}, {1.0}}; }
  /// Each weight times its own among the values of all outputs.
  Reals terms(RealSpan values) const;
  double of(RealSpan values) const;
  Row part(Range range) const;
};

/// One call of the function, with its graph.
struct Evaluation {
  Tensors arguments;
  Tensors results;
  /// An output that is the same infinity as at the inputs is a constant, and counts as 0.
  Reals values;
};

/// Where one tensor lies in a flat vector.
struct Block {
  /// Its place among the inputs or the outputs.
  size_t position;
  Shape shape;
  Range range;

  Ints index_of(size_t element) const { return index_at(static_cast<int64_t>(element - range.begin), shape); }
};

/// Whether `x` is defined and floating.
bool is_float(const Tensor& x);
bool is_narrow_float(const Tensor& x);
/// The inputs as variables of their own, in their own dtypes or as float64.
Tensors fresh_arguments(const Problem& problem, bool widened);
/// A function may refuse float64 beside the float32 tensors that it captures. It then gets its inputs' own dtypes.
Function accepting_float64(const Problem& problem);
/// Random weights in the shape and dtype of `x`.
Tensor random_like(const Tensor& x, Rng& rng);
void append(Reals& values, const Tensor& x);
Tensors varied_among(const Tensors& tensors, const std::vector<bool>& varied);
/// The unit in which each of `values` moves.
Reals scales_of(const Reals& values, Scaling scaling);
/// The name given for `position`, or else as `input 0`.
std::string tensor_name(const char* kind, const std::vector<std::string>& names, size_t position);

class Subject {
 public:
  /// Calls the function at the inputs.
  Subject(Problem problem, Scaling scaling);

  const Problem& problem() const { return problem_; }
  double tolerance() const { return problem_.options.tolerance; }
  Rng& rng() { return rng_; }

  size_t size() const { return origin_.size(); }
  size_t output_count() const { return centre_.values.size(); }
  const Reals& origin() const { return origin_; }
  const Reals& scales() const { return scales_; }
  const std::vector<Block>& input_blocks() const { return inputs_; }
  const std::vector<Block>& output_blocks() const { return outputs_; }
  const Block& input_block(size_t element) const;
  const Block& output_block(size_t element) const;
  /// As the report names them: `input 0`, and `input 0 at [1, 2]`.
  std::string input_name(size_t position) const;
  std::string input_element(size_t element) const;
  std::string output_element(size_t element) const;

  /// The call at the inputs themselves.
  const Evaluation& centre() const { return centre_; }
  /// The outputs that are infinite there.
  const std::vector<size_t>& infinite_outputs() const { return infinite_; }

  Tensors arguments_at(RealSpan offset) const;
  Evaluation evaluate(RealSpan offset) { return evaluate(problem_.function, offset); }
  /// The same for another function with results of the same shapes.
  Evaluation evaluate(const Function& function, RealSpan offset);
  /// A call at `values` themselves, which are in the user's units.
  Evaluation evaluate_at(RealSpan values) { return call(problem_.function, arguments_of(values)); }
  std::vector<Seed> seeds(const Evaluation& at, const Row& row) const;
  Reals gradient(const Evaluation& at, const Row& row);
  /// The rounding of the row's own value, which is the least that its noise can be.
  double least_noise(const Evaluation& at, const Row& row) const;

  /// How many more calls and sweeps the effort allows.
  double budget() const { return budget_; }

 private:
  Tensors arguments_of(RealSpan values) const;
  Evaluation call(const Function& function, Tensors arguments);
  Reals flat_values(const Tensors& results) const;

  Problem problem_;
  Rng rng_;
  std::vector<Block> inputs_;
  std::vector<Block> outputs_;
  Reals origin_;
  Reals scales_;
  Evaluation centre_;
  Reals raw_centre_;
  std::vector<size_t> infinite_;
  double budget_ = 0;
};

/// All outputs, under random weights.
Row random_row(Subject& subject);

}  // namespace subgrad::detail::checker
