#include <cstdio>
#include <iostream>
#include <sstream>

#include "../json_file.hpp"
#include "chat_format.hpp"
#include "training_data.hpp"

namespace examples {
namespace {

/// Cuts a text into pieces of the context. A conversation is only cut off, since its later pieces would lack the
/// question.
void add_examples(const ChatFormat::Encoded& text, bool is_conversation, int64_t context, Examples& examples) {
  const int64_t length = std::ssize(text.tokens) - 1;
  for (int64_t first = 0; first < (is_conversation ? 1 : length); first += context) {
    Tokens inputs;
    Tokens labels;
    for (int64_t i = first; i < std::min(first + context, length); ++i) {
      inputs.push_back(text.tokens[i]);
      labels.push_back(text.is_answer[i + 1] ? text.tokens[i + 1] : unlearnt);
    }
    if (std::ranges::count(labels, unlearnt) < std::ssize(labels))
      examples.push_back({sg::tensor(inputs), sg::tensor(labels)});
  }
}

}  // namespace

Examples read_examples(const std::string& path, const std::string& folder, const LlamaConfig& config, int64_t context) {
  const Tokenizer tokenizer(folder + "/tokenizer.json");
  Examples examples;
  const auto add_text = [&](const std::string& text) {
    Tokens tokens = tokenizer.opening();
    std::ranges::copy(tokenizer.encode_plain(text), std::back_inserter(tokens));
    if (!config.ends.empty()) tokens.push_back(config.ends[0]);
    add_examples({tokens, std::vector(tokens.size(), true)}, false, context, examples);
  };
  const std::string content = read_text(path);
  std::string ending = std::filesystem::path(path).extension().string();
  std::ranges::transform(ending, ending.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (ending != ".jsonl" && ending != ".ndjson" && ending != ".json") {
    std::cout << "reading " << path << " as plain text\n";
    try {
      add_text(content);
    } catch (const sg::ValueError& error) {
      throw sg::IoError("'" + path + "': " + error.what());
    }
    return examples;
  }

  if (content.starts_with('[') || content.starts_with("{\n"))
    throw sg::IoError("'" + path + "' must have one JSON object on each line");
  std::optional<ChatFormat> format;
  int cut_off = 0;
  int left_out = 0;
  std::istringstream lines(content);
  int64_t number = 0;
  for (std::string line; ++number, std::getline(lines, line);) {
    if (line.find_first_not_of(" \t") == std::string::npos) continue;
    const Document record(line, "line " + std::to_string(number) + " of '" + path + "'");
    std::vector<Message> messages;
    if (record.has("messages")) {
      messages = messages_in(record["messages"]);
    } else if (record.has("prompt")) {
      messages = {{"user", record["prompt"].as<std::string>()}, {"assistant", record["completion"].as<std::string>()}};
    } else if (record.has("text")) {
      add_text(record["text"].as<std::string>());
      continue;
    } else {
      record.refuse(R"(must be an object with "text", "messages", or "prompt" and "completion")");
    }
    if (std::ranges::count(messages, "assistant", &Message::role) == 0) record.refuse("has no answer of the assistant");
    const ChatFormat::Encoded encoded = (format ? *format : format.emplace(folder, tokenizer)).encode(messages, false);
    const size_t before = examples.size();
    add_examples(encoded, true, context, examples);
    if (std::ssize(encoded.tokens) > context + 2) ++(examples.size() > before ? cut_off : left_out);
  }
  if (cut_off + left_out > 0) {
    std::fprintf(stderr,
                 "finetune: --context cuts off %d conversations, and leaves out %d whose answers start beyond it\n",
                 cut_off, left_out);
  }
  return examples;
}

}  // namespace examples
