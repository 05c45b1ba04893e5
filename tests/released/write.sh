#!/bin/sh
# Writes this fixture with a released binary, and keeps that binary's answers: sh write.sh BINARY
# The files here are from commit ff9f4b4. A later release gets a folder of its own.
set -e
here=$(dirname "$(realpath "$0")")
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp "$1" "$copy/leash-cli"
cd "$copy"
cp -R "$here"/*.sh "$here/config" "$here/notes" "$here/project" .
sh inside.sh sh -ec '
    leash-cli trust --yes
    leash-cli allow --read /var/tmp/notes/allowed --allow-host example.test
    echo "{\"conversation\": \"c1\", \"user\": \"Why does the café test flake?\"}" | leash-cli record
    leash-cli run --json -c "cat ../notes/refused; exit 0"
    leash-cli call bash "{\"command\": \"seq 400\"}" || [ $? = 3 ]
    leash-cli verify'
rm -rf "$here/state"
cp -R state "$here"
sh inside.sh sh ../ask.sh >"$here/answers.jsonl"
