#!/bin/sh
# Usage: follows_cpu.sh DEVICE cnn|transformer INPUT RANKS COMMAND...
# Trains an example for 50 steps on the CPU and on the device, and fails unless each loss that they print agrees to 0.1%.
# INPUT is the folder of the images, or the text. The command starts the example on that many ranks.
set -eu
device=$1 example=$2 input=$3 ranks=$4
shift 4
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ "$example" = cnn ]; then
  set -- "$@" --data "$input" --limit 160 --epochs 10 --batch $((32 / ranks)) --rate 0.0002
else
  set -- "$@" "$input" --out "$work/run" --layers 2 --width 32 --context 16 --steps 50 --every 5 --sample 20
fi
for where in cpu "$device"; do
  "$@" --device "$where" >"$work/output"
  sed -n -E 's/.* loss ([^ ]+) .* took .*/\1/p; s/^validation loss: //p' "$work/output" >"$work/$where"
done

paste "$work/cpu" "$work/$device" | awk '
  { print; if (NF != 2 || $2 !~ /^[0-9.]+$/ || $1 - $2 > 0.001 * $1 || $2 - $1 > 0.001 * $1) bad = 1 }
  END { if (bad || NR < 10) { print "The device does not follow the CPU"; exit 1 } }'
