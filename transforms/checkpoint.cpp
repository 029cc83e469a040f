// The ops of a checkpointed function stay on the tape, and only their saved values are taken out. So captured
// parameters, hooks and higher orders need no care. The second call builds a second tape just to copy the values from.

#include <subgrad/autograd/autocast.hpp>
#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/autograd/engine/node_metadata.hpp>
#include <subgrad/autograd/engine/observer.hpp>
#include <subgrad/autograd/engine/tape_order.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/generator.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/core/trace_watch.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/transforms/checkpoint.hpp>

#include <algorithm>
#include <cstring>
#include <string_view>

namespace subgrad::detail {
namespace {

using Function = ListFunction;

struct Digest {
  /// A saved value with more elements is only sampled, which keeps the cost for each op small and fixed.
  static constexpr int64_t sample_size = 256;

  size_t hash = 0;
  /// For each device that holds some of the values, an int64 that stays there, so that nothing waits for it.
  std::vector<Tensor> checksums;

  void add(const void* data, size_t bytes) {
    hash = hash * 31 + std::hash<std::string_view>()({static_cast<const char*>(data), bytes});
  }
  void add(const Spec& spec) {
    add(&spec.dtype, sizeof(spec.dtype));
    add(spec.shape.data(), spec.shape.size() * sizeof(int64_t));
  }
  void add_on_device(const Tensor& x) {
    if (x.numel() == 0) return;
    const DefaultDevice device(x.device());
    const int64_t size = item_size(x.dtype());
    const DType words = size == 1 ? DType::uint8 : size == 2 ? DType::int16 : size == 4 ? DType::int32 : DType::int64;
    const Tensor bits = TensorAccess::make(body_of(x).storage, body_of(x).data, words, layout_of(x));
    const Tensor sum =
        run_reduce({kernels::Fold::sum, DType::int64, checked_axes(all_axes, x.shape())}, bits, false, DType::int64);
    const auto checksum = std::ranges::find(checksums, x.device(), &Tensor::device);
    if (checksum == checksums.end()) return checksums.push_back(sum);
    const Tensor factor = host_scalar(31, DType::int64);
    *checksum = map(kernels::Elementwise::mul, DType::int64, {*checksum, factor});
    add_onto(*checksum, sum);
  }
  /// A capture has no values, so there only the ops and their shapes are compared.
  void add_whole(const Tensor& x) {
    if (is_capturing()) return;
    if (!x.device().is_cpu()) return add_on_device(x);
    const DenseBytes bytes(x);
    add(bytes.view().data(), bytes.view().size());
  }
  void add_sample(const Tensor& x) {
    if (!x.defined() || is_capturing()) return;
    if (x.numel() <= sample_size || !x.device().is_cpu()) return add_whole(x);
    const Layout& layout = layout_of(x);
    const int64_t size = item_size(x.dtype());
    const int64_t stretch = x.numel() / sample_size;
    uint64_t sample[sample_size] = {};
    for (int64_t i = 0; i < sample_size; ++i) {
      // The place within each stretch varies, or else the sample could lie in one column.
      int64_t index = i * x.numel() / sample_size + i * 7919 % stretch;
      int64_t offset = 0;
      for (size_t axis = layout.rank(); axis-- > 0; index /= layout.shape()[axis])
        offset += index % layout.shape()[axis] * layout.strides()[axis];
      std::memcpy(&sample[i], array_of(x).data + offset * size, static_cast<size_t>(size));
    }
    add(sample, sizeof(sample));
  }

  /// Throws unless they are the same. A device does so at its next wait.
  void require_same(const Digest& other) const {
    const auto refuse = [](Scalar /*difference*/, Details /*details*/) {
      throw AutogradError(
          "checkpoint: the function ran other ops or gave other values when backward called it again; its inputs, and "
          "all that it reads, must stay as they were until then");
    };
    if (hash != other.hash || !std::ranges::equal(checksums, other.checksums, {}, &Tensor::device, &Tensor::device))
      refuse(0, {});
    for (size_t i = 0; i < checksums.size(); ++i) {
      const DefaultDevice device(checksums[i].device());
      check_range(map(kernels::Elementwise::sub, DType::int64, {checksums[i], other.checksums[i]}), {0, 0, refuse});
    }
  }
};

class Recomputation;

/// Gives one node its values back.
struct Restorer {
  std::shared_ptr<Recomputation> again;
  size_t saver;
  size_t fingerprint;

  void operator()(Node& node) const;
};

/// One call of the function.
struct Run {
  std::vector<Tensor> outputs;
  /// The nodes that it recorded behind them and that saved something, newest first.
  std::vector<Node*> savers;

  Run(const Function& f, const std::vector<Tensor>& inputs, const RandomSource& source) {
    const uint64_t oldest = Node::next_sequence();
    const ScopedValue<const RandomSource*> draws(random_source, &source);
    outputs = f(inputs);
    const TapeOrder tape = TapeOrder::behind(outputs, oldest);
    for (size_t position = 0; position < tape.size(); ++position) {
      if (tape.node(position).holds_values) savers.push_back(&tape.node(position));
    }
  }

