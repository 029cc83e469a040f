#!/bin/sh
# Usage: setup.sh GROUP...    (build, components, opencl, data, test, python, lint, bench, clang, aarch64, deb, packaging)
# Installs the Debian packages that the groups lack, and says which first. Where it cannot, it prints the command.
set -eu

required='' # Debian packages without which the target cannot go on
optional='' # those that CMake can download, or that only some tests need

has() { command -v "$1" >/dev/null; }
has_header() { echo "#include <$1>" | ${CXX:-c++} -x c++ -E - >/dev/null 2>&1; }
has_package() { dpkg-query -W -f '${Status}' "$1" 2>/dev/null | grep -q 'ok installed'; }
want() { for package; do has_package "$package" || optional="$optional $package"; done; }
need() { required="$required $1"; }

for group; do
  case $group in
    build)
      ${CXX:-c++} --version >/dev/null 2>&1 || need g++
      has cmake || need cmake
      has ninja || need ninja-build
      has_header zlib.h || need zlib1g-dev
      want libxsimd-dev libeigen3-dev nlohmann-json3-dev libcli11-dev catch2
      has_header omp.h || want libomp-dev
      ;;
    components)
      want libonnx-dev libprotobuf-dev libjpeg-dev libpng-dev libpcre2-dev
      has mpicxx || want libopenmpi-dev openmpi-bin
      ;;
    opencl) want pocl-opencl-icd ocl-icd-opencl-dev libclblast-dev ;;
    data) want dataset-fashion-mnist ;;
    test)
      has qemu-x86_64 || want qemu-user
      want libonnx-testdata oclgrind libdlpack-dev
      ;;
    python)
      has python3 || need python3
      python3 -c 'import ensurepip' 2>/dev/null || need python3-venv
      ;;
    lint)
      has clang-format || need clang-format
      has clang-tidy || need clang-tidy
      has_header benchmark/benchmark.h || need libbenchmark-dev
      want libomp-dev libdlpack-dev
      ;;
    bench)
      has_header benchmark/benchmark.h || need libbenchmark-dev
      python3 -c 'import ensurepip' 2>/dev/null || want python3-venv
      ;;
    clang)
      has clang++ || need clang
      want libomp-dev libclang-rt-dev
      ;;
    aarch64)
      has aarch64-linux-gnu-g++ || need g++-aarch64-linux-gnu
      has qemu-aarch64 || need qemu-user
      ;;
    deb)
      has dpkg-shlibdeps || need dpkg-dev
      has file || need file
      ;;
    packaging)
      has pkg-config || need pkgconf
      has ccache || need ccache
      ;;
    *) echo "setup.sh: unknown group '$group'" >&2 && exit 2 ;;
  esac
done

# The command for a system without apt. It names what the demo, the tests, the linters and the benchmark need.
other_system() {
  if has dnf; then
    echo 'sudo dnf install gcc-c++ cmake ninja-build zlib-devel clang-tools-extra google-benchmark-devel'
  elif has pacman; then
    echo 'sudo pacman -S --needed gcc cmake ninja zlib clang benchmark'
  elif has brew; then
    echo 'brew install cmake ninja libomp llvm google-benchmark'
  else
    echo "your package manager, for what Debian calls$required"
  fi
}

if ! has apt-get; then
  [ -z "$required" ] && exit 0
  printf 'Missing:%s. Install with\n\n  %s\n\n' "$required" "$(other_system)" >&2
  exit 1
fi

missing=$required$optional
[ -z "$missing" ] && exit 0

if [ "$(id -u)" = 0 ]; then
  as_root='env'
  echo "Installing with apt-get:$missing"
elif has sudo && { sudo -n true 2>/dev/null || { [ -t 0 ] && echo "Need sudo to install:$missing" && sudo -v; }; }; then
  as_root='sudo env'
  echo "Installing with sudo apt-get:$missing"
else
  printf 'Cannot install packages without root. Run\n\n  %s\n\n' \
    "sudo apt-get update && sudo apt-get install --no-install-recommends$missing" >&2
  [ -n "$required" ] && exit 1
  echo 'Going on without them: what can be downloaded will be.' >&2
  exit 0
fi

$as_root apt-get update -qq
# shellcheck disable=SC2086 # the list is meant to split
$as_root DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
