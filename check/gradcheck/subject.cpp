#include <subgrad/autograd/grad.hpp>
#include <subgrad/check/gradcheck/subject.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/shape/copies.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace subgrad::detail::checker {
namespace {

void add_block(std::vector<Block>& blocks, size_t position, const Tensor& x) {
  const size_t begin = blocks.empty() ? 0 : blocks.back().range.end;
  blocks.push_back({position, x.shape(), {begin, begin + static_cast<size_t>(x.numel())}});
}

const Block& block_of(const std::vector<Block>& blocks, size_t element) {
  return *std::partition_point(blocks.begin(), blocks.end(), [&](const Block& b) { return b.range.end <= element; });
}

std::string element_name(const std::string& name, const Block& block, size_t element) {
  return block.shape.empty() ? name : text(name, " at ", block.index_of(element));
}

}  // namespace

Tensor random_like(const Tensor& x, Rng& rng) { return dense(tensor(rng.weights(x.numel()), x.shape()), x.dtype()); }

void append(Reals& values, const Tensor& x) {
  const Reals more = x.to_vector<double>();
  values.insert(values.end(), more.begin(), more.end());
}

bool is_float(const Tensor& x) { return x.defined() && is_floating(x.dtype()); }

bool is_narrow_float(const Tensor& x) { return is_float(x) && x.dtype() != DType::float64; }

Tensors fresh_arguments(const Problem& problem, bool widened) {
  Tensors arguments = problem.inputs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    Tensor& x = arguments[i];
    if (x.defined()) x = copy_of(x, widened && problem.varied[i] ? DType::float64 : x.dtype());
    if (problem.varied[i]) x = variable(x);
  }
  return arguments;
}

Function accepting_float64(const Problem& problem) {
  if (std::none_of(problem.inputs.begin(), problem.inputs.end(), is_narrow_float)) return problem.function;
  try {
    problem.function(fresh_arguments(problem, true));
    return problem.function;
  } catch (const DTypeError&) {
    return [function = problem.function, inputs = problem.inputs](Tensors arguments) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (is_float(inputs[i])) arguments[i] = cast(arguments[i], inputs[i].dtype());
      }
      return function(arguments);
    };
  }
}

Reals scales_of(const Reals& values, Scaling scaling) {
  Reals scales;
  for (const double value : values) scales.push_back(std::isfinite(value) ? std::abs(value) : 0);
  const double largest = scales.empty() ? 0 : scales[largest_at(scales)];
  const double least = scaling == Scaling::unit || largest == 0 ? 1 : std::min(1.0, largest);
  for (double& scale : scales) {
    if (scaling != Scaling::relative || scale == 0) scale = std::max(scale, least);
  }
  return scales;
}

std::string tensor_name(const char* kind, const std::vector<std::string>& names, size_t position) {
  return position < names.size() ? names[position] : text(kind, " ", position);
}

Tensors varied_among(const Tensors& tensors, const std::vector<bool>& varied) {
  Tensors chosen;
  for (size_t i = 0; i < varied.size(); ++i) {
    if (varied[i]) chosen.push_back(tensors[i]);
  }
  return chosen;
}

Reals Row::terms(RealSpan values) const {
  Reals products(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) products[i] = weights[i] * values[outputs[i]];
  return products;
}

double Row::of(RealSpan values) const {
  double total = 0;
  for (size_t i = 0; i < outputs.size(); ++i) total += weights[i] * values[outputs[i]];
  return total;
}

Row Row::part(Range range) const {
  return {{outputs.begin() + range.begin, outputs.begin() + range.end},
          {weights.begin() + range.begin, weights.begin() + range.end}};
}

Subject::Subject(Problem problem, Scaling scaling) : problem_(std::move(problem)), rng_(problem_.options.seed) {
  for (size_t i = 0; i < problem_.inputs.size(); ++i) {
    if (!problem_.varied[i]) continue;
    add_block(inputs_, i, problem_.inputs[i]);
    append(origin_, problem_.inputs[i]);
  }
  scales_ = scales_of(origin_, scaling);

  centre_.arguments = arguments_at(Reals(size()));
  centre_.results = problem_.function(centre_.arguments);
  for (size_t i = 0; i < centre_.results.size(); ++i) {
    if (is_float(centre_.results[i])) add_block(outputs_, i, centre_.results[i]);
  }
  centre_.values = raw_centre_ = flat_values(centre_.results);
  for (size_t i = 0; i < output_count(); ++i) {
    if (!std::isinf(raw_centre_[i])) continue;
    infinite_.push_back(i);
    centre_.values[i] = 0;
  }
  // A count, and not a clock, so that the verdict repeats. Larger tensors get fewer calls.
  budget_ = problem_.options.effort * std::max(4e3, 2e9 / static_cast<double>(size() + output_count() + 2000));
}

