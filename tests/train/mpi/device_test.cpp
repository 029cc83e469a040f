// Ranks with devices. PoCL gives each its own under POCL_DEVICES="pthread pthread".

#include "core/kernels/gpu/support.hpp"
#include "ranks.hpp"
#include "support/scratch_folder.hpp"

namespace subgrad::test {
namespace {

using mpi::Group;

TEST_CASE("each rank of a machine gets its own device", "[.][device]") {
  mpi::run([](const Group& group) {
    CHECK(Device("opencl").name() == "opencl:" + std::to_string(group.rank()));
    CHECK(Device("opencl:0").name() == "opencl:0");
  });
  CHECK(Device("opencl").name() == "opencl:0");
}

TEST_CASE("the collectives and their gradients are on a device what they are on the CPU", "[.][device]") {
  const bool by_default = GENERATE(false, true);
  on_all_ranks([&](const Group& group) {
    const DefaultDevice guard(by_default ? device() : Device());
    const auto check = [&](auto f) {
      const auto outcome = [&](Device on) {
        const Tensor x = variable(to(reshape(remainder(arange(8.0) * (group.rank() + 1), 3), {4, 2}), on));
        const Tensor y = f(x);
        const Tensor gradient = grad(sum(square(y)), {x})[0];
        CHECK((y.device() == on && gradient.device() == on));
        return to(concat({reshape(detach(y), {-1}), reshape(gradient, {-1})}), "cpu");
      };
      CHECK(same(outcome(device()), outcome(Device())));
    };
    for (const auto how : {mpi::Reduce::sum, mpi::Reduce::mean, mpi::Reduce::max})
      check([&](const Tensor& x) { return mpi::all_reduce(group, x, how); });
    check([&](const Tensor& x) { return mpi::all_reduce(group, x, mpi::Reduce::min, {.ties = Ties::last}); });
    check([&](const Tensor& x) { return mpi::broadcast(group, x, 1); });
    check([&](const Tensor& x) { return mpi::all_gather(group, x, 1); });
    check([&](const Tensor& x) { return mpi::reduce_scatter(group, x, 0); });
    check([&](const Tensor& x) { return mpi::cumsum(mpi::Sharded(group, x, 0), 0); });
    CHECK(group.mean(group.rank(), 2) == (group.size() - 1) / 2.0);
  });
}

TEST_CASE("DataParallel trains on devices as on the CPU, and resumes with the same bits", "[.][device]") {
  on_all_ranks([](const Group& group) {
    const ScratchFolder folder;
    const std::string path = path_of_root(group, folder.path("run"));
    const Tensor data = Draw(1).tensor({13, 3}, DType::float32, Fill::noise);
    const auto train = [&](Device on, bool resumes) {
      const DefaultDevice guard(on);
      manual_seed(group.rank());
      Sequential model{Linear(3, 4), Dropout(0.25), Linear(4, 1)};
      mpi::DataParallel parallel(group, model, {.bucket_bytes = 16});
      // The last batch has one example, so a rank gets none.
      DataLoader loader({data}, {.batch_size = 3, .shard = group.shard(), .device = on});
      Adam optimizer(model.parameters(), {.learning_rate = 0.05});
      Checkpoint checkpoint(path);
      checkpoint.add("model", model).add("optimizer", optimizer).add("loader", loader);
      if (resumes) CHECK(parallel.resume(checkpoint));
      Tensor loss;
      while (optimizer.steps() < 6) {
        const Batch batch = loader.next();
        optimizer.clear_grad();
        loss = parallel.backward_tensor(mean(square(model(batch[0]))), batch);
        optimizer.step_if(isfinite(loss));
        if (optimizer.steps() == 2) parallel.save(checkpoint);
      }
      CHECK(loss.device() == on);
      return to(concat({reshape(detach(model.parameters()[0]), {-1}), reshape(loss, {1})}), "cpu");
    };
    const Tensor expected = train(Device(), false);
    const Tensor whole = train(device(), false);
    CHECK_THAT(whole, CloseTo(expected, {.rtol = 1e-4}));
    CHECK(same(train(device(), true), whole));
    CHECK(is_same_on_all_ranks(group, whole));
    group.barrier();
  });
}

}  // namespace
}  // namespace subgrad::test
