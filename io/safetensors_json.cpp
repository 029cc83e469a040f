#include <subgrad/io/safetensors_json.hpp>

#include <nlohmann/json.hpp>

#include <set>

namespace subgrad::detail {
namespace {

using nlohmann::json;

constexpr std::string_view metadata_key = "__metadata__";

/// Fills a header from the parser's events. A tree of the whole text would lose the order of the names, hide a repeated
/// one, and take many times the memory of a header that turns out to be nonsense.
class HeaderBuilder {
 public:
  HeaderBuilder(const TensorFile& file, SafetensorsHeader& header) : file_(file), header_(header) {}

  bool null() const { return (depth_ == 1 && name_ == metadata_key) || stray("null"); }
  bool boolean(bool value) const { return stray(text(value)); }
  bool number_integer(int64_t value) const { return stray(text(value)); }
  bool number_float(double /*value*/, const std::string& written) const { return stray(written.substr(0, 40)); }
  static bool binary(json::binary_t& /*value*/) { return false; }

  bool number_unsigned(uint64_t value) {
    if (place() != Place::number || !std::in_range<int64_t>(value)) return stray(text(value));
    Ints& list = field_ == "shape" ? entry_->shape : entry_->offsets;
    if (std::ssize(list) == max_rank) refuse("it has more numbers than the limit of ", max_rank);
    list.push_back(static_cast<int64_t>(value));
    return true;
  }

  bool string(std::string& value) {
    if (place() != Place::string) return stray(in_quotes(value));
    (entry_ != nullptr ? entry_->dtype : header_.metadata[field_]) = std::move(value);
    return true;
  }

  bool start_object(size_t /*size*/) { return open(Place::object, "an object"); }
  bool start_array(size_t /*size*/) { return open(Place::list, "a list"); }

  bool end_array() {
    --depth_;
    return true;
  }

  bool end_object() {
    if (--depth_ != 1 || entry_ == nullptr) return true;
    for (const char* field : {"dtype", "shape", "data_offsets"}) {
      if (!fields_.contains(field)) refuse("it lacks ", in_quotes(field));
    }
    return true;
  }

  bool key(std::string& key) {
    if (depth_ == 1) begin_member(key);
    if (depth_ == 2) {
      field_ = key;
      if (!fields_.insert(key).second) refuse("it is repeated");
    }
    return true;
  }

  [[noreturn]] bool parse_error(size_t /*position*/, const std::string& /*token*/, const json::exception& error) const {
    // The library's message starts with its own name for the error, and ends with all the text of the last token.
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    file_.refuse("has a header that is not JSON: ",
                 message.substr(0, std::min<size_t>(message.find("; last read"), 200)));
  }

 private:
  /// What belongs where the parser is. The format's own library passes over a field that it does not know.
  enum class Place : uint8_t { object, string, list, number, anything };

  Place place() const {
    if (depth_ < 2) return Place::object;
    if (entry_ == nullptr || field_ == "dtype") return Place::string;
    if (field_ == "shape" || field_ == "data_offsets") return depth_ == 2 ? Place::list : Place::number;
    return Place::anything;
  }

  void begin_member(const std::string& name) {
    name_ = name;
    fields_.clear();
    entry_ = nullptr;
    if (name == metadata_key) {
      if (std::exchange(has_metadata_, true)) refuse("it is repeated");
      return;
    }
    const auto [member, added] = header_.entries.try_emplace(name);
    if (!added) refuse("it is repeated");
    header_.names.push_back(name);
    entry_ = &member->second;
  }

  bool open(Place kind, std::string_view found) {
    if (place() != kind) stray(found);
    ++depth_;
    return true;
  }

  /// Refuses a value that does not belong here, unless anything does.
  bool stray(std::string_view found) const {
    if (place() == Place::anything) return true;
    constexpr std::array wanted{"an object", "a string", "a list", "a whole number from 0 to 2^63 - 1"};
    refuse("expected ", wanted.at(static_cast<size_t>(place())), ", found ", found);
  }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    const std::string where = depth_ == 0 ? "the top level" : in_quotes(name_);
    file_.refuse("has an invalid header at ", where, depth_ < 2 ? "" : text(".", in_quotes(field_)), ": ", parts...);
  }

  const TensorFile& file_;
  SafetensorsHeader& header_;
  int64_t depth_ = 0;
  std::string name_;                   // the key at depth 1
  std::string field_;                  // the key at depth 2
  std::set<std::string> fields_;       // all those under `name_`
  SafetensorsEntry* entry_ = nullptr;  // null inside the metadata
  bool has_metadata_ = false;
};

std::string string_literal(const std::string& content) {
  try {
    return json(content).dump();
  } catch (const json::type_error&) {
    fail<ValueError>("the text ", json(content.substr(0, 200)).dump(-1, ' ', false, json::error_handler_t::replace),
                     " is not UTF-8");
  }
}

void append_member(std::string& object, const std::string& key, const std::string& value) {
  object += text(object.empty() ? "" : ",", string_literal(key), ':', value);
}

}  // namespace

SafetensorsHeader parse_safetensors_json(const TensorFile& file, std::string_view source) {
  // The parser would take a zero byte for the end of the text.
  if (source.find('\0') != std::string_view::npos) file.refuse("has a zero byte in its header, which must be JSON");
  SafetensorsHeader header;
  HeaderBuilder builder(file, header);
  json::sax_parse(source.begin(), source.end(), &builder);
  return header;
}

std::string safetensors_json(const SafetensorsHeader& header) {
  std::string members;
  if (!header.metadata.empty()) {
    std::string pairs;
    for (const auto& [key, value] : header.metadata) append_member(pairs, key, string_literal(value));
    append_member(members, std::string(metadata_key), text('{', pairs, '}'));
  }
  for (const std::string& name : header.names) {
    if (name == metadata_key) fail<ValueError>("the format keeps the name ", in_quotes(name), " for its metadata");
    const SafetensorsEntry& entry = header.entries.at(name);
    append_member(
        members, name,
        text(R"({"dtype":")", entry.dtype, R"(","shape":)", entry.shape, R"(,"data_offsets":)", entry.offsets, '}'));
  }
  return text('{', members, '}');
}

}  // namespace subgrad::detail
