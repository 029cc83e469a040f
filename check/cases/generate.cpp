#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/check/cases/generate.hpp>
#include <subgrad/check/cases/grid.hpp>
#include <subgrad/check/cases/write_case.hpp>
#include <subgrad/core/base/version.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/index/sort.hpp>
#include <subgrad/ops/random/random.hpp>
#include <subgrad/ops/shape/copies.hpp>

#include <cmath>
#include <new>

namespace subgrad::detail {
namespace {

/// One point of a grid.
struct Combination {
  const Grid& grid;
  const CallShapes& shapes;
  const CallDTypes& dtypes;
  const GridValues& values;
  Attrs attrs;
};

/// Counts through the lists as through the digits of a number, the attributes fastest.
Combination combination_at(const Grid& grid, size_t index) {
  const auto digit = [&](size_t base) { return std::exchange(index, index / base) % base; };
  std::vector<size_t> chosen(grid.attrs.size());
  for (size_t i = chosen.size(); i-- > 0;) chosen[i] = digit(grid.attrs[i].values.size());
  Attrs attrs;
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (const std::optional<AttrValue>& value = grid.attrs[i].values[chosen[i]]) attrs.set(grid.attrs[i].name, *value);
  }
  const GridValues& values = grid.values[digit(grid.values.size())];
  const CallDTypes& dtypes = grid.dtypes[digit(grid.dtypes.size())];
  return {grid, grid.shapes[index], dtypes, values, attrs};
}

std::string case_name(const Combination& point) {
  std::string name = point.grid.row->name;
  for (size_t i = 0; i < point.dtypes.size() && !point.shapes.empty(); ++i) name += text(' ', point.dtypes[i]);
  for (const std::optional<Shape>& shape : point.shapes) name += shape ? text(' ', *shape) : " none";
  for (const Attrs::Entry& attr : point.attrs) name += text(' ', attr.name, '=', to_string(attr.value));
  return point.values.name.empty() ? name : text(name, ' ', point.values.name);
}

/// FNV-1a of the name, so that a case keeps its values when the grid grows around it.
uint64_t seed_for(int64_t seed, const std::string& name) {
  uint64_t hash = 14695981039346656037U;
  for (const unsigned char byte : text(seed, ' ', name)) hash = (hash ^ byte) * 1099511628211U;
  return hash;
}

Tensor in_range(const Tensor& x, Scalar low, Scalar high, Draw& draw) {
  if (is_floating(x.dtype())) {
    std::vector<double> values(x.numel());
    for (double& value : values) value = std::lerp(low.as<double>(), high.as<double>(), draw.unit());
    return cast(tensor(values, x.shape()), x.dtype());
  }
  // The count wraps to 0 for the whole of int64.
  const auto first = static_cast<uint64_t>(low.as<int64_t>());
  const uint64_t count = static_cast<uint64_t>(high.as<int64_t>()) - first + 1;
  std::vector<int64_t> values(x.numel());
  for (int64_t& value : values) value = static_cast<int64_t>(first + (count == 0 ? draw.bits() : draw.bits() % count));
  return cast(tensor(values, x.shape()), x.dtype());
}

std::vector<Tensor> inputs_for(const Combination& point, Draw& draw) {
  const OpRow& row = *point.grid.row;
  const GridValues& values = point.values;
  PartialCall call{row, {}, point.attrs};
  for (const MaybeShape& shape : point.shapes) {
    const DType dtype = point.dtypes[point.dtypes.size() > 1 ? call.inputs.size() : 0];
    call.inputs.push_back(shape ? std::optional(TensorType{dtype, shape}) : std::nullopt);
  }
  std::vector<Tensor> inputs = draw_inputs(call, values.ties);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor& x = inputs[i];
    if (!x.defined()) continue;
    if (point.dtypes.size() > 1) x = cast(x, point.dtypes[i]);
    if (!is_operand(row, i, x.dtype())) continue;
    if (values.hard) x = draw.hardened(x, *values.hard, true);
    if (values.range) x = in_range(x, values.range->first, values.range->second, draw);
    if (row.input(i).domain == Domain::sorted && x.rank() > 0) x = sort(x).values;
  }
  return inputs;
}

