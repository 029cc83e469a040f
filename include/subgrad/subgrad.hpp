#pragma once

// All of subgrad's public API.

#include <subgrad/autograd/anomaly.hpp>
#include <subgrad/autograd/autocast.hpp>
#include <subgrad/autograd/custom_op.hpp>
#include <subgrad/autograd/freeze.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/autograd/hooks.hpp>
#include <subgrad/autograd/name_scope.hpp>
#include <subgrad/autograd/tape.hpp>
#include <subgrad/check/compare.hpp>
#include <subgrad/check/engine.hpp>
#include <subgrad/check/fuzz.hpp>
#include <subgrad/check/gradcheck.hpp>
#include <subgrad/check/recorder.hpp>
#include <subgrad/check/replay.hpp>
#include <subgrad/core/base/device.hpp>
#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/base/version.hpp>
#include <subgrad/core/elements.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/print.hpp>
#include <subgrad/core/tensor.hpp>
#include <subgrad/core/wrap.hpp>
#include <subgrad/graph/graph.hpp>
#include <subgrad/graph/graph_file.hpp>
#include <subgrad/graph/trace.hpp>
#include <subgrad/io/idx.hpp>
#include <subgrad/io/named_tensors.hpp>
#include <subgrad/io/npy.hpp>
#include <subgrad/io/safetensors.hpp>
#include <subgrad/ops/device_kernel.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/train/checkpoint.hpp>
#include <subgrad/train/data/data_loader.hpp>
#include <subgrad/train/modules/modules.hpp>
#include <subgrad/train/optim/clip.hpp>
#include <subgrad/train/optim/loss_scaler.hpp>
#include <subgrad/train/optim/optimizers.hpp>
#include <subgrad/train/optim/schedule.hpp>
#include <subgrad/train/report/metrics_log.hpp>
#include <subgrad/train/report/plot.hpp>
#include <subgrad/train/report/profiler.hpp>
#include <subgrad/train/report/progress.hpp>
#include <subgrad/transforms/checkpoint.hpp>
#include <subgrad/transforms/derivatives.hpp>
#include <subgrad/transforms/vmap.hpp>

// So that a program with this one include can print a tensor.
#include <iostream>
