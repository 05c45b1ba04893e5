#!/bin/bash
# Runs its arguments in a fresh copy of ./fetched, with an empty home folder, and with a network, processes and a /tmp
# of its own. The copy is seen at ./run/work, where it was made. As root, $AS_USER can name the user to run as.
set -e

place=$PWD
copy=$(mktemp -d "$place/copy.XXXXXX")
trap 'chmod -Rf u+rwX "$copy" || true; rm -rf "$copy"' EXIT
cp -a fetched "$copy/work"
mkdir "$copy/home"
mkdir -m 1777 "$copy/tmp"

as_user=() drop=
if [ "$(id -u)" != 0 ]; then
    as_user=(--map-current-user --keep-caps)
    drop='setpriv --inh-caps=-all --ambient-caps=-all'
elif [ -n "$AS_USER" ]; then
    chown -R "$AS_USER:$AS_USER" "$copy"
    drop="setpriv --reuid $AS_USER --regid $AS_USER --clear-groups"
fi
# A machine whose only address is 127.0.0.1 counts as having no IPv4. The shell stays, as process 1, to reap orphans.
inside="ip link set lo up; ip address add 127.0.0.2/8 dev lo; mount --bind \"\$0\" run; cd run/work
    mount --bind ../tmp /tmp; mount -t tmpfs shm /dev/shm
    $drop setsid timeout -k 5 300 \"\$@\"; exit"
env -i PATH="$place/tools/bin:$PATH" HOME="$place/run/home" LANG=C.UTF-8 CARGO_HOME="${CARGO_HOME:-$HOME/.cargo}" \
    RUSTUP_HOME="${RUSTUP_HOME:-$HOME/.rustup}" PYENV_ROOT="${PYENV_ROOT:-$HOME/.pyenv}" \
    unshare "${as_user[@]}" --net --ipc --pid --fork --kill-child --mount-proc bash -ec "$inside" "$copy" "$@"
