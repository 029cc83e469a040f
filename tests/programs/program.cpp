#include <subgrad/autograd/grad.hpp>
#include <subgrad/check/cases/case.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/graph/step_json.hpp>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "programs/recipes.hpp"

namespace subgrad::test {
namespace {

using detail::OpRow;

constexpr int64_t most_elements = 500'000;
/// Every float dtype holds the whole numbers up to here. Past it, a result says more of its conditioning than of its
/// op.
constexpr double most_magnitude = 256;

Tensor tracked(const Tensor& x) { return x.defined() && is_floating(x.dtype()) ? variable(x) : x; }

const std::vector<const OpRow*>& drawn_ops() {
  static const std::vector<const OpRow*> rows = [] {
    std::vector<const OpRow*> all;
    for (const detail::OpFamily& family : detail::op_families()) {
      for (const OpRow& row : family.rows) {
        if (find_recipe(row.name) != nullptr) all.push_back(&row);
      }
    }
    return all;
  }();
  return rows;
}

/// Views, and the ops that have the most paths, get more than their share.
const OpRow& draw_op(Draw& draw) {
  constexpr std::array views{"permute", "transpose", "slice", "flip", "broadcast_to", "reshape"};
  constexpr std::array tuned{"sum",     "mean",    "reduce_min", "reduce_max", "argmax", "cumsum", "cummax",
                             "minimum", "maximum", "mul",        "add",        "matmul", "prod"};
  const int64_t kind = draw.between(0, 9);
  if (kind >= 5) return *draw.one_of(drawn_ops());
  return *detail::find_op(kind < 2 ? draw.one_of(views) : draw.one_of(tuned));
}

/// Most shapes are tiny. One in five has an axis beside a vector or block size, and one in twenty is shared by threads.
Shape draw_shape(Draw& draw, const Recipe& recipe) {
  constexpr std::array<int64_t, 16> short_sizes{0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 7, 8, 9};
  const int64_t kind = draw.between(0, 19);
  const int64_t rank = std::clamp<int64_t>(draw.between(kind < 5 ? 1 : 0, 4), recipe.least_rank, recipe.most_rank);
  Shape shape;
  while (std::ssize(shape) < rank) shape.push_back(std::max<int64_t>(draw.one_of(short_sizes), kind == 0));
  if (kind >= 5) return shape;
  if (draw.coin()) shape[draw.between(0, rank - 1)] = draw.between(10, kind == 0 && rank < 3 ? 600 : 40);
  int64_t& longest = shape[draw.between(0, rank - 1)];
  longest = 1;
  const int64_t others = std::max<int64_t>(numel(shape), 1);
  longest = kind == 0 ? draw.between(66'000, 140'000) / others + 1 : draw.one_of(edge_lengths(8192 / others));
  return shape;
}

Tensor draw_upstream(Draw& draw, const Tensor& result) {
  if (!is_floating(result.dtype())) return {};
  const int64_t kind = draw.between(0, 15);
  // What the rule of a sum hands on.
  if (kind < 2) {
    const Tensor one = draw.tensor({}, result.dtype(), Fill::noise);
    return detail::view_of(one, detail::layout_of(one).broadcast(result.shape()));
  }
  return draw.strided(result.shape(), result.dtype(), kind == 2 ? Fill::specials : kind < 9 ? Fill::ties : Fill::noise);
}

/// Integers of any size may meet each other, but not floats.
bool is_well_scaled(const Tensors& inputs, const Tensors& results) {
  const auto floating = [](const Tensor& x) { return x.defined() && is_floating(x.dtype()); };
  const auto oversized = [](const Tensor& x) { return x.defined() && x.numel() > most_elements; };
  if (std::ranges::any_of(inputs, oversized) || std::ranges::any_of(results, oversized)) return false;
  if (std::ranges::none_of(inputs, floating) && std::ranges::none_of(results, floating)) return true;
  return std::ranges::all_of(inputs, [](const Tensor& x) { return magnitude(x) <= most_magnitude; });
}

class Author {
 public:
  Author(Program& program, uint64_t seed) : program_(program), draw_(seed) {
    // The first ops take turns, so that few programs cover the table.
    const OpRow& first = *drawn_ops()[seed % drawn_ops().size()];
    constexpr std::array usual{DType::float32, DType::float32, DType::float64};
    const DType dtype = draw_.between(0, 2) > 0 ? draw_.one_of(usual) : draw_.one_of(all_dtypes);
    const Shape shape = draw_shape(draw_, *find_recipe(first.name));
    const Tensor start = draw_values(draw_, shape, dtype);
    name_of_value(start);
    try_step(first, start);
    const auto length = static_cast<size_t>(draw_.between(3, 8));
    for (int tries = 0; tries < 30 && program_.calls.size() < length; ++tries) {
      const int64_t pick = draw_.between(0, 3);
      const Tensor x = pick == 0 ? start : pick == 1 ? draw_.one_of(values_) : values_.back();
      try_step(draw_op(draw_), x);
    }
  }

