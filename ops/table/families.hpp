#pragma once

// Each family's rows are defined beside its ops. They are listed here and in families.cpp, because a static library
// would drop a file that registered itself. They are cold, so that the compiler spends neither time nor space on them.

#include <subgrad/ops/table/table.hpp>

namespace subgrad::detail {

[[gnu::cold]] std::vector<OpRow> arithmetic_rows();
[[gnu::cold]] std::vector<OpRow> division_rows();
[[gnu::cold]] std::vector<OpRow> power_rows();
[[gnu::cold]] std::vector<OpRow> piecewise_rows();
[[gnu::cold]] std::vector<OpRow> minimum_rows();
[[gnu::cold]] std::vector<OpRow> function_rows();
[[gnu::cold]] std::vector<OpRow> special_rows();
[[gnu::cold]] std::vector<OpRow> activation_rows();
[[gnu::cold]] std::vector<OpRow> rectifier_rows();
[[gnu::cold]] std::vector<OpRow> bitwise_rows();
[[gnu::cold]] std::vector<OpRow> softmax_rows();
[[gnu::cold]] std::vector<OpRow> logic_rows();
[[gnu::cold]] std::vector<OpRow> reduce_rows();
[[gnu::cold]] std::vector<OpRow> statistic_rows();
[[gnu::cold]] std::vector<OpRow> product_rows();
[[gnu::cold]] std::vector<OpRow> extreme_rows();
[[gnu::cold]] std::vector<OpRow> masked_rows();
[[gnu::cold]] std::vector<OpRow> quantile_rows();
[[gnu::cold]] std::vector<OpRow> scan_rows();
[[gnu::cold]] std::vector<OpRow> running_extreme_rows();
[[gnu::cold]] std::vector<OpRow> recurrence_rows();
[[gnu::cold]] std::vector<OpRow> view_rows();
[[gnu::cold]] std::vector<OpRow> copy_rows();
[[gnu::cold]] std::vector<OpRow> join_rows();
[[gnu::cold]] std::vector<OpRow> pad_mode_rows();
[[gnu::cold]] std::vector<OpRow> rearrange_rows();
[[gnu::cold]] std::vector<OpRow> gather_rows();
[[gnu::cold]] std::vector<OpRow> scatter_rows();
[[gnu::cold]] std::vector<OpRow> select_rows();
[[gnu::cold]] std::vector<OpRow> segment_rows();
[[gnu::cold]] std::vector<OpRow> segment_scan_rows();
[[gnu::cold]] std::vector<OpRow> sort_rows();
[[gnu::cold]] std::vector<OpRow> matmul_rows();
[[gnu::cold]] std::vector<OpRow> einsum_rows();
[[gnu::cold]] std::vector<OpRow> vector_rows();
[[gnu::cold]] std::vector<OpRow> solve_rows();
[[gnu::cold]] std::vector<OpRow> determinant_rows();
[[gnu::cold]] std::vector<OpRow> decomposition_rows();
[[gnu::cold]] std::vector<OpRow> fft_rows();
[[gnu::cold]] std::vector<OpRow> attention_rows();
[[gnu::cold]] std::vector<OpRow> conv_rows();
[[gnu::cold]] std::vector<OpRow> conv_transpose_rows();
[[gnu::cold]] std::vector<OpRow> pool_rows();
[[gnu::cold]] std::vector<OpRow> general_pool_rows();
[[gnu::cold]] std::vector<OpRow> interpolate_rows();
[[gnu::cold]] std::vector<OpRow> grid_sample_rows();
[[gnu::cold]] std::vector<OpRow> normalization_rows();
[[gnu::cold]] std::vector<OpRow> group_norm_rows();
[[gnu::cold]] std::vector<OpRow> loss_rows();
[[gnu::cold]] std::vector<OpRow> distance_loss_rows();
[[gnu::cold]] std::vector<OpRow> likelihood_loss_rows();
[[gnu::cold]] std::vector<OpRow> ctc_rows();
[[gnu::cold]] std::vector<OpRow> creation_rows();
[[gnu::cold]] std::vector<OpRow> random_rows();

}  // namespace subgrad::detail
