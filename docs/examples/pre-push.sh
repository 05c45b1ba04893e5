#!/bin/sh
# Git's pre-push hook: lets a commit out only if `leash-cli verify` passed on its content.
set -eu

refuse() {
    echo "pre-push: $1" >&2
    exit 1
}

while read -r ref commit _; do
    [ "$ref" != "(delete)" ] || continue
    # The gate speaks of the files in the workspace, so those must be what is pushed.
    [ "$(git rev-parse "$commit^{tree}")" = "$(git rev-parse "HEAD^{tree}")" ] || refuse "check out $ref first"
    [ -z "$(git status --porcelain --untracked-files=normal)" ] || refuse "commit or stash your changes first"
    leash-cli gate </dev/null
done
