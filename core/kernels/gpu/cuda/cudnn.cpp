// Convolutions through cuDNN's graph API, in which each engine says how it treats numbers.

#include <subgrad/core/kernels/gpu/cuda/cudnn.hpp>

#include <algorithm>
#include <map>
#include <vector>

namespace subgrad::detail::kernels::gpu {

#ifdef SUBGRAD_HAS_CUDNN
namespace {

/// An engine may take this much scratch memory, beyond twice what its operands take.
constexpr int64_t spare_workspace = 64 << 20;
/// A program whose shapes keep changing starts afresh after this many.
constexpr size_t most_plans = 4096;

const std::optional<CudnnApi>& cudnn() {
  static const auto* const api = new std::optional(if_installed<CudnnApi>());
  return *api;
}

void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) fail<DeviceError>("cuDNN failed: ", cudnn()->cudnnGetErrorString(status));
}

/// Whether cuDNN takes what it was asked for. A lack of memory is no answer, since the bits must not depend on it.
bool is_taken(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
      status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
    check(status);
  return status == CUDNN_STATUS_SUCCESS;
}

/// One of cuDNN's objects. A value that it refuses shows when it is finalized.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    check(cudnn()->cudnnBackendCreateDescriptor(type, &made));
    owner_.reset(made);
  }

  void* raw() const { return owner_.get(); }

  void set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const void* values, int64_t count = 1) {
    if (status_ == CUDNN_STATUS_SUCCESS) status_ = cudnn()->cudnnBackendSetAttribute(raw(), name, type, count, values);
  }
  void set(cudnnBackendAttributeName_t name, const Ints& numbers) {
    set(name, CUDNN_TYPE_INT64, numbers.data(), std::ssize(numbers));
  }
  void set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    void* const address = part.raw();
    set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &address);
  }

  cudnnStatus_t finalize() { return status_ != CUDNN_STATUS_SUCCESS ? status_ : cudnn()->cudnnBackendFinalize(raw()); }
  bool is_accepted() { return is_taken(finalize()); }

  /// Reads up to `room` values, and returns how many there are.
  int64_t get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, void* values,
              int64_t room = 1) const {
    int64_t count = 0;
    check(cudnn()->cudnnBackendGetAttribute(raw(), name, type, room, &count, values));
    return count;
  }

 private:
  struct Destroy {
    void operator()(void* descriptor) const { cudnn()->cudnnBackendDestroyDescriptor(descriptor); }
  };

  std::unique_ptr<void, Destroy> owner_;
  cudnnStatus_t status_ = CUDNN_STATUS_SUCCESS;
};

/// What cuDNN calls the operation that computes one operand, and its attributes.
struct OperationNames {
  cudnnBackendDescriptorType_t type;
  cudnnBackendAttributeName_t operands[3];
  cudnnBackendAttributeName_t window;
  cudnnBackendAttributeName_t alpha;
  cudnnBackendAttributeName_t beta;
};

/// In the order of `Operand`.
constexpr OperationNames operation_names[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA}};

constexpr Operand operands[] = {x_operand, weight_operand, y_operand};
constexpr int64_t operand_ids[] = {'x', 'w', 'y'};

cudnnDataType_t data_type(DType dtype) {
  if (dtype == DType::float16) return CUDNN_DATA_HALF;
  if (dtype == DType::bfloat16) return CUDNN_DATA_BFLOAT16;
  return dtype == DType::float32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

Descriptor tensor_of(const ConvolutionProblem& problem, Operand operand) {
  const Layout layout = problem.layout_of(operand);
  const cudnnDataType_t type = data_type(problem.dtype);
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &type);
  tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, layout.shape().data(), 4);
  tensor.set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, layout.strides().data(), 4);
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, Ints{operand_ids[operand]});
  tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Ints{convolver_alignment});
  return tensor;
}

