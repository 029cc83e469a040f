#pragma once

#include <string>

namespace subgrad::detail {

/// Where a chain of links that starts at `path` ends, whether or not anything is there yet. It is `path` itself if that
/// is no link, and a link if the chain is a loop.
std::string link_target(const std::string& path);

/// The file that a document refers to by a `relative` path. A document that is a link has two folders: its own, which
/// is searched first, and that of its target. It is an `IoError` unless the file, with all links followed, lies in or
/// below one of them.
std::string path_beside(const std::string& document, const std::string& relative);

}  // namespace subgrad::detail
