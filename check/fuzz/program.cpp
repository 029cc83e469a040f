#include <subgrad/autograd/grad.hpp>
#include <subgrad/check/cases/case.hpp>
#include <subgrad/check/fuzz/recipes.hpp>
#include <subgrad/check/judge/op_traits.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

constexpr int64_t most_elements = 500'000;
/// Every float dtype holds the whole numbers up to here. Past it, a result says more of its conditioning than of its
/// op.
constexpr double most_magnitude = 256;

/// Views, and the ops that have the most paths, get more than their share.
const OpRow& draw_op(Draw& draw, const std::vector<const OpRow*>& ops) {
  constexpr std::array views{"permute", "transpose", "slice", "flip", "broadcast_to", "reshape"};
  constexpr std::array tuned{"sum",     "mean",    "reduce_min", "reduce_max", "argmax", "cumsum", "cummax",
                             "minimum", "maximum", "mul",        "add",        "matmul", "prod"};
  const int64_t kind = draw.between(0, 9);
  const OpRow* favoured = kind >= 5 ? nullptr : find_op(kind < 2 ? draw.one_of(views) : draw.one_of(tuned));
  return std::ranges::count(ops, favoured) > 0 ? *favoured : *draw.one_of(ops);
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

/// Over half have an axis of more than one vector, and few are empty or large, which are alike or slow. An op that adds
/// up terms gets more long axes.
Shape draw_hard_shape(Draw& draw, const OpRow& row) {
  const Recipe& recipe = recipe_of(row);
  const bool adds_along_axes = rounding_of(row) == Rounding::blended && row.inputs.size() == 1;
  const int64_t kind = adds_along_axes && draw.between(0, 4) == 0 ? 90 : draw.between(0, 99);
  const int64_t rank = std::clamp<int64_t>(draw.one_of(std::array{kind < 40 ? 0 : 1, 1, 1, 2, 2, 2, 3, 3, 4, 5}),
                                           recipe.least_rank, recipe.most_rank);
  Shape shape;
  while (std::ssize(shape) < rank) shape.push_back(draw.one_of(std::array{1, 1, 2, 2, 3, 3, 4, 5, rank < 4 ? 8 : 2}));
  if (rank == 0 || (kind >= 5 && kind < 40)) return shape;
  if (kind >= 40 && draw.between(0, 3) == 0) shape[draw.between(0, rank - 1)] = draw.between(6, rank < 4 ? 40 : 12);
  int64_t& chosen = shape[draw.coin() ? rank - 1 : draw.between(0, rank - 1)];
  chosen = 1;
  const int64_t room = std::max<int64_t>((kind < 99 ? 10'000 : 140'000) / numel(shape), 9);
  const int64_t block = int64_t{1} << (kind < 85 ? draw.between(3, 7) : draw.between(8, kind < 99 ? 12 : 16));
  const int64_t length = draw.coin() ? block + draw.between(-1, 1) : draw.between(block / 2 + 1, 2 * block);
  chosen = kind < 5 ? 0 : std::min(length, room);
  return shape;
}

bool has_integer_form(const OpRow& row) {
  return row.dtypes != DTypes::floats && (row.result.dtype != infer::floating || std::string_view(row.name) == "mean");
}

Tensor draw_upstream(Draw& draw, const Tensor& result) {
  if (!is_floating(result.dtype())) return {};
  const int64_t kind = draw.between(0, 15);
  // What the rule of a sum hands on.
  if (kind < 2) {
    const Tensor one = draw.tensor({}, result.dtype(), Fill::noise);
    return view_of(one, layout_of(one).broadcast(result.shape()));
  }
  return draw.strided(result.shape(), result.dtype(), kind == 2 ? Fill::specials : kind < 9 ? Fill::ties : Fill::noise);
}

/// Integers of any size may meet each other, but not floats.
bool is_well_scaled(const Tensors& inputs, const Tensors& results, bool is_hard) {
  const auto oversized = [](const Tensor& x) { return x.defined() && x.numel() > most_elements; };
  if (std::ranges::any_of(inputs, oversized) || std::ranges::any_of(results, oversized)) return false;
  if (is_hard || (std::ranges::none_of(inputs, is_float_tensor) && std::ranges::none_of(results, is_float_tensor)))
    return true;
  return std::ranges::all_of(inputs, [](const Tensor& x) { return magnitude(x) <= most_magnitude; });
}

class Author {
 public:
  Author(Program& program, uint64_t seed, const ProgramOptions& options)
      : program_(program), options_(options), draw_(seed) {
    if (options.is_hard && draw_.coin()) options_.theme = draw_hard_kind(draw_);
    const OpRow& first = *options.ops[seed % options.ops.size()];
    DType dtype = draw_dtype();
    // An op that turns integers into floats does the same with them as with floats.
    for (int tries = 0; tries < 2 && options.is_hard && !is_floating(dtype) && !has_integer_form(first); ++tries)
      dtype = draw_dtype();
    // Arithmetic on integers is a kernel of its own, with traps of its own.
    const bool is_arithmetic =
        first.inputs.size() == 2 && rounding_of(first) == Rounding::pointwise && has_integer_form(first);
    if (options.is_hard && is_arithmetic && is_floating(dtype)) dtype = draw_dtype();
    for (int tries = 0; tries < 8 && !allows(first, dtype); ++tries) dtype = draw_dtype();
    const bool takes_only_integers = !contains(first.dtypes, DType::float32);
    for (int tries = 0; tries < 64 && takes_only_integers && !(contains(first.dtypes, dtype) && allows(first, dtype));
         ++tries)
      dtype = draw_.one_of(options_.dtypes);
    const Shape shape = options.is_hard ? draw_hard_shape(draw_, first) : draw_shape(draw_, recipe_of(first));
    const Tensor start = draw_values(draw_, shape, dtype, options_);
    name_of_value(start);
    try_step(first, start);
    const auto length = static_cast<size_t>(options.is_one_step ? 0 : draw_.between(3, options.is_hard ? 5 : 8));
    for (int tries = 0; tries < 30 && program_.calls.size() < length; ++tries) {
      const int64_t pick = draw_.between(0, 3);
      const Tensor x = pick == 0 ? start : pick == 1 ? draw_.one_of(values_) : values_.back();
      try_step(draw_op(draw_, options.ops), x);
    }
  }

 private:
  bool allows(const OpRow& row, DType dtype) const { return !options_.allows || options_.allows(row, dtype); }

  DType draw_dtype() {
    constexpr std::array usual{DType::float32, DType::float32, DType::float64};
    if (draw_.between(0, 2) == 0) return draw_.one_of(options_.dtypes);
    using enum DType;
    constexpr std::array common{float32, float32, float32, float32, float64, float16, bfloat16, int32, int64};
    const DType dtype = options_.is_hard ? draw_.one_of(common) : draw_.one_of(usual);
    return std::ranges::count(options_.dtypes, dtype) > 0 ? dtype : draw_.one_of(options_.dtypes);
  }

  /// A tensor that is not yet a value becomes an input.
  std::string name_of_value(const Tensor& x) {
    if (!x.defined()) return "";
    for (size_t i = 0; i < values_.size(); ++i) {
      if (&body_of(values_[i]) == &body_of(x)) return text("v", i);
    }
    return program_.inputs.emplace(add_value(x), x).first->first;
  }

  std::string add_value(const Tensor& x) {
    values_.push_back(x);
    return text("v", values_.size() - 1);
  }

  void try_step(const OpRow& row, const Tensor& x) {
    const Recipe& recipe = recipe_of(row);
    if (x.rank() < recipe.least_rank || x.rank() > recipe.most_rank || !allows(row, x.dtype())) return;
    Draft draft{draw_, x, values_, options_};
    draw_call(row, draft);
    StepCall call{{row.name, {}, {}, draft.attrs}, draft.inputs};
    Tensors results;
    try {
      results = run_op(row, call.inputs, draft.attrs);
    } catch (const Error& error) {
      program_.refused.emplace_back(call, error_kind(error));
      return;
    }
    if (!is_well_scaled(call.inputs, results, options_.is_hard)) return;
    for (const Tensor& input : call.inputs) call.step.inputs.push_back(name_of_value(input));
    for (const Tensor& result : results) {
      // An op may return its input itself, and values are told apart by their handles.
      call.step.outputs.push_back(add_value(alias_of(result)));
      call.upstream.push_back(draw_upstream(draw_, result));
    }
    program_.calls.push_back(call);
  }

  Program& program_;
  ProgramOptions options_;
  Draw draw_;
  Tensors values_;
};

}  // namespace

