#!/bin/sh
# Runs bench/actors.c and bench/actors.erl, and prints their nanoseconds side by side. Run it from
# the top folder, after `scripts/setup bench`.
set -eu

build=${BUILD:-build}
make --silent BUILD="$build" "$build/bench/actors"
erlc -o "$build/bench" bench/actors.erl

# One scheduler stands for one lane; otherwise each side has a thread for each core.
{
    erl +S 1 -noshell -pa "$build/bench" -run actors main message
    erl -noshell -pa "$build/bench" -run actors main fan-out
} >"$build/bench/actors.erlang"

"$build/bench/actors" | awk '
    BEGIN { printf "%-10s %10s %10s %8s\n", "ns for a", "Sheaf", "Erlang", "ratio" }
    NR == FNR { erlang[$1] = $2; next }
    $1 in erlang { printf "%-10s %10.1f %10.1f %8.2f\n", $1, $2, erlang[$1], $2 / erlang[$1]; next }
    { printf "%-10s %10.1f\n", $1, $2 }
' "$build/bench/actors.erlang" -
