#!/bin/sh
# Gives an agent up to five turns to make the checks pass: sh loop.sh AGENT [ARG]...
# The agent reads the failing checks' output on its standard input.
set -eu

for _ in 1 2 3 4 5; do
    # The agent may have called `verify` itself. The gate knows whether that verdict still holds.
    leash-cli gate && exit 0
    report=$(leash-cli verify) || printf '%s\n' "$report" | "$@"
done
leash-cli verify && leash-cli gate
