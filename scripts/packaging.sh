#!/usr/bin/env bash
# Usage: packaging.sh BUILD_DIR [ROUTE...]    (find_package, pkg-config, deb, FetchContent, add_subdirectory; all if none)
# Builds and runs tests/project/user outside the checkout, on each route to subgrad. The first three take what BUILD_DIR
# has built. The last two build the commit HEAD. `deb` installs its package with apt-get, and removes it again.
set -euo pipefail
build=$(cd "${1:?usage: packaging.sh BUILD_DIR [ROUTE...]}" && pwd)
shift
[ $# -gt 0 ] || set -- find_package pkg-config deb FetchContent add_subdirectory
checkout=$(cd "$(dirname "$0")/.." && pwd)
newest=$checkout/build/packages/newest
"$checkout/scripts/packages.sh" newest

work=$(mktemp -d)
installed_deb=false
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
remove_deb() { ! $installed_deb || as_root apt-get purge -y -qq subgrad >/dev/null; }
trap 'remove_deb; rm -rf "$work"' EXIT
cp -r "$checkout/tests/project/user" "$work/my project"
cd "$work/my project"

# Both source routes put subgrad at the same paths, so the second compiles nothing.
export CCACHE_BASEDIR=$work CMAKE_CXX_COMPILER_LAUNCHER=ccache

fail() { echo "$*" >&2 && exit 1; }

with_cmake() {
  rm -rf build
  cmake -B build -G Ninja --log-level=WARNING -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "$@"
  cmake --build build --parallel "${JOBS:-$(getconf _NPROCESSORS_ONLN)}" -- --quiet
  build/user case.json
  ! grep -E '"command".* -[DfmOW].*user.dir/main.cpp' build/compile_commands.json || fail "subgrad added flags"
}

# Here the user has the system's libraries, and subgrad its pinned releases, whose downloads these folders stand in for.
as_subproject() {
  with_cmake "$@" -DOWN_LIBRARIES=/usr -DSUBGRAD_DOWNLOAD=ON -DFETCHCONTENT_SOURCE_DIR_SUBGRAD_{XSIMD,JSON}="$newest" \
    -DFETCHCONTENT_SOURCE_DIR_SUBGRAD_EIGEN="$newest/include/eigen3"
  cmake --install build --prefix build/installed >/dev/null
  [ "$(cd build/installed && find . -type f)" = ./bin/user ] || fail "subgrad added install rules"
  expect_no_shared_symbols build/subgrad/libsubgrad.a
}

# The linker would keep one copy of each, and so mix two versions of a library.
expect_no_shared_symbols() {
  symbols() { nm --defined-only --format=just-symbols "$1" | grep -E 'Eigen|xsimd|nlohmann' | sort -u; }
  symbols "$1" >build/ours
  symbols build/CMakeFiles/own_libraries.dir/own_libraries.cpp.o >build/theirs
  ! comm -12 build/ours build/theirs | grep . || fail "subgrad and the user both define these symbols"
}

moved=$work/moved\ here
install_and_move() {
  [ -d "$moved" ] && return
  cmake --install "$build" --prefix "$work/first" >/dev/null
  mv "$work/first" "$moved"
}

for route; do
  echo "== $route"
  case $route in
    find_package)
      install_and_move
      with_cmake -DROUTE=find_package -DOWN_LIBRARIES="$newest" -DCMAKE_PREFIX_PATH="$moved"
      ;;
    pkg-config)
      install_and_move
      PKG_CONFIG_PATH=$(echo "$moved"/lib*/pkgconfig) pkg-config --cflags --libs subgrad |
        xargs "${CXX:-c++}" -std=c++20 -I"$newest/include" -I"$newest/include/eigen3" -o user main.cpp own_libraries.cpp
      LD_LIBRARY_PATH=$moved/lib ./user case.json
      ;;
    deb)
      ! dpkg-query -W subgrad &>/dev/null || fail "The package subgrad is installed already, and would be replaced"
      cpack --config "$build/CPackConfig.cmake" -B "$work/deb" >/dev/null
      chmod a+x "$work" # apt reads the file as another user
      installed_deb=true
      as_root apt-get install -y -qq --no-install-recommends "$work"/deb/subgrad_*.deb >/dev/null
      dpkg-query -W -f 'Depends: ${Depends}\n' subgrad
      /usr/bin/subgrad replay case.json
      with_cmake -DROUTE=find_package -DOWN_LIBRARIES="$newest"
      grep -q '^subgrad_DIR:PATH=/usr/lib' build/CMakeCache.txt || fail "CMake found another subgrad"
      remove_deb
      installed_deb=false
      ;;
    FetchContent)
      rm -rf subgrad
      as_subproject -DROUTE=FetchContent -DURL="file://$checkout" -DCOMMIT="$(git -C "$checkout" rev-parse HEAD)"
      ;;
    add_subdirectory)
      rm -rf subgrad
      git -C "$checkout" archive --prefix=subgrad/ HEAD | tar -x
      as_subproject -DROUTE=add_subdirectory
      ;;
    *) fail "packaging.sh: unknown route '$route'" ;;
  esac
done
