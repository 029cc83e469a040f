#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/batching.hpp>
#include <subgrad/transforms/batching/replay.hpp>
#include <subgrad/transforms/vmap.hpp>

#include <unordered_set>

namespace subgrad::detail {
namespace {

using Tensors = std::vector<Tensor>;

template <class Axis>
Axis entry_for(size_t position, size_t count, const std::vector<Axis>& axes, const char* option, const char* what) {
  if (axes.size() != 1 && axes.size() != count)
    throw ValueError(text("vmap: ", option, " has ", axes.size(), " entries, but the number of ", what, " is ", count));
  return axes[axes.size() == 1 ? 0 : position];
}

int64_t checked(int64_t axis, const Shape& shape) {
  const ErrorName name("vmap");
  return static_cast<int64_t>(checked_axis(axis, shape));
}

/// The first example, in memory of its own, so that a view of it is told from a view of the batch. Without any, it is
/// a stand-in that suits most ops: ones, or the index 0. Square matrices have halves off their diagonal, which makes
/// them positive definite.
Tensor first_example(const Tensor& batch) {
  if (batch.size(0) > 0) return clone(batch[0]);
  const Shape shape = infer::without(batch.shape(), 0);
  const bool floating = is_floating(batch.dtype());
  Tensor stand_in = filled(shape, floating ? 1 : 0, batch.dtype(), batch.device());
  if (floating && shape.size() >= 2 && batch.size(-1) == batch.size(-2))
    stand_in = (stand_in + tril(triu(stand_in))) / 2;
  return batch.requires_grad() && grad_enabled() ? tracked_constant(stand_in) : stand_in;
}

Tensor empty_batch(const Tensor& example) {
  const Tensor empty = uninitialized(infer::joined({0}, example.shape()), example.dtype(), example.device());
  return example.requires_grad() ? tracked_constant(empty) : empty;
}

Tensors in_chunks(const BatchReplay& replay, const Tensors& batches, int64_t chunk_size) {
  const int64_t size = batches[0].size(0);
  if (chunk_size == 0 || chunk_size >= size) return replay.run(batches);
  std::vector<Tensors> parts;
  for (int64_t first = 0; first < size; first += chunk_size) {
    Tensors chunks;
    for (const Tensor& batch : batches) chunks.push_back(slice(batch, 0, first, first + chunk_size));
    const Tensors results = replay.run(chunks);
    parts.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) parts[i].push_back(results[i]);
  }
  const GradMode as_tracked(true);
  Tensors results;
  for (Tensors& chunks : parts) results.push_back(concat(std::exchange(chunks, {})));
  return results;
}

Tensors map_over_examples(const ListFunction& f, Tensors inputs, const VmapOptions& options) {
  Recording recording(Recording::Purpose::examples);
  Tensors batches;
  Tensors arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<int64_t> axis = entry_for(i, inputs.size(), options.in_axes, "in_axes", "inputs");
    if (!axis) continue;
    if (!inputs[i].defined()) throw ValueError(text("vmap: input ", i, " is undefined, so it must be unmapped"));
    const Tensor& batch = batches.emplace_back(moved_axis(inputs[i], checked(*axis, inputs[i].shape()), 0));
    if (batch.size(0) != batches[0].size(0)) {
      throw ShapeError(text("vmap: input ", i, " has ", batch.size(0), " examples along axis ", *axis,
                            ", but an earlier input has ", batches[0].size(0)));
    }
    recording.add_argument(inputs[i] = arguments.emplace_back(first_example(batch)));
  }
  if (batches.empty()) throw ValueError("vmap: no input is mapped, so the number of examples is not known");

  Tensors results;
  recording.record([&] { results = f(inputs); });
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].defined()) throw ValueError(text("vmap: result ", i, " of the function is undefined"));
  }
  if (batches[0].size(0) > 0) {
    results = in_chunks(BatchReplay(recording, arguments, results), batches, options.chunk_size);
  } else {
    for (Tensor& y : results) y = empty_batch(y);
  }

  std::unordered_set<const Storage*> taken;
  for (size_t i = 0; i < results.size(); ++i) {
    const int64_t axis = entry_for(i, results.size(), options.out_axes, "out_axes", "results");
    const Tensor y = moved_axis(results[i], 0, checked(axis, results[i].shape()));
    results[i] = y.is_contiguous() && taken.insert(body_of(y).storage.get()).second ? y : clone(y);
  }
  return results;
}

}  // namespace

Tensors run_mapped(const ListFunction& f, const Tensors& inputs, const VmapOptions& options) {
  if (options.chunk_size < 0)
    throw ValueError(text("vmap: chunk_size cannot be negative, as ", options.chunk_size, " is"));
  if (TraceWatch::active != nullptr && TraceWatch::active->has_free_axes())
    throw ValueError("vmap: its ops take the sizes of this call, so it cannot be traced with free axes");
  if (op_depth == 0) return map_over_examples(f, inputs, options);
  // Inside an op, such as a custom one, the calls are to be seen by this vmap alone.
  const ScopedValue<int> outside_ops(op_depth, 0);
  const ScopedValue<Observer*> unobserved(Observer::innermost, nullptr);
  const Autocast as_written(DType::float32);
  return map_over_examples(f, inputs, options);
}

}  // namespace subgrad::detail
