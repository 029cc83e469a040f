#include <subgrad/ops/table/families.hpp>

namespace subgrad::detail {

const std::vector<OpFamily>& op_families() {
  static const std::vector<OpFamily> families = {
      {"Arithmetic", arithmetic_rows()},
      {"Division with a rest", division_rows()},
      {"Powers", power_rows()},
      {"Piecewise functions", piecewise_rows()},
      {"Minimum and maximum", minimum_rows()},
      {"Functions", function_rows()},
      {"Activations", activation_rows()},
      {"Softmax", softmax_rows()},
      {"Logic", logic_rows()},
      {"Reductions", reduce_rows()},
      {"Statistics", statistic_rows()},
      {"Products of elements", product_rows()},
      {"Extremes", extreme_rows()},
      {"Reductions of some elements", masked_rows()},
      {"Medians and quantiles", quantile_rows()},
      {"Scans", scan_rows()},
      {"Running extremes", running_extreme_rows()},
      {"Recurrences", recurrence_rows()},
      {"Views", view_rows()},
      {"Copies", copy_rows()},
      {"Joining and padding", join_rows()},
      {"Padding modes", pad_mode_rows()},
      {"Rearranging", rearrange_rows()},
      {"Indexing", gather_rows()},
      {"Updates by index", scatter_rows()},
      {"Selecting by value", select_rows()},
      {"Segments", segment_rows()},
      {"Scans of segments", segment_scan_rows()},
      {"Sorting", sort_rows()},
      {"Products", matmul_rows()},
      {"Attention", attention_rows()},
      {"Convolutions", conv_rows()},
      {"Transposed convolutions", conv_transpose_rows()},
      {"Pools", pool_rows()},
      {"Pools over any axes", general_pool_rows()},
      {"Resizing", interpolate_rows()},
      {"Sampling", grid_sample_rows()},
      {"Normalization", normalization_rows()},
      {"Normalization by groups", group_norm_rows()},
      {"Losses", loss_rows()},
      {"Losses of distances", distance_loss_rows()},
      {"Losses of likelihoods", likelihood_loss_rows()},
      {"Losses of sequences", ctc_rows()},
      {"Creation", creation_rows()},
      {"Random numbers", random_rows()},
  };
  return families;
}

}  // namespace subgrad::detail
