#pragma once

// Runs a case on an engine, and takes whatever comes of that as data.

#include <subgrad/check/cases/held_case.hpp>
#include <subgrad/check/engine.hpp>

namespace subgrad::detail {

struct Answer {
  enum class Status : uint8_t { ok, unsupported, error, fault };

  Status status = Status::ok;
  /// Why it is not ok; or if it is, why it has no gradients although the case has some.
  std::string message = {};
  /// `error`, or the kind of the `EngineFault`.
  const char* kind = "";
  TensorsByName values = {};
  TensorsByName gradients = {};

  bool ok() const { return status == Status::ok; }
};

/// The request for those values of `test`, and for its gradients. `own` is subgrad's run of it, which gives the
/// attributes that come from tensors, and the upstream gradients. Steps that `engine` lacks are `UnsupportedError`.
EngineRequest request_for(const HeldCase& test, const Evaluation& own, const std::set<std::string>& outputs,
                          const EngineInfo& engine);

/// The reply, which has all that was asked for, on the host. One that does not is an `EngineFault`.
EngineReply checked_run(Engine& engine, const EngineRequest& request);

/// If the engine lacks the gradients, it is asked for the values alone. Only `Interrupted` reaches the caller.
Answer ask(Engine& engine, const HeldCase& test, const Evaluation& own, const std::set<std::string>& outputs);

/// As `pytorch 2.16.0`.
std::string label_of(const EngineInfo& engine);

}  // namespace subgrad::detail
