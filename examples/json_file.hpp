#pragma once

#include <subgrad/subgrad.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

namespace examples {

namespace sg = subgrad;
using Json = nlohmann::json;

/// The text of a file, without the byte order mark and the line ends that other systems give it.
inline std::string read_text(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) throw sg::IoError("'" + path + "' cannot be opened as a file");
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  if (bytes.find('\0') != std::string::npos)
    throw sg::IoError("'" + path + "' is in UTF-16, or is no text; save it as UTF-8");
  std::string text;
  for (size_t i = bytes.starts_with("\xef\xbb\xbf") ? 3 : 0; i < bytes.size(); ++i) {
    if (bytes[i] != '\r' || bytes[i + 1] != '\n') text += bytes[i] == '\r' ? '\n' : bytes[i];
  }
  return text;
}

/// A JSON value that knows where it came from, so that each error names the file and the key.
class Document {
 public:
  explicit Document(const std::string& path) : Document(read_text(path), "'" + path + "'") {}
  Document(std::string_view text, std::string place) : place_(std::move(place)) {
    try {
      root_ = std::make_shared<const Json>(Json::parse(text));
    } catch (const Json::exception& error) {
      refuse(std::string("is not JSON: ") + error.what());
    }
    value_ = root_.get();
    // To copy, compare or write a value takes stack for each of its levels.
    if (is_deeper(*value_, 64)) refuse("is nested deeper than 64 levels");
  }

  /// Null counts as absent.
  bool has(const std::string& key) const { return value_->contains(key) && !value_->at(key).is_null(); }
  Document operator[](const std::string& key) const {
    if (!has(key)) refuse("has no \"" + key + '"');
    return part(value_->at(key), " \"" + key + '"');
  }
  std::vector<Document> items() const {
    if (!value_->is_array()) refuse("must be a list");
    std::vector<Document> all;
    for (const Json& item : *value_) all.push_back(part(item, '[' + std::to_string(all.size()) + ']'));
    return all;
  }
  const Json& json() const { return *value_; }

  template <class T>
  T as() const {
    try {
      return value_->get<T>();
    } catch (const Json::exception& error) {
      refuse(std::string("has the wrong type: ") + error.what());
    }
  }
  template <class T>
  T get(const std::string& key, const T& otherwise) const {
    return has(key) ? (*this)[key].as<T>() : otherwise;
  }
  int64_t integer(int64_t least, int64_t most) const {
    const auto number = as<double>();
    if (number != std::floor(number) || number < static_cast<double>(least) || number > static_cast<double>(most))
      refuse("must be a whole number from " + std::to_string(least) + " to " + std::to_string(most));
    return static_cast<int64_t>(number);
  }

  /// Refuses a setting that is present and is none of those that the program can follow.
  void allow(const std::string& key, const std::vector<Json>& followed = {}) const {
    if (has(key) && std::ranges::count(followed, value_->at(key)) == 0) (*this)[key].refuse_value();
  }
  [[noreturn]] void refuse_value() const {
    const Json& name = value_->contains("type") ? value_->at("type") : *value_;
    refuse("is " + (name.is_primitive() ? name.dump() : "set") + ", which this program cannot follow");
  }
  [[noreturn]] void refuse(const std::string& cause) const { throw sg::IoError(place_ + ' ' + cause); }

 private:
  static bool is_deeper(const Json& value, int levels) {
    const auto is_too_deep = [&](const Json& inner) { return is_deeper(inner, levels - 1); };
    return value.is_structured() && (levels == 0 || std::any_of(value.begin(), value.end(), is_too_deep));
  }

  Document part(const Json& value, const std::string& step) const {
    Document inner = *this;
    inner.value_ = &value;
    inner.place_ += step;
    return inner;
  }

  std::shared_ptr<const Json> root_;
  const Json* value_ = nullptr;
  std::string place_;
};

/// An old file stays whole until the new one is.
inline void write_json(const std::string& path, const Json& value) {
  const std::string partial = path + ".partial";
  if (!(std::ofstream(partial) << value.dump(2, ' ', false, Json::error_handler_t::replace) << std::endl))
    throw sg::IoError("'" + path + "' cannot be written");
  std::filesystem::rename(partial, path);
}

}  // namespace examples
