#!/bin/sh
# Usage: packages.sh newest | aarch64 | headers | macos | llvm-VERSION
# Unpacks what that preset needs into build/packages/, and leaves the system's own packages alone.
set -eu
cd "$(dirname "$0")/.."
prefix=$PWD/build/packages/${1:-}

# unpack ARCHITECTURE PACKAGE...    Package lists of our own need neither root nor a second architecture in dpkg.
unpack() {
  [ -d "$prefix/usr" ] && [ ! -d "$prefix/apt" ] && return
  mkdir -p "$prefix/apt/lists/partial"
  cd "$prefix/apt"
  architecture=$1
  shift
  apt() {
    apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" -o Dir::Cache="$PWD" \
      -o Dir::State::Lists="$PWD/lists" -o Dir::State::status=/dev/null "$@"
  }
  apt update
  apt download "$@"
  for package in *.deb; do dpkg-deb --extract "$package" "$prefix"; done
  cd .. && rm -r apt
}

case ${1:-} in
  newest)
    [ -f "$prefix/include/xsimd/xsimd.hpp" ] && exit 0
    conda=$(command -v micromamba || command -v mamba || command -v conda) || {
      echo 'The newest dependencies come from conda-forge. Install micromamba, mamba or conda.' >&2
      exit 1
    }
    # Without their dependencies, so that the system's C++ library stays the one in use.
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge --no-deps \
      xsimd=14.2.0 eigen=5.0.1 nlohmann_json=3.12.0 cli11=2.7.2 catch2=3.5.4
    ;;
  aarch64) unpack arm64 zlib1g-dev ;;
  # For a cross-compiler, which must not see the rest of /usr/include.
  headers) unpack amd64 libxsimd-dev libeigen3-dev nlohmann-json3-dev libcli11-dev catch2 opencl-c-headers libclblast-dev ;;
  macos) unpack amd64 libxsimd-dev libeigen3-dev nlohmann-json3-dev zlib1g-dev ;;
  llvm-*)
    v=${1#llvm-}
    unpack amd64 "libc++-$v-dev" "libc++1-$v" "libc++abi-$v-dev" "libc++abi1-$v" "libunwind-$v" "libunwind-$v-dev" \
      "libomp-$v-dev" "libomp5-$v"
    ;;
  *) echo 'usage: packages.sh newest | aarch64 | headers | macos | llvm-VERSION' >&2 && exit 2 ;;
esac
