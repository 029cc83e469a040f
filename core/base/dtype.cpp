#include <subgrad/core/base/dtype.hpp>

#include <ostream>

namespace subgrad {

const char* name_of(DType dtype) {
  constexpr std::array names{"bool",  "uint8",   "int8",     "int16",   "int32",
                             "int64", "float16", "bfloat16", "float32", "float64"};
  return names.at(static_cast<size_t>(dtype));
}

std::optional<DType> dtype_named(std::string_view name) {
  for (const DType dtype : all_dtypes) {
    if (name == name_of(dtype)) return dtype;
  }
  return std::nullopt;
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

}  // namespace subgrad
