#!/bin/sh
# Reads back each kind of state, as JSON.
set -e
leash-cli log --json
leash-cli recall --json cafe
leash-cli suggest --json
leash-cli gate --json
leash-cli allow --list --json
leash-cli check --json read /var/tmp/notes/allowed
leash-cli run --json --no-record -c 'echo "$FROM_USER $FROM_TRUSTED"' | grep -o '"stdout": *"[^"]*"' | sed 's/.*/{&}/'
leash-cli call --no-record read_output "{\"id\": \"$(basename /var/tmp/state/leash/output/*.stdout .stdout)\"}"
