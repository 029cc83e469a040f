#pragma once

// Strict reading of the JSON that people write. Every refusal is an `IoError` that starts with the JSON path.

#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/scalar.hpp>
#include <subgrad/core/base/shape.hpp>

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace subgrad::detail {

/// Deeper than any valid file, in which a tensor of the highest rank lies a few levels down.
inline constexpr size_t max_json_depth = 2 * max_rank;

using Names = std::vector<std::string_view>;

/// A place in a `JsonDocument`, valid while that lives. Reading it as another kind than it has is an `IoError`.
class JsonValue {
 public:
  JsonValue(const nlohmann::json& root, const nlohmann::json& node, std::optional<size_t> entry = std::nullopt)
      : root_(&root), node_(&node), entry_(entry) {}

  bool is_object() const;
  bool is_list() const;
  bool is_string() const;
  bool is_flag() const;

  const std::string& string() const;
  bool flag() const;
  int64_t integer() const;
  /// Whether `number()` can give it as an exact integer: `3` or `3.0`, but not a float too large to be sure of.
  bool is_integer() const;
  /// A number, or one of the strings "nan", "inf" and "-inf". Only a number written as an integer is kept as one.
  Scalar number() const;
  /// A list of integers.
  Ints integers() const;
  /// A string that is one of `valid`; any other is refused as an unknown `what`.
  const std::string& one_of(const Names& valid, std::string_view what) const;

  /// The length of a list.
  size_t size() const;
  JsonValue operator[](size_t index) const;

  std::optional<JsonValue> find(std::string_view key) const;
  /// A member that must be there.
  JsonValue at(std::string_view key) const;
  /// The members of an object, sorted by key.
  std::vector<std::pair<std::string, JsonValue>> members() const;
  /// Refuses an object that has any other key.
  void allow_keys(const Names& valid, std::string_view what = "key") const;

  /// For messages: a scalar as it is written, else "a list" or "an object".
  std::string describe() const;
  /// Such as `cases[2].steps[0].op`. It searches the document, so it is for messages only.
  std::string path() const;

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    throw IoError(text(path(), ": ", parts...));
  }
  /// Refuses `name` as an unknown `what`, and suggests the nearest of `valid`.
  [[noreturn]] void fail_unknown(std::string_view what, std::string_view name, const Names& valid) const;

 private:
  void require(bool satisfied, const char* kind) const;

  const nlohmann::json* root_;
  const nlohmann::json* node_;
  std::optional<size_t> entry_;  // in the outermost list around it, so that `path` searches one case and not all
};

/// Parsed UTF-8 text, which may have a byte-order mark and comments. A repeated key is refused.
class JsonDocument {
 public:
  /// `file_limit` bounds the text, and through it the memory of the tree.
  explicit JsonDocument(std::string_view source, const Limit& file_limit = {});

  JsonValue root() const { return {*root_, *root_}; }

 private:
  std::shared_ptr<nlohmann::json> root_;
};

/// A JSON string with that content, so that a user's quotes and control characters stay text.
std::string json_string(std::string_view content);
/// A JSON list of them.
std::string json_strings(const std::vector<std::string>& contents);

}  // namespace subgrad::detail
