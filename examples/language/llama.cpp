#include <cmath>
#include <numbers>

#include "../json_file.hpp"
#include "llama.hpp"

namespace examples {
namespace {

double positive(const Document& number) {
  if (!(number.as<double>() > 0)) number.refuse("must be above 0");
  return number.as<double>();
}

/// Llama 3 slows the waves that are long beside its first context, keeps the short ones, and blends those between.
double stretched(double frequency, const Document& rope) {
  const double low = positive(rope["low_freq_factor"]);
  const double high = positive(rope["high_freq_factor"]);
  const double turns = positive(rope["original_max_position_embeddings"]) * frequency / (2 * std::numbers::pi);
  const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
  return std::lerp(frequency / positive(rope["factor"]), frequency, kept);
}

/// Transformers 5 keeps all of these settings in "rope_parameters", and earlier releases in two places.
std::vector<float> frequencies_in(const Document& file, int64_t width) {
  const Document rope = file.has("rope_parameters") ? file["rope_parameters"]
                        : file.has("rope_scaling")  ? file["rope_scaling"]
                                                    : file;
  for (const Document& place : {file, rope}) place.allow("partial_rotary_factor", {1});
  file.allow("rope_interleaved", {false});
  for (const char* key : {"rope_type", "type"}) rope.allow(key, {"default", "linear", "llama3"});
  const std::string type = rope.get("rope_type", rope.get<std::string>("type", "default"));
  const Document owner = rope.has("rope_theta") ? rope : file;
  const double base = owner.has("rope_theta") ? positive(owner["rope_theta"]) : 10000;
  std::vector<float> frequencies;
  for (int64_t i = 0; i < width; i += 2) {
    double frequency = std::pow(base, -static_cast<double>(i) / static_cast<double>(width));
    if (type == "linear") frequency /= positive(rope["factor"]);
    frequencies.push_back(static_cast<float>(type == "llama3" ? stretched(frequency, rope) : frequency));
  }
  return frequencies;
}

void add_ends(const Document& file, int64_t vocabulary, std::vector<int64_t>& ends) {
  if (!file.has("eos_token_id")) return;
  const Document given = file["eos_token_id"];
  for (const Document& id : given.json().is_array() ? given.items() : std::vector{given})
    ends.push_back(id.integer(0, vocabulary - 1));
}

}  // namespace

LlamaConfig::LlamaConfig(const std::string& folder) {
  const Document file(folder + "/config.json");
  if (file["model_type"].json() != "llama") file["model_type"].refuse_value();
  file.allow("hidden_act", {"silu", "swish"});
  file.allow("quantization_config");
  const auto size = [&](const char* key, int64_t most) { return file[key].integer(1, most); };
  vocabulary = size("vocab_size", 1 << 22);
  width = size("hidden_size", 1 << 16);
  inner_width = size("intermediate_size", 1 << 20);
  layers = size("num_hidden_layers", 1024);
  heads = size("num_attention_heads", width);
  key_heads = file.has("num_key_value_heads") ? size("num_key_value_heads", heads) : heads;
  head_width = file.has("head_dim") ? size("head_dim", 1 << 16) : width / heads;
  positions = file.has("max_position_embeddings") ? size("max_position_embeddings", 1 << 24) : 2048;
  if (heads % key_heads != 0) file["num_key_value_heads"].refuse("must divide \"num_attention_heads\"");
  eps = file.get("rms_norm_eps", 1e-6);
  dropout = file.get("attention_dropout", 0.0);
  has_attention_bias = file.get("attention_bias", false);
  has_mlp_bias = file.get("mlp_bias", false);
  ties_head = file.get("tie_word_embeddings", false);
  frequencies = frequencies_in(file, head_width);
  const std::string generation = folder + "/generation_config.json";
  if (std::filesystem::exists(generation)) add_ends(Document(generation), vocabulary, ends);
  if (ends.empty()) add_ends(file, vocabulary, ends);
}

LlamaLayer::LlamaLayer(const LlamaConfig& config)
    : attention_norm(config.width, {.eps = config.eps}),
      mlp_norm(config.width, {.eps = config.eps}),
      query(config.width, config.heads * config.head_width, config.has_attention_bias),
      key(config.width, config.key_heads * config.head_width, config.has_attention_bias),
      value(config.width, config.key_heads * config.head_width, config.has_attention_bias),
      output(config.heads * config.head_width, config.width, config.has_attention_bias),
      gate(config.width, config.inner_width, config.has_mlp_bias),
      up(config.width, config.inner_width, config.has_mlp_bias),
      down(config.inner_width, config.width, config.has_mlp_bias),
      head_width(config.head_width),
      dropout(config.dropout) {}

sg::Tensor LlamaLayer::operator()(const sg::Tensor& x, const sg::Rotary& rotary, sg::KeyValueCache* cache) const {
  const sg::Tensor normed = attention_norm(x);
  const auto heads = [&](const Projection& projection) {
    return sg::transpose(sg::reshape(projection(normed), {x.size(0), x.size(1), -1, head_width}), 1, 2);
  };
  sg::KeysAndValues seen{rotary(heads(key)), heads(value)};
  if (cache != nullptr) seen = cache->append(seen.keys, seen.values);
  const sg::Tensor mixed =
      sg::attention(rotary(heads(query)), seen.keys, seen.values,
                    {.causal_from_end = true, .grouped = true, .dropout = training() ? dropout : 0});
  const sg::Tensor y = x + output(sg::reshape(sg::transpose(mixed, 1, 2), {x.size(0), x.size(1), -1}));
  const sg::Tensor inner = mlp_norm(y);
  return y + down(sg::silu(gate(inner)) * up(inner));
}

std::vector<std::pair<const char*, Projection*>> LlamaLayer::projections() {
  return {{"self_attn.q_proj", &query},  {"self_attn.k_proj", &key}, {"self_attn.v_proj", &value},
          {"self_attn.o_proj", &output}, {"mlp.gate_proj", &gate},   {"mlp.up_proj", &up},
          {"mlp.down_proj", &down}};
}

void LlamaLayer::name_parts(sg::Parts& parts) {
  for (const auto& [name, projection] : projections()) parts.module(name, *projection);
  parts.module("input_layernorm", attention_norm);
  parts.module("post_attention_layernorm", mlp_norm);
}

Llama::Llama(const LlamaConfig& config)
    : config(config), embedding(config.vocabulary, config.width), norm(config.width, {.eps = config.eps}) {
  for (int64_t i = 0; i < config.layers; ++i) layers.emplace_back(config);
  if (!config.ties_head) head = sg::Linear(config.width, config.vocabulary, {.bias = false});
}

sg::Tensor Llama::states(const sg::Tensor& tokens, std::span<sg::KeyValueCache> caches) const {
  const sg::DefaultDevice beside_the_tokens(tokens.device());
  const int64_t first = caches.empty() ? 0 : caches[0].size();
  const sg::Rotary rotary(sg::arange(first, first + tokens.size(1)), config.head_width,
                          {.frequencies = sg::tensor(config.frequencies)});
  sg::Tensor x = embedding(tokens);
  for (size_t i = 0; i < layers.size(); ++i) x = layers[i](x, rotary, caches.empty() ? nullptr : &caches[i]);
  return norm(x);
}

std::map<std::string, Projection*> Llama::projections() {
  std::map<std::string, Projection*> all;
  for (size_t i = 0; i < layers.size(); ++i) {
    for (const auto& [name, projection] : layers[i].projections())
      all["model.layers." + std::to_string(i) + '.' + name] = projection;
  }
  return all;
}

void Llama::name_parts(sg::Parts& parts) {
  parts.module("model.embed_tokens", embedding);
  parts.module("model.layers", layers);
  parts.module("model.norm", norm);
  parts.module("lm_head", head);
}

Llama load_llama(const std::string& folder, sg::DType dtype, sg::Device device) {
  LlamaConfig config(folder);
  const sg::SafetensorsFile weights(folder);
  // As in Transformers, a head that the file holds counts.
  config.ties_head = config.ties_head && !weights.contains("lm_head.weight");
  const auto refuse = [&](const std::string& name) {
    throw sg::IoError("the weights in '" + folder + "' do not fit its config.json at \"" + name + '"');
  };
  const auto checked_outline = [&] {
    Llama outline(config);
    // It has no memory yet, so a wrong size in the config costs nothing.
    for (const auto& [name, x] : outline.state()) {
      if (!weights.contains(name) || weights.shape(name) != x.shape()) refuse(name);
    }
    return outline;
  };
  Llama model = sg::skip_init(checked_outline, {.dtype = dtype, .device = device});
  const sg::LoadReport report = weights.load_into(model.state(), {.strict = false});
  for (const std::string& name : report.extra) {
    if (!name.ends_with("rotary_emb.inv_freq")) refuse(name);
  }
  model.freeze();
  model.eval();
  return model;
}

}  // namespace examples
