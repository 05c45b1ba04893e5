#!/bin/bash
# The guest's first process. /passes has a line for each pass: a place, a user's id, and the tests' arguments.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin LEASH_CLI=/usr/bin/leash-cli
if [ "$1" != moved ]; then
    # A process whose root is the initial file system cannot make user namespaces with mounts of their own.
    mount --bind / /mnt && cd /mnt && mount --move . / && exec busybox chroot . /init moved
fi
mkdir -p /proc /sys /dev /tmp /var/tmp /media
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup /sys/fs/cgroup && echo +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
mount -t securityfs security /sys/kernel/security
mount -t devtmpfs dev /dev
mkdir -p /dev/pts /dev/shm
mount -t devpts -o ptmxmode=666 pts /dev/pts
mount -t tmpfs shm /dev/shm
mount -t tmpfs tmp /tmp
ln -s /proc/self/fd /dev/fd
for number in 0:in 1:out 2:err; do ln -s "fd/${number%:*}" "/dev/std${number#*:}"; done
busybox ip link set lo up
modprobe -qa virtio_pci virtio_blk 9pnet_virtio 9p unix_diag tcp_diag udp_diag
if [ -n "$LEASH_ONLY_BACKEND" ]; then echo 0 >/proc/sys/user/max_user_namespaces; fi

# Builds the example's image. Emulation is too slow to compile, so in its first stage `cargo` copies the binary.
start_docker() {
    export DOCKER_BUILDKIT=0
    mkfs.ext4 -qF /dev/vda && mount /dev/vda /media && modprobe overlay && mkdir /media/{source,work} || return
    chmod 1777 /media/work
    dockerd --data-root /media/docker --bridge=none --iptables=false --ip6tables=false >/tmp/dockerd.log 2>&1 &
    until docker info --format '{{.ServerVersion}} {{.SecurityOptions}}' 2>/dev/null | grep seccomp; do
        kill -0 $! || { cat /tmp/dockerd.log; return 1; }
        sleep 2
    done
    cp "$LEASH_CLI" /media/source
    docker import /base.tar debian:bookworm-slim &&
        docker build --quiet --tag rust:1.95-bookworm - <<'END' &&
FROM debian:bookworm-slim
RUN echo 'install -D /source/leash-cli /built/bin/leash-cli' >/usr/bin/cargo && chmod +x /usr/bin/cargo
END
        docker build --quiet --tag leash --file /Containerfile /media/source || return
    # As the example's Job starts it.
    docker run --rm --read-only --cap-drop ALL --security-opt no-new-privileges --tmpfs /tmp --volume /workspace \
        leash run --require fs_write=kernel --fail-on-denial -c 'date > stamp; ls' | grep -x stamp
}

# Ubuntu's kernel lets a program with no profile make a user namespace, and gives it no capability there. Debian's lacks
# that switch, so a profile does the same. Leash must work under it and offer its own, which the package then installs.
start_apparmor() {
    apparmor_parser --skip-cache --add <<'END' || return
abi <abi/4.0>,
profile stock flags=(attach_disconnected) { userns, network, signal, ptrace, unix, mqueue, / r, /** rwlkmpix, }
END
    local doctor=(setpriv --reuid 1000 --regid 1000 --clear-groups aa-exec -p stock env -C /var/tmp/w leash-cli doctor)
    install -d -o 1000 /var/tmp/w && mkdir -p /var/lib/dpkg && touch /var/lib/dpkg/status
    "${doctor[@]}" >/tmp/before && grep 'on backend landlock' /tmp/before && grep -e --apparmor-profile /tmp/before &&
        dpkg --install /leash.deb && "${doctor[@]}" | grep 'on backend namespaces' &&
        dpkg --remove leash-cli && ! grep leash /sys/kernel/security/apparmor/profiles && dpkg --install /leash.deb
}

prepare() {
    case $1 in
    ext4 | xfs | btrfs) wipefs -qa /dev/vda && "mkfs.$1" -q /dev/vda && mount /dev/vda /var/tmp ;;
    casefold) mkfs.ext4 -qF -O casefold /dev/vda && mount /dev/vda /media && mkdir /media/d && chattr +F /media/d &&
        mount --bind /media/d /var/tmp ;;
    overlay) mkfs.ext4 -qF /dev/vda && mount /dev/vda /media && mkdir /media/{lower,upper,work} &&
        mount -t overlay -o lowerdir=/media/lower,upperdir=/media/upper,workdir=/media/work overlay /var/tmp ;;
    9p) mount -t 9p -o trans=virtio,version=9p2000.L,msize=262144 shared /var/tmp ;;
    docker) start_docker ;;
    apparmor) mount -t tmpfs work /var/tmp && start_apparmor ;;
    esac && chmod 1777 /var/tmp
}

suite() {
    local as_user=(setpriv --reuid "$user" --regid "$user" --clear-groups) probe
    probe=$(</probe-path)
    case $place in
    docker) docker run --rm --init --user "$user:$user" --volume /suite:/suite --volume "$probe:$probe" \
        --volume /media/work:/var/tmp --env LEASH_CLI=/usr/local/bin/leash-cli --env LEASH_ONLY_BACKEND=landlock \
        --entrypoint /suite leash "$@" ;;
    apparmor) "${as_user[@]}" aa-exec -p stock /suite "$@" ;;
    *) "${as_user[@]}" /suite "$@" ;;
    esac
}

export HOME=/tmp
while read -r place user arguments <&3; do
    echo "=== $(uname -rm), $place, user $user"
    if [ "$place" != "$prepared" ]; then
        umount -lq /var/tmp /media
        prepare "$place" </dev/null || continue
        prepared=$place
    fi
    # shellcheck disable=SC2086 # One word for each argument.
    suite $arguments </dev/null 2>&1 3<&- | cat
done 3</passes
echo "=== done"
busybox poweroff -f
