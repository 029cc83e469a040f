// A .npy file is six magic bytes, two for the version, the length of the header in two bytes (version 1) or four, the
// header, and the elements. The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3)}.

#include <subgrad/core/base/words.hpp>
#include <subgrad/io/npy_header.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

namespace subgrad::detail {
namespace {

constexpr int64_t max_header_bytes = 65535;  // all that version 1 can hold; only structured dtypes need more
constexpr size_t header_alignment = 64;

/// One of NumPy's dtypes, in the three ways to spell it.
struct NumpyType {
  std::string_view code;
  std::string_view letter;
  std::string_view name;
};

// Where subgrad has the dtype too, it has the same name.
constexpr std::array<NumpyType, 16> numpy_types{{{"b1", "?", "bool"},
                                                 {"i1", "b", "int8"},
                                                 {"i2", "h", "int16"},
                                                 {"i4", "i", "int32"},
                                                 {"i8", "q", "int64"},
                                                 {"u1", "B", "uint8"},
                                                 {"u2", "H", "uint16"},
                                                 {"u4", "I", "uint32"},
                                                 {"u8", "Q", "uint64"},
                                                 {"f2", "e", "float16"},
                                                 {"f4", "f", "float32"},
                                                 {"f8", "d", "float64"},
                                                 {"f16", "g", "longdouble"},
                                                 {"c8", "F", "complex64"},
                                                 {"c16", "D", "complex128"},
                                                 {"c32", "G", "clongdouble"}}};

/// NumPy's name for a dtype whose byte order has been taken off.
std::string_view numpy_name(std::string_view spelling) {
  for (const auto& [code, letter, name] : numpy_types) {
    if (spelling == code || spelling == letter || spelling == name) return name;
  }
  // clang-format off
  switch (spelling.empty() ? '\0' : spelling[0]) {
    case 'O': return "object";
    case 'S': return "bytes";
    case 'U': return "str";
    case 'V': return "void";
    case 'M': return "datetime64";
    case 'm': return "timedelta64";
    default: return "unknown";
  }
  // clang-format on
}

class HeaderParser {
 public:
  HeaderParser(const TensorFile& file, std::string_view header) : file_(file), rest_(header) {}

  StoredTensor parse() && {
    expect("{");
    while (!accept("}")) {
      read_member();
      if (!accept(",") && !next_is("}")) fail_expected("',' or '}'");
    }
    skip_spaces();
    if (!rest_.empty()) fail_expected("nothing after '}'");
    for (const std::string_view key : {"descr", "fortran_order", "shape"}) {
      if (!keys_.contains(key)) file_.refuse("has an invalid header: the key '", key, "' is missing");
    }
    return stored_;
  }

 private:
  void read_member() {
    const std::string_view key = read_string();
    if (!keys_.insert(key).second) file_.refuse("has an invalid header: the key ", in_quotes(key), " is repeated");
    expect(":");
    if (key == "descr") {
      read_dtype();
    } else if (key == "fortran_order") {
      stored_.column_major = accept("True");
      if (!stored_.column_major && !accept("False")) fail_expected("True or False");
    } else if (key == "shape") {
      read_shape();
    } else {
      file_.refuse("has an invalid header: the key ", in_quotes(key), " is unknown");
    }
  }

  void read_dtype() {
    if (next_is("[") || next_is("(")) file_.refuse("has a structured dtype, which subgrad lacks");
    const std::string_view descr = read_string();
    const std::string_view name = numpy_name(descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0));
    if (name == "object") file_.refuse("has the dtype object, so its elements are a pickle; pickles are never read");
    const std::optional<DType> dtype = dtype_named(name);
    if (!dtype) file_.refuse("has the dtype ", in_quotes(descr), " (", name, "), which subgrad lacks");
    stored_.dtype = *dtype;
    stored_.big_endian = descr.starts_with('>');
  }

  void read_shape() {
    expect("(");
    while (!accept(")")) {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc()) fail_expected("a size below 2^63");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 marked long integers
      stored_.shape.push_back(size);
      if (!accept(",") && !next_is(")")) fail_expected("',' or ')'");
    }
  }

  std::string_view read_string() {
    const size_t end = next_is("'") || next_is("\"") ? rest_.find(rest_[0], 1) : std::string_view::npos;
    if (end == std::string_view::npos) fail_expected("a string");
    const std::string_view content = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return content;
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool next_is(std::string_view token) {
    skip_spaces();
    return rest_.starts_with(token);
  }

  bool accept(std::string_view token) {
    if (!next_is(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail_expected(text("'", token, "'"));
  }

  [[noreturn]] void fail_expected(std::string_view what) const {
    file_.refuse("has an invalid header: expected ", what, ", found ",
                 rest_.empty() ? "its end" : in_quotes(rest_.substr(0, 24)));
  }

  const TensorFile& file_;
  std::string_view rest_;
  std::set<std::string_view> keys_;
  StoredTensor stored_;
};

void check_size(const TensorFile& file, const StoredTensor& stored) {
  int64_t needed = 0;
  try {
    needed = stored.bytes();
  } catch (const ShapeError& error) {
    file.refuse("declares a shape that cannot exist: ", error.what());
  }
  const int64_t held = file.size() - stored.offset;
  if (held == needed) return;
  file.refuse(held < needed ? "is cut off: " : "goes on after its array: ", stored.dtype, " of shape ", stored.shape,
              " takes ", needed, " bytes, but ", held, " follow the header");
}

}  // namespace

StoredTensor read_npy_header(const TensorFile& file) {
  const std::string start = file.bytes(0, 12);
  if (!start.starts_with(npy_magic)) file.refuse_format(".npy");
  if (start.size() < 12) file.refuse("is cut off inside its header");
  const int major = static_cast<unsigned char>(start[6]);
  const int minor = static_cast<unsigned char>(start[7]);
  if (major < 1 || major > 3 || minor != 0) {
    file.refuse("has version ", major, ".", minor, "; this subgrad reads 1.0, 2.0 and 3.0");
  }
  const int64_t width = major == 1 ? 2 : 4;
  const auto length = static_cast<int64_t>(from_little_endian(start.substr(8, width)));
  if (length > max_header_bytes) {
    file.refuse("declares a header of ", length, " bytes, over the limit of ", max_header_bytes);
  }
  const std::string header = file.bytes(8 + width, length);
  if (std::ssize(header) < length) file.refuse("is cut off inside its header");

  StoredTensor stored = HeaderParser(file, header).parse();
  stored.offset = 8 + width + length;
  check_size(file, stored);
  return stored;
}

std::string npy_header(DType dtype, const Shape& shape) {
  const std::string_view code = std::ranges::find(numpy_types, name_of(dtype), &NumpyType::name)->code;
  std::string sizes;
  for (const int64_t size : shape) append_item(sizes, text(size));
  std::string header = text("{'descr': '", item_size(dtype) == 1 ? '|' : '<', code,
                            "', 'fortran_order': False, 'shape': (", sizes, shape.size() == 1 ? "," : "", "), }");
  const std::string start = text(npy_magic, '\1', '\0');
  while ((start.size() + 2 + header.size() + 1) % header_alignment != 0) header += ' ';
  header += '\n';
  return start + to_little_endian(header.size(), 2) + header;
}

}  // namespace subgrad::detail
