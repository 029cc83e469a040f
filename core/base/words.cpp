#include <subgrad/core/base/words.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

namespace subgrad::detail {
namespace {

/// The cheapest way to turn `a` into `b`. An insertion, deletion or replacement costs 2; a swap of neighbours, which
/// keeps all the letters, costs 1.
size_t edit_distance(std::string_view a, std::string_view b) {
  const size_t width = b.size() + 1;
  std::vector<size_t> table((a.size() + 1) * width);
  const auto cost = [&](size_t i, size_t j) -> size_t& { return table[i * width + j]; };
  for (size_t i = 0; i <= a.size(); ++i) cost(i, 0) = 2 * i;
  for (size_t j = 0; j <= b.size(); ++j) cost(0, j) = 2 * j;
  for (size_t i = 1; i <= a.size(); ++i) {
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replace = cost(i - 1, j - 1) + (a[i - 1] == b[j - 1] ? 0 : 2);
      cost(i, j) = std::min({replace, cost(i - 1, j) + 2, cost(i, j - 1) + 2});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) cost(i, j) = std::min(cost(i, j), cost(i - 2, j - 2) + 1);
    }
  }
  return table.back();
}

}  // namespace

bool is_among(std::string_view word, std::string_view words) {
  for (size_t start = 0; start < words.size();) {
    const size_t end = std::min(words.find(' ', start), words.size());
    if (words.substr(start, end - start) == word) return true;
    start = end + 1;
  }
  return false;
}

std::string lower_case(std::string_view word) {
  std::string lower(word);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string file_stem(std::string_view name, char gap) {
  constexpr size_t longest = 100;
  std::string stem;
  for (const char c : lower_case(name.substr(0, longest))) {
    const bool is_plain = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_';
    if (is_plain || !stem.ends_with(gap)) stem += is_plain ? c : gap;
  }
  if (stem.ends_with(gap)) stem.pop_back();
  return stem;
}

std::string_view nearest_word(std::string_view word, std::span<const std::string_view> candidates) {
  constexpr size_t longest = 64;  // the distance is quadratic in the length
  const std::string typed = lower_case(word.substr(0, longest));
  std::vector<size_t> distances;
  for (const std::string_view candidate : candidates) {
    const std::string valid = lower_case(candidate.substr(0, longest));
    // Its last word alone, as "max" for "reduce_max", counts as less than one wrong letter.
    distances.push_back(valid.ends_with("_" + typed) ? 1 : edit_distance(typed, valid));
  }
  return candidates[std::ranges::min_element(distances) - distances.begin()];
}

size_t character_length(std::string_view words) {
  const auto lead = static_cast<unsigned char>(words[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return lead >= ' ' || lead == '\t' || lead == '\n' || lead == '\r' ? 1 : 0;
  if (length == 1 || length > 4 || length > words.size()) return 0;
  char32_t code = lead & (0x7FU >> length);
  for (const unsigned char next : words.substr(1, length - 1)) {
    if (std::countl_one(next) != 1) return 0;
    code = code << 6U | (next & 0x3FU);
  }
  constexpr std::array<char32_t, 3> lowest_of_length{0x80, 0x800, 0x10000};
  const bool excluded = (code >= 0xD800 && code < 0xE000) || code == 0xFFFE || code == 0xFFFF || code > 0x10FFFF;
  return code >= lowest_of_length.at(length - 2) && !excluded ? length : 0;
}

}  // namespace subgrad::detail