const Block& Subject::input_block(size_t element) const { return block_of(inputs_, element); }

const Block& Subject::output_block(size_t element) const { return block_of(outputs_, element); }

std::string Subject::input_name(size_t position) const {
  return tensor_name("input", problem_.options.input_names, position);
}

std::string Subject::input_element(size_t element) const {
  const Block& block = input_block(element);
  return element_name(input_name(block.position), block, element);
}

std::string Subject::output_element(size_t element) const {
  const Block& block = output_block(element);
  return element_name(tensor_name("output", problem_.options.output_names, block.position), block, element);
}

Tensors Subject::arguments_at(RealSpan offset) const {
  Reals values = origin_;
  for (size_t i = 0; i < size(); ++i) {
    if (offset[i] != 0) values[i] += scales_[i] * offset[i];  // -0 + 0 would be +0
  }
  return arguments_of(values);
}

Tensors Subject::arguments_of(RealSpan values) const {
  // All are copies, since the function may write to them.
  Tensors arguments = problem_.inputs;
  for (const Block& block : inputs_) arguments[block.position] = variable(tensor(block.range.of(values), block.shape));
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!problem_.varied[i] && arguments[i].defined()) arguments[i] = copy_of(arguments[i], arguments[i].dtype());
  }
  return arguments;
}

Reals Subject::flat_values(const Tensors& results) const {
  Reals values;
  for (const Block& block : outputs_) {
    if (results.size() != centre_.results.size() || !is_float(results[block.position]) ||
        results[block.position].shape() != block.shape) {
      throw Stop{{GradVerdict::jump, "the results have other shapes next to these inputs"}};
    }
    append(values, results[block.position]);
  }
  return values;
}

Evaluation Subject::evaluate(const Function& function, RealSpan offset) { return call(function, arguments_at(offset)); }

Evaluation Subject::call(const Function& function, Tensors arguments) {
  --budget_;
  Evaluation call{std::move(arguments), {}, {}};
  call.results = function(call.arguments);
  call.values = flat_values(call.results);
  for (const size_t i : infinite_) call.values[i] = call.values[i] == raw_centre_[i] ? 0 : raw_centre_[i];
  return call;
}

std::vector<Seed> Subject::seeds(const Evaluation& at, const Row& row) const {
  Reals upstream(output_count());
  for (size_t i = 0; i < row.outputs.size(); ++i) upstream[row.outputs[i]] = row.weights[i];
  std::vector<Seed> all;
  for (const Block& block : outputs_) {
    const Tensor& result = at.results[block.position];
    const RealSpan weights = block.range.of(upstream);
    if (norm(weights) != 0) all.push_back({result, dense(tensor(weights, block.shape), result.dtype())});
  }
  return all;
}

Reals Subject::gradient(const Evaluation& at, const Row& row) {
  --budget_;
  Tensors leaves;
  for (const Block& block : inputs_) leaves.push_back(at.arguments[block.position]);
  Reals flat;
  for (const Tensor& part : sweep_to(seeds(at, row), leaves, {problem_.create_graph, true})) append(flat, part);
  for (size_t i = 0; i < size(); ++i) flat[i] *= scales_[i];
  return flat;
}

double Subject::least_noise(const Evaluation& at, const Row& row) const {
  Reals terms = row.terms(at.values);
  for (size_t i = 0; i < terms.size(); ++i) {
    terms[i] *= epsilon_of(at.results[output_block(row.outputs[i]).position].dtype());
  }
  return norm(terms);
}

Row random_row(Subject& subject) {
  Row row{std::vector<size_t>(subject.output_count()), subject.rng().weights(subject.output_count())};
  std::iota(row.outputs.begin(), row.outputs.end(), 0);
  return row;
}

}  // namespace subgrad::detail::checker
