// Trains a transformer to predict the next character of a text file, and prints a sample. It keeps a checkpoint, its
// metrics and a plot of them in a folder: stop it at any time, and run it again with --resume.
// Under mpirun, the ranks share the work.

#include <subgrad/mpi.hpp>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <optional>
#include <set>
#include <string>

#include "flags.hpp"
#include "transformer_model.hpp"

namespace sg = subgrad;
using examples::Transformer;
using sg::mpi::Group;

namespace {

struct Settings {
  std::string text;
  std::string out = "transformer-run";
  std::string device = "cpu";
  uint64_t seed = 0;
  examples::TransformerSize size;
  int64_t batch = 12;
  int64_t steps = 2000;
  int64_t every = 250;
  int64_t until = 1000000000;
  int64_t sample = 500;
  double rate = 1e-3;
  bool resume = false;
  bool bf16 = false;
  bool compile = false;
};

/// A text as places in the list of its distinct bytes. The last tenth is kept for validation.
struct Corpus {
  Corpus(const std::string& path, int64_t context) {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw sg::IoError(path + " cannot be opened");
    const std::string text(std::istreambuf_iterator<char>(file), {});
    const auto held_out = static_cast<int64_t>(text.size() / 10);
    if (held_out <= context) throw sg::ValueError(path + " is too short: a tenth of it must exceed the context");

    const std::set<char> distinct(text.begin(), text.end());
    alphabet.assign(distinct.begin(), distinct.end());
    std::vector<uint8_t> places;
    places.reserve(text.size());
    for (const char letter : text) places.push_back(alphabet.find(letter));
    const sg::Tensor all = sg::tensor(places);
    training = all[sg::Slice{.stop = -held_out}];
    validation = all[sg::Slice{.start = -held_out}];
  }

  std::string alphabet;
  sg::Tensor training, validation;
};

/// A data set of the stretches of `context` + 1 tokens that start every `stride` tokens.
struct Windows {
  int64_t size() const { return (tokens.numel() - context - 1) / stride + 1; }
  std::vector<sg::Tensor> get(int64_t i) const { return {tokens[sg::Slice{i * stride, i * stride + context + 1}]}; }