const std::vector<const OpRow*>& fuzzable_ops() {
  static const std::vector<const OpRow*> rows = [] {
    std::vector<const OpRow*> all;
    for (const OpFamily& family : op_families()) {
      for (const OpRow& row : family.rows) {
        if (!row.random) all.push_back(&row);
      }
    }
    return all;
  }();
  return rows;
}

Program::Program(uint64_t seed, const ProgramOptions& options) { const Author author(*this, seed, options); }

Values Program::run() const {
  Values values;
  for (const auto& [name, x] : inputs) values[name] = is_floating(x.dtype()) ? variable(x) : x;
  for (const StepCall& call : calls) run_step(call.step, values);
  return values;
}

HeldCase Program::as_case() const {
  HeldCase test;
  const Values values = run();
  for (const StepCall& call : calls) {
    test.steps.push_back(call.step);
    for (const std::string& name : call.step.inputs) {
      if (inputs.contains(name)) test.inputs[name] = inputs.at(name);
    }
    for (size_t i = 0; i < call.upstream.size(); ++i) {
      if (values.at(call.step.outputs[i]).requires_grad()) test.grad_outputs[call.step.outputs[i]] = call.upstream[i];
    }
  }
  for (const auto& [name, x] : test.inputs) {
    if (is_floating(x.dtype()) && !test.grad_outputs.empty()) test.expected_grads[name] = {};
  }
  return test;
}

}  // namespace subgrad::detail
