#pragma once

#include <subgrad/autograd/engine/node.hpp>

#include <atomic>
#include <mutex>
#include <optional>

namespace subgrad::detail {

/// A gradient that is zero but for some rows: int64 `ids` [n], and their `values` [n, ...]. Ids may repeat, and a
/// negative one counts from the end.
struct GradientRows {
  Tensor ids;
  Tensor values;
};

/// The node of a leaf: where its gradient ends up. Any number of threads may use it at once.
class Variable final : public Node {
 public:
  explicit Variable(const Tensor& values) : Node("variable") { outputs.emplace_back(values); }

  void pull_back(Backward& /*backward*/) override {}
  bool is_variable() const override { return true; }

  /// All that it has collected.
  struct Gradient {
    Tensor whole;
    /// Once they have been written out into `whole`, they only tell which of its rows are in use.
    std::vector<GradientRows> rows;
    bool are_merged = false;
  };
  /// Get and set the gradient without telling the active capture. Only `compile` uses them.
  Gradient collected() const;
  void set_collected(Gradient gradient);

  void collect(Tensor gradient);
  /// Undefined if there is none. Rows that were kept apart are written out.
  Tensor gradient();
  bool has_gradient() const;
  void set_gradient(Tensor gradient);
  /// Drops the gradient and the hooks. While it is frozen, it collects nothing.
  void set_frozen(bool frozen);

  /// From now on, the gradients of lookups of its rows stay rows, for as long as no other gradient joins them.
  void keep_rows_apart() { keeps_rows_ = true; }
  bool keeps_rows_apart() const { return keeps_rows_; }
  /// Returns false, and collects nothing, unless the region is such a lookup.
  bool collect_rows(const Region& region, const Tensor& values);
  /// Nothing unless the gradient is only rows. `merge` makes one term of them, which takes their place, so that a write
  /// to its values counts.
  std::optional<GradientRows> rows(FunctionRef<GradientRows(const std::vector<GradientRows>&)> merge);

 private:
  void write_out_rows();
  void tell_capture(bool is_used) const;

  mutable std::mutex mutex_;
  Gradient gradient_;
  std::atomic<bool> keeps_rows_ = false;
  bool frozen_ = false;
};

/// For a tensor that `is_variable`.
inline Variable& variable_behind(const Tensor& x) { return static_cast<Variable&>(*node_of(x)); }

}  // namespace subgrad::detail
