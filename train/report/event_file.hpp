#pragma once

#include <subgrad/core/base/system/descriptor.hpp>
#include <subgrad/train/report/progress.hpp>

#include <string>
#include <vector>

namespace subgrad::detail {

/// A new file of scalars for TensorBoard. It marks what older files in its folder hold from `first_step` on as void.
class EventFile {
 public:
  /// Makes the folder if need be.
  EventFile(const std::string& folder, int64_t first_step);

  void add(int64_t step, const std::vector<Metric>& metrics) const;

 private:
  void write_event(int64_t step, const std::string& content) const;

  std::string path_;
  Descriptor file_;
};

/// Castagnoli's CRC, which guards each record.
uint32_t crc32c(std::string_view bytes);

}  // namespace subgrad::detail
