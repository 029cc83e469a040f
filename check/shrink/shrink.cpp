#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/check/cases/case_paths.hpp>
#include <subgrad/check/cases/write_case.hpp>
#include <subgrad/check/shrink/cuts.hpp>
#include <subgrad/check/shrink/shrink.hpp>
#include <subgrad/check/shrink/simpler.hpp>
#include <subgrad/core/base/stopwatch.hpp>
#include <subgrad/core/base/version.hpp>
#include <subgrad/io/atomic_file.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

/// An axis is cut into at most this many pieces, which bounds the tries on one that cannot be narrowed.
constexpr int64_t most_pieces = 16;
/// Up to this many axes of one size, every choice of them is tried.
constexpr size_t most_axes_to_combine = 7;

using AxisGroup = std::vector<InputAxis>;

CaseSize size_of(const HeldCase& test) {
  CaseSize size{test.steps.size()};
  for (const auto& [name, x] : test.inputs) size.elements += x.numel();
  return size;
}

/// Axes that must agree have one size, but not all of one size must agree: a square matrix may need one row and another
/// column. So all of them come first, and then ever fewer.
std::vector<AxisGroup> choices_among(const AxisGroup& axes) {
  std::vector<AxisGroup> choices;
  if (axes.size() > most_axes_to_combine) {
    choices.push_back(axes);
    for (const InputAxis& axis : axes) choices.push_back({axis});
    return choices;
  }
  for (size_t bits = 1; bits < size_t{1} << axes.size(); ++bits) {
    AxisGroup& choice = choices.emplace_back();
    for (size_t i = 0; i < axes.size(); ++i) {
      if ((bits >> i & 1U) != 0) choice.push_back(axes[i]);
    }
  }
  std::ranges::stable_sort(choices, std::greater(), &AxisGroup::size);
  return choices;
}

/// Tries smaller and smaller cases, and keeps each one that fails as the first did.
class Shrinker {
 public:
  Shrinker(const FailureTest& test, const ShrinkerOptions& options) : test_(test), options_(options) {}

  /// Returns whether `first` fails, so that there is something to shrink.
  bool start(HeldCase first) {
    run_ = evaluate(first, options_.limits);
    if (!run_.error.empty() && run_.error_kind.empty())
      throw Error(text("case ", json_string(first.name), ": ", run_.error));
    expect(first, run_);
    case_ = std::move(first);
    const std::optional<Finding> finding = test_(case_, run_);
    if (finding) finding_ = *finding;
    return finding.has_value();
  }

  ShrinkReport shrink() {
    const CaseSize before = size_of(case_);
    keep_steps_if([&](size_t step) { return case_.steps[step].outputs[0] == finding_.place; });
    if (run_.steps_run + 1 < case_.steps.size()) keep_steps_if([&](size_t step) { return step <= run_.steps_run; });
    keep_steps_if([](size_t /*step*/) { return true; });  // drops the inputs that no step reads
    const auto try_simpler = [&](HeldCase simpler) { return !must_stop() && attempt(std::move(simpler)); };
    do {
      has_shrunk_ = false;
      drop_steps();
      drop_gradients();
      if (options_.simplifies) simplify_attrs(case_, try_simpler);
      narrow_tensors();
      if (options_.simplifies) simplify_tensors(case_, try_simpler);
    } while (has_shrunk_);
    return {case_.name, finding_.description, before, size_of(case_), tries_, stopped_early_};
  }

  const HeldCase& smallest() const { return finding_.reproducer ? *finding_.reproducer : case_; }

 private:
  bool must_stop() {
    stopped_early_ = clock_.seconds() > options_.seconds || (options_.interrupted != nullptr && *options_.interrupted);
    return stopped_early_;
  }

  bool attempt(HeldCase smaller) {
    if (smaller.steps.empty()) return false;
    Evaluation run = evaluate(smaller, options_.limits);
    // A case that the cut has broken fails too, but for another reason.
    if (run.error.empty() != run_.error.empty() || run.error_kind != run_.error_kind) return false;
    expect(smaller, run);
    // A cut turns views into inputs and results, so a case of fewer steps can be a far larger file.
    if (written_bytes(smaller) > std::max(options_.limits.case_bytes, written_bytes(case_))) return false;
    ++tries_;
    std::optional<Finding> finding = test_(smaller, run);
    if (!finding || finding->kind != finding_.kind || finding->place != finding_.place) return false;
    case_ = std::move(smaller);
    run_ = std::move(run);
    finding_ = std::move(*finding);
    has_shrunk_ = true;
    return true;
  }

  bool keep_steps_if(FunctionRef<bool(size_t)> is_kept) {
    if (must_stop()) return false;
    std::vector<bool> kept(case_.steps.size());
    for (size_t step = 0; step < kept.size(); ++step) kept[step] = is_kept(step);
    std::optional<HeldCase> smaller = with_steps(case_, run_, kept);
    const bool is_same =
        smaller && smaller->steps.size() == case_.steps.size() && smaller->inputs.size() == case_.inputs.size();
    return smaller && !is_same && attempt(std::move(*smaller));
  }

