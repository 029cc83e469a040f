// Talks with a model of the Llama family, or continues a text, and prints each token as it comes.

#include <unistd.h>

#include <bit>
#include <chrono>
#include <cstdio>

#include "flags.hpp"
#include "json_file.hpp"
#include "language/adapter.hpp"
#include "language/chat_format.hpp"
#include "published.hpp"

namespace sg = subgrad;
using namespace examples;

namespace {

constexpr const char* usual_model = "HuggingFaceTB/SmolLM2-135M-Instruct";

struct Settings {
  std::string model = usual_model;
  std::string adapter;
  std::string device = "cpu";
  std::optional<std::string> prompt;
  std::optional<std::string> system;
  std::string history;
  int64_t tokens = 512;
  sg::SamplingOptions sampling{.temperature = 0};
  uint64_t seed = 0;
  bool raw = false;
  bool bf16 = false;
  bool speed = false;
};

/// How many of the first bytes are whole characters of UTF-8.
size_t whole_characters(std::string_view text) {
  for (size_t back = 1; back <= std::min<size_t>(text.size(), 3); ++back) {
    const int ones = std::countl_one(static_cast<unsigned char>(text[text.size() - back]));
    if (ones != 1) return std::cmp_greater(ones, back) ? text.size() - back : text.size();
  }
  return text.size();
}

/// A model with the keys and values of all that it has read, so that a conversation is read only once.
class Reader {
 public:
  Reader(const Llama& model, sg::Device device) : model_(model), device_(device), caches_(model.layers.size()) {}

  /// The logits of the token after `tokens`. A long text is read in pieces, which bounds the memory.
  sg::Tensor logits_after(const Tokens& tokens) {
    constexpr int64_t piece = 512;
    const int64_t known = std::min(std::ranges::mismatch(read_, tokens).in1 - read_.begin(), std::ssize(tokens) - 1);
    for (sg::KeyValueCache& cache : caches_) cache.truncate(known);
    const sg::Tensor fresh = sg::to(sg::tensor(Tokens(tokens.begin() + known, tokens.end())), device_);
    sg::Tensor states;
    for (int64_t first = 0; first < fresh.numel(); first += piece)
      states = model_.states(fresh(sg::new_axis, sg::Slice{first, first + piece}), caches_);
    read_ = tokens;
    return model_.logits(states(0, -1));
  }

 private:
  const Llama& model_;
  sg::Device device_;
  std::vector<sg::KeyValueCache> caches_;
  Tokens read_;
};

std::string continue_text(Reader& reader, Tokens tokens, const LlamaConfig& config, const Tokenizer& tokenizer,
                          const Settings& settings) {
  const int64_t given = std::ssize(tokens);
  if (given == 0) throw sg::ValueError("the prompt is empty");
  if (given >= config.positions)
    throw sg::ValueError("the text has " + std::to_string(given) + " tokens, and the model's context only " +
                         std::to_string(config.positions));
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  Clock::time_point first = start;
  std::string text;
  size_t printed = 0;
  while (std::ssize(tokens) < std::min(given + settings.tokens, config.positions)) {
    tokens.push_back(sg::sample_tokens(reader.logits_after(tokens), settings.sampling).item<int64_t>());
    if (std::ssize(tokens) == given + 1) first = Clock::now();
    if (std::ranges::count(config.ends, tokens.back()) > 0) break;
    text += tokenizer.bytes_of(tokens.back());
    const size_t whole = std::max(whole_characters(text), printed);
    std::cout << std::string_view(text).substr(printed, whole - printed) << std::flush;
    printed = whole;
  }
  std::cout << std::endl;
  if (settings.speed) {
    const auto seconds = [](Clock::duration time) { return std::chrono::duration<double>(time).count(); };
    const int64_t more = std::ssize(tokens) - given - 1;
    std::fprintf(stderr, "[%d tokens of prompt in %.2f s, then %d at %.1f a second]\n", static_cast<int>(given),
                 seconds(first - start), static_cast<int>(more),
                 static_cast<double>(more) / seconds(Clock::now() - first));
  }
  return text.substr(0, printed);
}

/// The one prompt of the flags, or else each line that is typed.
void for_each_prompt(const Settings& settings, const std::function<void(const std::string&)>& answer) {
  if (settings.prompt) return answer(*settings.prompt);
  while (true) {
    if (isatty(fileno(stdin)) != 0) std::cerr << "> ";
    std::string line;
    if (!std::getline(std::cin, line)) return;
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty()) answer(line);
  }
}

