#!/bin/sh
# Usage: packages.sh newest | aarch64
# Unpacks what that preset needs into build/packages/, and leaves the system's own packages alone.
set -eu
cd "$(dirname "$0")/.."
prefix=$PWD/build/packages/${1:-}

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
  aarch64)
    [ -f "$prefix/usr/include/zlib.h" ] && exit 0
    # Package lists of our own need neither root nor a second architecture in dpkg.
    mkdir -p "$prefix/apt/lists/partial"
    cd "$prefix/apt"
    set -- -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$PWD" \
      -o Dir::State::Lists="$PWD/lists" -o Dir::State::status=/dev/null
    apt-get "$@" update
    apt-get "$@" download zlib1g-dev
    dpkg-deb --extract zlib1g-dev_*.deb "$prefix"
    cd .. && rm -r apt
    ;;
  *) echo 'usage: packages.sh newest | aarch64' >&2 && exit 2 ;;
esac
