// OpenCL 1.2, which every vendor has, with CLBlast for products.

#define CL_TARGET_OPENCL_VERSION 120
#define CL_SILENCE_DEPRECATION  // Apple's

#include <subgrad/core/kernels/gpu/driver.hpp>
#include <subgrad/core/kernels/gpu/shared_library.hpp>

#include <clblast_c.h>  // and through it OpenCL's own header, under the name that this system gives it

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace subgrad::detail::kernels::gpu {
namespace {

constexpr const char* install_a_driver =
    "install your GPU's OpenCL driver, or pocl-opencl-icd to run OpenCL on the CPU";
// A program that never waits is made to, once it has queued this many launches, or copies of this many bytes.
constexpr int64_t most_queued_launches = 4096;
constexpr int64_t most_staged_bytes = 64 << 20;

struct OpenClApi {
  SharedLibrary library{
      for_this_system("libOpenCL.so.1", "/System/Library/Frameworks/OpenCL.framework/OpenCL", "OpenCL.dll"),
      install_a_driver};

  SUBGRAD_SYMBOL(clGetPlatformIDs);
  SUBGRAD_SYMBOL(clGetDeviceIDs);
  SUBGRAD_SYMBOL(clGetDeviceInfo);
  SUBGRAD_SYMBOL(clCreateContext);
  SUBGRAD_SYMBOL(clCreateCommandQueue);
  SUBGRAD_SYMBOL(clCreateBuffer);
  SUBGRAD_SYMBOL(clReleaseMemObject);
  SUBGRAD_SYMBOL(clEnqueueMigrateMemObjects);
  SUBGRAD_SYMBOL(clEnqueueWriteBuffer);
  SUBGRAD_SYMBOL(clEnqueueReadBuffer);
  SUBGRAD_SYMBOL(clFlush);
  SUBGRAD_SYMBOL(clFinish);
  SUBGRAD_SYMBOL(clCreateProgramWithSource);
  SUBGRAD_SYMBOL(clCreateProgramWithBinary);
  SUBGRAD_SYMBOL(clBuildProgram);
  SUBGRAD_SYMBOL(clGetProgramInfo);
  SUBGRAD_SYMBOL(clGetProgramBuildInfo);
  SUBGRAD_SYMBOL(clReleaseProgram);
  SUBGRAD_SYMBOL(clCreateKernel);
  SUBGRAD_SYMBOL(clGetKernelWorkGroupInfo);
  SUBGRAD_SYMBOL(clSetKernelArg);
  SUBGRAD_SYMBOL(clEnqueueNDRangeKernel);
};

struct ClBlastApi {
  SharedLibrary library{for_this_system("libclblast.so.1", "libclblast.1.dylib", "libclblast.dll"), "install CLBlast"};

  SUBGRAD_SYMBOL(CLBlastSgemmStridedBatched);
  SUBGRAD_SYMBOL(CLBlastDgemmStridedBatched);
};

void check(cl_int status, const char* deed) {
  if (status == CL_SUCCESS) return;
  const bool full = status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;
  fail<DeviceError>("OpenCL could not ", deed, ": error ", status, full ? ", out of memory; free some tensors" : "");
}

cl_mem as_memory(uint64_t handle) { return std::bit_cast<cl_mem>(handle); }

class OpenClDriver final : public Driver {
 public:
  OpenClDriver(OpenClApi cl, cl_device_id device) : cl_(std::move(cl)), device_(device) {
    const bool exact =
        (number<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    options_ = exact ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
    properties = {words(CL_DEVICE_NAME), text(words(CL_DEVICE_VERSION), ' ', words(CL_DRIVER_VERSION), ' ', options_),
                  static_cast<int64_t>(number<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE)),
                  words(CL_DEVICE_EXTENSIONS).find("cl_khr_fp64") != std::string::npos,
                  (number<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0};
  }

  bool runs_our_kernels() const {
    return number<size_t>(CL_DEVICE_MAX_WORK_GROUP_SIZE) >= group_size &&
           number<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE) >= most_local_bytes &&
           number<cl_bool>(CL_DEVICE_COMPILER_AVAILABLE) == CL_TRUE;
  }

  uint64_t allocate(int64_t bytes) override {
    open();
    cl_int status = CL_SUCCESS;
    cl_mem memory = cl_.clCreateBuffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, &status);
    if (status == CL_SUCCESS) {
      // A driver may put off the allocation until the buffer is first used.
      status = cl_.clEnqueueMigrateMemObjects(queue_, 1, &memory, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr,
                                              nullptr);
      if (status != CL_SUCCESS) cl_.clReleaseMemObject(memory);
    }
    if (status == CL_INVALID_BUFFER_SIZE || status == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
        status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY) {
      return 0;
    }
    check(status, "allocate memory");
    return std::bit_cast<uint64_t>(memory);
  }

  void free(uint64_t handle) noexcept override { cl_.clReleaseMemObject(as_memory(handle)); }

  void upload(uint64_t handle, int64_t offset, const std::byte* from, int64_t bytes) override {
    // The queue reads from a copy, so that the host need not wait for its turn.
    const bool waits = staged_bytes_ + bytes > most_staged_bytes;
    if (!waits) {
      from = staged_.emplace_back(from, from + bytes).data();
      staged_bytes_ += bytes;
    }
    check(cl_.clEnqueueWriteBuffer(queue_, as_memory(handle), waits ? CL_TRUE : CL_FALSE, offset, bytes, from, 0,
                                   nullptr, nullptr),
          "copy to the device");
    if (waits) finish();
  }

  void download(std::byte* to, uint64_t handle, int64_t offset, int64_t bytes) override {
    check(cl_.clEnqueueReadBuffer(queue_, as_memory(handle), CL_TRUE, offset, bytes, to, 0, nullptr, nullptr),
          "copy from the device");
    note_empty_queue();
  }

  void finish() override {
    if (queue_ != nullptr) check(cl_.clFinish(queue_), "finish the queued work");
    note_empty_queue();
  }

  std::pair<void*, void*> native_queue() override {
    open();
    return {context_, queue_};
  }

  std::string prelude() const override {
    return text(properties.has_float64 ? "#define HAS_FLOAT64\n" : "", properties.is_gpu ? "#define IS_GPU\n" : "",
                source_file("opencl"));
  }

  std::string compile(const std::string& source) override {
    open();
    const char* characters = source.c_str();
    cl_int status = CL_SUCCESS;
    const OwnedProgram program(cl_.clCreateProgramWithSource(context_, 1, &characters, nullptr, &status),
                               cl_.clReleaseProgram);
    check(status, "read a kernel");
    if (!build(program.get())) {
      size_t size = 0;
      cl_.clGetProgramBuildInfo(program.get(), device_, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
      std::string log(size, '\0');
      cl_.clGetProgramBuildInfo(program.get(), device_, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
      fail<DeviceError>("OpenCL could not compile a kernel for ", properties.model, ": ", log.c_str());
    }
    size_t size = 0;
    check(cl_.clGetProgramInfo(program.get(), CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, nullptr),
          "measure a kernel");
    std::string binary(size, '\0');
    char* start = binary.data();
    check(cl_.clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof(start), &start, nullptr), "fetch a kernel");
    return binary;
  }

  void* load(const std::string& binary, const std::string& name) override {
    open();
    const auto* start = reinterpret_cast<const unsigned char*>(binary.data());
    const size_t size = binary.size();
    const OwnedProgram program(cl_.clCreateProgramWithBinary(context_, 1, &device_, &size, &start, nullptr, nullptr),
                               cl_.clReleaseProgram);
    cl_kernel kernel =
        program && build(program.get()) ? cl_.clCreateKernel(program.get(), name.c_str(), nullptr) : nullptr;
    if (kernel == nullptr) return nullptr;
    // A CPU's driver allows far more than a GPU has, so a kernel that passes here runs on both.
    cl_ulong local_bytes = 0;
    check(cl_.clGetKernelWorkGroupInfo(kernel, device_, CL_KERNEL_LOCAL_MEM_SIZE, sizeof(local_bytes), &local_bytes,
                                       nullptr),
          "measure a kernel");
    if (local_bytes > most_local_bytes) fail<DeviceError>("a kernel takes ", local_bytes, " bytes of local memory");
    return kernel;
  }

  void launch(Launch& launch) override {
    auto* const entry = static_cast<cl_kernel>(launch.kernel);
    for (size_t i = 0; i < launch.arguments.size(); ++i) {
      check(cl_.clSetKernelArg(entry, i, sizeof(uint64_t), &launch.arguments[i]), "pass an argument to a kernel");
    }
    const size_t local = group_size;
    const size_t global = launch.groups * group_size;
    check(cl_.clEnqueueNDRangeKernel(queue_, entry, 1, nullptr, &global, &local, 0, nullptr, nullptr),
          "launch a kernel");
    note_launch();
  }

  bool gemm(const Gemm& gemm) override {
    static const std::optional<ClBlastApi>& clblast = *new std::optional(if_installed<ClBlastApi>());
    if (!clblast || gemm.bias || item_size(gemm.dtype) == 2) return false;
    check(gemm.dtype == DType::float32 ? multiply(clblast->CLBlastSgemmStridedBatched, gemm)
                                       : multiply(clblast->CLBlastDgemmStridedBatched, gemm),
          "multiply with CLBlast");
    note_launch();
    return true;
  }

 private:
  using OwnedProgram = std::unique_ptr<std::remove_pointer_t<cl_program>, decltype(&::clReleaseProgram)>;

  template <class T>
  T number(cl_device_info which) const {
    T value = 0;
    check(cl_.clGetDeviceInfo(device_, which, sizeof(value), &value, nullptr), "describe a device");
    return value;
  }

  std::string words(cl_device_info which) const {
    size_t size = 0;
    check(cl_.clGetDeviceInfo(device_, which, 0, nullptr, &size), "describe a device");
    std::string value(size, '\0');
    check(cl_.clGetDeviceInfo(device_, which, size, value.data(), nullptr), "describe a device");
    return value.substr(0, value.find('\0'));
  }

  void open() {
    if (queue_ != nullptr) return;
    cl_int status = CL_SUCCESS;
    context_ = cl_.clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &status);
    check(status, "open the device");
    queue_ = cl_.clCreateCommandQueue(context_, device_, 0, &status);
    check(status, "make a queue");
  }

  bool build(cl_program program) const {
    return cl_.clBuildProgram(program, 1, &device_, options_.c_str(), nullptr, nullptr) == CL_SUCCESS;
  }

  template <class Function>
  cl_int multiply(Function function, const Gemm& g) {
    const auto turn = [](const GemmMatrix& matrix) {
      return matrix.transposed ? CLBlastTransposeYes : CLBlastTransposeNo;
    };
    // CLBlast refuses a stride of 0 for the result, even of a single product.
    const int64_t c_stride = std::max<int64_t>(g.c.batch_stride, 1);
    return function(CLBlastLayoutColMajor, turn(g.a), turn(g.b), g.m, g.n, g.k, 1, as_memory(g.a.handle), g.a.offset,
                    g.a.leading, g.a.batch_stride, as_memory(g.b.handle), g.b.offset, g.b.leading, g.b.batch_stride,
                    g.accumulates ? 1 : 0, as_memory(g.c.handle), g.c.offset, g.c.leading, c_stride, g.batches, &queue_,
                    nullptr);
  }

  void note_launch() {
    check(cl_.clFlush(queue_), "start the queued work");
    if (++queued_ >= most_queued_launches) finish();
    // MinGW frees a thread's variables before it runs their destructors.
    if constexpr (for_this_system(true, true, false)) {
      thread_local FinishAtExit at_exit;
      at_exit.add(*this);
    }
  }

  void note_empty_queue() {
    staged_.clear();
    staged_bytes_ = 0;
    queued_ = 0;
  }

  /// Waits for the queues that a thread has used when it ends. For the main thread that is before any static object is
  /// destroyed; work that ran on would meet a driver that is being torn down.
  struct FinishAtExit {
    std::vector<const OpenClDriver*> drivers;

    void add(const OpenClDriver& driver) {
      if (std::ranges::find(drivers, &driver) == drivers.end()) drivers.push_back(&driver);
    }
    ~FinishAtExit() {
      for (const OpenClDriver* driver : std::exchange(drivers, {})) driver->cl_.clFinish(driver->queue_);
    }
  };

  OpenClApi cl_;
  cl_device_id device_;
  std::string options_;
  cl_context context_ = nullptr;
  cl_command_queue queue_ = nullptr;
  std::vector<std::vector<std::byte>> staged_;
  int64_t staged_bytes_ = 0;
  int64_t queued_ = 0;
};

}  // namespace

