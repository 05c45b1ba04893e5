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
    npm_install --save-exact --save-dev "${@:2}"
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
        apt-get download -q "$package${1:+=$1*}"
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

# gopath: Go, and libraries that Debian ships with their tests, for a GOPATH at usr/share/gocode.
gopath() {
    golang
    debian '' golang-{golang-x-{sys,text},gopkg-{check.v1,yaml.v3}}-dev golang-github-{fsnotify-fsnotify,coreos-bbolt}-dev \
        golang-github-{creack-pty,spf13-afero,stretchr-testify,davecgh-go-spew,pmezard-go-difflib}-dev
}

# debian_source FILE: upstream's source, by its path in Debian's pool.
debian_source() {
    # shellcheck disable=SC2016 # The variable is apt's.
    curl --fail --silent --output .source "$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -1)pool/main/$1"
    unpack .source
}

java_project() {
    debian_source c/commons-exec/commons-exec_1.3.orig.tar.gz
    debian '' junit4 libhamcrest-java
    chmod +x src/test/scripts/*.sh
}

# tools PACKAGE=VERSION...: programs from conda-forge, outside the project and on its PATH.
tools() {
    micromamba create --quiet --yes --channel conda-forge --prefix "$(realpath ../..)/tools" "$@"
}

# A Maven repository of Debian's plug-ins, which must be installed, and a pom.xml that asks for those versions.
maven_repository() {
    cp -rL /usr/share/maven-repo repository || true
    plugin() {
        local versions=(repository/org/apache/maven/plugins/"maven-$1-plugin"/[0-9]*)
        echo "<plugin><artifactId>maven-$1-plugin</artifactId><version>${versions[-1]##*/}</version></plugin>"
    }
    echo repository >.gitignore
    cat >pom.xml <<END
<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>cli</artifactId><version>1</version>
<properties><maven.compiler.release>8</maven.compiler.release></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
<build><plugins>$(plugin resources; plugin compiler; plugin surefire)</plugins></build></project>
END
}

# monorepo PACKAGE@VERSION...: three real packages as the workspaces of one project, which also has these tools.
monorepo() {
    local package tool
    echo '{"name": "all", "private": true, "workspaces": ["packages/*"]}' >package.json
    for package in minimist@1.2.8 shell-quote@1.8.2 split2@4.2.0; do
        mkdir -p "packages/${package%@*}"
        (
            cd "packages/${package%@*}"
            unpack "$(npm pack --silent --workspaces=false "$package")"
            npm pkg delete --workspaces=false devDependencies scripts
            npm pkg set --workspaces=false devDependencies.{tape=5.9.0,callback-stream=1.1.0} \
                "scripts.test=tape 'test*.js' 'test/*.js'"
        )
    done
    for tool in "$@"; do npm pkg set "devDependencies[${tool%@*}]=${tool##*@}"; done
}

npm_install() {
    npm install --silent --no-audit --no-fund --before 2025-06-01 "$@"
}

# Underscore's QUnit suite at test/page.html. The page's title becomes the result.
page() {
    debian_source u/underscore/underscore_1.13.4~dfsg+~1.11.4.orig.tar.xz
    rm package.json
    echo '{"private": true}' >package.json
    npm_install qunit@2.10.1 "$@"
    cp "$(npm pack --silent underscore@1.13.4)" .built.tgz && tar -xf .built.tgz --strip-components=1 package/underscore-umd.js
    {
        echo '<!doctype html><meta charset=utf-8><div id=qunit></div><div id=qunit-fixture></div>'
        printf '<script src="%s.js"></script>\n' ../node_modules/qunit/qunit/qunit ../underscore-umd arrays chaining
        echo '<script>QUnit.done(it => document.title = it.passed && !it.failed ? "passed" : "failed")</script>'
    } >test/page.html
}

# Makes the folder a repository, as a user's project is.
commit() {
    git init -q
    printf '%s\n' .venv node_modules target /vendor /usr >>.git/info/exclude
    git add -A
    git -c user.name=Projects -c user.email=projects@example.com -c commit.gpgsign=false commit -qm Fetch --allow-empty
}
