#!/bin/sh
# Writes changes.tar, a project with changes in format 1, with a released binary: sh changes.sh BINARY
# The archive here is from commit df8a1d4.
set -e
here=$(dirname "$(realpath "$0")")
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp "$1" "$copy/leash-cli"
cd "$copy"
mkdir -p project config/leash
echo 'undo.keep_for = "36500d"' >config/leash/config.toml
sh "$here/inside.sh" sh -ec '
    mkdir src data; echo one >src/a; echo two >src/b; echo rows >data/db; echo data >.gitignore; ln -s src/a link
    cp -a . ../before
    leash-cli run -c "echo more >>src/a; rm -r data link"
    leash-cli run -c "mv src lib; chmod +x lib/b; echo new >new"
    leash-cli run -c "rm new"
    leash-cli undo'
tar --format=posix --owner=0 --group=0 -cf "$here/changes.tar" before project config state/leash/changes
