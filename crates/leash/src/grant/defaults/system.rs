//! The parts of the system that every program needs.

use std::path::Path;

use crate::core::rules::{Effect, Role, Rule};
use crate::fs;

const PROGRAMS: &str = "the system's programs and libraries";
const DATA: &str = "the system's data";

const READ: &[(&str, &str)] = &[
    ("/usr", PROGRAMS),
    ("/bin", PROGRAMS),
    ("/sbin", PROGRAMS),
    ("/lib", PROGRAMS),
    ("/lib32", PROGRAMS),
    ("/lib64", PROGRAMS),
    ("/libx32", PROGRAMS),
    ("/opt", PROGRAMS),
    ("/nix", PROGRAMS),
    ("/gnu", PROGRAMS),
    ("/snap", PROGRAMS),
    ("/etc", "the system's configuration"),
    // Often a link into /run.
    ("/etc/resolv.conf", "the system's configuration"),
    ("/proc", "the kernel's view of processes"),
    ("/sys", "the kernel's view of the machine"),
    ("/var/lib/dbus/machine-id", "the older name of /etc/machine-id"),
    // Package databases, which build scripts query.
    ("/var/lib/dpkg", DATA),
    ("/var/lib/apt", DATA),
    ("/var/cache/apt", DATA),
    ("/var/lib/rpm", DATA),
    ("/var/lib/pacman", DATA),
    // Generated data that libraries load.
    ("/var/lib/ca-certificates", DATA),
    ("/var/lib/gems", DATA),
    ("/var/lib/ghc", DATA),
    ("/var/lib/texmf", DATA),
    ("/var/lib/sss/mc", DATA),
    ("/var/cache/fontconfig", DATA),
    ("/var/cache/man", DATA),
];

const DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts"];

pub(crate) fn rules() -> impl Iterator<Item = Rule> {
    let found = |path: &str, effect, what| Some(Rule::new(effect, fs::existing(Path::new(path)).ok()?, what));
    let read = READ.iter().filter_map(move |&(path, what)| found(path, Effect::Read, what));
    let devices =
        DEVICES.iter().filter_map(move |path| Some(found(path, Effect::Write, "a usual device")?.role(Role::Stream)));
    read.chain(devices).chain(found("/dev/shm", Effect::Write, "shared memory"))
}
