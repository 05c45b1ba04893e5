use std::path::Path;

use rustix::fs::{FileType, RenameFlags};
use rustix::io::Errno;

use super::{Deny, Judge, Permit, files};
use crate::core::features::Features;
use crate::core::mediator::decode::{Address, Change, New, OpenHow};
use crate::core::mediator::operation::{
    Location, Moved, Operation, Peer, Rename, SignalTarget, Socket, SocketOwner, Status,
};
use crate::core::plan::Plan;
use crate::core::rules::{Effect, Need, Role, Rule, Rules};
use crate::core::sockets::Protocol;
use crate::core::view::{Folders, View};
use crate::grant::pattern::Pattern;

const FILE: u32 = libc::S_IFREG | 0o644;
const FOLDER: u32 = libc::S_IFDIR | 0o755;
const DEVICE: u32 = libc::S_IFCHR;
const ABSENT: u32 = 0;

fn plan() -> Plan {
    let mut rules = Rules::default();
    rules.add(Rule::new(Effect::Write, "/w", ""));
    rules.add(Rule::new(Effect::Read, "/usr", ""));
    rules.add(Rule::new(Effect::Read, "/proc", ""));
    rules.add(Rule::new(Effect::Protect, "/w/tool/settings", ""));
    rules.add(Rule::new(Effect::Protect, "/w/config", "").role(Role::Editable));
    ["/dev/null", "/dev/pts"]
        .into_iter()
        .for_each(|path| rules.add(Rule::new(Effect::Write, path, "").role(Role::Stream)));
    rules.guard_pattern(
        &Pattern::new(Path::new("/w"), Path::new("keys/*.pem")).unwrap(),
        Rule::new(Effect::Hide, "", ""),
    );
    Plan {
        features: Features::of_abi(10),
        rules: rules.into(),
        view: View::default(),
        folders: Folders::default(),
        unix_sockets: Box::new(Vec::new),
        allows_address: Box::new(|address| address.port() == 5432),
        proxy: None,
    }
}

fn verdict(operation: Operation) -> Result<Permit, Deny> {
    Judge { plan: &plan(), tmp: &[] }.judge(&operation)
}

fn at(path: &str, mode: u32) -> Location {
    Location::new(
        path.into(),
        if mode == ABSENT { Err(Errno::NOENT) } else { Ok(Status { mode, ..Status::default() }) },
    )
}

fn lacks(path: &str, need: Need) -> Result<Permit, Deny> {
    Err(Deny::File(path.into(), need))
}

/// The target of a denial that has a reason of its own.
fn denied(operation: Operation) -> Option<String> {
    if let Err(Deny::Denied(denial, _)) = verdict(operation) { Some(denial.target) } else { None }
}

/// Of a folder that holds one file, or with an empty name of a file.
fn rename(from: &str, to: &str, below: &str) -> Operation {
    let moved = |below| Moved {
        old: format!("{from}{below}").into(),
        new: format!("{to}{below}").into(),
        kind: FileType::RegularFile,
    };
    let (contents, flags) = ([vec![moved(""), moved(below)], vec![]], RenameFlags::empty());
    Operation::Rename(Rename { from: at(from, FOLDER), to: at(to, ABSENT), flags, contents })
}

#[test]
fn an_open_continues_only_if_it_writes_to_a_stream() {
    let open = |path, mode, flags| Operation::Open(at(path, mode), OpenHow::lenient(flags, 0));
    assert_eq!(verdict(open("/dev/null", DEVICE, libc::O_WRONLY)), Ok(Permit::Continue));
    for (path, mode, flags) in
        [("/dev/null", DEVICE, 0), ("/w/a", FILE, 0), ("/w/a", FILE, libc::O_RDWR), ("/var", FOLDER, 0)]
    {
        assert_eq!(verdict(open(path, mode, flags)), Ok(Permit::Perform), "{path}");
    }
    for (path, mode, flags, need) in [
        ("/proc/1/mem", FILE, libc::O_RDWR, Need::Write),
        ("/var/x", FILE, libc::O_RDONLY, Need::Read),
        ("/usr/x", FILE, libc::O_TRUNC, Need::Write),
        ("/w/keys/a.pem", FILE, libc::O_RDONLY, Need::Read),
        ("/w/tool/settings", ABSENT, libc::O_CREAT, Need::Entry),
    ] {
        assert_eq!(verdict(open(path, mode, flags)), lacks(path, need));
    }
    assert_eq!(verdict(open("/proc/1/environ", FILE, 0)), Err(Deny::Fails(Errno::ACCESS)));
    assert_eq!(verdict(open("/proc/1/cmdline", FILE, 0)), Ok(Permit::Blank));
    assert_eq!(denied(open("/dev/pts/7", DEVICE, libc::O_RDWR)).unwrap(), "/dev/pts/7");
}

