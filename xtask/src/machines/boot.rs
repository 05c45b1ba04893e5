//! Boots a machine, and reads its results off the console.

use std::fmt;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Machine;
use crate::arch::AARCH64;
use crate::cargo::run;
use crate::install::empty_folder;

pub(super) struct Pass {
    /// The kernel, the place and the user.
    name: String,
    /// The last line of its tests.
    result: Option<String>,
}

impl Pass {
    pub(super) fn is_well(&self) -> bool {
        self.result.as_ref().is_some_and(|result| result.starts_with("ok.") && !result.contains(" 0 passed"))
    }
}

impl fmt::Display for Pass {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.name, self.result.as_deref().unwrap_or("did not run"))
    }
}

pub(super) fn boot(machine: &Machine, root: &Path, passes: &str) -> Result<Vec<Pass>> {
    let folder = root.with_file_name(format!("running-{}", machine.name));
    empty_folder(&folder.join("shared"))?;
    std::fs::write(root.join("passes"), passes)?;
    std::fs::write(root.join("Containerfile"), include_str!("../../../docs/examples/Containerfile"))?;
    std::fs::write(root.join("init"), include_str!("init.sh"))?;
    std::fs::set_permissions(root.join("init"), PermissionsExt::from_mode(0o755))?;
    let mut pack = Command::new("sh");
    run(pack.args(["-ec", "find . | cpio --quiet -o -H newc -R 0:0 >\"$0\"/initrd"]).arg(&folder).current_dir(root))?;
    std::fs::File::create(folder.join("disk"))?.set_len(4 << 30)?;

    let (model, console) =
        if machine.arch == AARCH64 { ("-M virt -cpu cortex-a72", "ttyAMA0") } else { ("-cpu Nehalem", "ttyS0") };
    let mut qemu = Command::new(format!("qemu-system-{}", machine.arch.name));
    qemu.args(model.split(' ')).args("-accel tcg -smp 2 -m 3G -nographic -no-reboot -nic none".split(' '));
    qemu.args(["-initrd", "initrd", "-drive", "file=disk,format=raw,if=virtio,cache=unsafe"]);
    qemu.args(["-virtfs", "local,path=shared,mount_tag=shared,security_model=mapped-xattr,multidevs=remap"]);
    qemu.arg("-kernel").arg(root.with_added_extension("kernel")).arg("-append");
    qemu.arg(format!("console={console} quiet panic=-1 mitigations=off init_on_alloc=0 {}", machine.options));
    qemu.current_dir(&folder).stdin(Stdio::null()).stdout(Stdio::piped());
    let mut guest = qemu.spawn().with_context(|| format!("cannot start qemu-system-{}", machine.arch.name))?;

    let (mut results, mut is_done) = (Vec::<Pass>::new(), false);
    for line in BufReader::new(guest.stdout.take().context("QEMU has no output")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        eprintln!("{}", line.rsplit('\x1b').next().unwrap_or_default());
        match (line.split_once("=== "), line.strip_prefix("test result: ").zip(results.last_mut())) {
            (Some((_, "done")), _) => is_done = true,
            (Some((_, name)), _) => results.push(Pass { name: name.into(), result: None }),
            (_, Some((result, last))) => last.result = Some(result.split("; ").take(2).collect::<Vec<_>>().join(", ")),
            _ => {}
        }
    }
    ensure!(guest.wait()?.success() && is_done, "the machine {} stopped early", machine.name);
    std::fs::remove_dir_all(folder)?;
    Ok(results)
}
