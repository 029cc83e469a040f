// Fine-tunes a ResNet of timm on a folder of images, or names the class of an image. Stop a run at any time, and start
// it again with --resume.

#include <subgrad/onnx.hpp>

#include <cstdio>
#include <thread>

#include "flags.hpp"
#include "published.hpp"
#include "resnet_model.hpp"

namespace sg = subgrad;
using namespace examples;

namespace {

constexpr const char* usual_model = "timm/resnet18.a1_in1k";

struct Settings {
  std::string folder;
  std::string validation;
  std::vector<std::string> images;
  std::string model = usual_model;
  std::string out = "classify-run";
  std::string device = "cpu";
  std::optional<int64_t> side;
  int64_t batch = 32;
  int64_t epochs = 5;
  int64_t until = 1000000000;
  int64_t workers = std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
  int64_t top = 3;
  double rate = 1e-3;
  double min_area = 0.5;
  uint64_t seed = 0;
  bool balance = false;
  bool head_only = false;
  bool flips = true;
  bool resume = false;
  bool bf16 = false;
  bool compile = false;

  sg::DType precision() const { return bf16 ? sg::DType::bfloat16 : sg::DType::float32; }
};

using Entries = std::vector<sg::ImageFolder::Entry>;

struct Images {
  std::vector<std::string> classes;
  Entries training, validation;
};

sg::ImageFolder listed(const std::string& folder, const std::vector<std::string>& classes) {
  sg::ImageFolder found(folder, {.classes = classes});
  if (!found.skipped().empty()) {
    std::cerr << "classify: " << found.skipped().size()
              << " files are left out, since they are not named as a JPEG or a PNG or lie in no class, such as "
              << found.skipped()[0] << '\n';
  }
  return found;
}

/// The folders for training and for validation, if the images all lie in subfolders with such names. A class of
/// vehicles may be called "train" too, but has others beside it.
std::pair<std::string, std::string> splits_in(const std::string& folder) {
  const sg::ImageFolder found(folder);
  const std::vector<std::string> names{"train", "training", "val", "valid", "validation", "test", "testing"};
  std::map<int64_t, std::string> labelled;
  for (const auto& [path, label] : found.entries()) {
    std::string name = found.classes()[label];
    const std::filesystem::path split = std::filesystem::path(folder) / name;
    std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
    const auto known = std::ranges::find(names, name);
    if (known == names.end()) return {folder, ""};
    if (std::filesystem::path(path).parent_path() != split) labelled[known - names.begin()] = split.string();
  }
  if (labelled.empty() || labelled.begin()->first > 1) return {folder, ""};
  return {labelled.begin()->second, labelled.rbegin()->first > 1 ? labelled.upper_bound(1)->second : ""};
}

/// Without a folder for validation, every tenth image of each class serves, from its second on.
Images find_images(const Settings& settings) {
  auto [training, validation] = splits_in(settings.folder);
  if (!settings.validation.empty()) validation = settings.validation;
  std::cout << "training on " << training << ", and validating on "
            << (validation.empty() ? "a tenth of it" : validation) << '\n';
  const sg::ImageFolder all = listed(training, {});
  if (all.classes().size() < 2)
    throw sg::IoError("'" + training + "' has only one subfolder with images; it needs one for each class");
  if (!validation.empty()) return {all.classes(), all.entries(), listed(validation, all.classes()).entries()};
  Images images{all.classes(), {}, {}};
  std::vector<int64_t> seen(all.classes().size());
  for (const sg::ImageFolder::Entry& entry : all.entries())
    (seen[entry.label]++ % 10 == 1 ? images.validation : images.training).push_back(entry);
  if (images.validation.empty())
    throw sg::IoError("'" + training + "' has only one image of each class, so none can be held out");
  return images;
}

/// Reads each image once, so that all the bad ones are named before any time goes into training.
void check_files(const Images& images, const Settings& settings) {
  Entries all = images.training;
  all.insert(all.end(), images.validation.begin(), images.validation.end());
  std::vector<std::string> errors(all.size());
  const auto read = [&](int64_t i) {
    try {
      sg::read_image(all[i].path);
    } catch (const sg::IoError& error) {
      errors[i] = error.what();
    }
    return std::vector<sg::Tensor>();
  };
  sg::DataLoader loader(std::ssize(all), read, {.batch_size = 256, .workers = settings.workers});
  sg::Progress progress(loader.steps_per_epoch(), {.label = "checking the files"});
  for ([[maybe_unused]] const sg::Batch& batch : loader) progress.advance();
  std::erase(errors, "");
  for (const std::string& error : errors) std::cerr << error << '\n';
  if (!errors.empty())
    throw sg::IoError(std::to_string(errors.size()) + " images cannot be read; remove or convert them");
}

sg::DataLoader loader_of(const Entries& entries, std::function<sg::Tensor(const sg::Tensor&)> transform,
                         const Settings& settings, sg::LoaderOptions options) {
  options.batch_size = std::min<int64_t>(settings.batch, std::ssize(entries));
  options.seed = settings.seed;
  options.device = settings.device;
  options.workers = settings.workers;
  // On the CPU the model has all the cores, so batches are made between its steps.
  options.prefetch = options.device->is_cpu() ? 0 : 2;
  const auto get = [&entries, transform = std::move(transform)](int64_t i) -> std::vector<sg::Tensor> {
    return {transform(sg::read_image(entries[i].path)), sg::tensor(entries[i].label)};
  };
  return {std::ssize(entries), get, options};
}

sg::DataLoader training_loader(const Entries& entries, const ResNetConfig& config, const Settings& settings) {
  sg::LoaderOptions options{.shuffle = true, .drop_last = true};
  if (settings.balance) {
    std::vector<int64_t> labels;
    for (const sg::ImageFolder::Entry& entry : entries) labels.push_back(entry.label);
    options.weights = 1.0 / sg::bincount(sg::tensor(labels))[sg::tensor(labels)];
  }
  const auto augmented = [&](const sg::Tensor& image) {
    const sg::Tensor crop =
        sg::random_resized_crop(image, config.side, {.min_area = settings.min_area, .mode = config.mode()});
    return sg::normalize_image(settings.flips ? sg::random_flip(crop) : crop, config.mean, config.deviation);
  };
  return loader_of(entries, augmented, settings, options);
}

double accuracy(const ResNet& model, const Entries& entries, const ResNetConfig& config, const Settings& settings) {
  const sg::NoGrad no_grad;
  const sg::Autocast precision(settings.precision());
  const auto prepared = [&](const sg::Tensor& image) { return config.prepared(image); };
  sg::Tensor right = sg::zeros({});
  for (const sg::Batch& batch : loader_of(entries, prepared, settings, {}))
    right = right + sg::sum(sg::argmax(model(sg::channels_last(batch[0])), 1) == batch[1]);
  return right.item<double>() / static_cast<double>(entries.size());
}

/// The folder becomes a model that this program and timm can load.
void save_model(const ResNet& model, const ResNetConfig& config, const std::string& folder) {
  ResNet copy = sg::to(model, "cpu");
  copy.eval();
  sg::write_safetensors(folder + "/model.safetensors", copy.state());
  write_json(folder + "/config.json", config.json());
  const sg::Tensor example = sg::zeros({2, 3, config.side, config.side});
  sg::write_onnx(folder + "/model.onnx", sg::trace(copy, {{"images", example}},
                                                   {.free_axes = {{"images", 0, "batch"}}, .outputs = {"logits"}}));
}

Json lasting(const Settings& settings, const ResNetConfig& config, const Images& images) {
  return {{"the list of classes", config.classes},
          {"the number of images", images.training.size()},
          {"--model", settings.model},
          {"--bf16", settings.bf16},
          {"--size", config.side},
          {"--batch", settings.batch},
          {"--rate", settings.rate},
          {"--min-area", settings.min_area},
          {"--no-flip", !settings.flips},
          {"--balance", settings.balance},
          {"--head-only", settings.head_only},
          {"--seed", settings.seed}};
}

void train(const Settings& settings) {
  const std::string folder = find_model(settings.model, usual_model);
  const Images images = find_images(settings);
  ResNetConfig config(folder);
  ResNet model = load_resnet(folder, config, settings.device);
  config.classes = images.classes;
  config.side = settings.side.value_or(config.side);
  if (settings.head_only) model.freeze();
  sg::manual_seed(settings.seed);
  model.head = sg::to(sg::Linear(model.head.weight.size(1), std::ssize(config.classes)), settings.device);

  sg::DataLoader loader = training_loader(images.training, config, settings);
  sg::AdamW optimizer(model.parameters(), {.learning_rate = settings.rate});
  // The head starts from nothing, so it learns faster.
  optimizer.add_group(model.head.parameters(), {.learning_rate = 10 * settings.rate});
  const int64_t steps = settings.epochs * loader.steps_per_epoch();
  optimizer.set_schedule(sg::warmup_schedule(steps / 10, sg::cosine_schedule(steps - steps / 10)));
  sg::Checkpoint checkpoint = checkpoint_in(settings.out, settings.resume, lasting(settings, config, images));
  checkpoint.add("model", model).add("optimizer", optimizer).add("loader", loader);
  sg::MetricsLogOptions log_options{.tensorboard = settings.out};
  if (checkpoint.resume()) log_options.resume_from = optimizer.steps() + 1;
  sg::MetricsLog log(settings.out + "/metrics.csv", {"loss", "accuracy"}, log_options);
  std::cout << images.training.size() << " images, and " << images.validation.size() << " for validation, of "
            << config.classes.size() << " classes:";
  for (size_t i = 0; i < std::min<size_t>(config.classes.size(), 10); ++i)
    std::cout << (i > 0 ? ", " : " ") << config.classes[i];
  std::cout << (config.classes.size() > 10 ? " and more\n" : "\n");
  if (optimizer.steps() == 0) check_files(images, settings);

  const auto eager_step = [&](const sg::Tensor& pixels, const sg::Tensor& labels) {
    optimizer.clear_grad();
    const sg::Autocast precision(settings.precision());
    const sg::Tensor loss = sg::cross_entropy(model(sg::channels_last(pixels)), labels, {.label_smoothing = 0.1});
    loss.backward();
    optimizer.step();
    return sg::detach(loss);
  };
  const auto step = sg::compile(eager_step, {.enabled = settings.compile});
  while (loader.epoch() < std::min(settings.epochs, settings.until)) {
    sg::Progress progress(loader.steps_left(), {.label = "epoch " + std::to_string(loader.epoch() + 1)});
    model.train(!settings.head_only);
    sg::Tensor total = sg::zeros({});
    for (const sg::Batch& batch : loader) {
      const sg::Tensor loss = step(batch[0], batch[1]);
      total = total + loss;
      progress.advance({{"loss", loss}});
    }
    const double mean_loss = finite_loss(total.item<double>() / static_cast<double>(loader.steps_per_epoch()));
    model.eval();
    const double share = accuracy(model, images.validation, config, settings);
    std::printf("validation accuracy: %.1f%%\n", 100 * share);
    log.add(optimizer.steps(), {{"loss", mean_loss}, {"accuracy", share}});
    checkpoint.save();
  }
  save_model(model, config, settings.out);
  std::cout << "the model is in " << settings.out << "; give that to \"classify predict\" as --model\n";
}

void predict(const Settings& settings) {
  const std::string folder = find_model(settings.model, usual_model);
  const ResNetConfig config(folder);
  const ResNet model = load_resnet(folder, config, settings.device);
  const sg::NoGrad no_grad;
  const sg::Autocast precision(settings.precision());
  int unread = 0;
  for (const std::string& path : settings.images) {
    sg::Tensor image;
    try {
      image = sg::to(config.prepared(sg::read_image(path)), settings.device);
    } catch (const sg::IoError& error) {
      std::cerr << error.what() << '\n';
      ++unread;
      continue;
    }
    const sg::Tensor logits = model(sg::channels_last(image[sg::new_axis]))[0];
    const auto [chances, labels] = sg::topk(sg::softmax(logits), std::min(settings.top, logits.numel()));
    std::cout << path << ':';
    for (int64_t i = 0; i < labels.numel(); ++i)
      std::printf("%s %s %.1f%%", i > 0 ? "," : "", config.classes[labels[i].item<int64_t>()].c_str(),
                  100 * chances[i].item<double>());
    std::cout << '\n';
  }
  if (unread > 0) throw sg::IoError(std::to_string(unread) + " images cannot be read");
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  const CLI::Range positive(1, 1000000000);
  CLI::App app("Fine-tunes a ResNet of timm on your images, and predicts with it", "classify");
  app.footer("Fetch the default model with\n  " + download_line(usual_model));
  app.option_defaults()->always_capture_default();
  app.require_subcommand(1);
  CLI::App& training = *app.add_subcommand("train", "Fine-tune, and save the weights and an ONNX model");
  CLI::App& predicting = *app.add_subcommand("predict", "Print the likeliest classes of each image");
  training
      .add_option("folder", settings.folder,
                  "JPEG and PNG files in a subfolder for each class, or such folders named train and val")
      ->required();
  predicting.add_option("images", settings.images, "JPEG or PNG files")->required();
  for (CLI::App* const command : {&training, &predicting}) {
    command->add_option("--model", settings.model,
                        "A folder with config.json and weights, or a name in the Hugging Face cache");
    command->add_option("--device", settings.device,
                        "Where to run: cpu, cuda, opencl, or one with a number, as in cuda:1");
    command->add_flag("--bf16", settings.bf16, "Use mixed precision, with products in bfloat16");
  }
  predicting.add_option("--top", settings.top, "Classes to print")->check(positive);
  training.add_option("--validation", settings.validation,
                      "A folder of the same classes; else a tenth of the images is held out");
  training.add_option("--out", settings.out, "Folder for the model, the checkpoint and the metrics");
  training.add_flag("--resume", settings.resume, "Go on from the last whole epoch in that folder, if there is one");
  training.add_flag("--compile", settings.compile, "Run the training step as a plan of fused kernels");
  training.add_option("--size", settings.side, "Pixels on a side; by default the model's")->check(CLI::Range(33, 4096));
  training.add_option("--batch", settings.batch, "Images in a step")->check(positive);
  training.add_option("--epochs", settings.epochs, "Epochs of the whole run")->check(CLI::Range(1, 1000000));
  training.add_option("--until", settings.until, "Pause after this epoch")->check(positive);
  training.add_option("--rate", settings.rate, "Highest learning rate; the new head's is ten times that");
  training.add_option("--min-area", settings.min_area, "The smallest share of an image that a crop takes")
      ->check(CLI::Range(0.001, 1.0));
  training.add_flag("!--no-flip", settings.flips, "Never mirror an image");
  training.add_flag("--balance", settings.balance, "Draw each class equally often");
  training.add_flag("--head-only", settings.head_only, "Train only the new head, which is faster");
  training.add_option("--workers", settings.workers, "Threads that read images");
  training.add_option("--seed", settings.seed, "Seed of the head, the batches and the crops");
  examples::parse_flags(app, argc, argv);
  training.parsed() ? train(settings) : predict(settings);
} catch (const std::exception& error) {
  std::cerr << "classify: " << error.what() << '\n';
  return examples::bad_input;
}
