// An optimizer's step, with as many tensors in a launch as its arguments can name.

#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/gpu/plans.hpp>

#include <algorithm>
#include <cmath>
#include <deque>

namespace subgrad::detail::kernels::gpu {
namespace {

constexpr int64_t update_items = 4;
/// OpenCL promises 128 arguments, and the settings take the rest.
constexpr size_t arguments_for_tensors = 105;

void define_settings(Program& program, const Update& update, const Array& condition, const Array& step) {
  program.define(update.rule == UpdateRule::sgd    ? "RULE_SGD"
                 : update.rule == UpdateRule::adam ? "RULE_ADAM"
                                                   : "RULE_RMSPROP");
  program.set("NESTEROV", update.nesterov ? 1 : 0);
  const std::pair<const char*, double> settings[] = {{"RATE", update.rate},
                                                     {"PENALTY", update.penalty},
                                                     {"SHRINK", update.shrink},
                                                     {"MEAN_KEEP", update.mean.keep},
                                                     {"MEAN_TAKE", update.mean.take},
                                                     {"SQUARE_KEEP", update.square.keep},
                                                     {"SQUARE_TAKE", update.square.take},
                                                     {"VELOCITY_KEEP", update.velocity.keep},
                                                     {"VELOCITY_TAKE", update.velocity.take},
                                                     {"ROOT_SCALE", update.root_scale},
                                                     {"EPS", update.eps}};
  for (const auto& [name, value] : settings) program.set_value(name, value);
  if (!condition.present()) return;
  program.define("CONDITION", program.load(condition, "0", DType::boolean));
  program.define("STEP", program.load(step, "0", DType::int64));
  program.set_value("LOG_MEAN_KEEP", std::log(update.mean.keep));
  program.set_value("LOG_SQUARE_KEEP", std::log(update.square.keep));
}

/// One launch for the tensors from `first` on. It always has `slots` of them, so that their number needs no new kernel.
void update_some(GpuBackend& gpu, const Update& update, const Call& call, size_t first, size_t slots) {
  const size_t count = call.outputs.size() / outputs_of_update;
  const DType stored = call.outputs[0].dtype;
  const DType compute = compute_dtype(stored);
  Program program(gpu, compute);
  define_settings(program, update, call.inputs[count], call.inputs[count + 1]);
  program.define("STORED", type_of(stored));
  program.define("WIDENED(x)", converted("(x)", stored, compute));
  program.define("NARROWED(x)", converted("(x)", compute, stored));
  program.define("PACK", std::to_string(update_items));
  constexpr const char* flags[max_statistics] = {"FIRST", "SQUARE", "THIRD"};
  for (size_t k = 0; k < max_statistics; ++k) {
    const bool is_present = call.outputs[1 + k].present();
    if (is_present) program.define(cat("HAS_", flags[k]));
    program.define(cat("IF_", flags[k], "(code)"), is_present ? "code" : "");
  }

  std::deque<Temporary> copies;
  const auto contiguous = [&](const Array& array) {
    if (array.layout->is_contiguous()) return array;
    copy(gpu, copies.emplace_back(array.shape(), stored, &gpu), array);
    return copies.back().array();
  };
  std::vector<Array> parameters;
  std::string list;
  int64_t groups = 0;
  bool is_aligned = true;
  for (size_t i = first; i < first + slots; ++i) {
    const std::span<const Array> own = call.outputs.subspan(std::min(i, count - 1) * outputs_of_update);
    const int64_t elements = i < count ? own[0].numel() : 0;
    if (i < count) parameters.push_back(contiguous(own[0]));
    list += cat("SLOT(", program.pointer(parameters.back()));
    const Array gradient = i < count ? contiguous(call.inputs[i]) : parameters.back();
    list += cat(", ", program.pointer(gradient));
    is_aligned =
        is_aligned && program.is_aligned(parameters.back(), update_items) && program.is_aligned(gradient, update_items);
    for (const Array& statistic : own.subspan(1, max_statistics))
      list += cat(", ", statistic.present() ? program.pointer(statistic, "T") : "0");
    list += cat(", (idx)", program.bits(elements), ") ");
    groups += ceil_div(elements, group_size * update_items);
  }
  program.define("SLOTS", list);
  program.set("IS_ALIGNED", is_aligned ? 1 : 0);
  program.launch({"packs", "update"}, groups);
  for (size_t k = 0; k < parameters.size(); ++k) {
    const Array& parameter = call.outputs[(first + k) * outputs_of_update];
    if (!parameter.layout->is_contiguous()) copy(gpu, parameter, parameters[k]);
  }
}

}  // namespace

void plan(GpuBackend& gpu, const Update& update, const Call& call) {
  // A parameter and its gradient take a buffer and an offset each, and they have one count.
  const size_t arguments = 5 + std::ranges::count_if(call.outputs.subspan(1, max_statistics), &Array::present);
  const size_t slots = arguments_for_tensors / arguments;
  for (size_t first = 0; first < call.outputs.size() / outputs_of_update; first += slots)
    update_some(gpu, update, call, first, slots);
}

}  // namespace subgrad::detail::kernels::gpu
