#include <subgrad/autograd/list_function.hpp>
#include <subgrad/core/base/fail.hpp>

void subgrad::detail::fail_arity(const char* caller, size_t parameters, size_t inputs) {
  throw ValueError(text(caller, ": cannot call the function on ", inputs, " inputs: it takes ", parameters,
                        " tensors, but ", inputs, " were given"));
}
