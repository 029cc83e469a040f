#pragma once

#include <subgrad/io/named_tensors.hpp>
#include <subgrad/train/data/data_loader.hpp>
#include <subgrad/train/optim/loss_scaler.hpp>
#include <subgrad/train/optim/optimizer.hpp>

#include <concepts>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace subgrad {
namespace detail {

struct CheckpointAccess;
struct PendingLoad;

template <class T>
concept HasState = !std::derived_from<T, Optimizer> && requires(const T& model) {
  { model.state() } -> std::convertible_to<NamedTensors>;
};

}  // namespace detail

/// A file that holds a run: the parts that were added, and the random generator. It refers to the parts, so they must
/// outlive it and stay where they are. Add them once, call `resume()`, and then `save()` as often as you like.
class Checkpoint {
 public:
  explicit Checkpoint(std::string path);

  // Each name is new, is not empty, and has no dot.

  /// A model: anything whose `state()` gives its own tensors, which a load overwrites.
  template <detail::HasState Model>
  Checkpoint& add(const std::string& name, Model& model) {
    return add_tensors(name, [&model]() -> NamedTensors { return model.state(); });
  }
  Checkpoint& add(const std::string& name, const NamedTensors& tensors);
  /// With it goes the place in its schedule.
  Checkpoint& add(const std::string& name, Optimizer& optimizer);
  Checkpoint& add(const std::string& name, DataLoader& loader);
  /// A file from a run that had none leaves it as it is.
  Checkpoint& add(const std::string& name, LossScaler& scaler);
  /// A number of your own, such as the best loss so far.
  template <Element Number>
  Checkpoint& add(const std::string& name, Number& number) {
    return add_number(name, &number, dtype_of<Number>);
  }

  /// Replaces the file in one move. If that fails (an `IoError`) or the process is killed, the old file stays whole.
  void save() const;
  /// Restores every part and the generator. If the file does not hold exactly these parts, an `IoError` lists all that
  /// does not fit, and nothing changes. It reads straight into the parts, so it needs no more memory than they do.
  void load() const;
  /// Loads the file if there is one, and returns whether there was.
  bool resume() const;
  /// Restores one part, whatever else the file holds: the weights for inference, say. The generator is left alone.
  void load_only(std::string_view name) const;

  const std::string& path() const { return path_; }
  /// For a run that keeps more than one file.
  void set_path(std::string path) { path_ = std::move(path); }

 private:
  friend struct detail::CheckpointAccess;
  struct Part {
    std::string name;
    std::string kind;
    std::function<NamedTensors()> state;
    /// Reads a state, and returns what is left to do after the writes of the reader. That cannot fail.
    std::function<std::function<void()>(detail::StateReader&)> prepare;
    bool is_optimizer = false;
    bool may_be_missing = false;
  };

  Checkpoint& add_part(Part part);
  Checkpoint& add_tensors(const std::string& name, const std::function<NamedTensors()>& state);
  Checkpoint& add_number(const std::string& name, void* number, DType dtype);
  detail::PendingLoad prepare_load(const std::vector<Part>& parts, bool whole, const Shard& shard = {}) const;

  std::string path_;
  std::vector<Part> parts_;
};

}  // namespace subgrad
