#pragma once

#include <subgrad/core/tensor.hpp>

#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

namespace subgrad {

/// A list of the recorded ops behind a result, oldest first. It is a snapshot, and keeps no tensor alive.
class Tape {
 public:
  struct Value {
    DType dtype;
    Shape shape;
  };
  struct Input : Value {
    /// The position of the entry that made it, or nothing for an untracked tensor.
    std::optional<size_t> source;
    /// Which of that entry's outputs it is.
    size_t output;
  };
  struct Entry {
    /// The op's name, or "variable".
    std::string op;
    std::vector<Input> inputs;
    std::vector<Value> outputs;
    /// The names of the `NameScope`s that it ran in, joined; empty outside any.
    std::string scope;
  };

  /// Empty for an untracked result.
  explicit Tape(const Tensor& result);

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  const Entry& operator[](size_t position) const { return entries_[position]; }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
};

/// One line an entry: `%2 = mul(%0, float32[]) -> float32[2, 3]  # encoder`.
std::ostream& operator<<(std::ostream& out, const Tape& tape);

/// The tape in Graphviz's DOT language, with a frame around each scope. `dot -Tsvg` draws it.
std::string to_dot(const Tape& tape);

}  // namespace subgrad
