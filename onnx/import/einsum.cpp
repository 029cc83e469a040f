// Einsum, as matrix products from left to right.

#include <subgrad/io/tensor_file.hpp>
#include <subgrad/onnx/import/node.hpp>

#include <algorithm>

namespace subgrad::detail::onnx {
namespace {

/// A tensor with a letter for each axis. The axes of an ellipsis get the codes 1 and up, counted from its end.
struct Factor {
  Value x;
  std::string letters;
};

bool has(const std::string& letters, char letter) { return letters.find(letter) != std::string::npos; }

/// Those of `letters` that are, or are not, among `others`.
std::string filtered(std::string letters, const std::string& others, bool among) {
  std::erase_if(letters, [&](char letter) { return has(others, letter) != among; });
  return letters;
}

Ints places(const Factor& factor, const std::string& letters) {
  Ints axes;
  for (const char letter : letters) axes.push_back(static_cast<int64_t>(factor.letters.find(letter)));
  return axes;
}

Value sizes_of(const Factor& factor, const std::string& letters) {
  return take(sizes(factor.x), integers(places(factor, letters)), 0);
}

std::string expanded(std::string term, int64_t ellipsis_axes) {
  const size_t dots = term.find("...");
  std::string codes;
  for (int64_t code = ellipsis_axes; code > 0; --code) codes += static_cast<char>(code);
  return dots == std::string::npos ? term : term.replace(dots, 3, codes);
}

/// Takes the diagonal of each repeated letter, and sums over the letters that are not `needed`.
Factor simplified(Factor f, const std::string& needed) {
  for (size_t i = f.letters.size(); i-- > 0;) {
    const auto first = static_cast<int64_t>(f.letters.find(f.letters[i]));
    const auto axis = static_cast<int64_t>(i);
    if (first == axis) continue;
    Value index = trailing(iota(size(f.x, first)), f.x.rank() - 1 - first);
    for (int64_t before = 0; before < first; ++before) index = unsqueeze(index, 0);
    f.x = call("squeeze", {call("take_along_axis", {f.x, index}, {{"axis", axis}})}, {{"axes", Ints{axis}}});
    f.letters.erase(i, 1);
  }
  const Ints summed = places(f, filtered(f.letters, needed, false));
  if (summed.empty()) return f;
  return {call("sum", {f.x}, {{"axes", summed}, {"dtype", f.x.dtype()}}), filtered(f.letters, needed, true)};
}

Factor product(const Factor& a, const Factor& b, const std::string& needed) {
  const std::string common = filtered(a.letters, b.letters, true);
  const std::string batch = filtered(common, needed, true);
  const std::string inner = filtered(common, needed, false);
  const std::string rows = filtered(a.letters, common, false);
  const std::string columns = filtered(b.letters, common, false);
  // An axis of size 1 broadcasts. The product does that for the batch, but not for the axes that it sums over.
  const Value length = where(equal(sizes_of(a, inner), 1), sizes_of(b, inner), sizes_of(a, inner));
  const auto matrices = [&](const Factor& f, const std::string& outer, bool is_left) {
    const Value first = is_left ? sizes_of(f, outer) : length;
    const Value second = is_left ? length : sizes_of(f, outer);
    Value x = permute(f.x, places(f, batch + (is_left ? outer + inner : inner + outer)));
    if (!equal(length, sizes_of(f, inner)).is(1))
      x = call("broadcast_to", {x}, {{"shape", list({sizes_of(f, batch), first, second})}});
    return reshape(x, {sizes_of(f, batch), call("prod", {first}), call("prod", {second})});
  };
  const Value y = call("matmul", {matrices(a, rows, true), matrices(b, columns, false)});
  return {reshape(y, {sizes(y, 0, -2), sizes_of(a, rows), sizes_of(b, columns)}), batch + rows + columns};
}

Value einsum(const Node& n) {
  std::string equation = n.get<std::string>("equation");
  std::erase(equation, ' ');
  const auto require = [&](bool holds) {
    if (!holds) fail<IoError>("the equation ", in_quotes(equation), " does not fit the inputs");
  };
  const size_t arrow = std::min(equation.find("->"), equation.size());
  std::vector<Factor> factors;
  std::map<char, int64_t> uses;
  int64_t ellipsis_axes = 0;
  size_t start = 0;
  for (const Value x : n.all()) {
    require(start <= arrow);
    const std::string term = equation.substr(start, std::min(equation.find(',', start), arrow) - start);
    start += term.size() + 1;
    const int64_t spare = has(term, '.') ? x.rank() + 3 - std::ssize(term) : 0;
    ellipsis_axes = std::max(ellipsis_axes, spare);
    factors.push_back({x, expanded(term, spare)});
    require(std::ssize(factors.back().letters) == x.rank() && !has(factors.back().letters, '.'));
    for (const char letter : factors.back().letters) ++uses[letter];
  }
  require(start == arrow + 1);

  std::string output = expanded(arrow < equation.size() ? equation.substr(arrow + 2) : "...", ellipsis_axes);
  for (const auto& [letter, count] : uses) {
    if (arrow == equation.size() && count == 1 && !has(output, letter)) output += letter;
  }
  // The letters that the output, or a factor that is still to come, has.
  const auto needed = [&] {
    std::string letters = output;
    for (const auto& [letter, count] : uses) letters.append(count > 0 ? 1 : 0, letter);
    return letters;
  };
  Factor result;
  for (const Factor& factor : factors) {
    for (const char letter : factor.letters) --uses[letter];
    const Factor next = simplified(factor, needed() + result.letters);
    result = result.x ? product(result, next, needed()) : next;
  }
  require(std::ranges::is_permutation(output, result.letters));
  return permute(result.x, places(result, output));
}

}  // namespace

Translations einsum_translations() { return {{"Einsum", einsum}}; }

}  // namespace subgrad::detail::onnx
