// The only file of the layer that includes nlohmann/json in full, which takes seconds to compile.

#include <subgrad/core/base/system/process.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/graph/json.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

namespace subgrad::detail {
namespace {

using nlohmann::json;

std::string shortened(std::string_view words, size_t length) {
  return words.size() <= length ? std::string(words) : text(words.substr(0, length), "...");
}

std::string path_step(const std::string& key) {
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$";
  return !key.empty() && key.find_first_not_of(plain) == std::string::npos ? "." + key
                                                                           : text("[", json_string(key), "]");
}

/// The way from `from` down to `target`, if it lies there. `max_json_depth` bounds the recursion.
std::optional<std::string> path_to(const json& from, const json* target, std::optional<size_t> entry) {
  if (&from == target) return "";
  if (from.is_array() && entry) {
    const std::optional<std::string> rest = *entry < from.size() ? path_to(from[*entry], target, {}) : std::nullopt;
    return rest ? std::optional(text("[", *entry, "]", *rest)) : std::nullopt;
  }
  if (!from.is_structured()) return std::nullopt;
  for (auto child = from.begin(); child != from.end(); ++child) {
    if (const std::optional<std::string> rest = path_to(*child, target, entry)) {
      return (from.is_object() ? path_step(child.key()) : text("[", child - from.begin(), "]")) + *rest;
    }
  }
  return std::nullopt;
}

/// What to do about the two commonest slips, given the character at which the parser stopped.
const char* syntax_advice(std::string_view source, size_t stop) {
  const std::string_view rest = source.substr(stop);
  if (rest.starts_with("NaN") || rest.starts_with("Infinity")) {
    return R"(; write NaN and infinities in quotes, as "nan", "inf" and "-inf")";
  }
  const size_t before = source.substr(0, stop).find_last_not_of(" \t\r\n");
  const bool closes = rest.starts_with(']') || rest.starts_with('}');
  return closes && before != std::string_view::npos && source[before] == ',' ? "; remove the comma before it" : "";
}

/// Frees the tree from its leaves up. The library's own destructor allocates, so it would end the program if it ran
/// because memory had run out.
void empty_out(json& node) {
  if (!node.is_structured()) return;
  for (json& child : node) empty_out(child);
  node.clear();
}

/// About what the parts of a tree take in bytes, with what a reader makes of them.
constexpr double value_bytes = 32;
constexpr double container_bytes = 64;
constexpr double key_bytes = 192;

/// A tree may take eight times the limit on its text, and however low that is, 16 MiB.
double tree_bytes(const Limit& file_limit) { return std::max(8 * static_cast<double>(file_limit.most), 0x1p24); }

/// Builds the tree from the parser's events. The library's own builder keeps the last of two equal keys without a
/// word, has no limit on depth, and drops the sign of `-0`.
class TreeBuilder {
 public:
  TreeBuilder(json& root, std::string_view source, const Limit& file_limit)
      : root_(root), source_(source), file_limit_(file_limit), slot_(&root) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  // Only numbers with a minus sign come here, so a zero was written as -0.
  bool number_integer(int64_t value) { return value == 0 ? add(-0.0) : add(value); }
  bool number_unsigned(uint64_t value) {
    return std::in_range<int64_t>(value) ? add(static_cast<int64_t>(value)) : add(static_cast<double>(value));
  }
  bool number_float(double value, const std::string& /*written*/) { return add(value); }
  bool string(std::string& value) {
    count(container_bytes);
    return add(value);
  }
  static bool binary(json::binary_t& /*value*/) { return false; }
  bool start_object(size_t /*size*/) { return open(json::object()); }
  bool start_array(size_t /*size*/) { return open(json::array()); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    count(key_bytes);
    const auto [member, added] = open_.back()->get_ref<json::object_t&>().emplace(name, nullptr);
    if (!added) JsonValue(root_, *open_.back()).fail("the key ", json_string(name), " is repeated");
    slot_ = &member->second;
    return true;
  }

  [[noreturn]] bool parse_error(size_t position, const std::string& /*token*/, const json::exception& error) const {
    if (position > source_.size() && !open_.empty()) {
      JsonValue(root_, *open_.back()).fail("the file ends here: it is cut off, or a bracket or quote is not closed");
    }
    const std::string_view message = error.what();
    // The library's message starts with its own name for the error, in brackets.
    throw IoError(text("invalid JSON: ", shortened(message.substr(message.find("] ") + 2), 300),
                       syntax_advice(source_, std::clamp<size_t>(position, 1, source_.size()) - 1)));
  }

 private:
  void count(double bytes) {
    bytes_ += bytes;
    if (bytes_ <= tree_bytes(file_limit_)) return;
    throw IoError(text("the file has so many values that they take over eight times ", file_limit_));
  }

  bool add(json value) {
    count(value_bytes);
    if (!open_.empty() && open_.back()->is_array()) slot_ = &open_.back()->get_ref<json::array_t&>().emplace_back();
    *slot_ = std::move(value);
    return true;
  }

