#pragma once

#include <subgrad/train/checkpoint.hpp>
#include <subgrad/train/data/data_loader.hpp>
#include <subgrad/train/modules/module.hpp>
#include <subgrad/train/mpi/group.hpp>

#include <optional>

namespace subgrad::mpi {

struct DataParallelOptions {
  /// Gradients are sent in buckets of about this size, each as soon as the sweep has filled it.
  int64_t bucket_bytes = int64_t{1} << 20;
  /// After each `backward`, all ranks take the buffers of rank 0, such as batch norm's running statistics.
  bool share_buffers = true;
};

/// Keeps a copy of a model on every rank in step. It holds handles to the model's tensors, as an optimizer does.
class DataParallel {
 public:
  /// Gives all ranks the parameters and buffers of rank 0, and each its own part of rank 0's random stream.
  DataParallel(Group group, const Module& model, const DataParallelOptions& options = {});

  /// Adds the gradient of the sum over the ranks of `share * loss` to the parameters, on every rank, and returns that
  /// sum. The share is 1 / ranks by default. With a share of 0 the loss is left out, and may be NaN or undefined.
  double backward(const Tensor& loss, std::optional<double> share = std::nullopt);
  /// For the mean loss over a batch of a sharded loader: its share is that of its examples.
  double backward(const Tensor& loss, const Batch& batch) { return backward(loss, share_of(batch)); }
  /// These return the sum as a scalar beside the loss, in its dtype or in float32 for a half type. One rank alone then
  /// does not wait for its device.
  Tensor backward_tensor(const Tensor& loss, std::optional<double> share = std::nullopt);
  Tensor backward_tensor(const Tensor& loss, const Batch& batch) { return backward_tensor(loss, share_of(batch)); }

  /// The same without a message: the next `backward` sends these gradients along. It is not collective.
  void accumulate(const Tensor& loss, std::optional<double> share = std::nullopt);
  void accumulate(const Tensor& loss, const Batch& batch) { accumulate(loss, share_of(batch)); }

  /// Rank 0 writes the file, and the others wait until it is whole. It changes nothing in the run. If weights or an
  /// optimizer's state differ between the ranks, an `MpiError` names them, and the earlier file stays.
  void save(const Checkpoint& checkpoint) const;
  /// `Checkpoint::resume` on every rank, whatever their number was before. All must find the same file, or none.
  /// If it fails on one rank, it throws on all, and changes none.
  bool resume(const Checkpoint& checkpoint) const;

 private:
  static double share_of(const Batch& batch);
  double checked_share(const Tensor& loss, std::optional<double> share) const;
  void sweep(const Tensor& loss, double share) const;
  /// All of `backward`. `part` is this rank's term of the sum that it returns.
  Tensor sweep_and_exchange(const Tensor& loss, double share, const Tensor& part);

  Group group_;
  DataParallelOptions options_;
  NamedTensors parameters_;
  NamedTensors buffers_;
  int64_t number_;  // tells the models of a group apart
};

}  // namespace subgrad::mpi
