#include <subgrad/graph/execute.hpp>

#include <algorithm>
#include <string>

#include "mutation.hpp"

namespace fuzz {
namespace {

using namespace subgrad;

struct Token {
  size_t start;
  size_t size;
};

/// The numbers, flags and strings of the text, but for its keys.
std::vector<Token> values_in(std::string_view json) {
  constexpr std::string_view between = " \n,:[]{}";
  std::vector<Token> tokens;
  for (size_t start = json.find_first_not_of(between); start < json.size();) {
    const size_t last = json[start] == '"' ? json.find('"', start + 1) : json.find_first_of(between, start) - 1;
    if (last >= json.size() - 1) break;
    if (json[last + 1] != ':') tokens.push_back({start, last + 1 - start});
    start = json.find_first_not_of(between, last + 1);
  }
  return tokens;
}

std::string quoted(std::string_view word) { return '"' + std::string(word) + '"'; }

/// Another word of the same kind as `word`, or nothing if it is no op, dtype or choice.
std::string word_like(std::string_view word, Rng& rng) {
  static const std::vector<std::string_view> ops = detail::step_op_names();
  if (detail::find_step_op(word) != nullptr) return quoted(rng.among(ops));
  if (dtype_named(word)) return quoted(name_of(rng.among(all_dtypes)));
  for (const std::string_view op : ops) {
    for (const detail::AttrSpec& spec : detail::find_step_op(op)->attrs) {
      if (std::ranges::count(spec.choices, word) > 0) return quoted(rng.among(spec.choices));
    }
  }
  return "";
}

void change_value(std::string& json, Rng& rng) {
  const std::vector<Token> tokens = values_in(json);
  if (tokens.empty()) return;
  const auto [start, size] = rng.among(tokens);
  const std::string old = json.substr(start, size);
  constexpr std::array oddities{"0.5",      "-0.0",     "1e308", "1e-320", "-1e19",
                                R"("nan")", R"("inf")", "null",  "[]",     "[0, 1]"};
  std::string value = rng.below(8) == 0 ? rng.among(oddities) : std::to_string(rng.integer());
  if (old == "true" || old == "false") value = old == "true" ? "false" : "true";
  if (old[0] == '"') value = word_like(std::string_view(old).substr(1, size - 2), rng);
  if (value.empty()) value = json.substr(rng.among(tokens).start, size);

  const bool in_list = start > 0 && (json[start - 1] == '[' || json[start + size] == ']');
  const size_t choice = rng.below(8);
  if (in_list && choice == 0) {
    json.insert(start, value + ", ");
  } else if (in_list && choice == 1) {
    json.erase(start, size + (json[start + size] == ',' ? 1 : 0));
  } else if (choice < 4 && old != "1") {
    // Everywhere at once, so that sizes and dtypes that must agree still do.
    for (size_t i = tokens.size(); i-- > 0;) {
      if (json.compare(tokens[i].start, tokens[i].size, old) == 0) json.replace(tokens[i].start, size, value);
    }
  } else {
    json.replace(start, size, value);
  }
}

}  // namespace
}  // namespace fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  fuzz::Rng rng(seed);
  std::string json(data, data + size);
  fuzz::change_value(json, rng);
  if (rng.below(8) == 0 || json.size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
  return std::ranges::copy(json, data).out - data;
}