  /// Drops runs of steps: halves, then quarters, down to single ones.
  void drop_steps() {
    for (size_t length = case_.steps.size() / 2; length > 0; length /= 2) {
      for (size_t stop = case_.steps.size(); stop > 0;) {
        const size_t start = stop - std::min(stop, length);
        keep_steps_if([&](size_t step) { return step < start || step >= stop; });
        stop = start;
      }
    }
  }

  void drop_gradients() {
    if (case_.grad_outputs.empty() || must_stop()) return;
    HeldCase forward = case_;
    forward.grad_outputs.clear();
    forward.expected_grads.clear();
    attempt(std::move(forward));
  }

  void narrow_tensors() {
    std::map<int64_t, AxisGroup, std::greater<>> by_size;
    for (const auto& [name, x] : case_.inputs) {
      for (size_t axis = 0; axis < x.shape().size(); ++axis) by_size[x.shape()[axis]].push_back({name, axis});
    }
    for (const auto& [size, axes] : by_size) {
      for (const AxisGroup& choice : choices_among(axes)) {
        while (narrow(choice)) {
        }
      }
    }
  }

  bool narrow(const AxisGroup& axes) {
    const auto length = [&](const InputAxis& axis) { return case_.inputs.at(axis.input).shape()[axis.axis]; };
    const int64_t size = length(axes[0]);
    if (std::ranges::any_of(axes, [&](const InputAxis& axis) { return length(axis) != size; })) return false;
    // A try that fails may cost an engine a new start, so the few deep cuts come before the many shallow ones.
    for (int64_t kept = 1; options_.simplifies && 2 * kept < size && !must_stop();
         kept = std::max(kept + 1, 2 * kept - 1)) {
      if (attempt(narrowed(case_, {axes, size, kept, size}, options_.limits))) return true;
      if (attempt(narrowed(case_, {axes, size, 0, size - kept}, options_.limits))) return true;
    }
    for (int64_t wanted = 2; wanted <= most_pieces && wanted < 2 * size; wanted *= 2) {
      const int64_t pieces = std::min(wanted, size);
      for (int64_t piece = pieces; piece > 0 && !must_stop(); --piece) {
        const Narrowing narrowing{axes, size, size / pieces * (piece - 1),
                                  piece == pieces ? size : size / pieces * piece};
        if (attempt(narrowed(case_, narrowing, options_.limits))) return true;
      }
    }
    return false;
  }

  const FailureTest& test_;
  const ShrinkerOptions& options_;
  Stopwatch clock_;
  HeldCase case_;
  Evaluation run_;
  Finding finding_;
  size_t tries_ = 0;
  bool has_shrunk_ = false;
  bool stopped_early_ = false;
};

void require_writable(const CaseFile& file, const std::string& output) {
  require_spared(file.path(), output);
  for (size_t i = 0; i < file.size(); ++i) {
    const Case& test = case_at(file, i);
    for (const NamedLiterals* literals : {&test.inputs, &test.expected, &test.grad_outputs, &test.expected_grads}) {
      for (const auto& [name, literal] : *literals) require_spared(literal.file_path(), output);
    }
  }
  // A folder that is missing should not cost the whole search.
  const AtomicFile never_committed("shrink", output);
}

}  // namespace

std::optional<ShrinkReport> shrink_case(HeldCase& test_case, const FailureTest& test, const ShrinkerOptions& options) {
  Shrinker shrinker(test, options);
  if (!shrinker.start(test_case)) return std::nullopt;
  ShrinkReport report = shrinker.shrink();
  test_case = shrinker.smallest();
  test_case.note = "The case " + report.description;
  return report;
}

std::optional<ShrinkReport> shrink_file(const std::string& input, const std::string& output, const FailureTest& test,
                                        const ShrinkerOptions& options) {
  const CaseFile file = CaseFile::read(input, options.limits);
  require_writable(file, output);
  const Stopwatch clock;
  bool has_case = false;
  for (size_t i = 0; i < file.size(); ++i) {
    if (!is_selected(options.filters, "", file.name(i))) continue;
    has_case = true;
    HeldCase smallest = hold(case_at(file, i));
    ShrinkerOptions rest = options;
    rest.seconds -= clock.seconds();
    std::optional<ShrinkReport> report = shrink_case(smallest, test, rest);
    if (!report) continue;
    Tally written{run_limits(options.limits).bytes};
    count_written(smallest, written);
    write_cases("shrink", output, {&smallest, 1},
                text("Shrunk by subgrad ", version(), ", which computed the values."));
    return report;
  }
  if (!has_case)
    fail<ValueError>(input, options.filters.empty() ? ": there is no case" : ": no case matches the filter");
  return std::nullopt;
}

}  // namespace subgrad::detail