  bool open(json container) {
    count(container_bytes);
    add(std::move(container));
    if (open_.size() == max_json_depth) {
      JsonValue(root_, *slot_).fail("the nesting is deeper than the limit of ", max_json_depth, " levels");
    }
    open_.push_back(slot_);
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  json& root_;
  std::string_view source_;
  Limit file_limit_;
  double bytes_ = 0;
  json* slot_;  // where the next value goes
  std::vector<json*> open_;
};

}  // namespace

JsonDocument::JsonDocument(std::string_view source, const Limit& file_limit)
    : root_(new json, [](json* root) {
        empty_out(*root);
        delete root;
      }) {
  if (std::ssize(source) > file_limit.most) throw IoError(text("the file is above ", file_limit));
  if (source.find_first_not_of(" \t\r\n") == std::string_view::npos) throw IoError("the file is empty");
  // The parser would take a zero byte for the end of the text.
  if (source.find('\0') != std::string_view::npos) {
    throw IoError("the file has zero bytes in it, so it is UTF-16 or not text at all; save it as UTF-8");
  }
  // The parser reads numbers with `strtod`, and allows for the locale only if its decimal point is one byte long.
  const PlainLocale locale;
  TreeBuilder builder(*root_, source, file_limit);
  json::sax_parse(source.begin(), source.end(), &builder, json::input_format_t::json, /*strict=*/true,
                  /*ignore_comments=*/true);
}

bool JsonValue::is_object() const { return node_->is_object(); }
bool JsonValue::is_list() const { return node_->is_array(); }
bool JsonValue::is_string() const { return node_->is_string(); }
bool JsonValue::is_flag() const { return node_->is_boolean(); }

bool JsonValue::is_integer() const {
  if (!node_->is_number_float()) return node_->is_number_integer();
  const auto value = node_->get<double>();
  return value == std::trunc(value) && std::abs(value) < 0x1p53;
}

void JsonValue::require(bool satisfied, const char* kind) const {
  if (!satisfied) fail("expected ", kind, ", found ", describe());
}

const std::string& JsonValue::string() const {
  require(is_string(), "a string");
  return node_->get_ref<const std::string&>();
}

bool JsonValue::flag() const {
  require(is_flag(), "true or false");
  return node_->get<bool>();
}

int64_t JsonValue::integer() const {
  require(is_integer(), "a 64-bit integer");
  return node_->get<int64_t>();
}

Scalar JsonValue::number() const {
  if (node_->is_number_integer()) return node_->get<int64_t>();
  if (node_->is_number_float()) return node_->get<double>();
  const std::string word = is_string() ? lower_case(string()) : "";
  const double sign = word.starts_with('-') ? -1 : 1;
  const std::string bare = word.substr(word.starts_with('-') || word.starts_with('+') ? 1 : 0);
  if (bare == "nan") return std::numeric_limits<double>::quiet_NaN();
  require(bare == "inf" || bare == "infinity", R"(a number, "nan", "inf" or "-inf")");
  return sign * std::numeric_limits<double>::infinity();
}

Ints JsonValue::integers() const {
  Ints values;
  for (size_t i = 0; i < size(); ++i) values.push_back((*this)[i].integer());
  return values;
}

const std::string& JsonValue::one_of(const Names& valid, std::string_view what) const {
  if (std::ranges::find(valid, string()) == valid.end()) fail_unknown(what, string(), valid);
  return string();
}

size_t JsonValue::size() const {
  require(is_list(), "a list");
  return node_->size();
}

JsonValue JsonValue::operator[](size_t index) const { return {*root_, node_->at(index), entry_.value_or(index)}; }

std::optional<JsonValue> JsonValue::find(std::string_view key) const {
  require(is_object(), "an object");
  const auto member = node_->find(std::string(key));
  return member != node_->end() ? std::optional(JsonValue(*root_, *member, entry_)) : std::nullopt;
}

JsonValue JsonValue::at(std::string_view key) const {
  const std::optional<JsonValue> member = find(key);
  if (!member) fail("the key ", json_string(key), " is missing");
  return *member;
}

std::vector<std::pair<std::string, JsonValue>> JsonValue::members() const {
  require(is_object(), "an object");
  std::vector<std::pair<std::string, JsonValue>> result;
  for (const auto& [key, value] : node_->get_ref<const json::object_t&>()) {
    result.emplace_back(key, JsonValue(*root_, value, entry_));
  }
  return result;
}

void JsonValue::allow_keys(const Names& valid, std::string_view what) const {
  for (const auto& [key, value] : members()) {
    if (std::ranges::find(valid, key) == valid.end()) value.fail_unknown(what, key, valid);
  }
}

std::string JsonValue::describe() const {
  if (is_string()) return json_string(shortened(string(), 60));
  return is_list() ? "a list" : is_object() ? "an object" : node_->dump();
}

std::string JsonValue::path() const {
  const std::string steps = path_to(*root_, node_, entry_).value_or("");
  return steps.empty() ? "top level" : steps.substr(steps.starts_with('.') ? 1 : 0);
}

void JsonValue::fail_unknown(std::string_view what, std::string_view name, const Names& valid) const {
  std::string advice = "there is none to choose from";
  if (!valid.empty()) advice = text("the nearest is ", json_string(nearest_word(name, valid)));
  if (valid.size() > 1 && valid.size() <= 10) {
    for (size_t i = 0; i < valid.size(); ++i) advice += text(i == 0 ? ", of " : ", ", json_string(valid[i]));
  }
  fail("unknown ", what, " ", json_string(shortened(name, 60)), "; ", advice);
}

std::string json_string(std::string_view content) {
  return json(content).dump(-1, ' ', /*ensure_ascii=*/false, json::error_handler_t::replace);
}

std::string json_strings(const std::vector<std::string>& contents) {
  std::string items;
  for (const std::string& content : contents) append_item(items, json_string(content));
  return text('[', items, ']');
}

}  // namespace subgrad::detail
