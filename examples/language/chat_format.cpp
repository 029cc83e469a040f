#include <ctime>

#include "../json_file.hpp"
#include "chat_format.hpp"

namespace examples {
namespace {

/// With its escaped line breaks written out. Empty if the model has none.
std::string template_in(const std::string& folder) {
  std::string source;
  if (std::filesystem::exists(folder + "/chat_template.jinja")) {
    source = read_text(folder + "/chat_template.jinja");
  } else if (std::filesystem::exists(folder + "/tokenizer_config.json")) {
    source = Document(folder + "/tokenizer_config.json").get<std::string>("chat_template", "");
  }
  std::string plain;
  for (size_t i = 0; i < source.size(); ++i) {
    const bool is_escape = source.compare(i, 2, "\\n") == 0;
    plain += is_escape ? '\n' : source[i];
    i += is_escape ? 1 : 0;
  }
  return plain;
}

/// What follows the first `start`, up to `end`. Empty if either is missing.
std::string between(const std::string& source, const std::string& start, const std::string& end) {
  const size_t first = source.find(start);
  const size_t last = first == std::string::npos ? first : source.find(end, first + start.size());
  return last == std::string::npos ? "" : source.substr(first + start.size(), last - first - start.size());
}

/// From Llama 3.1 on, the system's message starts with two dates.
std::string dates_in(const std::string& source) {
  const std::string cutoff = between(source, "Cutting Knowledge Date: ", "\n");
  if (cutoff.empty()) return "";
  char today[32] = {};
  const std::time_t now = std::time(nullptr);
  std::strftime(today, sizeof(today), "%d %b %Y", std::localtime(&now));
  const std::string date =
      source.find("strftime_now") != std::string::npos ? today : between(source, "date_string = \"", "\"");
  return "Cutting Knowledge Date: " + cutoff + "\nToday Date: " + date + "\n\n";
}

std::string trimmed(const std::string& text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
}

}  // namespace

std::vector<Message> messages_in(const Document& list) {
  std::vector<Message> messages;
  for (const Document& message : list.items()) {
    message.allow("role", {"system", "user", "assistant"});
    messages.push_back({message["role"].as<std::string>(), message["content"].as<std::string>()});
  }
  return messages;
}

ChatFormat::ChatFormat(const std::string& folder, const Tokenizer& tokenizer) : tokenizer_(tokenizer) {
  const std::string source = template_in(folder);
  const auto mark = [&](const char* name) {
    return source.find(name) != std::string::npos ? tokenizer.added(name) : -1;
  };
  if (mark("<|end_header_id|>") >= 0) {
    start_ = mark("<|start_header_id|>");
    end_of_role_ = mark("<|end_header_id|>");
    end_ = mark("<|eot_id|>");
    preamble_ = dates_in(source);
  } else {
    start_ = mark("<|im_start|>");
    end_ = mark("<|im_end|>");
    usual_system_ = between(source, "<|im_start|>system\n", "<|im_end|>");
    const std::string after_role = between(source, "<|im_start|>system", "\n");
    if (!after_role.empty() && trimmed(after_role).empty())
      throw sg::IoError("'" + folder + "' has a chat_template with spaces after \"<|im_start|>system\"; remove them");
  }
  // A template that computes its system's message is more than these formats.
  if (start_ >= 0 && end_ >= 0 && usual_system_.find_first_of("{}+") == std::string::npos) return;
  throw sg::IoError(
      "'" + folder +
      (source.empty() ? "' has no chat_template" : "' has a chat_template that is neither plain ChatML nor Llama 3's") +
      ", so it takes only plain text, as with --raw");
}

ChatFormat::Encoded ChatFormat::encode(std::vector<Message> messages, bool asks) const {
  const bool is_llama3 = end_of_role_ >= 0;
  if (!(usual_system_ + preamble_).empty() && (messages.empty() || messages[0].role != "system"))
    messages.insert(messages.begin(), {"system", usual_system_});
  Encoded all;
  const auto add = [&](const Tokens& tokens, bool is_answer = false) {
    all.tokens.insert(all.tokens.end(), tokens.begin(), tokens.end());
    all.is_answer.resize(all.tokens.size(), is_answer);
  };
  const auto open_turn = [&](const std::string& role, const std::string& content) {
    add({start_});
    if (!is_llama3) return add(tokenizer_.encode_plain(role + '\n' + content));
    add(tokenizer_.encode_plain(role));
    add({end_of_role_});
    add(tokenizer_.encode_plain("\n\n" + content));
  };
  if (is_llama3) add(tokenizer_.opening());
  for (const Message& message : messages) {
    const std::string content =
        (&message == messages.data() ? preamble_ : "") + (is_llama3 ? trimmed(message.content) : message.content);
    const bool is_answer = message.role == "assistant";
    // An answer is cut into tokens by itself, as it was when the model gave it.
    open_turn(message.role, is_answer ? "" : content);
    if (is_answer) add(tokenizer_.encode_plain(content), true);
    add({end_}, is_answer);
    if (!is_llama3) add(tokenizer_.encode_plain("\n"));
  }
  if (asks) open_turn("assistant", "");
  return all;
}

}  // namespace examples