  /// A hash of the ops, their shapes, what they saved and the outputs, to tell whether the function repeated.
  /// Attributes need no part in it, since the rules keep those of the first call.
  Digest fingerprint() const {
    Digest digest;
    for (const Node* node : savers) {
      digest.add(node->name, std::string_view(node->name).size());
      for (const Edge& edge : node->inputs) {
        digest.add(edge.spec);
        digest.add_sample(edge.saved.value);
      }
      for (const Spec& output : node->outputs) digest.add(output);
      for (const Saved& extra : node->saved_extras) digest.add_sample(extra.value);
      digest.hash += node->saved_extras.size();
      if (const Ref<Storage>& result = node->saved_result) {
        const Spec& spec = node->outputs[0];
        digest.add_sample(TensorAccess::make(result, result->data(), spec.dtype, Layout(spec.shape)));
      }
      // The values of a checkpoint within this one have been taken out already.
      const NodeMetadata* const metadata = node->find_metadata();
      if (const Restorer* inner = metadata != nullptr ? metadata->restore.target<Restorer>() : nullptr)
        digest.add(&inner->fingerprint, sizeof(inner->fingerprint));
    }
    for (const Tensor& output : outputs) {
      if (output.defined()) digest.add_whole(output);
    }
    return digest;
  }
};

/// What one node saved, without any history. The versions stay in the node, so that a parameter that was written to
/// between the two calls is still an error.
class SavedValues {
 public:
  explicit SavedValues(const Node& node) : result_(node.saved_result) {
    for (const Edge& edge : node.inputs) inputs_.push_back(untracked(edge.saved));
    for (const Saved& extra : node.saved_extras) extras_.push_back(untracked(extra));
    if (const NodeMetadata* metadata = node.find_metadata()) restore_ = metadata->restore;
  }

  static void take_out_of(Node& node) {
    for (Edge& edge : node.inputs) edge.saved.value = {};
    for (Saved& extra : node.saved_extras) extra.value = {};
    node.saved_result = {};
  }

  void move_into(Node& node) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      Edge& edge = node.inputs[i];
      if (inputs_[i].defined()) edge.saved.value = attach(std::move(inputs_[i]), edge.source, edge.output);
    }
    for (size_t i = 0; i < extras_.size(); ++i) node.saved_extras[i].value = std::move(extras_[i]);
    node.saved_result = std::move(result_);
    node.metadata().restore = std::exchange(restore_, nullptr);
  }

 private:
  static Tensor untracked(const Saved& saved) { return saved.value.defined() ? alias_of(saved.value) : Tensor(); }

  std::vector<Tensor> inputs_;
  std::vector<Tensor> extras_;
  Ref<Storage> result_;
  /// Set if the node is inside another checkpoint within this one, which then has the values.
  std::function<void(Node&)> restore_;
};

/// The second call, which is made when the first of the nodes needs its values.
class Recomputation {
 public:
  Recomputation(Function f, std::vector<Tensor> inputs, std::vector<RandomState> draws, Digest fingerprint)
      : f_(std::move(f)), inputs_(std::move(inputs)), draws_(std::move(draws)), fingerprint_(std::move(fingerprint)) {}

  void restore(Node& node, size_t saver) {
    const std::lock_guard lock(mutex_);
    if (f_) recompute();
    values_[saver].move_into(node);
  }

 private:
  void recompute() {
    const GradMode recorded(true);
    const DefaultDevice device(default_device_);
    const Autocast autocast(autocast_);
    const ScopedValue<int> as_deep(op_depth, op_depth_);
    const ScopedValue<bool> again(recomputing, true);
    const ScopedValue<Observer*> unobserved(Observer::innermost, nullptr);
    PrivateStream reseeded;  // takes any `manual_seed` in the function, which must not act twice
    size_t next = 0;
    const Run run(f_, inputs_,
                  [&](int64_t /*blocks*/) { return next < draws_.size() ? draws_[next++] : RandomState(); });
    run.fingerprint().require_same(fingerprint_);
    values_.clear();
    for (const Node* node : run.savers) values_.emplace_back(*node);
    f_ = nullptr;
    inputs_.clear();
  }

  std::mutex mutex_;
  Function f_;
  std::vector<Tensor> inputs_;
  std::vector<RandomState> draws_;
  Digest fingerprint_;
  Device default_device_ = current_device;
  DType autocast_ = autocast_dtype();
  int op_depth_ = op_depth;  // autocast acts only outside ops
  std::vector<SavedValues> values_;
};

void Restorer::operator()(Node& node) const { again->restore(node, saver); }

}  // namespace

std::vector<Tensor> run_checkpointed(Function f, const std::vector<Tensor>& inputs) {
  if (!grad_enabled() || TraceWatch::active != nullptr) return f(inputs);
  std::vector<RandomState> draws;
  // A copy of `f` makes the first call, so that the second starts from the same state.
  Run run(Function(f), inputs, [&, outer = random_source](int64_t blocks) {
    const ScopedValue<const RandomSource*> passed_on(random_source, outer);
    return draws.emplace_back(reserve_random_blocks(blocks));
  });
  if (!run.savers.empty()) {
    const Digest fingerprint = run.fingerprint();
    const auto again = std::make_shared<Recomputation>(std::move(f), inputs, std::move(draws), fingerprint);
    for (size_t saver = 0; saver < run.savers.size(); ++saver) {
      run.savers[saver]->metadata().restore = Restorer{again, saver, fingerprint.hash};
      SavedValues::take_out_of(*run.savers[saver]);
    }
  }
  return std::move(run.outputs);
}

}  // namespace subgrad::detail

bool subgrad::is_recomputing() { return detail::recomputing; }
