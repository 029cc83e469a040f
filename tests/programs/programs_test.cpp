// SUBGRAD_PROGRAMS=5000 runs more seeds, and SUBGRAD_PROGRAMS=17-17 repeats one.

#include <subgrad/catch2.hpp>
#include <subgrad/check/fuzz.hpp>

#include <set>

#include "core/kernels/gpu/support.hpp"
#include "programs/checks.hpp"
#include "support/catch.hpp"

namespace subgrad::test {
namespace {

// Each op starts three programs.
const uint64_t default_count = 3 * detail::fuzzable_ops().size();

TEST_CASE("random programs agree with float64 on each ISA, step by step and as a whole") {
  for (const uint64_t seed : program_seeds(default_count)) {
    CAPTURE(seed);
    const Program program(seed);
    for (const StepCall& call : program.calls) {
      if (const Verdict verdict = agrees_with_float64(call); !verdict) FAIL_CHECK(verdict << '\n' << described(call));
    }
    CHECK(follows_the_chain_rule(program));
  }
}

TEST_CASE("random programs have the same bits at any thread count", "[threads]") {
  for (const uint64_t seed : program_seeds(default_count)) {
    CAPTURE(seed);
    CHECK(ignores_thread_count(Program(seed)));
  }
}

TEST_CASE("random programs agree with float64 on a device, step by step and as a whole", "[.][device]") {
  for (const uint64_t seed : program_seeds(default_count)) {
    CAPTURE(seed);
    Program program(seed);
    for (StepCall& placed : program.calls) {
      const StepCall call = placed;
      for (Tensors* tensors : {&placed.inputs, &placed.upstream}) {
        for (Tensor& x : *tensors) x = x.defined() ? on_device(x) : x;
      }
      if (const Verdict verdict = agrees_with_float64(call, &placed); !verdict)
        FAIL_CHECK(verdict << '\n' << described(call));
    }
    for (auto& [name, x] : program.inputs) x = on_device(x);
    const DefaultDevice guard(device());
    CHECK(follows_the_chain_rule(program));
  }
}

TEST_CASE("the fuzzer finds no fault in subgrad on any ISA, at hard values too") {
  const std::vector<uint64_t> seeds = program_seeds(default_count);
  SubgradEngine engine;
  on_each_isa(
      [&] { CHECK_THAT(fuzz(engine, {.cases = 10 * std::ssize(seeds), .seconds = 1e6, .seed = seeds[0]}), Passes()); });
}

TEST_CASE("the default programs run every op that draws no random numbers") {
  std::set<std::string> seen;
  for (uint64_t seed = 0; seed < default_count; ++seed) {
    for (const StepCall& call : Program(seed).calls) seen.insert(call.step.op);
  }
  for (const detail::OpFamily& family : detail::op_families()) {
    for (const detail::OpRow& row : family.rows) {
      CAPTURE(row.name);
      CHECK(seen.contains(row.name) != row.random);
    }
  }
}

}  // namespace
}  // namespace subgrad::test
