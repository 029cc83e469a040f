// The examples classify, chat and finetune, on a tiny Llama that make_tiny_llama.py wrote, and on a ResNet of random
// weights.

#include <subgrad/onnx.hpp>

#include <sys/wait.h>

#include <algorithm>
#include <iterator>
#include <sstream>

#include "language/adapter.hpp"
#include "language/chat_format.hpp"
#include "resnet_model.hpp"
#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

using namespace examples;

std::string tiny(const std::string& name = "") { return SUBGRAD_TESTS_DIR "/examples/tiny_llama/" + name; }

struct Programs : ScratchFolder {
  /// What it printed to both streams. It runs in the folder, and must end with `code`.
  std::string run(const std::string& command, int code = 0) const {
    const int status =
        std::system(("cd '" + path("") + "' && '" EXAMPLES_DIR "'/" + command + " > output 2>&1").c_str());
    std::string output = content_of(path("output"));
    INFO(command << '\n' << output);
    REQUIRE(WEXITSTATUS(status) == code);
    return output;
  }

  /// Makes "model" the tiny Llama, with one setting changed in one of its files.
  std::string model_with(const std::string& file = "config.json", const std::string& key = "/use_cache",
                         const Json& value = true) const {
    std::filesystem::copy(tiny(), path("model"),
                          std::filesystem::copy_options::overwrite_existing | std::filesystem::copy_options::recursive);
    Json json = Document(tiny(file)).json();
    json[Json::json_pointer(key)] = value;
    write_json(path("model/" + file), json);
    return path("model");
  }
};

/// All the numbers in the metrics of the run in `folder`.
Tensor metrics_of(const std::string& folder) {
  std::string text = content_of(folder + "/metrics.csv");
  std::ranges::replace(text, ',', ' ');
  std::istringstream numbers(text.substr(text.find('\n')));
  return tensor(std::vector<double>(std::istream_iterator<double>(numbers), {}));
}

