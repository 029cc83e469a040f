// Puts the body of a user's kernel into a function that gives its arguments their names.

#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/gpu/plans.hpp>

namespace subgrad::detail::kernels::gpu {

void plan(GpuBackend& gpu, const UserKernel& kernel, const Call& call) {
  if (kernel.items == 0) return;
  Program program(gpu, kernel.compute);
  std::string declarations;
  for (size_t k = 0; k < kernel.names.size(); ++k) {
    const std::string_view name = kernel.names[k];
    const bool is_output = k < call.outputs.size();
    const Array& array = is_output ? call.outputs[k] : call.inputs[k - call.outputs.size()];
    if (array.buffer == nullptr) {
      const DType dtype = !is_floating(array.dtype)     ? DType::int64
                          : is_floating(kernel.compute) ? kernel.compute
                                                        : DType::float32;
      declarations += cat("const ", type_of(dtype), " ", name, " = ", program.load(array, "", dtype), ";\n");
      program.define(cat("LOAD_", name, "(_i)"), converted(std::string(name), dtype, kernel.compute));
      continue;
    }
    declarations += cat(is_output ? "" : "const ", "GLOBAL ", type_of(array.dtype), "* const ", name, " = ",
                        program.pointer(array));
    declarations += cat(";\nconst idx ", name, "_count = (idx)", program.bits(array.numel()), ";\n");
    program.define(cat("LOAD_", name, "(_i)"), converted(cat(name, "[_i]"), array.dtype, kernel.compute));
    program.define(cat("STORE_", name, "(_i, _value)"),
                   cat(name, "[_i] = ", converted("((T)(_value))", kernel.compute, array.dtype)));
  }
  // The compiler's messages then count the user's own lines.
  const std::string source =
      cat("#line 1 \"helpers\"\n", kernel.helpers, "\n#line 1 \"arguments\"\nKERNEL KERNEL_NAME(PARAMETERS) {\n",
          declarations, "#line 1 \"body\"\n", kernel.body, "\n}\n");
  program.launch({"user"}, ceil_div(kernel.items, group_size), source);
}

}  // namespace subgrad::detail::kernels::gpu
