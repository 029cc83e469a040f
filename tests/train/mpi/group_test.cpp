#include <cstdlib>
#include <thread>

#include "ranks.hpp"

using namespace subgrad;
using namespace subgrad::test;
using mpi::Group;

namespace {

/// As a program with MPI calls of its own does, this one starts MPI itself, and each `run` borrows it.
const struct RunningMpi {
  RunningMpi() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  }
  ~RunningMpi() { MPI_Finalize(); }
} running_mpi;

/// The element counts of the non-blocking sums that have been started.
std::vector<int> started_sums;

}  // namespace

// MPI's profiling interface lets a program stand between a call and the library.
int MPI_Iallreduce(const void* from, void* to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm communicator,
                   MPI_Request* request) {
  if (op == MPI_SUM) started_sums.push_back(count);
  return PMPI_Iallreduce(from, to, count, type, op, communicator, request);
}

TEST_CASE("buckets leave in pieces while the sweep still runs, and not while it accumulates") {
  const auto body = [](const Group& group) {
    if (group.size() == 1) return;
    const Sequential model{Linear(2, 3, {.bias = false}), Linear(3, 5, {.bias = false})};
    mpi::DataParallel parallel(group, model, {.bucket_bytes = 40});
    std::vector<int> before_first_layer;
    on_grad(model.parameters()[0], [&](const Tensor&) { before_first_layer = started_sums; });
    const auto loss = [&] { return sum(model(ones({1, 2}))); };
    started_sums.clear();
    parallel.accumulate(loss());
    CHECK(started_sums.empty());
    parallel.backward(loss());
    CHECK(before_first_layer == std::vector{8, 7});
    CHECK(started_sums == std::vector{8, 7, 6});
  };
  mpi::run(body, {.max_message_bytes = 32});
}

TEST_CASE("a group is made of the user's communicator") {
  mpi::run([](const Group& world) {
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, world.rank() % 2, world.rank(), &half);
    mpi::run(half, [&](const Group& group) {
      int members = 0;
      int total = 0;
      for (int rank = world.rank() % 2; rank < world.size(); rank += 2, ++members) total += rank;
      CHECK(group.rank() == world.rank() / 2);
      CHECK(group.size() == members);
      CHECK(group.sum(world.rank()) == total);
    });
    CHECK(MPI_Comm_free(&half) == MPI_SUCCESS);
  });
  CHECK(throws<ValueError>([] { mpi::run(MPI_COMM_NULL, [](const Group&) {}); }, {"MPI_COMM_NULL"}));
}

TEST_CASE("a group of one passes an exception on") {
  const auto alone = [](const mpi::RunOptions& options) {
    mpi::run(
        MPI_COMM_SELF, [](const Group&) { throw IoError("lost"); }, options);
  };
  CHECK(throws<IoError>([&] { alone({}); }, {"lost"}));
  CHECK(throws<ValueError>([&] { alone({.timeout_seconds = 0}); }, {"timeout_seconds"}));
  CHECK(throws<ValueError>([&] { alone({.max_message_bytes = int64_t{1} << 31}); }, {"2147483648"}));
}

TEST_CASE("a group works only during its run, and on its thread") {
  Tensor late;
  mpi::run([&](const Group& group) {
    late = mpi::all_reduce(group, variable(tensor(1.0)));
    Verdict refused;
    std::thread([&] { refused = throws<MpiError>([&] { group.barrier(); }, {"thread"}); }).join();
    CHECK(refused);
  });
  CHECK(throws<MpiError>([&] { late.backward(); }, {"backward of mpi::all_reduce", "has ended"}));
}

TEST_CASE("a run lowers the count of set_num_threads to its share of the cores, unless it is told not to") {
  const int before = num_threads();
  set_num_threads(1021);
  const int many = num_threads();
  unsetenv("OMP_NUM_THREADS");
  unsetenv("SUBGRAD_NUM_THREADS");
  mpi::run([&](const Group&) { CHECK(num_threads() <= detail::available_cores()); });
  mpi::run([&](const Group&) { CHECK(num_threads() == many); }, {.share_cores = false});
  set_num_threads(before);
}

TEST_CASE("a run is refused on a thread from which MPI takes no calls") {
  int level = 0;
  MPI_Query_thread(&level);
  if (level > MPI_THREAD_FUNNELED) return;
  Verdict refused;
  std::thread([&] {
    refused = throws<MpiError>([] { mpi::run([](const Group&) {}); }, {"MPI_THREAD_SERIALIZED"});
  }).join();
  CHECK(refused);
}

TEST_CASE("more than 2^31 elements go through", "[.large]") {
  mpi::run([](const Group& group) {
    const int64_t count = (int64_t{1} << 31) + 5;
    const Tensor x = broadcast_to(tensor(static_cast<int8_t>(group.rank() + 7)), {count});
    const auto is_all_sevens = [&](const Tensor& y) {
      return y.numel() == count && reduce_min(y).item<int>() == 7 && reduce_max(y).item<int>() == 7;
    };
    CHECK(is_all_sevens(mpi::broadcast(group, x)));
    CHECK(is_all_sevens(mpi::all_gather(group, slice(x, 0, 0, group.is_root() ? count : 0))));
  });
}
