// device_bench links this in place of libtorch and the bare loops, so that it builds and runs on any machine.

#include <stdexcept>

#include "side.hpp"

namespace bench {
namespace {

[[noreturn]] void refuse() { throw std::invalid_argument("name a device with --device; ops_bench times the CPU"); }

}  // namespace

std::unique_ptr<Side> libtorch_side(const Workload& /*workload*/, const Inputs& /*inputs*/) { refuse(); }
std::unique_ptr<Side> plain_side(const Workload& /*workload*/) { refuse(); }
std::string start_libtorch() { refuse(); }
std::string machine_limits() { refuse(); }

}  // namespace bench
