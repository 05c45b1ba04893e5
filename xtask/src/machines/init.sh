#!/bin/bash
# The guest's first process. /passes has a line for each pass: a file system, a user's id, and the tests' arguments.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin LEASH_CLI=/usr/bin/leash-cli
if [ "$1" != moved ]; then
    # A process whose root is the initial file system cannot make user namespaces with mounts of their own.
    mount -t tmpfs -o mode=755 root /mnt
    for entry in /*; do [ "$entry" = /mnt ] || cp -a "$entry" /mnt; done
    cd /mnt && exec busybox switch_root . /init moved
fi
mkdir -p /proc /sys /dev /tmp /var/tmp /media
mount -t proc proc /proc
mount -t sysfs sysfs /sys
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

prepare() {
    case $1 in
    ext4 | xfs | btrfs) wipefs -qa /dev/vda && "mkfs.$1" -q /dev/vda && mount /dev/vda /var/tmp ;;
    casefold) mkfs.ext4 -qF -O casefold /dev/vda && mount /dev/vda /media && mkdir /media/d && chattr +F /media/d &&
        mount --bind /media/d /var/tmp ;;
    overlay) mkfs.ext4 -qF /dev/vda && mount /dev/vda /media && mkdir /media/{lower,upper,work} &&
        mount -t overlay -o lowerdir=/media/lower,upperdir=/media/upper,workdir=/media/work overlay /var/tmp ;;
    9p) mount -t 9p -o trans=virtio,version=9p2000.L,msize=262144 shared /var/tmp ;;
    esac && chmod 1777 /var/tmp
}

while read -r system user arguments; do
    echo "=== $(uname -rm), $system, user $user"
    # shellcheck disable=SC2086 # One word for each argument.
    prepare "$system" && HOME=/tmp setpriv --reuid "$user" --regid "$user" --clear-groups /suite $arguments </dev/null 2>&1 | cat
    umount -q /var/tmp /media
done </passes
echo "=== done"
busybox poweroff -f
