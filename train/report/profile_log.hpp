#pragma once

#include <subgrad/autograd/engine/observer.hpp>
#include <subgrad/train/report/profiler.hpp>

#include <chrono>
#include <deque>
#include <set>
#include <unordered_map>

namespace subgrad {

/// The calls that a `Profiler` has seen, in order.
class Profiler::Log final : detail::Observer {
 public:
  enum class Phase : uint8_t { forward, backward, update };

  /// The texts belong to the log.
  struct Event {
    Phase phase;
    const std::string* name;
    /// Null unless it took a tensor of the model.
    const std::string* owner;
    const std::string* scope;
    double start;
    double seconds;
    int64_t bytes;
    /// For a forward call, the first place on the tape that its nodes may have. For a backward one, that of its node.
    uint64_t sequence;
  };

  struct Place {
    std::string_view module;
    std::string_view scope;

    std::string name() const {
      return std::string(module).append(module.empty() || scope.empty() ? "" : "/").append(scope);
    }
  };

  explicit Log(const Module* model);

  const std::deque<Event>& events() const { return events_; }
  /// For each event.
  std::vector<Place> places() const;

  bool stopped = false;

 private:
  void on_start() override;
  void on_call(const detail::OpCall& call) override;
  void on_work_start() override;
  void on_work_end(const detail::Work* work) override;
  bool needs_ops() const override { return false; }

  double now() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - origin_).count(); }
  const std::string* kept(std::string_view text) { return &*texts_.emplace(text).first; }
  void add(Phase phase, const char* name, const std::string* owner, Device device, int64_t bytes);

  std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
  double start_ = 0;
  uint64_t sequence_ = 0;
  /// The ops within a rule or a step are not counted again.
  int open_works_ = 0;
  std::set<std::string, std::less<>> texts_;
  std::vector<Tensor> model_tensors_;
  /// The module of each of those, and of what was made from one alone, such as its cast.
  std::unordered_map<const detail::TensorBody*, const std::string*> owners_;
  std::deque<Event> events_;
};

}  // namespace subgrad
