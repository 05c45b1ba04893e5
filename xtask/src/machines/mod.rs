//! `cargo xtask machines`: the suite on other kernels and file systems, in QEMU under software emulation.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::cargo::{Metadata, cargo, output, run, shipped_binary};
use crate::install::empty_folder;

struct Machine {
    name: &'static str,
    /// The Debian suite that its kernel is from.
    suite: &'static str,
    /// For the kernel's command line.
    options: &'static str,
    /// Each has a pass as root, and the first also one as a plain user.
    systems: &'static [&'static str],
}

const MACHINES: &[Machine] = &[
    Machine { name: "stable", suite: "bookworm", options: "", systems: &["ext4", "btrfs", "xfs", "overlay", "9p"] },
    Machine { name: "backports", suite: "bookworm-backports", options: "", systems: &["ext4", "casefold"] },
    Machine { name: "no-namespaces", suite: "bookworm", options: "LEASH_ONLY_BACKEND=landlock", systems: &["ext4"] },
];

/// Emulation is some twenty times slower, so these stand for the rest: on each kernel, and on each further file system.
const ON_KERNELS: &str = "kernels::every_landlock_abi sockets:: hard_links:: watch::a_later undo::databases::a_process";
const ON_SYSTEMS: &str =
    "undo::reporting::a_result_lists undo::restoring::hard_links undo::parts::lost reported::a_stash";

const PACKAGES: &str = "base-files,bash,dash,busybox-static,coreutils,diffutils,findutils,grep,sed,gzip,tar,util-linux,mount,procps,\
                        libc-bin,libgcc-s1,git,kmod,e2fsprogs,btrfs-progs,xfsprogs";
const MODULES: &[&str] =
    &["arch", "crypto", "lib", "fs", "net/9p", "net/unix", "net/ipv4", "drivers/virtio", "drivers/block"];

#[derive(clap::Args)]
pub(crate) struct Machines {
    /// Boot only these
    #[arg(value_name = "NAME", value_parser = PossibleValuesParser::new(MACHINES.iter().map(|machine| machine.name)))]
    only: Vec<String>,
    /// Run the tests with this in their names, in every pass
    #[arg(long, value_name = "FILTER")]
    test: Vec<String>,
    /// Make only the passes on this file system
    #[arg(long, value_name = "NAME")]
    system: Option<String>,
    /// Try this leash-cli instead of a build as it is shipped
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

impl Machines {
    pub(crate) fn execute(self) -> Result<()> {
        let (folder, binary) =
            (Metadata::load()?.target_directory.join("machines"), self.binary.clone().map_or_else(shipped_binary, Ok)?);
        let built = output(&mut cargo("build --quiet --locked --workspace --bins --test suite --message-format=json"))?;
        let messages = serde_json::Deserializer::from_str(&built).into_iter::<serde_json::Value>().flatten();
        let programs = Vec::from_iter(messages.filter_map(|it| {
            Some((it["target"]["name"].as_str()?.to_owned(), PathBuf::from(it["executable"].as_str()?)))
        }));
        let program = |name: &str| {
            programs.iter().find(|(known, _)| known == name).map(|(_, path)| &**path).context("cargo built no suite")
        };
        // The suite looks for the probe where it was built.
        let files = [
            (&*binary, Path::new("/usr/bin/leash-cli")),
            (program("suite")?, "/suite".as_ref()),
            (program("probe")?, program("probe")?),
        ];
        let mut results = Vec::new();
        for machine in
            MACHINES.iter().filter(|machine| self.only.is_empty() || self.only.iter().any(|name| name == machine.name))
        {
            let root = root_for(&folder, machine.suite)?;
            for (from, to) in files {
                run(Command::new("install").args(["-D", "-m755"]).arg(from).arg(root.join(to.strip_prefix("/")?)))?;
            }
            results.extend(
                self.boot(machine, &folder, &root)?
                    .into_iter()
                    .map(|(pass, result)| (format!("{}: {pass}", machine.name), result)),
            );
        }
        results
            .iter()
            .for_each(|(pass, result)| println!("{pass}: {}", if result.is_empty() { "did not run" } else { result }));
        ensure!(
            results.iter().all(|(_, result)| result.starts_with("ok.") && !result.contains(" 0 passed")),
            "some passes failed"
        );
        Ok(())
    }