#[test]
fn no_name_is_made_that_leads_around_a_guard() {
    assert_eq!(verdict(Operation::Create(at("/w/tool", ABSENT), New::Folder(0))), Ok(Permit::Perform));
    assert_eq!(denied(Operation::Create(at("/w/tool", ABSENT), New::Symlink(vec![]))).unwrap(), "/w/tool");
    assert_eq!(
        verdict(Operation::Change(at("/dev/null", DEVICE), Change::Mode(0))),
        lacks("/dev/null", Need::Metadata)
    );
    assert_eq!(
        verdict(Operation::Link { from: at("/usr/x", FILE), to: at("/w/a", ABSENT) }),
        lacks("/usr/x", Need::Metadata)
    );
    assert_eq!(verdict(rename("/w/a", "/w/tool", "/notes")), Ok(Permit::Perform));
    assert_eq!(denied(rename("/w/a", "/w/tool", "/settings")).unwrap(), "/w/tool");
    assert_eq!(denied(rename("/w/keys", "/w/a", "/a.pem")).unwrap(), "/w/keys");
}

#[test]
fn only_an_editable_file_is_saved_past_its_protection() {
    let save = |operation| files::save(Judge { plan: &plan(), tmp: &[] }, &operation).is_ok();
    assert_eq!(verdict(rename("/w/new", "/w/config", "")), lacks("/w/config", Need::Entry));
    assert!(
        save(rename("/w/new", "/w/config", "")) && save(Operation::Change(at("/w/config", FILE), Change::Mode(0o744)))
    );
    assert!(!save(rename("/w/tool/new", "/w/tool/settings", "")) && !save(rename("/usr/new", "/usr/x", "")));
    assert!(!save(Operation::Change(at("/w/config", FILE), Change::Mode(0o666))));
}

#[test]
fn nothing_is_saved_in_a_private_folder() {
    let plan = Plan { view: View { tmp: Some("/w/scratch".into()), ..View::default() }, ..plan() };
    let (judge, operation) = (Judge { plan: &plan, tmp: &[] }, rename("/tmp/config.lock", "/tmp/config", ""));
    assert_eq!(judge.judge(&operation), Ok(Permit::Perform));
    assert_eq!(files::save(judge, &operation), Err(Deny::Fails(Errno::INVAL)));
}

#[test]
fn a_connection_or_a_signal_stays_inside_unless_the_owner_allows_it() {
    let connect = |to: &str, owner| {
        let socket = Socket { descriptor: 3, inode: 1, protocol: Some(Protocol::Tcp) };
        verdict(Operation::Connect(socket, Address(vec![]), Peer::Inet(Protocol::Tcp, to.parse().unwrap(), owner)))
    };
    assert_eq!(connect("127.0.0.1:80", SocketOwner::Sandbox), Ok(Permit::Perform));
    assert_eq!(connect("127.0.0.1:80", SocketOwner::Nobody), Err(Deny::Fails(Errno::CONNREFUSED)));
    assert_eq!(connect("192.0.2.1:80", SocketOwner::Outside), Err(Deny::Peer(0)));
    assert_eq!(connect("192.0.2.1:5432", SocketOwner::Outside), Ok(Permit::Perform));
    assert_eq!(
        denied(Operation::Signal(SignalTarget::Outside { is_permitted: true }, "kill", Some(9))).unwrap(),
        "kill"
    );
}
