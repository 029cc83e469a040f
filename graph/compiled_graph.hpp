#pragma once

#include <subgrad/graph/graph.hpp>
#include <subgrad/transforms/compile.hpp>

namespace subgrad {

/// A graph whose runs are compiled, for each set of feeds and fetches. It shares the tensors of the graph, and copies
/// share their plans.
class CompiledGraph {
 public:
  CompiledGraph(Graph graph, const CompileOptions& options);

  /// As `Graph::run`. A shape, an attribute or the condition of an `if` may come from constants and from the shapes of
  /// the feeds, but not from their values.
  NamedTensors run(const NamedTensors& feeds = {}, const std::vector<std::string>& fetches = {}) const;
  /// That of the last run.
  PlanReport plan() const;

 private:
  struct Body;

  std::shared_ptr<Body> body_;
};

/// Under `NoGrad`, its plans also fold batch norms and keep their weights packed.
CompiledGraph compile(const Graph& graph, const CompileOptions& options = {});

}  // namespace subgrad
