#!/bin/bash
# The ways in which list.toml fetches a project into the current folder. They run with no sandbox.
set -e

unpack() {
    tar -xf "$1" --strip-components=1 --no-same-owner
    rm "$1"
}

# pypi NAME==VERSION [REQUIREMENT]...: the source, and a virtualenv that has it, pytest and the requirements.
pypi() {
    python3 -m venv --without-pip .venv
    python3 -m pip --python .venv/bin/python install -q pytest==8.3.5 "$@"
    python3 -m pip download -q --no-deps --no-binary "${1%%==*}" -d .download "$1"
    unpack .download/*
}

# npmjs NAME@VERSION [PACKAGE@VERSION]...: a package that ships its tests, with only what those need installed.
npmjs() {
    unpack "$(npm pack --silent "$1")"
    npm pkg delete devDependencies scripts
    npm install --silent --save-exact --save-dev --no-audit --no-fund --before 2025-06-01 "${@:2}"
}

# crate NAME VERSION: the source, with its dependencies vendored and its tests built.
crate() {
    cargo new -q --lib --vcs none --name download .download
    (cd .download; cargo add -q "$1@=$2"; cargo vendor -q --respect-source-config)
    cp -a ".download/vendor/$1/." .
    rm -r .download
    mkdir -p .cargo
    cargo vendor --respect-source-config >.cargo/new
    printf '[profile.dev]\ndebug = false\n' >>.cargo/new
    mv .cargo/new .cargo/config.toml
    cargo test --offline --tests --no-run
}

# debian VERSION PACKAGE...: Debian 12's packages, unpacked. Old revisions leave the archive, so the pin is upstream's.
debian() {
    local package
    for package in "${@:2}"; do
        apt-get download -q "$package=$1*"
        dpkg -x ./*.deb .
        rm ./*.deb
    done
}

cpython() {
    debian 3.11.2 python3.11-minimal libpython3.11-{minimal,stdlib,testsuite} python3-{distutils,lib2to3}
    usr/bin/python3.11 -m compileall -q -x '/test/|lib2to3' usr/lib/python3.11
}

golang() {
    debian 1.19.8 golang-1.19-{go,src}
}

# Makes the folder a repository, as a user's project is.
commit() {
    git init -q
    printf '%s\n' .venv node_modules target /vendor /usr >>.git/info/exclude
    git add -A
    git -c user.name=Projects -c user.email=projects@example.com -c commit.gpgsign=false commit -qm Fetch --allow-empty
}