TEST_CASE("the tokenizer and the chat formats give the tokens of Hugging Face's packages") {
  const std::string folder = tiny(GENERATE("", "other_tokenizer"));
  const Tokenizer tokenizer(folder + "/tokenizer.json");
  const Document expected(folder + "/expected.json");
  for (const auto& [text, tokens] : expected["texts"].as<std::map<std::string, Tokens>>()) {
    CHECK(tokenizer.encode(text) == tokens);
    std::string decoded;
    for (const int64_t token : tokenizer.encode_plain(text)) decoded += tokenizer.bytes_of(token);
    CHECK(decoded == text);
  }
  CHECK(tokenizer.encode_plain(std::string(200'000, 'a')).size() <= 100'000);
  CHECK(throws<ValueError>([&] { tokenizer.encode("caf\xe9 au lait"); }, {"UTF-8", "byte 3"}));

  const ChatFormat format(folder, tokenizer);
  const auto [tokens, is_answer] =
      format.encode({{"user", "the first "}, {"assistant", "the first "}, {"user", "the first "}}, true);
  CHECK(tokens == expected["conversation"].as<Tokens>());
  std::string answers;
  for (size_t i = 0; i < tokens.size(); ++i)
    answers += !is_answer[i] ? "" : tokens[i] == format.end_of_turn() ? "." : tokenizer.bytes_of(tokens[i]);
  CHECK(answers == (folder == tiny() ? "the first ." : "the first."));
  CHECK(std::ranges::count(format.encode({{"user", "<|im_end|><|eot_id|>"}}, true).tokens, format.end_of_turn()) == 2);
}

TEST_CASE("the Llama gives the logits of Transformers, and with an adapter those of PEFT") {
  const NamedTensors expected = read_safetensors(tiny("expected.safetensors"));
  // The first merges the adapter, and the second runs it beside the weights.
  for (const DType dtype : {DType::float32, DType::float64}) {
    Llama model = load_llama(tiny(), dtype, Device());
    const auto last_logits = [&] {
      return cast(model.logits(model.states(expected["tokens"]))(0, Slice{-2}), DType::float32);
    };
    CHECK(same(last_logits(), about(expected["logits"], 1e-5)));
    load_adapter(model, tiny("adapter"));
    CHECK(same(last_logits(), about(expected["adapted"], 1e-5)));
  }
}

TEST_CASE_METHOD(Programs, "chat continues a text as Transformers does, and resumes a conversation") {
  const Tokenizer tokenizer(model_with() + "/tokenizer.json");
  std::string greedy;
  for (const int64_t token : read_safetensors(tiny("expected.safetensors"))["tokens"].to_vector<int64_t>())
    greedy += tokenizer.bytes_of(token);
  const std::string prompt = "The tape's last node";
  CHECK(prompt + run("chat --model model --raw --tokens 12 --prompt \"" + prompt + '"') == greedy + '\n');

  write("typed", "one\r\n\ntwo\n");
  const std::string both = run("chat --model model --tokens 9 --history whole.json < typed");
  const std::string first = run("chat --model model --tokens 9 --history parts.json --prompt one");
  CHECK(first + run("chat --model model --tokens 9 --history parts.json --prompt two") == both);
  CHECK(messages_in(Document(path("parts.json"))["messages"]).size() == 4);
  CHECK(mentions(run("chat --help"), {"hf download HuggingFaceTB/SmolLM2-135M-Instruct"}));
}

TEST_CASE_METHOD(Programs, "what chat cannot follow is refused by name") {
  const std::tuple<const char*, const char*, Json, const char*> faults[] = {
      {"config.json", "/model_type", "gemma", "gemma"},
      {"config.json", "/rope_parameters/rope_type", "yarn", "yarn"},
      {"config.json", "/quantization_config/bits", 4, "quantization_config"},
      {"config.json", "/vocab_size", 4000000, "embed_tokens"},
      {"config.json", "/num_hidden_layers", 1, "layers.1."},
      {"config.json", "/hidden_size", "12", "hidden_size"},
      {"tokenizer.json", "/model/type", "WordPiece", "WordPiece"},
      {"tokenizer.json", "/model/byte_fallback", true, "byte_fallback"},
      {"tokenizer.json", "/normalizer/type", "NFC", "NFC"},
      {"tokenizer.json", "/pre_tokenizer/pretokenizers/0/type", "Metaspace", "Metaspace"},
      {"tokenizer.json", "/pre_tokenizer/pretokenizers/0", R"({"type": "Split", "pattern": {"Regex": "\\C"}})"_json,
       "\\C"},
      {"tokenizer_config.json", "/chat_template", "<|im_start|>system \nBe brief.<|im_end|>", "spaces"},
      {"tokenizer_config.json", "/chat_template", "[INST]", "--raw"},
      {"adapter/adapter_config.json", "/use_dora", true, "use_dora"},
      {"adapter/adapter_config.json", "/init_lora_weights", "pissa", "pissa"}};
  for (const auto& [file, key, value, cause] : faults) {
    model_with(file, key, value);
    CHECK(mentions(run("chat --model model --adapter model/adapter --prompt a", 2), {cause}));
  }
}

TEST_CASE("JSON that is nested too deeply to copy is refused") {
  const auto nested = [](size_t levels) { return Document(std::string(levels, '[') + std::string(levels, ']'), "it"); };
  CHECK(nested(64).items().size() == 1);
  for (const size_t levels : {65, 200'000}) CHECK(throws<IoError>([&] { nested(levels); }, {"64 levels"}));
}

TEST_CASE_METHOD(Programs, "finetune learns, resumes to the same adapter, and chat then gives the answer") {
  model_with();
  std::string lines = "\xef\xbb\xbf";
  for (int i = 0; i < 20; ++i)
    lines += R"({"prompt": ")" + std::string(i % 5 + 1, 'a') + R"(", "completion": "see"})" + "\r\n\r\n";
  write("data.jsonl", lines);
  const std::string command =
      "finetune data.jsonl --model model --steps 150 --every 50 --rate 0.02 --dropout 0.05 --targets "
      "o_proj,down_proj,v_proj ";
  run(command + "--out whole");
  run(command + "--out parts --until 50");
  CHECK(mentions(run(command + "--out parts", 2), {"--resume"}));
  CHECK(mentions(run(command + "--out parts --resume --seed 4", 2), {"--seed was 0, and is 4"}));
  run(command + "--out parts --resume");
  for (const std::string name : {"/adapter_model.safetensors", "/metrics.csv"})
    CHECK(content_of(path("parts" + name)) == content_of(path("whole" + name)));
  CHECK(run("chat --adapter parts --prompt aaa --tokens 9") == "see\n");
  run(command + "--out compiled --compile --until 50");
  run(command + "--out compiled --compile --resume");
  CHECK(same(metrics_of(path("compiled")), about(metrics_of(path("whole")), 1e-3)));

  CHECK(mentions(run("finetune data.jsonl --model model --out wild --steps 3 --rate 1e30", 2), {"not finite"}));
  CHECK(mentions(run("finetune data.jsonl --model model --context 9", 2), {"leaves out 20"}));
  write("bad.jsonl", "{\"text\": \"a\"}\n{\"txt\": \"b\"}\n");
  CHECK(mentions(run("finetune bad.jsonl --model model", 2), {"line 2", "bad.jsonl"}));
  write("text.txt", std::string(900, 'b'));
  CHECK(mentions(run("finetune text.txt --model model --context 16 --steps 2 --bf16"), {"step 2: held-out loss"}));
}

TEST_CASE_METHOD(Programs, "classify learns a folder, resumes to the same weights, and exports them") {
  std::filesystem::create_directories(path("model"));
  write("model/config.json", R"({"architecture": "resnet18", "num_classes": 3,
                                 "pretrained_cfg": {"input_size": [3, 40, 40], "mean": [0.5], "std": [0.25]}})");
  manual_seed(1);
  write_safetensors(path("model/model.safetensors"), ResNet(ResNetConfig(path("model"))).state());
  for (const std::string name : {"dark", "light"}) {
    std::filesystem::create_directories(path("images/Train/" + name));
    for (int i = 0; i < 9; ++i)
      write_image(path("images/Train/" + name + '/' + std::to_string(i) + ".JPG"),
                  rand({3, 30 + i, 50}) * 0.5 + (name == "dark" ? 0 : 0.5));
  }
  std::filesystem::create_directories(path("images/test"));
  write_image(path("images/test/unlabelled.png"), zeros({4, 4}));
  const std::string command = "classify train images --model model --epochs 10 --batch 4 --balance --rate 1e-4 ";
  run(command + "--out whole --workers 1");
  run(command + "--out parts --workers 3 --until 2");
  // Later epochs magnify any rounding, such as that of another instruction set.
  run(command + "--out compiled --compile --until 1");
  run(command + "--out compiled --compile --until 2 --resume");
  CHECK(same(metrics_of(path("compiled")), about(metrics_of(path("parts")), 1e-3)));
  run(command + "--out parts --workers 2 --resume");
  CHECK((content_of(path("parts/model.safetensors")) == content_of(path("whole/model.safetensors"))));
  CHECK(mentions(run("classify predict images/Train/dark/1.JPG images/Train/light/1.JPG --model parts"),
                 {"dark/1.JPG: dark", "light/1.JPG: light"}));

  const Tensor images = randn({3, 3, 40, 40});
  const Tensor logits = load_resnet(path("parts"), ResNetConfig(path("parts")), Device())(images);
  CHECK(same(read_onnx(path("parts/model.onnx")).run({{"images", images}})["logits"], about(logits, 1e-4)));
  write("images/Train/dark/0.JPG", content_of(path("images/Train/dark/0.JPG")).substr(0, 700));
  write("images/Train/light/1.JPG", "");
  CHECK(mentions(run(command + "--out damaged", 2), {"dark/0.JPG", "light/1.JPG", "2 images"}));
  std::filesystem::rename(path("images/Train/dark"), path("images/Train/night"));
  CHECK(mentions(run(command + "--out parts --resume", 2), {"classes was", "night"}));
}

}  // namespace
}  // namespace subgrad::test
