//! The command's own first steps, in the order that the kernel needs them, ending in `execve`.

use super::channel::{hand_over, send};
use super::plan::{Failure, Instruction, KeeperPlan, Launch, Step, Tag, at};
use super::raw::{self, Fd, Raw, Setting, syscall};

pub(crate) extern "C" fn run(launch: &Launch) -> ! {
    match confine(launch) {
        Ok(()) => execute(&launch.plan),
        Err((step, error)) => {
            send(launch.channel, Tag::Failed, step, error);
            raw::exit(125)
        }
    }
}

fn confine(launch: &Launch) -> Result<(), Failure> {
    let plan = &launch.plan;
    // If someone kills the keeper, at least the command itself goes with it.
    _ = raw::set(Setting::SignalOnParentsDeath, libc::SIGKILL);
    leave_group(plan).map_err(at(Step::Session))?;
    plan.cgroups.iter().try_for_each(|(file, ..)| raw::write(*file, b"0").map(drop)).map_err(at(Step::Cgroup))?;
    let mark = [plan.mark; 2];
    // SAFETY: the array is the kernel's `rlimit64`.
    unsafe { syscall!(SYS_prlimit64, 0, libc::RLIMIT_LOCKS, mark.as_ptr(), 0) }.map_err(at(Step::Start))?;
    // SAFETY: the path ends in NUL.
    unsafe { syscall!(SYS_chdir, plan.folder.as_ptr()) }.map_err(at(Step::Folder))?;
    if let Some(ruleset) = plan.ruleset {
        drop_privileges(plan.privileges).map_err(at(Step::Capabilities))?;
        apply_landlock(plan, ruleset).map_err(at(Step::Landlock))?;
    }
    // SAFETY: no memory is involved. The copy is out of the way of the command's own descriptors.
    let channel = unsafe { syscall!(SYS_fcntl, launch.channel, libc::F_DUPFD_CLOEXEC, plan.descriptors.len()) };
    let channel = channel.map_err(at(Step::Descriptors))? as i32;
    if !plan.filter.is_empty() {
        let listener = apply_filter(&plan.filter, plan.listener_flags).map_err(at(Step::Seccomp))?;
        if let Some(pass) = plan.pass {
            hand_over(channel, &Fd(listener as i32), pass).map_err(at(Step::Listener))?;
        }
    }
    if plan.pass.is_none() {
        send(channel, Tag::Ready, 0, 0);
    }
    if place_descriptors(&plan.descriptors).is_err() {
        raw::exit(125);
    }
    if let Some(limit) = &plan.descriptor_limit {
        // SAFETY: the array is the kernel's `rlimit64`. A higher limit is no reason not to run.
        _ = unsafe { syscall!(SYS_prlimit64, 0, libc::RLIMIT_NOFILE, limit.as_ptr(), 0) };
    }
    restore_signals();
    Ok(())
}

fn leave_group(plan: &KeeperPlan) -> Raw {
    if plan.shares_group {
        return Ok(0);
    }
    // SAFETY: no memory is involved.
    unsafe { syscall!(SYS_setsid) }?;
    match plan.descriptors.first() {
        // SAFETY: this request takes a number.
        Some(&terminal) if plan.takes_terminal => unsafe { syscall!(SYS_ioctl, terminal, libc::TIOCSCTTY as u32, 0) },
        _ => Ok(0),
    }
}

/// Under `no_new_privs`, no later `execve` brings any back, not even for root.
pub(crate) fn drop_privileges(kept: u32) -> Raw {
    const VERSION_3: u32 = 0x2008_0522;
    let header = [VERSION_3, 0];
    let effective_permitted_inheritable = [kept, kept, 0, 0, 0, 0];
    // SAFETY: version 3 takes this header and two sets of three words.
    unsafe { syscall!(SYS_capset, header.as_ptr(), effective_permitted_inheritable.as_ptr()) }?;
    raw::set(Setting::NoNewPrivileges, 1)
}

fn apply_landlock(plan: &KeeperPlan, ruleset: i32) -> Raw {
    const RULE_PATH_BENEATH: usize = 1;
    #[repr(C, packed)]
    struct PathBeneath(u64, i32);
    for (path, access) in plan.late_rules.iter() {
        let folder = raw::open(libc::AT_FDCWD, path, libc::O_PATH)?;
        let rule = PathBeneath(*access, folder.0);
        // SAFETY: the structure is the kernel's `landlock_path_beneath_attr`.
        unsafe { syscall!(SYS_landlock_add_rule, ruleset, RULE_PATH_BENEATH, &raw const rule, 0) }?;
    }
    // SAFETY: no memory is involved.
    unsafe { syscall!(SYS_landlock_restrict_self, ruleset, 0) }
}

/// Returns the listener's descriptor, if one was asked for.
pub(crate) fn apply_filter(filter: &[Instruction], flags: u64) -> Raw {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
    // Before Linux 5.16 a filter also turns on a speculation barrier that slows the command and guards nothing here.
    let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: `Instruction` has the layout of `sock_filter`, and the kernel only reads the program.
    unsafe { syscall!(SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) }
}

fn place_descriptors(descriptors: &[i32]) -> Raw {
    for (number, &fd) in descriptors.iter().enumerate() {
        // SAFETY: this process has its own copy of the table, and is done with what is replaced.
        unsafe { syscall!(SYS_dup3, fd, number, 0) }?;
    }
    // SAFETY: as above.
    unsafe { syscall!(SYS_close_range, descriptors.len(), u32::MAX, 0) }
}

pub(crate) fn reset_signal(signal: i32) {
    let default = [0_usize; 4];
    // SAFETY: four zero words are the kernel's `sigaction` for the default disposition.
    _ = unsafe { syscall!(SYS_rt_sigaction, signal, default.as_ptr(), 0, 8) };
}

/// The supervisor's handlers must not run here. What it ignores stays ignored, as under `nohup`, except for `SIGPIPE`,
/// which Rust ignores for its own reasons.
fn restore_signals() {
    for signal in 1..=64 {
        let mut old = [0_usize; 4];
        // SAFETY: the kernel's `sigaction` has four words, of which the first is the handler.
        _ = unsafe { syscall!(SYS_rt_sigaction, signal, 0, old.as_mut_ptr(), 8) };
        if old[0] > libc::SIG_IGN || signal == libc::SIGPIPE {
            reset_signal(signal);
        }
    }
    raw::set_signal_mask(0);
}

/// Looks for the program and fails as a shell does.
fn execute(plan: &KeeperPlan) -> ! {
    let environment = plan.environment.addresses.as_ptr();
    let mut error = libc::ENOENT;
    for (path, for_shell) in plan.candidates.iter() {
        // SAFETY: the paths end in NUL, and the arrays in null.
        let result = unsafe {
            match syscall!(SYS_execve, path.as_ptr(), plan.arguments.addresses.as_ptr(), environment) {
                Err(libc::ENOEXEC) => {
                    syscall!(SYS_execve, plan.shell.as_ptr(), for_shell.addresses.as_ptr(), environment)
                }
                result => result,
            }
        };
        match result {
            Ok(_) | Err(libc::ENOENT | libc::ENOTDIR) => {}
            Err(other) => error = other,
        }
    }
    let (code, why): (_, &[u8]) = match error {
        libc::ENOENT => (127, b"command not found\n"),
        libc::EACCES | libc::EPERM => (126, b"Permission denied\n"),
        libc::E2BIG => (126, b"Argument list too long\n"),
        _ => (126, b"cannot be run\n"),
    };
    _ = raw::write(2, &plan.complaint);
    _ = raw::write(2, why);
    raw::exit(code)
}
