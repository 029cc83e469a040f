#pragma once

// Every op.

#include <subgrad/ops/activations.hpp>
#include <subgrad/ops/arithmetic.hpp>
#include <subgrad/ops/assign.hpp>
#include <subgrad/ops/attention.hpp>
#include <subgrad/ops/conv.hpp>
#include <subgrad/ops/copies.hpp>
#include <subgrad/ops/creation.hpp>
#include <subgrad/ops/division.hpp>
#include <subgrad/ops/extremes.hpp>
#include <subgrad/ops/functions.hpp>
#include <subgrad/ops/gather.hpp>
#include <subgrad/ops/join.hpp>
#include <subgrad/ops/logic.hpp>
#include <subgrad/ops/losses.hpp>
#include <subgrad/ops/matmul.hpp>
#include <subgrad/ops/minimum.hpp>
#include <subgrad/ops/normalization.hpp>
#include <subgrad/ops/piecewise.hpp>
#include <subgrad/ops/pool.hpp>
#include <subgrad/ops/power.hpp>
#include <subgrad/ops/product.hpp>
#include <subgrad/ops/random.hpp>
#include <subgrad/ops/reduce.hpp>
#include <subgrad/ops/scan.hpp>
#include <subgrad/ops/softmax.hpp>
#include <subgrad/ops/sort.hpp>
#include <subgrad/ops/statistics.hpp>
#include <subgrad/ops/views.hpp>
