#pragma once

// The forward half of a recording: observed calls as steps, and copies of the tensors that came from outside.

#include <subgrad/check/cases/held_case.hpp>
#include <subgrad/core/generator.hpp>
#include <subgrad/graph/tracer.hpp>

#include <set>

namespace subgrad::detail {

class RecordedSteps {
 public:
  RecordedSteps() : tracer_([this](const Tensor& x) { return add_input(x); }) {}
  RecordedSteps(const RecordedSteps&) = delete;
  RecordedSteps& operator=(const RecordedSteps&) = delete;

  /// Adds the steps that repeat `call`, which drew from `draw` if it is random, and returns the call in names. If none
  /// can, its results become inputs, and nothing is returned.
  std::optional<Step> add(const OpCall& call, RandomState draw);

  const std::vector<Step>& steps() const { return steps_; }
  /// As they were when they were first read.
  const TensorsByName& inputs() const { return inputs_; }
  bool is_tracked_input(const std::string& name) const { return tracked_inputs_.contains(name); }
  /// Undefined if there is no result of that name, or if it may have been written to since.
  Tensor result(const std::string& name) const;
  /// The name that `x` had first, or null if it was not seen.
  const std::string* first_name(const Tensor& x) const;
  std::string fresh_name(std::string_view stem) { return tracer_.fresh_name(stem); }

  std::set<std::string> cuts;

 private:
  /// What tells whether a handle still holds what its name stands for.
  struct Sighting {
    std::string first_name;
    uint32_t version = 0;
    std::optional<uint64_t> node;
    /// Memory that a caller lent can change without a new version.
    Tensor copy_of_lent;
  };
  struct Result {
    Tensor value;
    uint32_t version;
  };

  void note(const Tensor& x, const std::string& name);
  bool has_changed(const Tensor& x) const;
  std::string add_constant(const Tensor& x, std::string_view stem);
  std::string add_input(const Tensor& x, std::string_view stem);
  std::string add_input(const Tensor& x);
  std::string add_step(const char* op, std::vector<std::string> inputs, Attrs attrs = {});
  void detach_inputs(const OpCall& call, Step& step);
  void add_dropout(const OpCall& call, const Step& step, RandomState draw);

  Tracer tracer_;
  std::vector<Step> steps_;
  TensorsByName inputs_;
  std::set<std::string> tracked_inputs_;
  std::map<std::string, Result> results_;
  std::map<const TensorBody*, Sighting> sightings_;
  std::map<std::string, std::string> detached_;  // by the name of the tracked value
};

}  // namespace subgrad::detail