/// cuDNN counts the positions itself. A window that never moves has a stride of 1, from which it might count more.
int64_t stride_of(const WindowAxis& axis) {
  return axis.positions > 1 ? axis.stride : axis.size + axis.padding - axis.element(0, axis.taps - 1);
}

/// cuDNN tells the groups from the channels of x and of the weight.
Descriptor window_of(const ConvolutionProblem& problem) {
  const auto& [rows, cols] = problem.conv.window;
  const cudnnDataType_t sums = data_type(compute_dtype(problem.dtype));
  const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  Descriptor window(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  window.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &sums);
  window.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, &mode);
  window.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Ints{2});
  window.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, Ints{rows.padding, cols.padding});
  window.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, Ints{rows.padding, cols.padding});
  window.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, Ints{rows.dilation, cols.dilation});
  window.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, Ints{stride_of(rows), stride_of(cols)});
  return window;
}

/// The configurations of engines that a heuristic suggests for the graph, the best first.
std::vector<Descriptor> suggestions(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &mode);
  if (!heuristic.is_accepted()) return {};
  const int64_t room = heuristic.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, nullptr, 0);
  if (room == 0) return {};
  std::vector<Descriptor> configurations;
  std::vector<void*> addresses(room);
  for (void*& address : addresses) address = configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).raw();
  const int64_t count =
      heuristic.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, addresses.data(), room);
  configurations.erase(configurations.begin() + std::min(count, room), configurations.end());
  return configurations;
}

/// A bit for each of the engine's notes on how it treats numbers.
uint32_t notes_of(const Descriptor& configuration) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  void* address = engine.raw();
  configuration.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, &address);
  cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
  const int64_t count =
      engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes, std::ssize(notes));
  uint32_t bits = 0;
  for (int64_t k = 0; k < std::min<int64_t>(count, std::ssize(notes)); ++k) bits |= 1U << notes[k];
  return bits;
}

/// The suggestions that add plain products in full precision and in a fixed order, the best first.
std::vector<Descriptor> candidates(const Descriptor& graph, cudnnBackendHeurMode_t mode,
                                   const ConvolutionProblem& problem) {
  constexpr uint32_t tensor_cores = 1U << CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
  // Tensor cores would round float32 to TF32.
  uint32_t harmless = problem.dtype != DType::float32 ? tensor_cores : 0;
#if CUDNN_VERSION >= 90100
  harmless |= 1U << CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP;
#endif
  std::vector<Descriptor> found = suggestions(graph, mode);
  std::erase_if(found, [&](const Descriptor& each) { return (notes_of(each) & ~harmless) != 0; });
  // The heuristic passes them over for some layers that suit them, such as 1 x 1 filters at stride 2.
  if (item_size(problem.dtype) == 2 && problem.conv.groups == 1 && problem.conv.channels >= 8)
    std::stable_partition(found.begin(), found.end(),
                          [](const Descriptor& each) { return (notes_of(each) & tensor_cores) != 0; });
  return found;
}

class CudnnConvolver final : public Convolver {
 public:
  explicit CudnnConvolver(Context& context) : context_(context) {}

  bool is_usable() override {
    if (!was_opened_ && cudnn()) {
      const Context::Entered entered(context_);
      // It refuses a card or a driver that is too old for it.
      cudnnHandle_t handle = nullptr;
      if (is_taken(context_.with_room([&] { return cudnn()->cudnnCreate(&handle); }))) handle_ = handle;
    }
    was_opened_ = true;
    return handle_ != nullptr;
  }

  std::optional<int64_t> workspace_bytes(const ConvolutionProblem& problem) override {
    const std::optional<Plan>& plan = plan_for(problem);
    return plan ? std::optional(plan->workspace_bytes) : std::nullopt;
  }

