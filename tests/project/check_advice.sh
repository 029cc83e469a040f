#!/bin/sh
# Usage: check_advice.sh SETUP_SCRIPT SYSTEM
# Runs the script as on a bare system for which uname prints SYSTEM, and which has no apt.
set -eu
tools=$(mktemp -d)
trap 'rm -r "$tools"' EXIT
ln -s "$(command -v grep)" "$tools"
printf '#!/bin/sh\necho %s\n' "$2" >"$tools/uname"
chmod +x "$tools/uname"
env -u CXX PATH="$tools" "$1" build || echo "exit code $?"
