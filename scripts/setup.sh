#!/bin/sh
# Usage: setup.sh GROUP...    (see the cases below)
# Installs the Debian packages that the groups lack, and says which first. Where it cannot, it prints the command.
set -eu

required='' # Debian packages without which the target cannot go on
optional='' # those that CMake can download, or that only some tests need
threads=''  # OpenMP's, if the compiler lacks it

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
      # Homebrew keeps OpenMP out of the compiler's sight, and CMake is told where it is.
      has_header omp.h || { has brew && [ -d "$(brew --prefix)/opt/libomp" ]; } || threads=libomp-dev
      want $threads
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
    clang-*)
      has "clang++-${group#clang-}" || need "$group"
      want "libclang-rt-${group#clang-}-dev"
      ;;
    windows)
      has x86_64-w64-mingw32-g++-posix || need g++-mingw-w64-x86-64-posix
      has wine || need wine
      want wine64 libz-mingw-w64-dev
      ;;
    docs) has doxygen || need doxygen ;;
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

# On a system without apt, the first column has Debian's name, and the others what Homebrew, MSYS2 (its UCRT64 shell),
# Fedora and Arch call the same. CMake downloads the header-only libraries, and make downloads the data.
names='
g++               -                 @gcc          gcc-c++                 gcc
cmake             cmake             @cmake        cmake                   cmake
ninja-build       ninja             @ninja        ninja-build             ninja
zlib1g-dev        zlib              @zlib         zlib-devel              zlib
libomp-dev        libomp            -             libomp-devel            openmp
python3           python            @python       python3                 python
python3-venv      python            @python       python3                 python
doxygen           doxygen           @doxygen      doxygen                 doxygen
clang             llvm              @clang        clang                   clang
clang-format      clang-format      @clang        clang-tools-extra       clang
clang-tidy        llvm              @clang-tools-extra clang-tools-extra  clang
libbenchmark-dev  google-benchmark  @benchmark    google-benchmark-devel  benchmark
ccache            ccache            @ccache       ccache                  ccache
pkgconf           pkgconf           @pkgconf      pkgconf                 pkgconf'

# advise DEBIAN_NAME...    Prints the commands that install these here.
advise() {
  case $(uname -s) in
    Darwin) column=2 install='brew install' ;;
    MINGW* | MSYS*) column=3 install='pacman -S --needed' ;;
    *) if has dnf; then
      column=4 install='sudo dnf install'
    elif has pacman; then
      column=5 install='sudo pacman -S --needed'
    else
      column=1 install='your package manager, for what Debian calls'
    fi ;;
  esac
  packages=''
  for package; do
    name=$(echo "$names" | while read -r debian others; do
      # shellcheck disable=SC2086 # the row is meant to split
      [ "$debian" != "$package" ] || { set -- $debian $others && shift $((column - 1)) && echo "$1"; }
    done)
    case $package:$name in
      g++:-) echo '  xcode-select --install' ;;
      *:-) ;;
      *:@*) packages="$packages mingw-w64-ucrt-x86_64-${name#@}" ;;
      *:) echo "  what Debian calls $package" ;;
      *) packages="$packages $name" ;;
    esac
  done
  [ -z "$packages" ] || echo "  $install$packages"
}

if ! has apt-get; then
  # shellcheck disable=SC2086 # the list is meant to split
  [ -z "$required" ] || { printf 'Some tools are missing. Install them with\n\n%s\n\n' "$(advise $required $threads)" >&2 && exit 1; }
  [ -z "$threads" ] || printf 'Without OpenMP, ops run on one thread. Install it with\n\n%s\n\n' "$(advise "$threads")" >&2
  exit 0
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
# Not every release has each optional package. Debian 13 lacks oclgrind.
missing=$required
for package in $optional; do
  if apt-cache show "$package" 2>/dev/null | grep -q '^Version'; then
    missing="$missing $package"
  else
    echo "Going on without $package, which this system does not offer"
  fi
done
# shellcheck disable=SC2086 # the list is meant to split
$as_root DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
