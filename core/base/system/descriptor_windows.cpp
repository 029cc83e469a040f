// Files are opened by Windows itself, since the C runtime would neither take UTF-8 nor let an open file be renamed.

#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/system/descriptor.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/base/system/win32.hpp>

#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <random>
#include <vector>

namespace subgrad::detail {
namespace {

Handle open_file(const std::string& path, DWORD access, DWORD creation, DWORD flags = 0) {
  constexpr DWORD with_everyone = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  return owned(CreateFileW(to_utf16(path).c_str(), access, with_everyone, nullptr, creation, flags, nullptr));
}

Handle open_file(const std::string& path, Opening opening) {
  switch (opening) {
    case Opening::stream:
      return open_file(path, GENERIC_READ, OPEN_EXISTING);
    case Opening::seekable:
      return open_file(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);  // which opens a folder too
    case Opening::create:
      return open_file(path, GENERIC_WRITE, CREATE_NEW);
    case Opening::append:
      return open_file(path, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS);
    case Opening::draft:
      break;
  }
  return open_file(path, GENERIC_READ | GENERIC_WRITE | DELETE, OPEN_ALWAYS, FILE_FLAG_OPEN_REPARSE_POINT);
}

OVERLAPPED at_offset(int64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return place;
}

/// Replaces even a file that a reader has open. NTFS can do that since Windows 10, and other file systems cannot.
bool rename_as_posix(HANDLE file, const std::wstring& to) {
  constexpr auto rename_with_flags = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);  // FileRenameInfoEx
  constexpr BOOLEAN replace_with_posix_semantics = 1 | 2;
  std::vector<FILE_RENAME_INFO> room(2 + to.size() * sizeof(wchar_t) / sizeof(FILE_RENAME_INFO));
  room[0].ReplaceIfExists = replace_with_posix_semantics;  // the low byte of the flags
  room[0].FileNameLength = static_cast<DWORD>(to.size() * sizeof(wchar_t));
  std::ranges::copy(to,
                    reinterpret_cast<wchar_t*>(room.data()) + offsetof(FILE_RENAME_INFO, FileName) / sizeof(wchar_t));
  const auto bytes = static_cast<DWORD>(room.size() * sizeof(FILE_RENAME_INFO));
  return SetFileInformationByHandle(file, rename_with_flags, room.data(), bytes) != 0;
}

}  // namespace

int Descriptor::open(const std::string& path, Opening opening) {
  Handle file = open_file(path, opening);
  if (!succeeded(file != nullptr)) {
    const DWORD attributes = GetFileAttributesW(to_utf16(path).c_str());
    if (attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0) errno = EISDIR;
    return -1;
  }
  const int flags = _O_BINARY | _O_NOINHERIT | (opening == Opening::append ? _O_APPEND : 0);
  const int number = _open_osfhandle(reinterpret_cast<intptr_t>(file.get()), flags);
  if (number >= 0) std::ignore = file.release();
  return number;
}

Descriptor Descriptor::duplicate(int number) {
  HANDLE copy = nullptr;
  const auto self = GetCurrentProcess();
  if (!succeeded(DuplicateHandle(self, handle_of(number), self, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS) != 0))
    return {};
  return Descriptor(_open_osfhandle(reinterpret_cast<intptr_t>(copy), _O_BINARY | _O_NOINHERIT));
}

Descriptor Descriptor::null_device() { return Descriptor(_open("NUL", _O_WRONLY | _O_NOINHERIT)); }

std::optional<int64_t> Descriptor::size() const {
  FILE_STANDARD_INFO info{};
  const bool is_regular = GetFileType(handle_of(number_)) == FILE_TYPE_DISK &&
                          GetFileInformationByHandleEx(handle_of(number_), FileStandardInfo, &info, sizeof info) != 0 &&
                          info.Directory == 0;
  return is_regular ? std::optional(info.EndOfFile.QuadPart) : std::nullopt;
}

bool Descriptor::is_named(const std::string& path) const {
  const Handle other = open_file(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
  BY_HANDLE_FILE_INFORMATION held{};
  BY_HANDLE_FILE_INFORMATION named{};
  return other && GetFileInformationByHandle(handle_of(number_), &held) != 0 &&
         GetFileInformationByHandle(other.get(), &named) != 0 && held.nFileIndexHigh == named.nFileIndexHigh &&
         held.nFileIndexLow == named.nFileIndexLow;
}

int64_t Descriptor::read_once(int64_t offset, void* bytes, unsigned count) const {
  OVERLAPPED place = at_offset(offset);
  DWORD moved = 0;
  const bool has_read = ReadFile(handle_of(number_), bytes, count, &moved, &place) != 0;
  return succeeded(has_read || GetLastError() == ERROR_HANDLE_EOF) ? int64_t{moved} : -1;
}

bool Descriptor::truncate(int64_t size) const {
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = size;
  return succeeded(SetFileInformationByHandle(handle_of(number_), FileEndOfFileInfo, &end, sizeof end) != 0);
}

void Descriptor::lock() const {
  // A locked byte cannot be read by others, so it is one that no file reaches.
  OVERLAPPED place = at_offset(int64_t{1} << 62);
  LockFileEx(handle_of(number_), LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &place);
}

// A new file has the permissions of its folder.
void Descriptor::copy_permissions(const std::string& /*path*/) const {}

bool Descriptor::commit(const std::string& from, const std::string& to) {
  if (!succeeded(FlushFileBuffers(handle_of(number_)) != 0)) return false;
  const std::wstring source = to_utf16(from);
  const std::wstring target = to_utf16(to);
  const auto renames = [&] {
    return rename_as_posix(handle_of(number_), target) ||
           succeeded(MoveFileExW(source.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) !=
                     0);
  };
  // A virus scanner or a reader may hold the old file for a moment.
  constexpr DWORD pause_milliseconds = 10;
  for (int tries_left = 200; !renames(); --tries_left) {
    if (tries_left == 0 || (GetLastError() != ERROR_ACCESS_DENIED && GetLastError() != ERROR_SHARING_VIOLATION)) {
      return false;
    }
    Sleep(pause_milliseconds);
  }
  *this = Descriptor();
  return true;
}

std::filesystem::path to_path(const std::string& utf8) { return to_utf16(utf8); }

bool is_writable(const std::string& path) { return _waccess(to_utf16(path).c_str(), W_OK) == 0; }

std::string make_temporary_folder(const std::string& stem) {
  std::random_device random;
  std::string folder =
      (std::filesystem::temp_directory_path() / to_path(text(stem, random(), random()))).generic_string();
  if (!succeeded(CreateDirectoryW(to_utf16(folder).c_str(), nullptr) != 0)) {
    throw IoError(text("cannot make ", folder, ": ", last_system_error()));
  }
  return folder;
}

}  // namespace subgrad::detail
