#pragma once

#include <subgrad/core/tensor.hpp>

#include <functional>
#include <vector>

namespace subgrad::detail {

inline std::vector<Tensor> as_list(Tensor x) { return {std::move(x)}; }
inline std::vector<Tensor> as_list(std::vector<Tensor> list) { return list; }

template <class Argument>
using ListFunction = std::function<std::vector<Tensor>(const Argument&)>;

/// Takes a user's function that returns either a tensor or a vector of them.
template <class Argument, class F>
ListFunction<Argument> returning_list(F f) {
  return [f = std::move(f)](const Argument& argument) mutable { return as_list(f(argument)); };
}

}  // namespace subgrad::detail
