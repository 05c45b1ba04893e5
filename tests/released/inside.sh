#!/bin/sh
# Runs a command with the current folder as /var/tmp, in a private mount namespace.
# State is filed under its workspace's path, so a fixture needs the same path wherever it is copied.
exec unshare --map-root-user --mount sh -ec '
    mount --bind . /var/tmp
    cd /var/tmp/project
    exec env -i PATH=/var/tmp:/usr/bin:/bin HOME=/var/tmp/home XDG_STATE_HOME=/var/tmp/state \
        XDG_CONFIG_HOME=/var/tmp/config "$@"' sh "$@"
