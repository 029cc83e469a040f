// A safetensors file is the length of its header in eight bytes, the header in JSON, and the elements of the tensors,
// little-endian and row-major, with no byte left over or used twice.

#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/io/safetensors_header.hpp>
#include <subgrad/io/safetensors_json.hpp>

#include <algorithm>
#include <array>
#include <new>

namespace subgrad::detail {
namespace {

constexpr int64_t length_bytes = 8;

/// In the order of `DType`.
constexpr std::array<std::string_view, all_dtypes.size()> dtype_names{"BOOL", "U8",  "I8",   "I16", "I32",
                                                                      "I64",  "F16", "BF16", "F32", "F64"};

std::optional<DType> our_dtype(std::string_view name) {
  const auto* found = std::ranges::find(dtype_names, name);
  return found != dtype_names.end() ? std::optional(all_dtypes[found - dtype_names.begin()]) : std::nullopt;
}

void check_entry(const TensorFile& file, const std::string& name, const SafetensorsEntry& entry) {
  const auto refuse = [&](const std::string& cause) { file.refuse("has the tensor ", in_quotes(name), cause); };
  if (entry.offsets.size() != 2 || entry.offsets[0] > entry.offsets[1]) {
    refuse(text(" with the data_offsets ", entry.offsets, ", which are not a begin and an end"));
  }
  int64_t count = 0;
  try {
    count = numel(entry.shape);
  } catch (const ShapeError& error) {
    refuse(text(" with a shape that cannot exist: ", error.what()));
  }
  // The format gains dtypes over time. One that subgrad lacks is never read, so its size does not matter.
  const std::optional<DType> dtype = our_dtype(entry.dtype);
  if (dtype && count * item_size(*dtype) != entry.offsets[1] - entry.offsets[0]) {
    refuse(text(" as ", entry.dtype, " of shape ", entry.shape, ", which takes ", count * item_size(*dtype),
                " bytes, but its data_offsets are ", entry.offsets));
  }
}

void check_coverage(const TensorFile& file, const SafetensorsHeader& header) {
  struct Extent {
    std::pair<int64_t, int64_t> bytes;
    std::string_view name;
  };
  std::vector<Extent> extents;
  for (const auto& [name, entry] : header.entries) extents.push_back({{entry.offsets[0], entry.offsets[1]}, name});
  std::ranges::stable_sort(extents, {}, &Extent::bytes);

  const int64_t held = file.size() - header.data_start;
  int64_t covered = 0;
  std::string_view previous;
  for (const auto& [bytes, name] : extents) {
    const auto [begin, end] = bytes;
    if (begin < covered) file.refuse("has tensors that overlap: ", in_quotes(previous), " and ", in_quotes(name));
    if (end > held) {
      file.refuse("is cut off: the tensor ", in_quotes(name), " ends at byte ", end,
                  " of the data, but there are only ", held);
    }
    if (begin > covered) file.refuse("has a gap of ", begin - covered, " bytes before the tensor ", in_quotes(name));
    covered = end;
    previous = name;
  }
  if (covered < held) file.refuse("goes on for ", held - covered, " bytes after its last tensor");
}

/// The length of the header, if the file starts as a safetensors file does.
int64_t header_length(const TensorFile& file, int64_t max_header_bytes) {
  const std::string start = file.bytes(0, length_bytes + 1);
  if (start.empty()) file.refuse_format("safetensors");
  if (std::ssize(start) <= length_bytes) file.refuse("is cut off inside its header");
  const uint64_t length = from_little_endian(start.substr(0, length_bytes));
  const bool fits = std::cmp_less_equal(length, file.size() - length_bytes);
  // The format asks for the brace, but its own library lets spaces come first.
  if (start.back() != '{' && !(fits && start.back() == ' ')) file.refuse_format("safetensors");
  if (std::cmp_greater(length, max_header_bytes)) {
    file.refuse("declares a header of ", length, " bytes, over ", Limit{max_header_bytes, "bytes", "max_header_bytes"});
  }
  if (!fits) file.refuse("is cut off inside its header of ", length, " bytes");
  return static_cast<int64_t>(length);
}

}  // namespace

std::string lacking(std::string_view name, const std::vector<std::string>& names) {
  const std::vector<std::string_view> known(names.begin(), names.end());
  return text("has no tensor ", in_quotes(name),
              known.empty() ? ", nor any other" : "; the nearest is " + in_quotes(nearest_word(name, known)));
}

StoredTensor SafetensorsHeader::stored(const TensorFile& file, std::string_view name) const {
  if (!entries.contains(name)) file.refuse(lacking(name, names));
  const SafetensorsEntry& found = entries.find(name)->second;
  const std::optional<DType> dtype = our_dtype(found.dtype);
  if (!dtype) {
    file.refuse("has the tensor ", in_quotes(name), " with the dtype ", in_quotes(found.dtype),
                ", which subgrad lacks");
  }
  return {.dtype = *dtype, .shape = found.shape, .offset = data_start + found.offsets[0]};
}

SafetensorsHeader read_safetensors_header(const TensorFile& file, int64_t max_header_bytes) {
  const int64_t length = header_length(file, max_header_bytes);
  try {
    SafetensorsHeader header = parse_safetensors_json(file, file.bytes(length_bytes, length));
    header.data_start = length_bytes + length;
    for (const auto& [name, entry] : header.entries) check_entry(file, name, entry);
    check_coverage(file, header);
    return header;
  } catch (const std::bad_alloc&) {
    file.refuse("cannot be read: out of memory for its header of ", length, " bytes");
  }
}

std::string_view safetensors_dtype(DType dtype) { return dtype_names.at(static_cast<size_t>(dtype)); }

}  // namespace subgrad::detail
