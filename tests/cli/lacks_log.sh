# Stands for an implementation that fails on any case with a log in it.
! grep -q '"op": "log"' "$1"
