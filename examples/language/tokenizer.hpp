#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace examples {

class Document;
class Pattern;
using Tokens = std::vector<int64_t>;

/// Byte-level byte-pair encoding, from the tokenizer.json of Hugging Face's `tokenizers`. Whatever else that file asks
/// for is an `IoError` that names it.
class Tokenizer {
 public:
  explicit Tokenizer(const std::string& path);

  /// What the `tokenizers` package gives: it finds special tokens in the text, and adds those that go around a text.
  Tokens encode(std::string_view text) const;
  /// It adds nothing, and a special token that the text spells out stays text.
  Tokens encode_plain(std::string_view text) const;

  /// Those of a special or unknown token are empty. They may hold a part of a character.
  std::string_view bytes_of(int64_t token) const;
  /// The id of an added token, or -1.
  int64_t added(std::string_view content) const;
  /// What goes before a text, such as a token for its start.
  const Tokens& opening() const { return before_; }
  /// One more than the largest id.
  int64_t size() const { return std::ssize(bytes_); }

 private:
  struct Added {
    std::string content;
    int64_t id;
    bool is_special;
  };
  struct Merge {
    int64_t rank;
    int64_t result;
  };

  void read_model(const Document& model);
  void read_added(const Document& token);
  void read_splitter(const Document& step);
  void read_wrapping(const Document& step);
  void set_bytes(int64_t id, std::string bytes);

  void add_text(std::string_view text, bool finds_special, Tokens& tokens) const;
  void add_split(std::string_view text, size_t splitter, Tokens& tokens) const;
  void add_word(std::string_view word, Tokens& tokens) const;

  std::vector<std::string> bytes_;
  std::unordered_map<std::string, int64_t> ids_;
  std::array<int64_t, 256> byte_ids_{};
  /// By the ids of the pair, side by side in one number.
  std::unordered_map<int64_t, Merge> merges_;
  bool takes_whole_words_ = false;
  /// By their first byte, the longest first.
  std::array<std::vector<Added>, 256> added_;
  std::vector<std::shared_ptr<const Pattern>> splitters_;
  Tokens before_;
  Tokens after_;
};

}  // namespace examples
