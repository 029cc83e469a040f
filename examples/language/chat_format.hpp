#pragma once

#include "tokenizer.hpp"

namespace examples {

struct Message {
  /// "system", "user" or "assistant".
  std::string role;
  std::string content;
};

/// From a list of objects with those two keys.
std::vector<Message> messages_in(const Document& list);

/// How a model wants a conversation written. Its template is a program in Jinja, which is not run: ChatML and the
/// format of Llama 3 are known by their marks, and any other is an `IoError`.
class ChatFormat {
 public:
  /// The tokenizer must outlive it.
  ChatFormat(const std::string& folder, const Tokenizer& tokenizer);

  struct Encoded {
    Tokens tokens;
    /// For each token, whether the assistant said it.
    std::vector<bool> is_answer;
  };
  /// With `asks`, it ends where the assistant's next answer starts. A mark that a message spells out stays text.
  Encoded encode(std::vector<Message> messages, bool asks) const;
  int64_t end_of_turn() const { return end_; }

 private:
  const Tokenizer& tokenizer_;
  int64_t start_ = -1;
  /// Only Llama 3 has a mark after the role.
  int64_t end_of_role_ = -1;
  int64_t end_ = -1;
  /// The system's message if the conversation has none, and what goes before any.
  std::string usual_system_;
  std::string preamble_;
};

}  // namespace examples
