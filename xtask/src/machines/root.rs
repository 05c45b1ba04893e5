//! A machine's files: Debian's packages, only unpacked.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::Machine;
use crate::cargo::{output, run};
use crate::install::empty_folder;

const PACKAGES: &str = "base-files,bash,dash,busybox-static,coreutils,diffutils,findutils,grep,sed,gzip,tar,util-linux,\
                        mount,procps,libc-bin,libgcc-s1,git,kmod,e2fsprogs";
/// What a place needs besides.
const PLACES: &[(&str, &str)] =
    &[("btrfs", "btrfs-progs"), ("xfs", "xfsprogs"), ("docker", "docker.io,docker-cli"), ("apparmor", "apparmor,dpkg")];

/// Does the work of the packages' scripts, drops what no test needs, and puts the kernel beside the root.
const FINISH: &str = r#"
    printf 'root:x:0:0::/root:/bin/bash\nuser:x:1000:1000::/tmp:/bin/bash\n' >etc/passwd
    printf 'root:x:0:\nuser:x:1000:\n' >etc/group
    echo 127.0.0.1 localhost >etc/hosts
    if [ -d usr/lib/modules ] && [ ! -d lib/modules ]; then mv usr/lib/modules lib; fi
    release=$(ls lib/modules)
    (
        cd lib/modules/$release; mkdir kept
        (cd kernel; cp -r --parents arch crypto lib fs net/9p net/unix net/ipv4 drivers/virtio drivers/block ../kept)
        rm -r kernel; mv kept kernel
    )
    PATH=$PATH:/sbin depmod -b . $release
    if [ -e usr/sbin/dockerd ]; then
        debootstrap --variant=minbase --include=ca-certificates,git bookworm base >/dev/null
        rm -r base/usr/share/doc base/usr/share/locale base/var/cache/apt base/var/lib/apt/lists/* base/dev/*
        # With no sources, the Containerfile's apt-get needs no network.
        : >base/etc/apt/sources.list
        tar -cf base.tar -C base . && rm -r base
    fi
    rm -rf usr/share/doc usr/share/man usr/share/locale usr/share/perl usr/lib/*/perl usr/lib/linux-image-* var/cache dev
    mkdir -p mnt
    mv boot/vmlinuz-* "$PWD.kernel"
"#;

/// It is made once.
pub(super) fn unpacked(folder: &Path, machine: &Machine) -> Result<PathBuf> {
    let (Machine { suite, arch, .. }, root) = (machine, folder.join(machine.name));
    if root.with_added_extension("kernel").exists() {
        return Ok(root);
    }
    empty_folder(&root)?;
    let release = suite.trim_end_matches("-backports");
    let mut unpack = Command::new("mmdebstrap");
    unpack.args(["--quiet", "--variant=extract", "--mode=chrootless", &format!("--architectures={}", arch.debian)]);
    unpack.arg(format!("--include={PACKAGES},linux-image-{}/{suite}", arch.debian));
    let needed = PLACES.iter().filter(|(place, _)| machine.places.contains(place));
    unpack.args(needed.map(|(_, packages)| format!("--include={packages}"))).arg(release).arg(&root);
    if release != *suite {
        let ask = ["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"];
        let mirrors = output(Command::new("apt-get").args(ask))?;
        let mirror = mirrors.lines().next().context("apt knows no mirror of Debian")?;
        unpack.args([release, suite].map(|suite| format!("deb {mirror} {suite} main")));
    }
    run(&mut unpack)?;
    run(Command::new("sh").args(["-ec", FINISH]).current_dir(&root)).map(|()| root)
}
