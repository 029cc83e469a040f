#include <subgrad/core/base/fail.hpp>
#include <subgrad/graph/compiled_graph.hpp>

#include <map>
#include <mutex>

namespace subgrad {

using namespace detail;

struct CompiledGraph::Body {
  using Names = std::vector<std::string>;

  /// The plans hold it, since backward may run it again.
  std::shared_ptr<const Graph> graph;
  CompileOptions options;
  std::mutex mutex = {};
  /// By the feeds and the fetches.
  std::map<std::pair<Names, Names>, Compiled<ListFunction>> functions = {};
  const Compiled<ListFunction>* last = nullptr;

  const Compiled<ListFunction>& function_for(const Names& feeds, const Names& fetches) {
    const std::lock_guard lock(mutex);
    auto found = functions.find({feeds, fetches});
    if (found == functions.end()) {
      const auto run = [source = graph, feeds, fetches](const std::vector<Tensor>& inputs) {
        NamedTensors named;
        for (size_t i = 0; i < inputs.size(); ++i) named.add(feeds[i], inputs[i]);
        const NamedTensors fetched = source->run(named, fetches);
        std::vector<Tensor> results;
        for (const std::string& name : fetches) results.push_back(fetched[name]);
        return results;
      };
      found = functions.try_emplace({feeds, fetches}, run, options).first;
    }
    return *(last = &found->second);
  }
};

CompiledGraph::CompiledGraph(Graph graph, const CompileOptions& options)
    : body_(new Body{std::make_shared<const Graph>(std::move(graph)), options}) {}

NamedTensors CompiledGraph::run(const NamedTensors& feeds, const std::vector<std::string>& fetches) const {
  Body::Names names;
  for (const auto& [name, x] : feeds) names.push_back(name);
  Body::Names wanted = fetches;
  for (size_t i = 0; fetches.empty() && i < body_->graph->outputs().size(); ++i)
    wanted.push_back(body_->graph->outputs()[i].name);
  const std::vector<Tensor> values = body_->function_for(names, wanted)(feeds.tensors());
  NamedTensors results;
  for (size_t i = 0; i < wanted.size(); ++i) results.set(wanted[i], values[i]);
  return results;
}

PlanReport CompiledGraph::plan() const {
  const std::lock_guard lock(body_->mutex);
  if (body_->last == nullptr) fail<ValueError>("plan: the compiled graph has not run yet");
  return body_->last->plan();
}

CompiledGraph compile(const Graph& graph, const CompileOptions& options) { return {graph, options}; }

}  // namespace subgrad
