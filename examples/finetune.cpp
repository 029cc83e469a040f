// Trains a LoRA adapter for a model of the Llama family, on a text or on examples in JSONL. Stop it at any time, and
// run it again with --resume.

#include <cstdio>

#include "flags.hpp"
#include "json_file.hpp"
#include "language/adapter.hpp"
#include "language/training_data.hpp"
#include "published.hpp"

namespace sg = subgrad;
using namespace examples;

namespace {

constexpr const char* usual_model = "HuggingFaceTB/SmolLM2-135M-Instruct";

struct Settings {
  std::string data;
  std::string model = usual_model;
  std::string out = "finetune-run";
  std::string device = "cpu";
  Adapter adapter{{.rank = 8, .alpha = 16}, {"q_proj", "v_proj"}};
  int64_t context = 256;
  int64_t batch = 2;
  int64_t steps = 200;
  int64_t every = 50;
  int64_t until = 1000000000;
  int64_t held_out = 32;
  double rate = 1e-3;
  uint64_t seed = 0;
  bool resume = false;
  bool bf16 = false;
  bool compile = false;
};

sg::DataLoader loader_of(const Examples& examples, const Settings& settings, bool shuffle) {
  // Padding comes last, so causal attention hides it without a mask.
  return {std::ssize(examples),
          [&examples](int64_t i) { return examples[i]; },
          {.batch_size = settings.batch,
           .shuffle = shuffle,
           .seed = settings.seed,
           .device = settings.device,
           .collate = sg::pad_collate({.values = {0, unlearnt}})}};
}

sg::Tensor loss_of(const Llama& model, const sg::Tensor& tokens, const sg::Tensor& next, sg::Reduction reduction) {
  return sg::linear_cross_entropy(model.states(tokens), model.head_weight(), next,
                                  {.ignore_index = unlearnt, .reduction = reduction});
}

double held_out_loss(Llama& model, const Examples& examples, const Settings& settings) {
  const sg::NoGrad no_grad;
  model.eval();
  double total = 0;
  double tokens = 0;
  for (const sg::Batch& batch : loader_of(examples, settings, false)) {
    total += loss_of(model, batch[0], batch[1], sg::Reduction::sum).item<double>();
    tokens += sg::sum(batch[1] != unlearnt).item<double>();
  }
  model.train();
  return total / tokens;
}

Json lasting(const Settings& settings, const Examples& training) {
  uint64_t checksum = 0;
  for (const std::vector<sg::Tensor>& example : training) {
    for (const int64_t token : example[0].to_vector<int64_t>()) checksum = checksum * 1000003 + token;
  }
  const auto& [lora, targets] = settings.adapter;
  return {{"the checksum of the examples", checksum},
          {"--model", settings.model},
          {"--bf16", settings.bf16},
          {"--targets", targets},
          {"--rank", lora.rank},
          {"--alpha", lora.alpha},
          {"--dropout", lora.dropout},
          {"--context", settings.context},
          {"--batch", settings.batch},
          {"--held-out", settings.held_out},
          {"--rate", settings.rate},
          {"--seed", settings.seed}};
}

void run(const Settings& settings) {
  const std::string folder = find_model(settings.model, usual_model);
  const LlamaConfig config(folder);
  if (settings.context > config.positions)
    throw sg::ValueError("--context is above the model's " + std::to_string(config.positions));
  Examples training = read_examples(settings.data, folder, config, settings.context);
  if (training.size() < 2)
    throw sg::ValueError("'" + settings.data + "' gives fewer than 2 examples; add to it, or change --context");
  const int64_t spared = std::clamp<int64_t>(std::ssize(training) / 10, 1, settings.held_out);
  const Examples held_out(training.end() - spared, training.end());
  training.resize(training.size() - spared);

  Llama model = load_llama(folder, settings.bf16 ? sg::DType::bfloat16 : sg::DType::float32, settings.device);
  sg::manual_seed(settings.seed);
  const sg::NamedTensors adapter = add_adapter(model, settings.adapter);
  model.train();
  sg::AdamW optimizer(adapter.tensors(), {.learning_rate = settings.rate, .weight_decay = 0});
  const int64_t warmup = settings.steps / 20;
  optimizer.set_schedule(sg::warmup_schedule(warmup, sg::cosine_schedule(settings.steps - warmup, 0.1)));
  sg::DataLoader loader = loader_of(training, settings, true);

  sg::Checkpoint checkpoint = checkpoint_in(settings.out, settings.resume, lasting(settings, training));
  checkpoint.add("adapter", adapter).add("optimizer", optimizer).add("loader", loader);
  sg::MetricsLogOptions log_options{.tensorboard = settings.out};
  if (checkpoint.resume()) log_options.resume_from = optimizer.steps() + 1;
  sg::MetricsLog log(settings.out + "/metrics.csv", {"training", "held_out"}, log_options);
  std::cout << training.size() << " examples, and " << spared << " held out\n";
  const auto report = [&](std::vector<sg::Metric> metrics) {
    metrics.push_back({"held_out", finite_loss(held_out_loss(model, held_out, settings))});
    std::printf("step %d: held-out loss %.4f\n", static_cast<int>(optimizer.steps()), metrics.back().value);
    log.add(optimizer.steps(), metrics);
  };
  if (optimizer.steps() == 0) report({});

  const auto eager_step = [&](const sg::Tensor& tokens, const sg::Tensor& next) {
    optimizer.clear_grad();
    const sg::Tensor loss = loss_of(model, tokens, next, sg::Reduction::mean);
    loss.backward();
    optimizer.step_if(sg::isfinite(sg::clip_grad_norm_tensor(adapter.tensors(), 1)));
    return sg::detach(loss);
  };
  const auto train_on = sg::compile(eager_step, {.enabled = settings.compile});
  while (optimizer.steps() < std::min(settings.steps, settings.until)) {
    const int64_t steps = std::min(settings.every, settings.steps - optimizer.steps());
    sg::Progress progress(steps, {.label = "to step " + std::to_string(optimizer.steps() + steps)});
    sg::Tensor total = sg::zeros({});
    for (int64_t step = 0; step < steps; ++step) {
      const sg::Batch batch = loader.next();
      const sg::Tensor loss = train_on(batch[0], batch[1]);
      total = total + loss;
      progress.advance({{"loss", loss}});
    }
    report({{"training", total.item<double>() / static_cast<double>(steps)}});
    checkpoint.save();
    write_adapter(settings.out, settings.adapter, adapter, settings.model);
  }
  // A run that was stopped between its last two files still gets the second.
  write_adapter(settings.out, settings.adapter, adapter, settings.model);
  std::cout << "the adapter is in " << settings.out << "; give that to chat as --adapter\n";
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  const CLI::Range positive(1, 1000000000);
  CLI::App app("Trains a LoRA adapter for a model of the Llama family", "finetune");
  app.footer("Fetch the default model with\n  " + download_line(usual_model));
  app.option_defaults()->always_capture_default();
  app.add_option("data", settings.data,
                 R"(A text, or a .jsonl file whose lines have "text", "messages", or "prompt" and "completion")")
      ->required();
  app.add_option("--model", settings.model,
                 "A folder with config.json, tokenizer.json and weights, or a name in the Hugging Face cache");
  app.add_option("--out", settings.out, "Folder for the adapter, the checkpoint and the metrics");
  app.add_flag("--resume", settings.resume, "Go on from the checkpoint in that folder, if there is one");
  app.add_option("--device", settings.device, "Where to train: cpu, cuda, opencl, or one with a number, as in cuda:1");
  app.add_flag("--bf16", settings.bf16, "Keep the model in bfloat16; the adapter stays float32");
  app.add_flag("--compile", settings.compile, "Run the training step as a plan of fused kernels");
  app.add_option("--targets", settings.adapter.targets, "The projections to adapt, joined by commas")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--rank", settings.adapter.lora.rank, "Rank of each update")->check(CLI::Range(1, most_rank));
  app.add_option("--alpha", settings.adapter.lora.alpha, "An update is multiplied by this over the rank");
  app.add_option("--dropout", settings.adapter.lora.dropout, "Dropout of the input of each update");
  app.add_option("--context", settings.context, "The most tokens in an example")->check(positive);
  app.add_option("--batch", settings.batch, "Examples in a step")->check(positive);
  app.add_option("--steps", settings.steps, "Steps of the whole run")->check(positive);
  app.add_option("--every", settings.every, "Steps between checkpoints")->check(positive);
  app.add_option("--until", settings.until, "Pause at the first checkpoint from this step on")->check(positive);
  app.add_option("--held-out", settings.held_out, "The most examples to keep from training: the last, up to a tenth")
      ->check(positive);
  app.add_option("--rate", settings.rate, "Highest learning rate");
  app.add_option("--seed", settings.seed, "Seed of the adapter and the batches");
  examples::parse_flags(app, argc, argv);
  run(settings);
} catch (const std::exception& error) {
  std::cerr << "finetune: " << error.what() << '\n';
  return examples::bad_input;
}
