#pragma once

// The equation of an `einsum`.

#include <subgrad/core/tensor.hpp>

#include <array>
#include <string>
#include <vector>

namespace subgrad::detail {

/// A letter for each axis. Those of an ellipsis get the codes 1 and up, counted from its end.
using Letters = std::string;

inline bool has(const Letters& letters, char letter) { return letters.find(letter) != Letters::npos; }
inline bool is_of_ellipsis(char letter) { return letter < 'A'; }

/// A term as it is written, with "..." for the axes of an ellipsis.
std::string spelled(Letters letters);

/// An equation that has been held against the shapes of its operands, whose sizes may be `any_size`.
class Equation {
 public:
  Equation(std::string written, const std::vector<Shape>& shapes);

  int64_t size_of(char letter) const { return sizes_[static_cast<size_t>(letter)]; }
  Shape shape_of(const Letters& letters) const;
  double count_of(const Letters& letters) const;

  std::vector<Letters> terms;
  Letters output;

 private:
  template <class E, class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const;
  Letters expanded(std::string term, int64_t ellipsis_axes) const;
  void take_sizes(const Letters& term, const Shape& shape);

  std::string written_;
  std::array<int64_t, 128> sizes_{};
};

}  // namespace subgrad::detail
