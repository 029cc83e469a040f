#include <subgrad/core/base/dtype.hpp>

#include <ostream>

namespace subgrad {

const char* name_of(DType dtype) { return detail::traits_of(dtype).name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (const DType dtype : all_dtypes) {
    if (name == name_of(dtype)) return dtype;
  }
  return std::nullopt;
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

}  // namespace subgrad
