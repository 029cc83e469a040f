// A program that starts MPI itself, and in which the last rank does what the argument says.

#include <subgrad/mpi.hpp>

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string>

namespace sg = subgrad;

namespace {

void train(const sg::mpi::Group& group, const std::string& fault) {
  const sg::Sequential model{sg::Linear(3, 8), sg::Dropout(0.5), sg::Linear(8, 1)};
  // The epoch's last batch is uneven, so the ranks draw different amounts of random numbers.
  sg::DataLoader loader({sg::randn({19, 3}), sg::randn({19, 1})},
                        {.batch_size = 4, .shuffle = true, .shard = group.shard()});
  sg::mpi::DataParallel parallel(group, model, {.bucket_bytes = 1});
  sg::Adam optimizer(model.parameters());
  sg::Checkpoint checkpoint("run.safetensors");
  checkpoint.add("model", model).add("optimizer", optimizer).add("loader", loader);
  parallel.resume(checkpoint);
  std::cout << "from step " << optimizer.steps() << '\n';

  while (optimizer.steps() < 16) {
    const sg::Batch batch = loader.next();
    if (optimizer.steps() == 10) {
      // The sweep comes here with buckets under way.
      sg::on_grad(model.parameters().front(), [&](const sg::Tensor&) {
        if (fault == "kill") std::raise(SIGKILL);
        if (fault == "throw_in_sweep") throw std::runtime_error("a hook failed");
      });
    }
    optimizer.clear_grad();
    parallel.backward(sg::mse_loss(model(batch[0]), batch[1]), batch);
    optimizer.step();
    if (optimizer.steps() % 4 == 0) parallel.save(checkpoint);
  }
}

void act(const sg::mpi::Group& group, const std::string& scenario) {
  const std::string fault = group.rank() == group.size() - 1 ? scenario : "";
  if (scenario == "train" || scenario == "kill" || scenario == "throw_in_sweep") return train(group, fault);
  if (scenario == "greet") std::cout << "rank " << group.rank() << " of " << group.size() << '\n';
  if (scenario.starts_with("threads")) std::cout << "threads " << sg::num_threads() << '\n';
  if (scenario == "shape") sg::mpi::all_reduce(group, sg::ones({fault.empty() ? 3 : 4}));
  if (fault == "throw") throw std::runtime_error("out of cheese");
  if (fault == "return") return;
  if (fault == "stall" || (scenario == "stall_odd" && group.rank() % 2 == 1)) sleep(100);
  group.barrier();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string scenario = argc > 1 ? argv[1] : "";
  const auto body = [&](const sg::mpi::Group& group) { act(group, scenario); };
  if (scenario == "threads_single") MPI_Init(&argc, &argv);
  // Only one rank gives up, so the others that wait with it have to say that they are there.
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
  const bool impatient = scenario.starts_with("stall") && (rank == nullptr || std::string(rank) == "0");
  sg::mpi::run(body, {.print_from_root = true,
                      .share_cores = scenario != "threads_unshared",
                      .timeout_seconds = impatient ? 0.5 : 1800});
  if (scenario == "threads_single") MPI_Finalize();
  if (scenario == "twice") sg::mpi::run(body);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "caught: " << error.what() << '\n';
  return 1;
}
