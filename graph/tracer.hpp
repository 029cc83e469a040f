#pragma once

#include <subgrad/autograd/engine/observer.hpp>
#include <subgrad/graph/step.hpp>

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace subgrad::detail {

/// Turns observed calls into steps. It knows a tensor by its handle, and so keeps alive every one that it has named.
/// It is no `Observer` itself: its owner is, and passes the calls on.
class Tracer {
 public:
  /// Called once for each tensor that is used without having been named or computed. It returns the tensor's name,
  /// which it gets from `fresh_name`.
  using OnFirstSeen = std::function<std::string(const Tensor&)>;

  explicit Tracer(OnFirstSeen on_first_seen) : on_first_seen_(std::move(on_first_seen)) {}

  /// Takes and returns `stem` if that is free, else `stem` with a number.
  std::string fresh_name(std::string_view stem);
  /// From now on `x` goes by `name`, which came from `fresh_name`.
  void bind(const Tensor& x, std::string name);
  /// Null if `x` has no name yet.
  const std::string* find(const Tensor& x) const;
  /// The name of `x`, from `on_first_seen` if it has none yet.
  std::string name_for(const Tensor& x);

  /// The step that repeats `call`, whose outputs it names. A call that no step repeats, such as that of a custom op, is
  /// a `ValueError` that says why.
  Step step_for(const OpCall& call);

 private:
  struct Named {
    Tensor tensor;
    std::string name;
  };

  OnFirstSeen on_first_seen_;
  std::unordered_map<const TensorBody*, Named> named_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, size_t> last_numbers_;  // by stem
};

}  // namespace subgrad::detail
