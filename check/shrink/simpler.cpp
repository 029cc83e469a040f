#include <subgrad/check/shrink/simpler.hpp>
#include <subgrad/core/base/digits.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/ops.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail {
namespace {

using Attempt = FunctionRef<bool(HeldCase)>;
using TensorMember = TensorsByName HeldCase::*;

/// A tensor is cut into at most this many runs of elements, each of which gets one try for each plain value.
constexpr int64_t most_runs = 16;

void drop_optional_inputs(const HeldCase& test, Attempt attempt) {
  for (size_t i = test.steps[0].inputs.size(); i-- > 0;) {
    const Step& step = test.steps[0];
    if (step.inputs[i].empty() || step_op(step.op).input(i).count != InputSpec::Count::optional) continue;
    HeldCase simpler = test;
    const std::string name = std::exchange(simpler.steps[0].inputs[i], "");
    if (std::ranges::count(names_read_by(simpler.steps[0]), name) > 0) continue;
    simpler.inputs.erase(name);
    simpler.expected_grads.erase(name);
    attempt(std::move(simpler));
  }
}

/// The attributes of a step whose input of that `rank` has lost `axis`.
void renumber_axes(Attrs& attrs, int64_t axis, int64_t rank) {
  for (const char* name : {"axis", "axes", "axis0", "axis1"}) {
    if (!attrs.has(name)) continue;
    Ints kept;
    for (const int64_t each : attrs.integers(name)) {
      const int64_t place = each < 0 ? each + rank : each;
      if (place != axis) kept.push_back(each < 0 ? each + (place < axis ? 1 : 0) : each - (place > axis ? 1 : 0));
    }
    if (name == std::string_view("axes")) attrs.set(name, kept);
    if (name != std::string_view("axes") && !kept.empty()) attrs.set(name, kept[0]);
  }
}

/// Removes an axis of size 1 from every input that has it, counting from the last as broadcasting does.
bool drop_axis(const HeldCase& test, int64_t from_end, Attempt attempt) {
  HeldCase simpler = test;
  int64_t rank = 0;
  for (auto& [name, x] : simpler.inputs) {
    rank = std::max(rank, x.rank());
    if (x.rank() < from_end) continue;
    if (x.size(-from_end) != 1) return false;
    x = squeeze(x, -from_end);
  }
  if (rank < from_end) return false;
  renumber_axes(simpler.steps[0].attrs, rank - from_end, rank);
  const Evaluation run = evaluate_in_budget({.inputs = simpler.inputs, .steps = simpler.steps});
  if (!run.error.empty()) return false;
  for (auto& [name, seed] : simpler.grad_outputs) {
    if (seed.numel() != run.values.at(name).numel()) return false;
    seed = reshape(seed, run.values.at(name).shape());
  }
  return attempt(std::move(simpler));
}

void to_float32(const HeldCase& test, Attempt attempt) {
  const auto is_other = [](const auto& entry) { return entry.second.dtype() != DType::float32; };
  for (const bool only_floats : {false, true}) {
    HeldCase simpler = test;
    bool changed = false;
    for (auto& entry : simpler.inputs) {
      if (!is_other(entry) || (only_floats && !is_floating(entry.second.dtype()))) continue;
      entry.second = dense(entry.second, DType::float32);
      changed = true;
    }
    if (changed) attempt(std::move(simpler));
  }
}

double with_digits(double value, int digits) {
  return number_in<double>(digits_of(value, std::chars_format::scientific, digits - 1)).value_or(value);
}

/// From the plainest: 0, 1, then numbers of one and of three decimal digits.
constexpr int plain_kinds = 4;

/// `x` with each element of that run made as plain as `kind`, unless it is so already; undefined if none changes.
Tensor plainer(const Tensor& x, int64_t begin, int64_t end, int kind) {
  const std::vector<double> values = x.to_vector<double>();
  std::vector<double> rounded = values;
  std::vector<bool> is_changed(values.size());
  for (int64_t i = begin; i < end; ++i) {
    rounded[i] = kind < 2 ? kind : with_digits(values[i], kind == 2 ? 1 : 3);
    is_changed[i] = kind == 0 ? values[i] != 0 || std::signbit(values[i])
                              : values[i] != 0 && (kind < 2 || std::isfinite(values[i]));
  }
  Tensor result = where(tensor(is_changed, x.shape()), dense(tensor(rounded, x.shape()), x.dtype()), x);
  return compare(result, x, {.exact = true}).matches() ? Tensor() : result;
}

void simplify_values(const HeldCase& test, TensorMember member, const std::string& name, Attempt attempt) {
  const int64_t count = (test.*member).at(name).numel();
  for (int64_t wanted = 1; wanted <= most_runs && wanted < 2 * count; wanted *= 2) {
    const int64_t runs = std::min(wanted, count);
    for (int64_t run = 0; run < runs; ++run) {
      // An upstream gradient of zeros shows least, so it is not the plainest.
      for (int kind = member == &HeldCase::inputs ? 0 : 1; kind < plain_kinds; ++kind) {
        const Tensor x = plainer((test.*member).at(name), count * run / runs, count * (run + 1) / runs, kind);
        if (!x.defined() || (kind >= 2 && !is_floating(x.dtype()))) continue;
        HeldCase simpler = test;
        (simpler.*member)[name] = x;
        if (attempt(std::move(simpler))) break;
      }
    }
  }
}

}  // namespace

void simplify_attrs(const HeldCase& test, Attempt attempt) {
  for (size_t i = 0; i < test.steps.size(); ++i) {
    for (const Attrs::Entry& entry : Attrs(test.steps[i].attrs)) {
      HeldCase simpler = test;
      Attrs& attrs = simpler.steps[i].attrs = {};
      for (const auto& [name, value] : test.steps[i].attrs) {
        if (name != entry.name) attrs.set(name, value);
      }
      const auto* count = std::get_if<int64_t>(&entry.value);
      if (attempt(simpler) || count == nullptr || entry.name.starts_with("axis")) continue;
      for (int64_t smaller = 1; smaller < std::min<int64_t>(*count, 1 << 20); smaller *= 2) {
        attrs.set(entry.name, smaller);
        if (attempt(simpler)) break;
      }
    }
  }
}

void simplify_tensors(const HeldCase& test, Attempt attempt) {
  if (test.steps.size() == 1) {
    drop_optional_inputs(test, attempt);
    for (int64_t from_end = max_rank; from_end > 0; --from_end) drop_axis(test, from_end, attempt);
  }
  to_float32(test, attempt);
  for (const TensorMember member : {&HeldCase::grad_outputs, &HeldCase::inputs}) {
    for (const auto& [name, unused] : TensorsByName(test.*member)) simplify_values(test, member, name, attempt);
  }
}

}  // namespace subgrad::detail