HeldCase call_for(const Combination& point, Draw draw) {
  const OpRow& row = *point.grid.row;
  HeldCase test{.tolerance = point.grid.tolerance};
  Step& step = test.steps.emplace_back(Step{row.name, {}, {}, point.attrs});
  const std::vector<Tensor> inputs = inputs_for(point, draw);
  for (size_t i = 0; i < inputs.size(); ++i) {
    step.inputs.push_back(inputs[i].defined() ? input_name(row, i) : "");
    if (inputs[i].defined()) test.inputs[step.inputs.back()] = inputs[i];
  }
  // An op with no fixed count of results gives one for each of its `sizes`, or else for each input.
  const size_t open_count = point.attrs.has("sizes") ? point.attrs.integers("sizes").size() : inputs.size();
  const size_t count = row.outputs > 0 ? static_cast<size_t>(row.outputs) : open_count;
  for (size_t i = 0; i < std::max<size_t>(count, 1); ++i)
    step.outputs.push_back(count > 1 ? text("result", i) : "result");
  return test;
}

/// One that the op refuses expects that kind of error, and has the message as its note.
HeldCase case_for(const Combination& point, int64_t seed) {
  const std::string name = case_name(point);
  PrivateStream stream({.seed = seed_for(seed, name)});
  HeldCase test = call_for(point, Draw(seed_for(seed, name)));
  test.name = name;
  for (const auto& [input, x] : test.inputs) {
    if (point.grid.gradients && is_floating(x.dtype())) test.expected_grads[input] = {};
  }
  Evaluation run = evaluate_in_budget(test);
  // That run seeded the first result with ones, which would hide a gradient that goes to the wrong place.
  for (const std::string& output : test.steps[0].outputs) {
    const Tensor y = run.values.contains(output) ? run.values.at(output) : Tensor();
    if (!y.defined() || !y.requires_grad()) continue;
    test.grad_outputs[output] = draw_values(y.shape(), y.dtype(), Domain::nonzero, point.values.ties);
  }
  if (test.grad_outputs.empty()) test.expected_grads.clear();
  run = evaluate_in_budget(test);
  if (!run.error.empty() && run.error_kind.empty()) throw Error(text("case ", json_string(name), ": ", run.error));
  expect(test, run);
  test.note = run.error;
  return test;
}

GridFile read_grid_file(const std::string& path, const GenerateOptions& options) {
  const std::string content = read_up_to(path, options.limits.file_bytes);
  try {
    GridFile file = read_grids(JsonDocument(content, file_limit(options.limits)).root(), options.limits);
    double count = 0;
    double bytes = 0;
    for (const Grid& grid : file.grids) {
      count += grid.combinations();
      bytes += grid.input_bytes();
    }
    if (count > static_cast<double>(options.max_cases)) {
      throw IoError(text("there are ", element_text(count, DType::float64), " combinations, above the limit of ",
                         options.max_cases, "; split the grid, or raise --max-cases"));
    }
    if (bytes > static_cast<double>(options.limits.case_bytes)) {
      throw IoError(text("the inputs of all the cases are above ", run_limits(options.limits).bytes));
    }
    return file;
  } catch (const IoError& error) {
    throw IoError(text(path, ": ", error.what()));
  } catch (const std::bad_alloc&) {
    throw IoError(text(path, ": out of memory while reading ", content.size(), " bytes of JSON"));
  }
}

}  // namespace

GenerateReport generate_file(const std::string& input, const std::string& output, const GenerateOptions& options) {
  const GridFile file = read_grid_file(input, options);
  require_spared(input, output);
  GenerateReport report;
  std::vector<HeldCase> cases;
  const Budget budget(run_limits(options.limits));
  Tally written{budget.limits().bytes};
  for (const Grid& grid : file.grids) {
    for (size_t index = 0; index < static_cast<size_t>(grid.combinations()); ++index) {
      const HeldCase& test = cases.emplace_back(case_for(combination_at(grid, index), file.seed));
      count_written(test, written);
      if (!test.error.empty() && report.errors++ == 0)
        report.first_error = text(json_string(test.name), ": ", test.note);
    }
  }
  write_cases("generate", output, cases,
              text("Generated with seed ", file.seed, ". subgrad ", version(),
                   " computed the expected values and gradients, so they are no independent check of subgrad."));
  report.cases = cases.size();
  return report;
}

}  // namespace subgrad::detail
