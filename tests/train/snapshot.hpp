#pragma once

#include <subgrad/train/checkpoint.hpp>

#include "support/scratch_folder.hpp"

namespace subgrad::test {

/// All the state that a checkpoint refers to, as the bytes of a file.
inline std::string snapshot_of(Checkpoint checkpoint) {
  const ScratchFolder folder;
  checkpoint.set_path(folder.path("snapshot"));
  checkpoint.save();
  return content_of(checkpoint.path());
}

}  // namespace subgrad::test
