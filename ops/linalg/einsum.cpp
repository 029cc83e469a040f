// An equation becomes diagonals, sums, and matrix products of two operands at a time.

#include <subgrad/core/base/budget.hpp>
#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/linalg/equation.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <algorithm>
#include <array>
#include <cmath>

namespace subgrad {

using namespace detail;

namespace {

/// Those of `letters` that are, or are not, among `others`.
Letters among(Letters letters, const Letters& others, bool is_among = true) {
  std::erase_if(letters, [&](char letter) { return has(others, letter) != is_among; });
  return letters;
}
Letters except(const Letters& letters, const Letters& others) { return among(letters, others, false); }

/// The letters that the output, or a term other than these two, has.
Letters needed_beside(const std::vector<Letters>& terms, size_t first, size_t second, const Equation& equation) {
  Letters needed = equation.output;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (i != first && i != second) needed += terms[i];
  }
  return needed;
}

/// The two terms to multiply next, and the multiplications that follow from that choice.
struct Choice {
  size_t first = 0;
  size_t second = 1;
  double cost = HUGE_VAL;
};

/// It tries every order of up to five terms. Of more, it takes the pair that frees the most memory.
Choice best_pair(const std::vector<Letters>& terms, const Equation& equation) {
  std::array<int64_t, 128> uses{};
  for (const char letter : equation.output) ++uses[static_cast<size_t>(letter)];
  for (const Letters& term : terms) {
    for (const char letter : term) ++uses[static_cast<size_t>(letter)];
  }
  Choice best;
  for (size_t second = 1; second < terms.size(); ++second) {
    for (size_t first = 0; first < second; ++first) {
      const Letters both = terms[first] + except(terms[second], terms[first]);
      Letters result = both;
      std::erase_if(result, [&](char letter) {
        return uses[static_cast<size_t>(letter)] == int{has(terms[first], letter)} + int{has(terms[second], letter)};
      });
      double cost = equation.count_of(both);
      if (terms.size() > 5) {
        cost = equation.count_of(result) - equation.count_of(terms[first]) - equation.count_of(terms[second]);
      } else if (terms.size() > 2 && cost < best.cost) {
        std::vector<Letters> rest = terms;
        rest[first] = result;
        rest.erase(rest.begin() + static_cast<int64_t>(second));
        cost += best_pair(rest, equation).cost;
      }
      if (cost < best.cost) best = {first, second, cost};
    }
  }
  return best;
}

/// A tensor with a letter for each axis.
struct Factor {
  Tensor x;
  Letters letters;

  Ints axes_of(const Letters& some) const {
    Ints axes;
    for (const char letter : some) axes.push_back(static_cast<int64_t>(letters.find(letter)));
    return axes;
  }
  Tensor in_order(const Letters& order) const { return order == letters ? x : permute(x, axes_of(order)); }

  /// Takes the diagonal of each repeated letter, and drops the axes that only broadcast.
  void simplify(const Equation& equation) {
    for (size_t axis = 0; axis < letters.size();) {
      const char letter = letters[axis];
      const auto place = static_cast<int64_t>(axis);
      if (const size_t again = letters.find(letter, axis + 1); again != Letters::npos) {
        x = diagonal(x, place, static_cast<int64_t>(again));
        letters.erase(again, 1).erase(axis, 1).push_back(letter);
      } else if (x.size(place) != equation.size_of(letter)) {
        x = squeeze(x, place);
        letters.erase(axis, 1);
      } else {
        ++axis;
      }
    }
  }

