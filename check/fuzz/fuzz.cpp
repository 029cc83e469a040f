#include <subgrad/autograd/autocast.hpp>
#include <subgrad/autograd/engine/nan_check.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/check/cases/known_failures.hpp>
#include <subgrad/check/engines/faults.hpp>
#include <subgrad/check/fuzz.hpp>
#include <subgrad/check/fuzz/finding_files.hpp>
#include <subgrad/check/fuzz/program.hpp>
#include <subgrad/check/judge/judge.hpp>
#include <subgrad/check/shrink/shrink.hpp>
#include <subgrad/core/base/split_mix.hpp>
#include <subgrad/core/base/stopwatch.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/io/atomic_file.hpp>

#include <algorithm>
#include <filesystem>

namespace subgrad {
namespace detail {
namespace {

using Weight = Remark::Weight;

/// For shrinking one failure. One that is found at the very end still gets the least.
constexpr double most_shrink_seconds = 15;
constexpr double least_shrink_seconds = 5;
/// A known failure is reported as missing only after this many calls of its op.
constexpr int64_t least_calls_to_mend = 50;
/// An op is seldom drawn in a dtype in which it was unsupported this often, and never supported.
constexpr int64_t most_refusals = 12;
/// One is no longer drawn once it has cost this many new starts. A hang counts for all of them.
constexpr int64_t most_restarts = 4;

std::vector<const OpRow*> ops_to_draw(const EngineInfo& engine, const std::vector<std::string>& names) {
  const auto has = [&](const OpRow* row) { return !engine.ops || std::ranges::count(*engine.ops, row->name) > 0; };
  std::vector<const OpRow*> rows;
  if (names.empty()) std::ranges::copy_if(fuzzable_ops(), std::back_inserter(rows), has);
  for (const std::string& name : names) {
    const OpRow* row = &step_op(name);
    if (std::ranges::count(fuzzable_ops(), row) == 0)
      fail<ValueError>("fuzz: ", name, " has no one right result to hold it against");
    if (!has(row)) fail<ValueError>("fuzz: the engine ", engine.name, " lacks the op ", name);
    if (std::ranges::count(rows, row) == 0) rows.push_back(row);
  }
  if (rows.empty()) fail<ValueError>("fuzz: the engine ", engine.name, " has no op that can be drawn");
  return rows;
}

/// An op with more inputs and attributes has more ways to go wrong, so it is listed more often.
std::vector<const OpRow*> by_weight(const std::vector<const OpRow*>& rows) {
  std::vector<const OpRow*> turns;
  for (size_t round = 0; round < 5; ++round) {
    for (const OpRow* row : rows) {
      // A cast has a kernel for each pair of dtypes.
      const size_t ways = std::string_view(row->name) == "cast" ? 8 : row->inputs.size() + row->attrs.size();
      if (round == 0 || (!row->inputs.empty() && ways > round)) turns.push_back(row);
    }
  }
  return turns;
}

class Fuzzer {
 public:
  Fuzzer(Engine& engine, const FuzzOptions& options)
      : engine_(engine),
        options_(options),
        judging_{.any_subgradient = !options.strict, .strict = options.strict},
        known_(options.known_failures),
        rows_(ops_to_draw(engine.info(), options.ops)),
        drawing_{.ops = by_weight(rows_), .is_hard = true} {
    if (!options.dtypes.empty()) drawing_.dtypes = options.dtypes;
    drawing_.allows = [this](const OpRow& row, DType dtype) {
      const OpRecord& op = ops_[row.name];
      const int64_t refusals = op.refusals[static_cast<size_t>(dtype)];
      // The cause may have been an attribute, so the dtype keeps a chance.
      return op.restarts < most_restarts && (refusals < most_refusals || retries_.between(0, 15) == 0);
    };
  }

  FuzzReport run() && {
    const uint64_t first = scrambled(options_.seed) >> 1;
    const uint64_t most_idle = 1000 + 64 * drawing_.ops.size();
    try {
      for (uint64_t turn = 0, idle = 0; !must_stop() && idle < most_idle; ++turn) {
        // A program costs several times as much as a single call.
        drawing_.is_one_step = scrambled(first + turn) % 6 > 0;
        const Program program(first + turn, drawing_);
        const int64_t before = counts_.cases;
        if (!program.calls.empty()) try_case(program.as_case());
        idle = counts_.cases == before ? idle + 1 : 0;
      }
    } catch (const Interrupted&) {
      // What was found is written already.
    }
    return report();
  }