  sg::Tensor tokens;
  int64_t context, stride;
};

sg::Tensor loss_of(const Transformer& model, const sg::Tensor& tokens) {
  const sg::Tensor windows = sg::cast(tokens, sg::DType::int64);
  const sg::Tensor logits = model(windows(sg::ellipsis, sg::Slice{.stop = -1}));
  const sg::Tensor next = windows(sg::ellipsis, sg::Slice{.start = 1});
  return sg::cross_entropy(sg::reshape(logits, {-1, logits.size(-1)}), sg::reshape(next, {-1}));
}

double validation_loss(const Group& group, const Transformer& model, const Corpus& corpus, const Settings& settings) {
  const sg::NoGrad no_grad;
  // The windows cover all of a short text, and 2,000 even places in a long one.
  const int64_t stride = std::max(settings.size.context, corpus.validation.numel() / 2000);
  sg::DataLoader loader(Windows{corpus.validation, settings.size.context, stride},
                        {.batch_size = settings.batch, .shard = group.shard(), .device = settings.device});
  sg::Tensor total = sg::zeros({});
  for (const sg::Batch& batch : loader) {
    if (batch.size() > 0) total = total + loss_of(model, batch[0]) * batch.size();
  }
  return group.sum(total.item<double>()) / loader.examples();
}

void train(const Group& group, Transformer& model, const Corpus& corpus, const Settings& settings) {
  const sg::Device device(settings.device);
  sg::DataLoader loader(Windows{corpus.training, settings.size.context, 1}, {.batch_size = settings.batch,
                                                                             .shuffle = true,
                                                                             .seed = settings.seed,
                                                                             .prefetch = device.is_cpu() ? 0 : 2,
                                                                             .shard = group.shard(),
                                                                             .device = device});
  sg::mpi::DataParallel parallel(group, model);
  const std::vector<sg::Tensor> parameters = model.parameters();
  sg::AdamW optimizer(parameters, {.learning_rate = settings.rate, .beta2 = 0.99, .weight_decay = 0.1});
  std::vector<sg::Tensor> gains = parameters;
  std::erase_if(gains, [](const sg::Tensor& parameter) { return parameter.rank() > 1; });
  optimizer.add_group(gains, {.weight_decay = 0});
  const int64_t warmup = settings.steps / 20;
  optimizer.set_schedule(sg::warmup_schedule(warmup, sg::cosine_schedule(settings.steps - warmup, 0.1)));
  // The exchange between ranks stays outside the plan.
  const auto training_loss =
      sg::compile([&](const sg::Tensor& tokens) { return loss_of(model, tokens); }, {.enabled = settings.compile});

  sg::Checkpoint checkpoint(settings.out + "/checkpoint.safetensors");
  checkpoint.add("model", model).add("optimizer", optimizer).add("loader", loader);
  sg::MetricsLogOptions log_options;
  if (settings.resume && parallel.resume(checkpoint)) log_options.resume_from = optimizer.steps() + 1;
  std::optional<sg::MetricsLog> log;
  if (group.is_root()) {
    std::filesystem::create_directories(std::u8string(settings.out.begin(), settings.out.end()));
    log = sg::MetricsLog(settings.out + "/metrics.csv", {"training", "validation"}, log_options);
  }

  while (optimizer.steps() < std::min(settings.steps, settings.until)) {
    const int64_t steps = std::min(settings.every, settings.steps - optimizer.steps());
    sg::Progress progress(steps, {.label = "to step " + std::to_string(optimizer.steps() + steps)});
    // Nothing in a step waits for the device.
    sg::Tensor total = sg::zeros({});
    for (int64_t step = 0; step < steps; ++step) {
      const sg::Batch batch = loader.next();
      optimizer.clear_grad();
      const sg::Autocast precision(settings.bf16 ? sg::DType::bfloat16 : sg::DType::float32);
      const sg::Tensor loss = parallel.backward_tensor(training_loss(batch[0]), batch);
      optimizer.step_if(sg::isfinite(sg::clip_grad_norm_tensor(parameters, 1)));
      total = total + loss;
      progress.advance({{"loss", loss}});
    }

    const double validation = validation_loss(group, model, corpus, settings);
    std::printf("validation loss: %.4f\n", validation);
    if (log) {
      log->add(optimizer.steps(), {{"training", total.item<double>() / steps}, {"validation", validation}});
      log->plot({"training", "validation"}, {.title = "Character transformer", .y_label = "loss (nats)"})
          .save(settings.out + "/loss.svg");
    }
    parallel.save(checkpoint);
  }
}

std::string sample(const Transformer& model, const Corpus& corpus, const Settings& settings) {
  const sg::NoGrad no_grad;
  sg::Tensor recent = sg::to(sg::cast(corpus.training[sg::Slice{0, 1}], sg::DType::int64), settings.device);
  std::string text;
  for (int64_t i = 0; i < settings.sample; ++i) {
    const sg::Tensor logits = model(recent[sg::new_axis])(0, -1);
    const sg::Tensor next = sg::multinomial(sg::softmax(logits / 0.8), 1);
    text += corpus.alphabet[next.item<int64_t>()];
    recent = sg::concat({recent, next})[sg::Slice{.start = -settings.size.context}];
  }
  return text;
}

void run(const Group& group, Settings settings) {
  const Corpus corpus(settings.text, settings.size.context);
  settings.size.vocabulary = static_cast<int64_t>(corpus.alphabet.size());
  sg::manual_seed(settings.seed);
  Transformer model = sg::to(Transformer(settings.size), settings.device);
  std::cout << "transformer: " << model.parameter_count() << " parameters\n";
  train(group, model, corpus, settings);
  if (group.is_root()) std::cout << "sample:\n" << sample(model, corpus, settings) << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  const CLI::Range positive(1, 1000000000);
  CLI::App app("Trains a character transformer on a text file");
  app.option_defaults()->always_capture_default();
  app.add_option("text", settings.text, "The text to learn from")->required()->check(CLI::ExistingFile);
  app.add_option("--out", settings.out, "Folder for checkpoint.safetensors, metrics.csv and loss.svg");
  app.add_flag("--resume", settings.resume, "Go on from the checkpoint in that folder, if there is one");
  app.add_option("--device", settings.device, "Where to train: cpu, cuda, opencl, or one with a number, as in cuda:1");
  app.add_flag("--bf16", settings.bf16, "Train in mixed precision, with products in bfloat16");
  app.add_flag("--compile", settings.compile, "Run the loss and its gradient as a plan of fused kernels");
  app.add_option("--seed", settings.seed, "Seed of the first weights, the batches and the sample");
  app.add_option("--layers", settings.size.layers, "Blocks of the model")->check(positive);
  app.add_option("--heads", settings.size.heads, "Attention heads in a block")->check(positive);
  app.add_option("--width", settings.size.width, "Numbers that stand for a character")->check(positive);
  app.add_option("--context", settings.size.context, "Characters that the model sees")->check(positive);
  app.add_option("--batch", settings.batch, "Stretches of text in a step, on each rank")->check(positive);
  app.add_option("--steps", settings.steps, "Steps of the whole run")->check(positive);
  app.add_option("--every", settings.every, "Steps between checkpoints")->check(positive);
  app.add_option("--until", settings.until, "Pause at the first checkpoint from this step on")->check(positive);
  app.add_option("--rate", settings.rate, "Highest learning rate");
  app.add_option("--sample", settings.sample, "Characters to print at the end");
  examples::parse_flags(app, argc, argv);

  sg::mpi::run([&](const Group& group) { run(group, settings); }, {.print_from_root = true});
} catch (const std::exception& error) {
  std::cerr << "transformer: " << error.what() << '\n';
  return examples::bad_input;
}
