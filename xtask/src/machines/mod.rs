//! `cargo xtask machines`: the suite on other kernels and file systems, in QEMU under software emulation.

mod boot;
mod root;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::arch::{AARCH64, Arch, HOST, X86_64, shipped_binary};
use crate::cargo::{Metadata, built_program, cargo, output, run};

struct Machine {
    name: &'static str,
    arch: Arch,
    /// The Debian suite that its kernel is from. The programs are from that suite's release.
    suite: &'static str,
    /// For the kernel's command line.
    options: &'static str,
    /// Where the tests run, as `init.sh` names it. Each has a pass as root and one as a plain user.
    places: &'static [&'static str],
}

const STABLE: Machine = Machine {
    name: "stable",
    arch: X86_64,
    suite: "bookworm",
    options: "",
    places: &["ext4", "btrfs", "xfs", "overlay", "9p"],
};
const MACHINES: &[Machine] = &[
    STABLE,
    Machine { name: "backports", suite: "bookworm-backports", places: &["ext4", "casefold"], ..STABLE },
    Machine { name: "no-namespaces", options: "LEASH_ONLY_BACKEND=landlock", places: &["ext4"], ..STABLE },
    Machine { name: "aarch64", arch: AARCH64, suite: "trixie", options: "", places: &["ext4"] },
    Machine { name: "services", suite: "trixie", places: &["docker", "apparmor"], ..STABLE },
];

/// Emulation is some twenty times slower, so these stand for the rest. They run in a machine's first place.
const ON_KERNELS: &[&str] = &[
    "denials::filtered_calls",
    "denials::the_supervisor_is",
    "guards::another_programs",
    "guards::credential_stores",
    "lifetime::a_killed_supervisor",
    "limits::a_kernel_limit",
    "ordinary_work::devices",
    "performed::a_fifo",
    "performed::performed_reads",
    "sockets::a_command_reaches_its_own",
    "sockets::a_datagram",
    "sockets::the_hosts",
    "terminal::another_terminal",
    "tmp::the_hosts_files",
    "restoring::a_run_can_be_looked_at",
];
/// These run in every place.
const ON_FILE_SYSTEMS: &[&str] = &[
    "guards::a_hidden_file",
    "hard_links::names_inside",
    "ordinary_work::files_move",
    "secrets::what_lies_in",
    "parts::a_path_goes_back",
    "reporting::a_person_is_told",
    "restoring::hard_links",
];
/// For CI: a start, the filter, a performed call, a socket and undo.
const SHORT: &[&str] =
    &["denials::the_supervisor_is", "ordinary_work::files_move", "sockets::a_port_or", "parts::a_path_goes_back"];

#[derive(clap::Args)]
pub(crate) struct Machines {
    /// Boot only these
    #[arg(value_name = "NAME", value_parser = PossibleValuesParser::new(MACHINES.iter().map(|machine| machine.name)))]
    only: Vec<String>,
    /// Run the tests with this in their names, in every pass
    #[arg(long, value_name = "FILTER")]
    test: Vec<String>,
    /// Make only the passes in this place, such as btrfs or docker
    #[arg(long, value_name = "NAME")]
    place: Vec<String>,
    /// Make only the passes as this user: 0 or 1000
    #[arg(long, value_name = "ID")]
    user: Option<u32>,
    /// Try this leash-cli instead of a build as it is shipped: on this processor, or on the one machine that is named
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Try a debug build instead
    #[arg(long)]
    debug: bool,
}

/// What CI runs: an older kernel, and the other processor.
pub(crate) fn short_pass() -> Result<()> {
    let strings = |words: &[&str]| words.iter().map(|&word| word.into()).collect();
    let (only, test, place) = (strings(&["stable", "aarch64"]), strings(SHORT), strings(&["ext4"]));
    Machines { only, test, place, user: Some(1000), debug: true, binary: None }.execute()
}

fn is_chosen(chosen: &[String], name: &str) -> bool {
    chosen.is_empty() || chosen.iter().any(|it| it == name)
}

impl Machines {
    pub(crate) fn execute(self) -> Result<()> {
        let folder = Metadata::load()?.target_directory.join("machines");
        let mut results = Vec::new();
        for machine in MACHINES.iter().filter(|machine| is_chosen(&self.only, machine.name)) {
            let passes = self.passes(machine);
            if !passes.is_empty() {
                let root = root::unpacked(&folder, machine)?;
                self.install(machine, &root)?;
                results.extend(boot::boot(machine, &root, &passes)?.into_iter().map(|pass| (machine.name, pass)));
            }
        }
        results.iter().for_each(|(machine, pass)| println!("{machine}: {pass}"));
        ensure!(!results.is_empty(), "no pass is like that");
        ensure!(results.iter().all(|(_, pass)| pass.is_well()), "some passes failed");
        Ok(())
    }

    /// A line for each: the place, the user's id, and the tests' arguments.
    fn passes(&self, machine: &Machine) -> String {
        let mut lines = String::new();
        for place in machine.places.iter().filter(|place| is_chosen(&self.place, place)) {
            let usual = [ON_FILE_SYSTEMS, if *place == machine.places[0] { ON_KERNELS } else { &[] }].concat();
            let tests = if self.test.is_empty() { usual.join(" ") } else { self.test.join(" ") };
            for user in [1000, 0].into_iter().filter(|&user| self.user.is_none_or(|only| only == user)) {
                lines += &format!("{place} {user} {tests}\n");
            }
        }
        lines
    }

    /// Builds the binary and the suite for the machine, and puts them in its root.
    fn install(&self, machine: &Machine, root: &Path) -> Result<()> {
        let mut build = cargo("build --quiet --locked --workspace --test suite --bin probe --message-format=json");
        build.args(self.debug.then_some("--bin=leash-cli"));
        let built = output(if machine.arch == HOST { &mut build } else { machine.arch.aim(&mut build)? })?;
        let program = |name| built_program(&built, Some(name));
        let binary = match &self.binary {
            _ if self.debug => program("leash-cli")?,
            Some(binary) if machine.arch == HOST || self.only == [machine.name] => binary.clone(),
            _ => shipped_binary(machine.arch)?,
        };
        // The suite looks for the probe where it was built.
        let probe = program("probe")?;
        let strip = format!("--strip-program={}-linux-gnu-strip", machine.arch.name);
        for (from, to) in
            [(&binary, Path::new("/usr/bin/leash-cli")), (&program("suite")?, "/suite".as_ref()), (&probe, &probe)]
        {
            run(Command::new("install").args(["-Ds", &strip]).arg(from).arg(root.join(to.strip_prefix("/")?)))?;
        }
        std::fs::write(root.join("probe-path"), probe.as_os_str().as_encoded_bytes())?;
        if machine.places.contains(&"apparmor") {
            let folder = tempfile::tempdir()?;
            let prefix = folder.path().join("prefix");
            run(Command::new("install").arg("-D").arg(&binary).arg(prefix.join("bin/leash-cli")))?;
            std::fs::copy(crate::dist::deb::build(&prefix, machine.arch, "0", folder.path())?, root.join("leash.deb"))?;
        }
        Ok(())
    }
}
