#!/bin/bash
# Runs its arguments in a fresh copy of ./fetched, with an empty home folder, and with a network, processes and a /tmp
# of its own.
set -e

discard() {
    chmod -Rf u+rwX work home tmp || true
    rm -rf work home tmp
}
discard
trap 'cd "$place"; discard' EXIT
place=$PWD
cp -a fetched work
mkdir home
mkdir -m 1777 tmp

as_user=() drop=
if [ "$(id -u)" != 0 ]; then
    as_user=(--map-current-user --keep-caps)
    drop='setpriv --inh-caps=-all --ambient-caps=-all'
fi
# A machine whose only address is 127.0.0.1 counts as having no IPv4. The shell stays, as process 1, to reap orphans.
inside="ip link set lo up; ip address add 127.0.0.2/8 dev lo; mount --bind ../tmp /tmp
    $drop setsid timeout -k 5 300 \"\$@\"; exit"
cd work
env -i PATH="$PATH" HOME="$place/home" LANG=C.UTF-8 CARGO_HOME="${CARGO_HOME:-$HOME/.cargo}" \
    RUSTUP_HOME="${RUSTUP_HOME:-$HOME/.rustup}" PYENV_ROOT="${PYENV_ROOT:-$HOME/.pyenv}" \
    unshare "${as_user[@]}" --net --ipc --pid --fork --kill-child --mount-proc bash -ec "$inside" - "$@"
