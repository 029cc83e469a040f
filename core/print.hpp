#pragma once

#include <subgrad/core/tensor.hpp>

#include <iosfwd>
#include <string>

namespace subgrad {

/// The values as NumPy's `print` shows them: aligned, wrapped, and cut to the edges above 1,000 elements.
std::string to_string(const Tensor& x);
std::ostream& operator<<(std::ostream& out, const Tensor& x);

}  // namespace subgrad