Drivers opencl_drivers() {
  const OpenClApi cl;
  // Where there is none of something, these calls fail and leave the count alone.
  cl_uint count = 0;
  cl.clGetPlatformIDs(0, nullptr, &count);
  std::vector<cl_platform_id> platforms(count);
  if (count > 0) check(cl.clGetPlatformIDs(count, platforms.data(), nullptr), "list its platforms");

  Drivers drivers;
  size_t gpus = 0;
  std::string unfit;
  for (cl_platform_id platform : platforms) {
    count = 0;
    cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
    std::vector<cl_device_id> devices(count);
    if (count > 0)
      check(cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices.data(), nullptr), "list its devices");
    for (cl_device_id device : devices) {
      auto driver = std::make_unique<OpenClDriver>(cl, device);
      if (!driver->runs_our_kernels()) {
        unfit = driver->properties.model;
        continue;
      }
      const auto place = driver->properties.is_gpu ? drivers.begin() + gpus++ : drivers.end();
      drivers.insert(place, std::move(driver));
    }
  }
  if (!drivers.empty()) return drivers;
  if (unfit.empty()) throw DeviceError(text("OpenCL finds no device; ", install_a_driver));
  throw DeviceError(text(unfit, " lacks a compiler, work-groups of ", group_size, " items or ", most_local_bytes,
                         " bytes of local memory; use another device"));
}

}  // namespace subgrad::detail::kernels::gpu