 private:
  struct OpRecord {
    int64_t steps = 0;
    int64_t restarts = 0;
    /// By dtype; far below 0 once a call has run.
    std::array<int64_t, all_dtypes.size()> refusals = {};
    std::string refusal;
    std::set<std::string> notes;
  };
  struct KindRecord {
    std::string op;
    CaseResult result;
    int64_t count = 0;
    std::set<DType> dtypes = {};
    /// The input elements of the example, which a smaller one replaces unless it has been shrunk.
    int64_t size = 0;
  };

  bool must_stop() const {
    return counts_.cases >= options_.cases || clock_.seconds() >= options_.seconds ||
           (options_.interrupted != nullptr && *options_.interrupted);
  }

  int64_t* refusals_of(const StepCall& call) {
    if (call.inputs.empty()) return nullptr;
    const DType dtype = call.inputs[0].dtype();
    const auto fits = [&](const Tensor& x) { return !x.defined() || x.dtype() == dtype || x.dtype() == DType::int64; };
    return std::ranges::all_of(call.inputs, fits) ? &ops_[call.step.op].refusals[static_cast<size_t>(dtype)] : nullptr;
  }

  void try_case(const HeldCase& test) {
    const Judgement judgement = judge(engine_, test, {});
    for (const StepCall& call : judgement.checked) {
      ++ops_[call.step.op].steps;
      if (int64_t* refusals = refusals_of(call)) *refusals = INT64_MIN;
    }
    counts_.cases += judgement.checked.empty() ? 0 : 1;
    counts_.steps += std::ssize(judgement.checked);
    counts_.gradients += judgement.gradients;
    for (const Remark& remark : judgement.remarks) take(remark, test);
    counts_.seconds = clock_.seconds();
    if (options_.on_progress) options_.on_progress(counts_);
  }

  void take(const Remark& remark, const HeldCase& test) {
    OpRecord& op = ops_[remark.op];
    if (remark.kind == "unsupported") {
      op.refusal = remark.message;
      if (int64_t* refusals = remark.call ? refusals_of(*remark.call) : nullptr) ++*refusals;
    }
    if (remark.weight == Weight::unchecked && remark.kind != "translation") return;
    if (remark.kind == "crash" || remark.kind == "hang" || remark.kind == "flood" || remark.kind == "garbage")
      op.restarts += remark.kind == "hang" ? most_restarts : 1;
    CaseResult result = result_of(remark, judging_);
    if (result.passed()) return op.notes.insert(result.notes.begin(), result.notes.end());

    const auto [entry, is_new] = kinds_.try_emplace(remark.name());
    KindRecord& kind = entry->second;
    int64_t size = 0;
    for (const Tensor& x : remark.call ? remark.call->inputs : Tensors()) size += x.defined() ? x.numel() : 0;
    if (remark.call && !remark.call->inputs.empty()) kind.dtypes.insert(remark.call->inputs[0].dtype());
    ++kind.count;
    if (!is_new && (kind.result.failed() || size >= kind.size)) return;
    result.file = engine_.info().name;
    result.name = remark.name();
    if (result.failed()) known_.mark(result);
    kind.op = remark.op;
    kind.size = size;
    kind.result = std::move(result);
    if (kind.result.failed()) keep(remark, test, kind.result);
  }

  /// Shrinks the failure, and writes it.
  void keep(const Remark& remark, const HeldCase& whole, CaseResult& result) {
    ++counts_.failures;
    const double left = std::clamp(options_.seconds - clock_.seconds(), least_shrink_seconds, most_shrink_seconds);
    const ShrinkerOptions shrinking{.seconds = left, .interrupted = options_.interrupted, .simplifies = true};
    const FailureTest fails = engine_test(engine_, judging_, remark.name());
    const HeldCase found = remark.call ? case_of(*remark.call) : whole;
    HeldCase test = found;
    std::optional<ShrinkReport> shrunk = shrink_case(test, fails, shrinking);
    if (!shrunk && remark.call && whole.steps.size() > 1) shrunk = shrink_case(test = whole, fails, shrinking);
    const bool is_slow = shrunk && remark.kind == "hang" && !hangs(test, shrunk->description);
    if (is_slow) test = found;
    const Evaluation own = evaluate(test, {});
    if (shrunk && !is_slow) {
      result.failures = {shrunk->description.substr(text("fails on ", label_of(engine_.info()), ": ").size())};
    } else {
      expect(test, own);
      result.notes.emplace_back(
          is_slow ? "it is not shrunk, since the engine may only be slow"
                  : "it is not shrunk, since it was not seen to fail again; an earlier case may be the cause");
      test.note =
          text("The case failed on ", label_of(engine_.info()), ", and ", result.notes.back(), ": ", remark.message);
    }
    test.name = result.name;
    if (!options_.folder.empty()) {
      const std::string path =
          write_finding(options_.folder, test, last_answer(remark, test, own), engine_.info(), options_.seed);
      result.notes.push_back("wrote " + path);
    }
    if (options_.on_failure) options_.on_failure(result);
  }

