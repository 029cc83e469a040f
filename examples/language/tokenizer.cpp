#include <algorithm>
#include <optional>
#include <queue>
#include <sstream>

#include "../json_file.hpp"
#include "pattern.hpp"
#include "tokenizer.hpp"

namespace examples {
namespace {

constexpr int64_t most_tokens = 1 << 22;
constexpr const char* gpt2_words = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

int64_t pair_key(int64_t left, int64_t right) { return left * most_tokens + right; }

/// A vocabulary spells each printable byte of Latin-1 as itself, and the others, in order, as the characters from 256
/// on. Nothing if `spelled` has another character.
std::optional<std::string> bytes_spelled_by(std::string_view spelled) {
  static const std::vector<int> by_character = [] {
    std::vector<int> bytes(256, -1);
    for (int byte = 0; byte < 256; ++byte) {
      const bool is_printable = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
      (is_printable ? bytes[byte] : bytes.emplace_back()) = byte;
    }
    return bytes;
  }();
  std::string bytes;
  for (size_t i = 0; i < spelled.size(); ++i) {
    size_t character = static_cast<unsigned char>(spelled[i]);
    if (character >= 0xe0) return std::nullopt;
    if (character >= 0xc0) character = (character & 0x1fU) << 6U | (spelled[++i] & 0x3fU);
    if (character >= by_character.size() || by_character[character] < 0) return std::nullopt;
    bytes += static_cast<char>(by_character[character]);
  }
  return bytes;
}

/// The steps of a part of the file, which is absent, one step, or a sequence of them.
std::vector<Document> steps_of(const Document& file, const std::string& part, const std::string& list) {
  if (!file.has(part)) return {};
  return file[part].get<std::string>("type", "") == "Sequence" ? file[part][list].items() : std::vector{file[part]};
}

}  // namespace

Tokenizer::Tokenizer(const std::string& path) {
  const Document file(path);
  file["model"].allow("type", {"BPE"});
  if (file["model"].get("byte_fallback", false))
    file.refuse("has \"byte_fallback\", as SentencePiece's tokenizers do; this program follows only byte-level BPE");
  for (const Document& step : steps_of(file, "normalizer", "normalizers")) step.refuse_value();
  const std::vector<Document> steps = steps_of(file, "pre_tokenizer", "pretokenizers");
  for (const Document& step : steps) read_splitter(step);
  const auto is_byte_level = [](const Document& step) { return step["type"].json() == "ByteLevel"; };
  if (std::ranges::count_if(steps, is_byte_level) != 1 || !is_byte_level(steps.back()))
    file.refuse("has a \"pre_tokenizer\" that does not end in its one ByteLevel step");
  if (!is_byte_level(file["decoder"])) file["decoder"].refuse_value();
  read_model(file["model"]);
  if (file.has("added_tokens")) {
    for (const Document& token : file["added_tokens"].items()) read_added(token);
  }
  for (std::vector<Added>& some : added_)
    std::ranges::sort(some, std::greater(), [](const Added& token) { return token.content.size(); });
  for (const Document& step : steps_of(file, "post_processor", "processors")) read_wrapping(step);
}

void Tokenizer::set_bytes(int64_t id, std::string bytes) {
  bytes_.resize(std::max(size(), id + 1));
  bytes_[id] = std::move(bytes);
}

void Tokenizer::read_model(const Document& model) {
  model.allow("dropout", {0});
  model.allow("continuing_subword_prefix", {""});
  model.allow("end_of_word_suffix", {""});
  takes_whole_words_ = model.get("ignore_merges", false);
  const Document vocabulary = model["vocab"];
  if (!vocabulary.json().is_object()) vocabulary.refuse("must map tokens to ids");
  for (const auto& entry : vocabulary.json().items()) {
    const int64_t id = vocabulary[entry.key()].integer(0, most_tokens - 1);
    const std::optional<std::string> bytes = bytes_spelled_by(entry.key());
    set_bytes(id, bytes.value_or(entry.key()));
    if (bytes) ids_[*bytes] = id;
  }
  // A byte that has no token is dropped.
  for (int byte = 0; byte < 256; ++byte) {
    const auto found = ids_.find(std::string(1, static_cast<char>(byte)));
    if (found == ids_.end()) model.allow("unk_token");
    byte_ids_[byte] = found != ids_.end() ? found->second : -1;
  }
  for (int64_t rank = 0; const Document& merge : model["merges"].items()) {
    std::array<std::string, 2> pair;
    if (merge.json().is_string()) {
      std::istringstream(merge.as<std::string>()) >> pair[0] >> pair[1];
    } else {
      pair = merge.as<decltype(pair)>();
    }
    const auto id_of = [&](const std::string& spelled) {
      const auto found = ids_.find(bytes_spelled_by(spelled).value_or(""));
      if (found == ids_.end()) merge.refuse("needs a token that the vocabulary lacks");
      return found->second;
    };
    merges_[pair_key(id_of(pair[0]), id_of(pair[1]))] = {rank++, id_of(pair[0] + pair[1])};
  }
}

void Tokenizer::read_added(const Document& token) {
  for (const char* option : {"single_word", "lstrip", "rstrip"}) token.allow(option, {false});
  const Added own{token["content"].as<std::string>(), token["id"].integer(0, most_tokens - 1),
                  token.get("special", false)};
  set_bytes(own.id, own.is_special ? "" : own.content);
  if (!own.content.empty()) added_[static_cast<unsigned char>(own.content[0])].push_back(own);
}

void Tokenizer::read_splitter(const Document& step) {
  const auto type = step["type"].as<std::string>();
  std::string source;
  if (type == "ByteLevel") {
    step.allow("add_prefix_space", {false});
    if (!step.get("use_regex", true)) return;
    source = gpt2_words;
  } else if (type == "Digits") {
    source = step.get("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)";
  } else if (type == "Split") {
    step.allow("behavior", {"Isolated"});
    step.allow("invert", {false});
    source = step["pattern"]["Regex"].as<std::string>();
  } else {
    step.refuse_value();
  }
  if (splitters_.size() == 64) step.refuse("comes after 64 other steps, which is too many");
  try {
    splitters_.push_back(std::make_shared<Pattern>(source));
  } catch (const sg::ValueError& error) {
    step.refuse(std::string("has a pattern that PCRE2 refuses: ") + error.what());
  }
}

void Tokenizer::read_wrapping(const Document& step) {
  step.allow("type", {"ByteLevel", "TemplateProcessing"});
  if (!step.has("single")) return;
  Tokens* side = &before_;
  for (const Document& piece : step["single"].items()) {
    if (piece.has("Sequence")) {
      side = &after_;
      continue;
    }
    for (const Document& id : step["special_tokens"][piece["SpecialToken"]["id"].as<std::string>()]["ids"].items())
      side->push_back(id.integer(0, size() - 1));
  }
}

Tokens Tokenizer::encode(std::string_view text) const {
  Tokens tokens = before_;
  add_text(text, true, tokens);
  tokens.insert(tokens.end(), after_.begin(), after_.end());
  return tokens;
}

Tokens Tokenizer::encode_plain(std::string_view text) const {
  Tokens tokens;
  add_text(text, false, tokens);
  return tokens;
}

void Tokenizer::add_text(std::string_view text, bool finds_special, Tokens& tokens) const {
  Pattern::require_utf8(text);
  size_t done = 0;
  for (size_t at = 0; at < text.size(); at = std::max(at + 1, done)) {
    for (const Added& token : added_[static_cast<unsigned char>(text[at])]) {
      if ((token.is_special && !finds_special) || !text.substr(at).starts_with(token.content)) continue;
      add_split(text.substr(done, at - done), 0, tokens);
      tokens.push_back(token.id);
      done = at + token.content.size();
      break;
    }
  }
  add_split(text.substr(done), 0, tokens);
}

void Tokenizer::add_split(std::string_view text, size_t splitter, Tokens& tokens) const {
  if (splitter == splitters_.size()) return add_word(text, tokens);
  splitters_[splitter]->split(text, [&](std::string_view piece) { add_split(piece, splitter + 1, tokens); });
}

/// Merges the neighbours of the lowest rank, the leftmost first, until none can be. A queue keeps a long word fast.
void Tokenizer::add_word(std::string_view word, Tokens& tokens) const {
  if (const auto whole = takes_whole_words_ ? ids_.find(std::string(word)) : ids_.end(); whole != ids_.end())
    return tokens.push_back(whole->second);
  struct Symbol {
    int64_t id;  // -1 once it has been merged into the one before
    int64_t previous;
    int64_t next;
  };
  std::vector<Symbol> symbols;
  for (const unsigned char byte : word) {
    if (byte_ids_[byte] >= 0) symbols.push_back({byte_ids_[byte], std::ssize(symbols) - 1, std::ssize(symbols) + 1});
  }
  const auto merge_at = [&](int64_t place) -> const Merge* {
    if (place < 0 || symbols[place].id < 0 || symbols[place].next == std::ssize(symbols)) return nullptr;
    const auto found = merges_.find(pair_key(symbols[place].id, symbols[symbols[place].next].id));
    return found != merges_.end() ? &found->second : nullptr;
  };
  using RankAndPlace = std::pair<int64_t, int64_t>;
  std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> queue;
  const auto offer = [&](int64_t place) {
    if (const Merge* const merge = merge_at(place)) queue.emplace(merge->rank, place);
  };
  for (int64_t place = 0; place < std::ssize(symbols); ++place) offer(place);
  while (!queue.empty()) {
    const auto [rank, place] = queue.top();
    queue.pop();
    const Merge* const merge = merge_at(place);
    if (merge == nullptr || merge->rank != rank) continue;
    Symbol& left = symbols[place];
    symbols[left.next].id = -1;
    left = {merge->result, left.previous, symbols[left.next].next};
    if (left.next < std::ssize(symbols)) symbols[left.next].previous = place;
    offer(left.previous);
    offer(place);
  }
  for (const Symbol& symbol : symbols) {
    if (symbol.id >= 0) tokens.push_back(symbol.id);
  }
}

std::string_view Tokenizer::bytes_of(int64_t token) const {
  return token >= 0 && token < size() ? std::string_view(bytes_[token]) : "";
}

int64_t Tokenizer::added(std::string_view content) const {
  const std::vector<Added>& some = added_[static_cast<unsigned char>(content.at(0))];
  const auto found = std::ranges::find(some, content, &Added::content);
  return found != some.end() ? found->id : -1;
}

}  // namespace examples
