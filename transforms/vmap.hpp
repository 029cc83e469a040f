#pragma once

#include <subgrad/autograd/list_function.hpp>
#include <subgrad/core/tensor.hpp>

#include <concepts>
#include <optional>
#include <vector>

namespace subgrad {

/// Among `in_axes`, it marks an input that every example gets whole.
inline constexpr std::optional<int64_t> unmapped = std::nullopt;

struct VmapOptions {
  /// For each input, the axis along which its examples lie, or `unmapped`. One entry serves all inputs.
  std::vector<std::optional<int64_t>> in_axes = {0};
  /// For each result, the axis along which its examples are to lie. One entry serves all results.
  std::vector<int64_t> out_axes = {0};
  /// The most examples that are computed at once, which bounds the memory for intermediate values. 0 is no limit.
  int64_t chunk_size = 0;
};

namespace detail {

std::vector<Tensor> run_mapped(const ListFunction& f, const std::vector<Tensor>& inputs, const VmapOptions& options);

/// What `vmap` returns.
template <class F>
class Mapped {
 public:
  Mapped(F f, VmapOptions options) : f_(std::move(f)), options_(std::move(options)) {}

  template <std::same_as<Tensor>... Inputs>
  requires(sizeof...(Inputs) > 0) auto operator()(const Inputs&... inputs) const {
    if constexpr (std::is_invocable_v<F&, const Inputs&...>) {
      return [&]<size_t... I>(std::index_sequence<I...> /*positions*/) {
        return run<std::is_invocable_r_v<Tensor, F&, const Inputs&...>>(
            [&](const std::vector<Tensor>& example) { return as_list(f_(example[I]...)); }, {inputs...});
      }
      (std::index_sequence_for<Inputs...>());
    } else {
      return (*this)(std::vector<Tensor>{inputs...});
    }
  }

  auto operator()(const std::vector<Tensor>& inputs) const {
    return run<returns_one_tensor<F>()>(list_function("vmap", std::ref(f_)), inputs);
  }

 private:
  template <bool GivesOne>
  auto run(const ListFunction& f, const std::vector<Tensor>& inputs) const {
    if constexpr (GivesOne) {
      return Tensor(run_mapped(f, inputs, options_).front());
    } else {
      return run_mapped(f, inputs, options_);
    }
  }

  mutable F f_;
  VmapOptions options_;
};

}  // namespace detail

/// Turns a function of one example into a function of a batch: `vmap(f)(xs)` is the stack of each `f(xs[i])`. `f` takes
/// tensors one by one or as a vector, and returns a tensor or a vector. It is called once, and its ops are then
/// repeated on the whole batch, so it cannot read a value that differs between examples, nor write in place to what it
/// captures.
template <class F>
detail::Mapped<F> vmap(F f, VmapOptions options = {}) {
  return {std::move(f), std::move(options)};
}

}  // namespace subgrad