  /// Whether the case hangs for the engine's whole timeout, which `description` then says.
  bool hangs(HeldCase& test, std::string& description) const try {
    const Judgement judgement = judge(engine_, test, {});
    const auto hang = std::ranges::find(judgement.remarks, "hang", &Remark::kind);
    if (hang == judgement.remarks.end()) return false;
    description = text("fails on ", label_of(engine_.info()), ": ", hang->message);
    test.note = "The case " + description;
    return true;
  } catch (const Interrupted&) {
    return false;
  }

  /// What the engine gives, for the report.
  Answer last_answer(const Remark& remark, const HeldCase& test, const Evaluation& own) const try {
    const bool has_values = remark.weight != Weight::wrong || remark.kind.starts_with("wrong");
    return has_values ? ask(engine_, test, own, final_results(test.steps)) : Answer();
  } catch (const Interrupted&) {
    return {};
  }

  FuzzReport report() {
    FuzzReport report;
    std::vector<std::string> names;
    for (const OpRow* row : rows_) names.emplace_back(row->name);
    names.emplace_back("program");
    for (const std::string& name : names) {
      bool has_failed = false;
      for (const auto& [unused, kind] : kinds_) {
        if (kind.op != name) continue;
        CaseResult& result = report.cases.emplace_back(kind.result);
        std::string dtypes;
        for (const DType dtype : kind.dtypes) append_item(dtypes, name_of(dtype));
        result.notes.push_back(
            text("seen ", kind.count, kind.count == 1 ? " time" : " times", dtypes.empty() ? "" : ", in ", dtypes));
        has_failed = has_failed || result.failed() || result.mark == CaseMark::known_failure;
      }
      const OpRecord& op = ops_[name];
      CaseResult result{.file = engine_.info().name, .name = name, .notes = {op.notes.begin(), op.notes.end()}};
      if (op.steps == 0) result.skip_reason = op.refusal.empty() ? "no call of it was drawn" : op.refusal;
      if (!has_failed && name != "program") report.cases.push_back(result);
      for (const std::string& known : options_.known_failures) {
        if (op.steps < least_calls_to_mend || !known.starts_with(name + ": ") || known.find('*') != std::string::npos ||
            kinds_.contains(known))
          continue;
        report.cases.push_back(
            {.file = result.file,
             .name = known,
             .mark = CaseMark::now_passes,
             .notes = {text("it is on the list of known failures, and did not come up in ", op.steps, " calls")}});
      }
    }
    counts_.seconds = clock_.seconds();
    report.counts = counts_;
    return report;
  }

  Engine& engine_;
  const FuzzOptions& options_;
  JudgeOptions judging_;
  KnownFailures known_;
  std::vector<const OpRow*> rows_;
  ProgramOptions drawing_;
  Draw retries_{0};
  Stopwatch clock_;
  FuzzCounts counts_;
  std::map<std::string, OpRecord> ops_;
  std::map<std::string, KindRecord> kinds_;
};

}  // namespace
}  // namespace detail

FuzzReport fuzz(Engine& engine, const FuzzOptions& options) {
  using namespace detail;
  const DefaultDevice host{Device()};
  const GradMode recording(true);
  const Autocast as_written(DType::float32);
  const ScopedValue<bool> nans_allowed(checks_nans, false);
  Fuzzer fuzzer(engine, options);
  if (!options.folder.empty()) {
    // A folder that cannot be written should not cost the whole search.
    std::error_code error;
    std::filesystem::create_directories(to_path(options.folder), error);
    if (error) fail<IoError>("fuzz: cannot make the folder '", options.folder, "': ", error.message());
    const AtomicFile never_committed("fuzz", (to_path(options.folder) / "finding.json").string());
  }
  return std::move(fuzzer).run();
}

}  // namespace subgrad
