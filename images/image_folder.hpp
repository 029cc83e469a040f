#pragma once

#include <subgrad/images/image_file.hpp>

#include <functional>
#include <vector>

namespace subgrad {

struct ImageFolderOptions {
  /// Applied to each image that `get` reads. Under a loader's `workers` it runs on several threads at once.
  std::function<Tensor(const Tensor& image)> transform = {};
  /// The names of the labels, such as those of a training folder. By default they are the subfolders that hold images,
  /// in the order of their bytes.
  std::vector<std::string> classes = {};
  ReadImageOptions reading = {};
};

/// A data set of the JPEG and PNG files in or below each subfolder of `root`, which names their class. An example is
/// the image and its int64 label. A root without any is an `IoError`.
class ImageFolder {
 public:
  struct Entry {
    std::string path;
    int64_t label;
  };

  explicit ImageFolder(const std::string& root, ImageFolderOptions options = {});

  int64_t size() const { return std::ssize(entries_); }
  std::vector<Tensor> get(int64_t index) const;

  const std::vector<std::string>& classes() const { return options_.classes; }
  /// By class, and then by path.
  const std::vector<Entry>& entries() const { return entries_; }
  /// The files that were passed over for their names, or for lying in the root itself. Hidden ones are not listed.
  const std::vector<std::string>& skipped() const { return skipped_; }

 private:
  ImageFolderOptions options_;
  std::vector<Entry> entries_;
  std::vector<std::string> skipped_;
};

}  // namespace subgrad
