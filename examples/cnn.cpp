// Trains a small convolutional network on Fashion-MNIST, and can save its weights for PyTorch.
// Under mpirun, the ranks share the work.

#include <subgrad/mpi.hpp>

#include <cstdio>
#include <string>

#include "cnn_model.hpp"
#include "fashion_mnist.hpp"
#include "flags.hpp"

namespace sg = subgrad;

namespace {

struct Settings {
  std::string data = DEFAULT_DATA;
  std::string save;
  std::string device = "cpu";
  uint64_t seed = 0;
  int epochs = 4;
  int batch = 64;
  double rate = 2e-3;
  int limit = 60000;
  bool bf16 = false;
  bool compile = false;
};

void train(const sg::mpi::Group& group, const examples::Cnn& model, const examples::Images& images,
           const Settings& settings, sg::Device device) {
  sg::DataLoader loader({images.pixels, images.labels}, {.batch_size = settings.batch,
                                                         .shuffle = true,
                                                         .seed = settings.seed,
                                                         .prefetch = device.is_cpu() ? 0 : 2,
                                                         .shard = group.shard(),
                                                         .device = device});
  sg::mpi::DataParallel parallel(group, model);
  sg::AdamW optimizer(model.parameters(), {.learning_rate = settings.rate});
  optimizer.set_schedule(sg::cosine_schedule(settings.epochs * loader.steps_per_epoch()));
  const auto eager_loss = [&](const sg::Tensor& pixels, const sg::Tensor& labels) {
    return sg::cross_entropy(model(examples::scaled(pixels)), labels);
  };
  // The exchange between ranks stays outside the plan.
  const auto loss_of = sg::compile(eager_loss, {.enabled = settings.compile});

  for (int epoch = 1; epoch <= settings.epochs; ++epoch) {
    sg::Progress progress(loader.steps_per_epoch(), {.label = "epoch " + std::to_string(epoch)});
    for (const sg::Batch& batch : loader) {
      const sg::Autocast precision(settings.bf16 ? sg::DType::bfloat16 : sg::DType::float32);
      const sg::Tensor loss = loss_of(batch[0], batch[1]);
      optimizer.clear_grad();
      const sg::Tensor mean_loss = parallel.backward_tensor(loss, batch);
      optimizer.step();
      progress.advance({{"loss", mean_loss}});
    }
  }
}

void run(const sg::mpi::Group& group, const Settings& settings) {
  const examples::Images training = examples::read_images(settings.data + "/train", settings.limit);
  const examples::Images test = examples::read_images(settings.data + "/t10k", settings.limit);

  sg::manual_seed(settings.seed);
  const sg::Device device(settings.device);
  const examples::Cnn model = sg::to(examples::Cnn(), device);
  std::cout << model;
  train(group, model, training, settings, device);
  const examples::Images own{sg::mpi::shard_of(group, test.pixels), sg::mpi::shard_of(group, test.labels)};
  std::printf("test accuracy: %.2f%%\n", 100 * group.mean(examples::accuracy(model, own, device), own.labels.numel()));
  if (group.is_root() && !settings.save.empty()) sg::write_safetensors(settings.save, model.state());
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  const CLI::Range positive(1, 1000000000);
  CLI::App app("Trains a small convolutional network on Fashion-MNIST");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", settings.data, "Folder with the four IDX files, gzipped or not");
  app.add_option("--save", settings.save, "Write the trained weights to this safetensors file");
  app.add_option("--device", settings.device, "Where to train: cpu, cuda, opencl, or one with a number, as in cuda:1");
  app.add_flag("--bf16", settings.bf16, "Train in mixed precision, with products in bfloat16");
  app.add_flag("--compile", settings.compile, "Run the loss and its gradient as a plan of fused kernels");
  app.add_option("--seed", settings.seed, "Seed of the first weights, the shuffling and the dropout");
  app.add_option("--epochs", settings.epochs, "Passes over the training images")->check(positive);
  app.add_option("--batch", settings.batch, "Images in a step, on each rank")->check(positive);
  app.add_option("--rate", settings.rate, "Learning rate of the first step");
  app.add_option("--limit", settings.limit, "Train and test on this many images at most")->check(positive);
  examples::parse_flags(app, argc, argv);

  sg::mpi::run([&](const sg::mpi::Group& group) { run(group, settings); }, {.print_from_root = true});
} catch (const std::exception& error) {
  std::cerr << "cnn: " << error.what() << '\n';
  return examples::bad_input;
}