  void run(const ConvolutionProblem& problem, const std::array<Array, 3>& given, const Array& workspace) override {
    const Context::Entered entered(context_);
    const auto address = [](const Array& array) { return array.buffer->handle + array.offset(); };
    const uint64_t addresses[] = {address(given[0]), address(given[1]), address(given[2])};
    const uint64_t scratch = address(workspace);
    Descriptor arrays(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    arrays.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, operand_ids, std::ssize(operand_ids));
    arrays.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses, std::ssize(addresses));
    arrays.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, &scratch);
    check(arrays.finalize());
    check(cudnn()->cudnnBackendExecute(handle_, plan_for(problem).value().execution.raw(), arrays.raw()));
  }

 private:
  struct Plan {
    Descriptor configuration;
    Descriptor execution;
    int64_t workspace_bytes;
  };
  using Key = std::array<int64_t, 18>;

  static Key key_of(const ConvolutionProblem& problem) {
    const Convolution& conv = problem.conv;
    const auto& [rows, cols] = conv.window;
    return {conv.images,     conv.groups,         conv.channels,
            conv.filters,    rows.size,           rows.taps,
            stride_of(rows), rows.padding,        rows.dilation,
            cols.size,       cols.taps,           stride_of(cols),
            cols.padding,    cols.dilation,       conv.channels_last,
            problem.result,  problem.accumulates, static_cast<int64_t>(problem.dtype)};
  }

  const std::optional<Plan>& plan_for(const ConvolutionProblem& problem) {
    const Key key = key_of(problem);
    if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
    const Context::Entered entered(context_);
    if (plans_.size() >= most_plans) plans_.clear();
    return plans_.emplace(key, new_plan(problem)).first->second;
  }

  std::optional<Plan> new_plan(const ConvolutionProblem& problem) const {
    if (problem.may_drift()) return std::nullopt;
    const OperationNames& names = operation_names[problem.result];
    Descriptor tensors[] = {tensor_of(problem, x_operand), tensor_of(problem, weight_operand),
                            tensor_of(problem, y_operand)};
    Descriptor window = window_of(problem);
    if (!std::ranges::all_of(tensors, &Descriptor::is_accepted) || !window.is_accepted()) return std::nullopt;

    Descriptor operation(names.type);
    int64_t most_bytes = spare_workspace;
    for (const Operand operand : operands) {
      operation.set(names.operands[operand], tensors[operand]);
      most_bytes += 2 * problem.layout_of(operand).numel() * item_size(problem.dtype);
    }
    operation.set(names.window, window);
    const auto set_factor = [&](cudnnBackendAttributeName_t name, double wide) {
      const auto narrow = static_cast<float>(wide);
      problem.dtype == DType::float64 ? operation.set(name, CUDNN_TYPE_DOUBLE, &wide)
                                      : operation.set(name, CUDNN_TYPE_FLOAT, &narrow);
    };
    set_factor(names.alpha, 1);
    set_factor(names.beta, problem.accumulates ? 1 : 0);
    if (!operation.is_accepted()) return std::nullopt;

    Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, &handle_);
    return graph.is_accepted() ? first_fit(graph, problem, most_bytes) : std::nullopt;
  }

  /// The engines are never timed, since a resumed run must choose the same ones.
  std::optional<Plan> first_fit(const Descriptor& graph, const ConvolutionProblem& problem, int64_t most_bytes) const {
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (Descriptor& configuration : candidates(graph, mode, problem)) {
        Descriptor execution(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        execution.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, &handle_);
        execution.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
        if (!execution.is_accepted()) continue;
        int64_t bytes = 0;
        execution.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &bytes);
        if (bytes <= most_bytes) return Plan{std::move(configuration), std::move(execution), bytes};
      }
    }
    return std::nullopt;
  }

  Context& context_;
  bool was_opened_ = false;
  cudnnHandle_t handle_ = nullptr;
  std::map<Key, std::optional<Plan>> plans_;
};

}  // namespace

std::unique_ptr<Convolver> cudnn_convolver(Context& context) { return std::make_unique<CudnnConvolver>(context); }
#else
std::unique_ptr<Convolver> cudnn_convolver(Context& /*context*/) { return nullptr; }
#endif

}  // namespace subgrad::detail::kernels::gpu
