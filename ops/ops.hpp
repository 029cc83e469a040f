#pragma once

// Every op.

#include <subgrad/ops/elementwise/activations.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/division.hpp>
#include <subgrad/ops/elementwise/functions.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/minimum.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/elementwise/power.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/index/scatter.hpp>
#include <subgrad/ops/index/segments.hpp>
#include <subgrad/ops/index/select.hpp>
#include <subgrad/ops/index/sort.hpp>
#include <subgrad/ops/linalg/matmul.hpp>
#include <subgrad/ops/nn/attention.hpp>
#include <subgrad/ops/nn/conv.hpp>
#include <subgrad/ops/nn/losses.hpp>
#include <subgrad/ops/nn/normalization.hpp>
#include <subgrad/ops/nn/pool.hpp>
#include <subgrad/ops/nn/softmax.hpp>
#include <subgrad/ops/random/random.hpp>
#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/ops/reduce/masked.hpp>
#include <subgrad/ops/reduce/prod.hpp>
#include <subgrad/ops/reduce/quantile.hpp>
#include <subgrad/ops/reduce/scan.hpp>
#include <subgrad/ops/reduce/statistics.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/assign.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/rearrange.hpp>
#include <subgrad/ops/shape/views.hpp>
