#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad {

// In these orders a NaN is above every number, and -0 equals +0. Equal elements keep the order of their indices.

/// `auto [values, indices] = sort(x);` The gradient of a value goes to the element at its int64 index.
struct Sorted {
  Tensor values;
  Tensor indices;
};

struct SortOptions {
  bool descending = false;
};

Sorted sort(const Tensor& x, int64_t axis = -1, const SortOptions& options = {});

struct TopkOptions {
  bool largest = true;
};

/// The `k` largest or smallest elements along `axis`, the best first, in linear time.
Sorted topk(const Tensor& x, int64_t k, int64_t axis = -1, const TopkOptions& options = {});

struct SearchOptions {
  /// Goes after the elements that equal a value, not before them.
  bool right = false;
};

/// The int64 places at which `values` would go into the ascending last axis of `sorted`, whose order is not checked.
/// `sorted` has one axis, or the shape of `values` in all but the last.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, const SearchOptions& options = {});

/// An int64 tensor with a new last axis of size `classes`, which holds 1 at each index and 0 elsewhere.
/// A negative index counts from the end, and one out of range is a `ValueError`.
Tensor one_hot(const Tensor& indices, int64_t classes);

}  // namespace subgrad
