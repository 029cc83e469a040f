#pragma once

#include <string>

namespace subgrad::detail {

/// The file that a document refers to by a `relative` path. It is an `IoError` unless that file, with all links
/// followed, lies in or below the document's folder.
std::string path_beside(const std::string& document, const std::string& relative);

}  // namespace subgrad::detail
