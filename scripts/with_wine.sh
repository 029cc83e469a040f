#!/bin/sh
# Usage: with_wine.sh COMMAND...
# Runs the command beside a Wine server of its own, whose drive C: is in build/wine. Programs then start quickly, and no
# test waits for a server that holds its output open.
set -eu
WINEPREFIX=$(cd "$(dirname "$0")/.." && pwd)/build/wine
# A crash must end a program, not start a debugger. Wine takes the encoding of file names from the locale.
export WINEPREFIX WINEDEBUG=-all WINEDLLOVERRIDES='winedbg.exe,mscoree,mshtml=d' LC_ALL=C.UTF-8
mkdir -p "$WINEPREFIX"
wineserver --persistent
trap 'wineserver --kill' EXIT
wineboot >/dev/null 2>&1
"$@"
