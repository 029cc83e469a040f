#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <subgrad/subgrad.hpp>

#include <pcre2.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace examples {

/// A regular expression of a tokenizer, on UTF-8.
class Pattern {
 public:
  explicit Pattern(const std::string& source) {
    // Tokenizers are written for Oniguruma, whose \s is Unicode's white space. PCRE2's takes one more character.
    std::string own;
    for (size_t i = 0; i < source.size(); ++i) {
      const std::string step = source.substr(i, source[i] == '\\' ? 2 : 1);
      own += step == "\\s" ? "\\p{White_Space}" : step == "\\S" ? "\\P{White_Space}" : step;
      i += step.size() - 1;
    }
    int error = 0;
    size_t place = 0;
    // \C would cut a character in two, and `split` does not check its text again.
    constexpr uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
    code_.reset(pcre2_compile(bytes(own), own.size(), options, &error, &place, nullptr));
    if (!code_) throw subgrad::ValueError(message_of(error));
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
  }

  /// Visits each match, and each stretch between two. The text must have passed `require_utf8`.
  void split(std::string_view text, const std::function<void(std::string_view)>& visit) const {
    const Match match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    const size_t* const bounds = pcre2_get_ovector_pointer(match.get());
    for (size_t done = 0; done < text.size(); done = bounds[1]) {
      const int found = pcre2_match(code_.get(), bytes(text), text.size(), done, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY,
                                    match.get(), nullptr);
      if (found == PCRE2_ERROR_NOMATCH) return visit(text.substr(done));
      if (found < 0) throw subgrad::ValueError("the tokenizer's pattern failed: " + message_of(found));
      if (bounds[0] > done) visit(text.substr(done, bounds[0] - done));
      visit(text.substr(bounds[0], bounds[1] - bounds[0]));
    }
  }

  static void require_utf8(std::string_view text) {
    static const Pattern empty("");
    const Match match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    if (text.empty() || pcre2_match(empty.code_.get(), bytes(text), text.size(), 0, 0, match.get(), nullptr) >= 0)
      return;
    throw subgrad::ValueError("the text is not UTF-8 at byte " + std::to_string(pcre2_get_startchar(match.get())) +
                              "; save it as that");
  }

 private:
  using Match = std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)>;

  static PCRE2_SPTR bytes(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }
  static std::string message_of(int error) {
    PCRE2_UCHAR words[200] = {};
    pcre2_get_error_message(error, words, sizeof(words));
    return reinterpret_cast<const char*>(words);
  }

  std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> code_{nullptr, pcre2_code_free};
};

}  // namespace examples