void run(const Settings& settings) {
  const std::string folder = find_model(settings.model, usual_model);
  const sg::Device device(settings.device);
  const sg::NoGrad no_grad;
  LlamaConfig config(folder);
  const Tokenizer tokenizer(folder + "/tokenizer.json");
  std::optional<ChatFormat> format;
  if (!settings.raw) config.ends.push_back(format.emplace(folder, tokenizer).end_of_turn());
  std::vector<Message> messages;
  Json history = Json::object();
  if (std::filesystem::exists(settings.history) && !std::filesystem::is_empty(settings.history)) {
    const Document saved(settings.history);
    messages = messages_in(saved["messages"]);
    history = saved.json();
  }
  if (settings.system && messages.empty()) messages.push_back({"system", *settings.system});
  if (settings.system && (messages[0].role != "system" || messages[0].content != *settings.system))
    throw sg::ValueError("'" + settings.history + "' began with another system's message than --system");
  Llama model = load_llama(folder, settings.bf16 ? sg::DType::bfloat16 : sg::DType::float32, device);
  if (!settings.adapter.empty()) load_adapter(model, sg::model_folder(settings.adapter));
  Reader reader(model, device);
  sg::manual_seed(settings.seed);

  for_each_prompt(settings, [&](const std::string& prompt) {
    if (!format) return void(continue_text(reader, tokenizer.encode(prompt), config, tokenizer, settings));
    messages.push_back({"user", prompt});
    messages.push_back(
        {"assistant", continue_text(reader, format->encode(messages, true).tokens, config, tokenizer, settings)});
    if (settings.history.empty()) return;
    Json& saved = history["messages"];
    for (size_t i = saved.size(); i < messages.size(); ++i)
      saved.push_back({{"role", messages[i].role}, {"content", messages[i].content}});
    write_json(settings.history, history);
  });
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  CLI::App app("Talks with a model of the Llama family. Without --prompt, it answers each line that you type.", "chat");
  app.footer("Fetch the default model with\n  " + download_line(usual_model));
  app.option_defaults()->always_capture_default();
  app.add_option("--model", settings.model,
                 "A folder with config.json, tokenizer.json and weights, or a name in the Hugging Face cache");
  app.add_option("--adapter", settings.adapter,
                 "A folder with a LoRA adapter, from finetune or PEFT. The default model is then its own");
  app.add_option("--prompt", settings.prompt, "Answer this, and stop");
  CLI::Option* const raw = app.add_flag("--raw", settings.raw, "Continue the prompt as plain text");
  app.add_option("--system", settings.system, "The system's message, in place of the model's own")->excludes(raw);
  app.add_option("--history", settings.history, "A JSON file that keeps the conversation, and resumes it")
      ->excludes(raw);
  app.add_option("--tokens", settings.tokens, "The longest answer")->check(CLI::Range(1, 1 << 24));
  CLI::Option* const temperature =
      app.add_option("--temperature", settings.sampling.temperature, "0 always takes the likeliest token")
          ->check(CLI::Range(0.0, 100.0));
  app.add_option("--top-k", settings.sampling.top_k, "Draw from only this many tokens")
      ->check(CLI::Range(1, 1 << 24))
      ->needs(temperature);
  app.add_option("--top-p", settings.sampling.top_p, "Draw from only this much of the probability")
      ->check(CLI::Range(0.0, 1.0))
      ->needs(temperature);
  app.add_option("--seed", settings.seed, "Seed of the draws");
  app.add_option("--device", settings.device, "Where to run: cpu, cuda, opencl, or one with a number, as in cuda:1");
  app.add_flag("--bf16", settings.bf16, "Keep the weights in bfloat16, which halves the memory");
  app.add_flag("--speed", settings.speed, "Report the tokens and their rate after each answer");
  examples::parse_flags(app, argc, argv);
  if (!settings.adapter.empty() && app.count("--model") == 0) {
    const Document config(sg::model_folder(settings.adapter) + "/adapter_config.json");
    settings.model = config.get("base_model_name_or_path", settings.model);
  }
  run(settings);
} catch (const std::exception& error) {
  std::cerr << "chat: " << error.what() << '\n';
  return examples::bad_input;
}