 private:
  /// A tensor that is not yet a value becomes an input.
  std::string name_of_value(const Tensor& x) {
    if (!x.defined()) return "";
    for (size_t i = 0; i < values_.size(); ++i) {
      if (&detail::body_of(values_[i]) == &detail::body_of(x)) return "v" + std::to_string(i);
    }
    return program_.inputs.emplace(add_value(x), x).first->first;
  }

  std::string add_value(const Tensor& x) {
    values_.push_back(x);
    return "v" + std::to_string(values_.size() - 1);
  }

  void try_step(const OpRow& row, const Tensor& x) {
    const Recipe& recipe = *find_recipe(row.name);
    if (x.rank() < recipe.least_rank || x.rank() > recipe.most_rank) return;
    Draft draft{draw_, x, values_};
    draw_call(row, draft);
    StepCall call{{row.name, {}, {}, draft.attrs}, draft.inputs};
    Tensors results;
    try {
      results = detail::run_op(row, call.inputs, draft.attrs);
    } catch (const Error& error) {
      program_.refused.emplace_back(call, detail::error_kind(error));
      return;
    }
    if (!is_well_scaled(call.inputs, results)) return;
    for (const Tensor& input : call.inputs) call.step.inputs.push_back(name_of_value(input));
    for (const Tensor& result : results) {
      // An op may return its input itself, and values are told apart by their handles.
      call.step.outputs.push_back(add_value(detail::alias_of(result)));
      call.upstream.push_back(draw_upstream(draw_, result));
    }
    program_.calls.push_back(call);
  }

  Program& program_;
  Draw draw_;
  Tensors values_;
};

}  // namespace

Outcome run(const StepCall& call, bool create_graph) {
  Tensors arguments;
  Tensors variables;
  for (const Tensor& x : call.inputs) {
    arguments.push_back(tracked(x));
    if (x.defined() && is_floating(x.dtype())) variables.push_back(arguments.back());
  }
  Outcome outcome{detail::run_op(*detail::find_op(call.step.op), arguments, call.step.attrs),
                  Tensors(arguments.size())};
  std::vector<detail::Seed> seeds;
  for (size_t i = 0; i < outcome.results.size(); ++i) {
    if (outcome.results[i].requires_grad()) seeds.push_back({outcome.results[i], call.upstream[i]});
  }
  if (seeds.empty()) return outcome;
  const Tensors gradients = detail::sweep_to(seeds, variables, {.create_graph = create_graph});
  for (size_t i = 0, next = 0; i < arguments.size(); ++i) {
    if (arguments[i].defined() && is_floating(arguments[i].dtype())) outcome.gradients[i] = gradients[next++];
  }
  return outcome;
}

Program::Program(uint64_t seed) { const Author author(*this, seed); }

detail::Values Program::run() const {
  detail::Values values;
  for (const auto& [name, x] : inputs) values[name] = tracked(x);
  for (const StepCall& call : calls) detail::run_step(call.step, values);
  return values;
}

std::ostream& operator<<(std::ostream& out, const StepCall& call) {
  out << detail::step_to_json(call.step);
  const auto print = [&](const char* role, const Tensors& tensors) {
    for (const Tensor& x : tensors) {
      if (x.defined())
        out << '\n' << role << ' ' << x.dtype() << x.shape() << " with strides " << x.strides() << '\n' << x;
    }
  };
  print("input", call.inputs);
  print("upstream", call.upstream);
  return out;
}

double magnitude(const Tensor& x) {
  if (!x.defined()) return 0;
  const std::vector<double> values = x.to_vector<double>();
  double largest = 0;
  for (const double *value = values.data(), *end = value + values.size(); value != end; ++value) {
    const double size = *value < 0 ? -*value : *value;
    if (size > largest && size < inf) largest = size;
  }
  return largest;
}

std::vector<uint64_t> program_seeds(uint64_t default_count) {
  uint64_t first = 0;
  uint64_t count = default_count;
  if (const char* setting = std::getenv("SUBGRAD_PROGRAMS")) {
    const std::string range = setting;
    const size_t dash = range.find('-');
    first = dash == std::string::npos ? 0 : std::stoull(range);
    count = dash == std::string::npos ? std::stoull(range) : std::stoull(range.substr(dash + 1)) + 1 - first;
  }
  std::vector<uint64_t> seeds(count);
  std::iota(seeds.begin(), seeds.end(), first);
  return seeds;
}

}  // namespace subgrad::test
