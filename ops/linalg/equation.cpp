#include <subgrad/core/base/fail.hpp>
#include <subgrad/ops/linalg/equation.hpp>
#include <subgrad/ops/table/inference.hpp>

#include <algorithm>

namespace subgrad::detail {

std::string spelled(Letters letters) {
  const size_t first = std::ranges::find_if(letters, is_of_ellipsis) - letters.begin();
  if (std::erase_if(letters, is_of_ellipsis) > 0) letters.insert(first, "...");
  return letters;
}

template <class E, class... Parts>
void Equation::refuse(const Parts&... parts) const {
  fail<E>("the equation \"", written_, "\" does not fit the operands: ", parts...);
}

Equation::Equation(std::string written, const std::vector<Shape>& shapes) : written_(std::move(written)) {
  std::erase(written_, ' ');
  const size_t arrow = std::min(written_.find("->"), written_.size());
  const std::string left = written_.substr(0, arrow);
  if (const size_t count = std::ranges::count(left, ',') + 1; count != shapes.size())
    refuse<ValueError>("it names ", count, " of them, but there are ", shapes.size());
  sizes_.fill(1);
  int64_t ellipsis_axes = 0;
  size_t start = 0;
  for (const Shape& shape : shapes) {
    const std::string term = left.substr(start, left.find(',', start) - start);
    start += term.size() + 1;
    const int64_t spare = has(term, '.') ? std::ssize(shape) + 3 - std::ssize(term) : 0;
    ellipsis_axes = std::max(ellipsis_axes, spare);
    terms.push_back(expanded(term, spare));
    if (terms.back().size() != shape.size()) refuse<ShapeError>("\"", term, "\" cannot stand for shape ", shape);
    take_sizes(terms.back(), shape);
  }
  Letters all;
  for (const Letters& term : terms) all += term;
  output = expanded(arrow < written_.size() ? written_.substr(arrow + 2) : "...", ellipsis_axes);
  for (char letter = 'A'; letter <= 'z' && arrow == written_.size(); ++letter) {
    if (std::ranges::count(all, letter) == 1) output += letter;
  }
  for (const char letter : output) {
    if (!has(all, letter)) refuse<ValueError>("only the result has the letter ", letter);
    if (std::ranges::count(output, letter) > 1) refuse<ValueError>("the result repeats the letter ", letter);
  }
}

Shape Equation::shape_of(const Letters& letters) const {
  Shape shape;
  for (const char letter : letters) shape.push_back(size_of(letter));
  return shape;
}

double Equation::count_of(const Letters& letters) const {
  double count = 1;
  for (const char letter : letters) count *= static_cast<double>(size_of(letter));
  return count;
}

Letters Equation::expanded(std::string term, int64_t ellipsis_axes) const {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  for (const char c : term) {
    if ((c < 'a' || c > 'z') && (c < 'A' || c > 'Z'))
      refuse<ValueError>("a term may hold only letters and one \"...\"");
  }
  for (int64_t code = 1; code <= ellipsis_axes && dots != std::string::npos; ++code)
    term.insert(dots, 1, static_cast<char>(code));
  return term;
}

void Equation::take_sizes(const Letters& term, const Shape& shape) {
  for (size_t axis = 0; axis < term.size(); ++axis) {
    const int64_t own = shape[axis];
    const int64_t earlier = shape[term.find(term[axis])];
    int64_t& size = sizes_[static_cast<size_t>(term[axis])];
    if (own != earlier && std::min(own, earlier) != any_size)
      refuse<ShapeError>("the diagonal ", term[axis], " of shape ", shape, " has two sizes");
    if (size == 1 || (size == any_size && own != 1)) size = own;
    if (own != size && own != 1 && own != any_size) {
      refuse<ShapeError>("axis ", axis, " of shape ", shape, " does not broadcast with the size ", size, " that ",
                         is_of_ellipsis(term[axis]) ? "\"...\"" : std::string(1, term[axis]), " has elsewhere");
    }
  }
}

}  // namespace subgrad::detail