    /// Gives each pass with the last line of its tests.
    fn boot(&self, machine: &Machine, folder: &Path, root: &Path) -> Result<Vec<(String, String)>> {
        let passes = [(machine.systems[0], 1000)].into_iter().chain(machine.systems.iter().map(|system| (*system, 0)));
        let passes = passes.filter(|(system, _)| self.system.as_deref().is_none_or(|only| only == *system));
        let line = |(system, user)| match self.test.join(" ") {
            chosen if !chosen.is_empty() => format!("{system} {user} {chosen}\n"),
            _ => {
                format!("{system} {user} {ON_SYSTEMS} {}\n", if system == machine.systems[0] { ON_KERNELS } else { "" })
            }
        };
        std::fs::write(root.join("passes"), passes.map(line).collect::<String>())?;
        std::fs::write(root.join("init"), include_str!("init.sh"))?;
        std::fs::set_permissions(root.join("init"), PermissionsExt::from_mode(0o755))?;
        run(Command::new("sh").args(["-ec", "find . | cpio --quiet -o -H newc >../initrd"]).current_dir(root))?;
        empty_folder(&folder.join("shared"))?;
        std::fs::File::create(folder.join("disk"))?.set_len(4 << 30)?;

        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.args("-accel tcg -cpu Nehalem -smp 2 -m 3G -nographic -no-reboot -nic none -initrd initrd".split(' '));
        qemu.args(["-drive", "file=disk,format=raw,if=virtio,cache=unsafe"]);
        qemu.args(["-virtfs", "local,path=shared,mount_tag=shared,security_model=mapped-xattr"]);
        qemu.arg("-kernel").arg(root.with_extension("kernel")).arg("-append");
        qemu.arg(format!("console=ttyS0 quiet panic=-1 mitigations=off {}", machine.options)).current_dir(folder);
        let mut guest =
            qemu.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().context("install the package qemu-system-x86")?;
        let (mut results, mut is_done) = (Vec::<(String, String)>::new(), false);
        for line in BufReader::new(guest.stdout.take().context("QEMU has no output")?).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
            eprintln!("{}", line.rsplit('\x1b').next().unwrap_or_default());
            match (
                line.split_once("=== ").map(|(_, pass)| pass),
                line.strip_prefix("test result: ").zip(results.last_mut()),
            ) {
                (Some("done"), _) => is_done = true,
                (Some(pass), _) => results.push((pass.into(), String::new())),
                (_, Some((result, last))) => last.1 = result.split("; ").take(2).collect::<Vec<_>>().join(", "),
                _ => {}
            }
        }
        ensure!(guest.wait()?.success() && is_done, "the machine {} stopped early", machine.name);
        Ok(results)
    }
}

/// Debian's packages, only unpacked, with the kernel beside them. It is made once.
fn root_for(folder: &Path, suite: &str) -> Result<PathBuf> {
    let root = folder.join(suite);
    if root.with_extension("kernel").exists() {
        return Ok(root);
    }
    empty_folder(&root)?;
    let mirror = output(Command::new("apt-get").args([
        "indextargets",
        "--format",
        "$(REPO_URI)",
        "Origin: Debian",
        "Release: bookworm",
    ]))?;
    let mirror = mirror.lines().next().context("apt knows no mirror of Debian 12")?;
    let mut unpack = Command::new("mmdebstrap");
    unpack.args(["--quiet", "--variant=extract", &format!("--include={PACKAGES},linux-image-amd64/{suite}")]);
    unpack.arg(format!("--aptopt=APT::Default-Release \"{suite}\"")).arg("bookworm").arg(&root);
    run(unpack.args(
        std::collections::BTreeSet::from(["bookworm", suite]).iter().map(|suite| format!("deb {mirror} {suite} main")),
    ))?;
    let script = format!(
        "printf 'root:x:0:0::/root:/bin/bash\\nuser:x:1000:1000::/tmp:/bin/bash\\n' >etc/passwd; echo 127.0.0.1 localhost >etc/hosts
        if [ -d usr/lib/modules ] && [ ! -d lib/modules ]; then mv usr/lib/modules lib; fi
        release=$(ls lib/modules); cd lib/modules/$release; mkdir kept; (cd kernel; cp -r --parents {} ../kept)
        rm -r kernel; mv kept kernel; cd - >/dev/null; depmod -b . $release
        rm -rf usr/share/doc usr/share/man usr/share/locale var/cache dev; mkdir -p mnt; mv boot/vmlinuz-* ../{suite}.kernel",
        MODULES.join(" ")
    );
    run(Command::new("sh").args(["-ec", &script]).current_dir(&root)).map(|()| root)
}
