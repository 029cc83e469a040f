// An event file is a series of records: a length in eight bytes, its checksum, an `Event` in the wire format of
// protocol buffers, and its checksum. The numbers of the fields are those of TensorFlow's event.proto and
// summary.proto.

#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/base/system/process.hpp>
#include <subgrad/io/tensor_file.hpp>
#include <subgrad/train/report/event_file.hpp>

#include <bit>
#include <chrono>
#include <filesystem>

namespace subgrad::detail {
namespace {

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

std::string field(uint64_t number, int64_t value) { return varint(number << 3U) + varint(value); }
std::string field(uint64_t number, double value) {
  return varint(number << 3U | 1U) + to_little_endian(std::bit_cast<uint64_t>(value), 8);
}
std::string field(uint64_t number, std::string_view bytes) {
  return (varint(number << 3U | 2U) + varint(bytes.size())).append(bytes);
}
std::string field(uint64_t number, float value) {
  return varint(number << 3U | 5U) + to_little_endian(std::bit_cast<uint32_t>(value), 4);
}

std::string with_checksum(const std::string& bytes) {
  return bytes + to_little_endian(std::rotr(crc32c(bytes), 15) + 0xa282ead8U, 4);
}

int64_t nanoseconds_now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

uint32_t crc32c(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1U ^ ((crc & 1U) != 0 ? 0x82f63b78U : 0);
  }
  return ~crc;
}

EventFile::EventFile(const std::string& folder, int64_t first_step)
    // TensorBoard reads the files of a folder in the order of their names.
    : path_(text(folder, "/events.out.tfevents.", nanoseconds_now(), ".subgrad.", process_id())) {
  std::error_code shows_at_opening;
  std::filesystem::create_directories(to_path(folder), shows_at_opening);
  file_ = Descriptor(path_, Opening::create);
  write_event(0, field(3, "brain.Event:2"));
  write_event(first_step, field(7, field(1, int64_t{1})));  // a `SessionLog` with the status START
}

void EventFile::add(int64_t step, const std::vector<Metric>& metrics) const {
  std::string summary;
  for (const auto& [name, value] : metrics) summary += field(1, field(1, name) + field(2, static_cast<float>(value)));
  write_event(step, field(5, summary));
}

void EventFile::write_event(int64_t step, const std::string& content) const {
  const std::string event = field(1, static_cast<double>(nanoseconds_now()) / 1e9) + field(2, step) + content;
  if (!file_ || !file_.write(with_checksum(to_little_endian(event.size(), 8)) + with_checksum(event)))
    fail<IoError>("MetricsLog: '", path_, "' cannot be written: ", last_system_error());
}

}  // namespace subgrad::detail