  void sum_all_but(const Letters& needed) {
    const Letters summed = except(letters, needed);
    if (summed.empty()) return;
    x = sum(widened(x), axes_of(summed), {.dtype = compute_dtype(x.dtype())});
    letters = except(letters, summed);
  }
};

Factor product(const Factor& a, const Factor& b, const Letters& needed, const Equation& equation) {
  // The larger operand decides the order of the shared axes, so that it is the less likely to be copied.
  const Letters common = a.x.numel() >= b.x.numel() ? among(a.letters, b.letters) : among(b.letters, a.letters);
  const Letters batch = among(common, needed);
  const Letters inner = except(common, needed);
  const Letters rows = except(a.letters, common);
  const Letters columns = except(b.letters, common);
  const auto matrices = [&](const Factor& f, const Letters& down, const Letters& across) {
    const Shape sides{numel(equation.shape_of(down)), numel(equation.shape_of(across))};
    return reshape(f.in_order(batch + down + across), infer::joined(equation.shape_of(batch), sides));
  };
  const Tensor left = matrices(a, rows, inner);
  const Tensor right = matrices(b, inner, columns);
  const Tensor y = inner.empty() ? left * right : matmul(left, right);
  return {reshape(y, equation.shape_of(batch + rows + columns)), batch + rows + columns};
}

Tensor evaluated(const Equation& equation, const std::vector<Tensor>& operands, DType dtype) {
  // Before each product, `best_pair` weighs every pair of the operands that are left.
  const int64_t count = std::ssize(operands);
  spend_work(count * count, 64 * count);
  std::vector<Factor> factors;
  std::vector<Letters> terms;
  for (const Tensor& x : operands) {
    // A chain of products of a half type is rounded only at its end.
    factors.push_back({cast(x, operands.size() > 2 ? compute_dtype(dtype) : dtype), equation.terms[terms.size()]});
    factors.back().simplify(equation);
    terms.push_back(factors.back().letters);
  }
  for (size_t i = 0; i < factors.size(); ++i) {
    factors[i].sum_all_but(needed_beside(terms, i, i, equation));
    terms[i] = factors[i].letters;
  }
  while (factors.size() > 1) {
    const Choice next = factors.size() > 2 ? best_pair(terms, equation) : Choice();
    const Letters needed = needed_beside(terms, next.first, next.second, equation);
    const Factor* a = &factors[next.first];
    const Factor* b = &factors[next.second];
    // The operand whose own letters come first in the result gives the rows.
    const auto first_place = [&](const Factor* f, const Factor* other) {
      return equation.output.find_first_of(except(f->letters, other->letters));
    };
    if (factors.size() == 2 && first_place(b, a) < first_place(a, b) && first_place(a, b) != Letters::npos)
      std::swap(a, b);
    factors[next.first] = product(*a, *b, needed, equation);
    terms[next.first] = factors[next.first].letters;
    factors.erase(factors.begin() + static_cast<int64_t>(next.second));
    terms.erase(terms.begin() + static_cast<int64_t>(next.second));
  }
  return cast(factors[0].in_order(equation.output), dtype);
}

bool narrows_for_autocast(const std::vector<Tensor>& operands) {
  const auto is_float32_inside = [](const Tensor& x) { return compute_dtype(x.dtype()) == DType::float32; };
  return operands.size() > 1 && std::ranges::any_of(operands, [](const Tensor& x) { return autocast_narrows({x}); }) &&
         std::ranges::all_of(operands, is_float32_inside);
}

MaybeShape einsum_shape(const PartialCall& call) {
  std::vector<Shape> shapes(call.inputs.size());
  for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = call.x(i);
  const Equation equation(call.attrs.word("equation"), shapes);
  return equation.shape_of(equation.output);
}

Sample sample_of(const char* equation, std::vector<Shape> shapes) {
  Sample sample{std::move(shapes)};
  sample.attrs.set("equation", std::string(equation));
  return sample;
}

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  if (narrows_for_autocast(operands)) {
    std::vector<Tensor> narrow(operands.size());
    std::ranges::transform(operands, narrow.begin(), narrowed_for_autocast);
    return einsum(equation, narrow);
  }
  const std::string written(equation);
  ComposedOp op("einsum", operands, {{"equation", written}});
  std::vector<Shape> shapes;
  DType dtype = DType::boolean;
  for (const Tensor& x : operands) {
    shapes.push_back(x.shape());
    dtype = promote(dtype, x.dtype());
  }
  const Equation parsed(written, shapes);
  require_number(dtype);
  return op.result(evaluated(parsed, operands, dtype));
}

std::vector<OpRow> detail::einsum_rows() {
  return {{.name = "einsum",
           .summary = "Sums of products, as an equation in NumPy's notation states them.",
           .inputs = {{"x", Domain::real, InputSpec::Count::one_or_more}},
           .attrs = {required_attr("equation", Kind::choice)},
           .dtypes = DTypes::numbers,
           .run = [](Inputs x, const Attrs& a) -> Outputs {
             return {einsum(a.word("equation"), {x.begin(), x.end()})};
           },
           .samples = {sample_of("bij,bjk->bik", {{2, 3, 4}, {2, 4, 5}}), sample_of("iji->j", {{3, 2, 3}}),
                       sample_of("...kj,ji", {{2, 3, 4}, {4, 5}}), sample_of("ij,jk,k->i", {{2, 3}, {3, 4}, Shape{4}}),
                       sample_of("ib,bj->jbi", {{3, 1}, {2, 4}})},
           .result = {einsum_shape}}};
}

}  // namespace subgrad
