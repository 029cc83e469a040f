#include <subgrad/core/base/fail.hpp>

#include <locale>
#include <sstream>

namespace subgrad::detail {

std::string joined_text(std::initializer_list<TextPart> parts, const char* op) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  out.exceptions(std::ios::badbit);  // or running out of memory would cut the text short
  out << std::boolalpha;
  if (op != nullptr) out << op << ": ";
  for (const TextPart& part : parts) part.print(out);
  return out.str();
}

}  // namespace subgrad::detail
