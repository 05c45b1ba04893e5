use rustix::fs::{FileType, RenameFlags};

use super::*;
use crate::linux::intercept::decode::{Address, Change, New, OpenHow};
use crate::linux::intercept::operation::{Holder, Location, Moved, Peer, Rename, Socket, Status};
use crate::linux::sockets::Protocol;
use crate::{Grant, Host, Narrowing};

const FILE: u32 = libc::S_IFREG | 0o644;
const FOLDER: u32 = libc::S_IFDIR | 0o755;
const ABSENT: u32 = 0;

#[test]
fn each_operation_gets_its_verdict() {
    let folder = tempfile::tempdir().unwrap();
    let workspace = folder.path().canonicalize().unwrap();
    let grant = Grant::builder(Host::from_vars([("HOME", "/")])).workspace(&workspace);
    let snapshot = grant.narrow(Narrowing::new().hide("keys/*.pem")).build().unwrap().snapshot().unwrap();
    let (can, view) = (Capabilities::of_abi(10), View::default());

    let at = |path: &str, mode| {
        let status = if mode == ABSENT { Err(Errno::NOENT) } else { Ok(Status { mode, ..Status::default() }) };
        Location::new(fs::bytes(&workspace.join(path)).to_vec(), status)
    };
    let open = |path, mode, flags| Operation::Open(at(path, mode), OpenHow::lenient(flags, 0));
    let rename = |from, to, below: &str| {
        let (from, to) = (at(from, FOLDER), at(to, ABSENT));
        let moved = |below: &str| {
            let [old, new] = [&from, &to].map(|end| [&end.path, below.as_bytes()].concat());
            Moved { old, new, kind: FileType::RegularFile }
        };
        let (contents, flags) = ([vec![moved(""), moved(below)], vec![]], RenameFlags::empty());
        Operation::Rename(Rename { from, to, flags, contents, git_config: None, has_tokens: false })
    };
    let connect = |to: &str, holder| {
        let peer = Peer::Inet(Protocol::Tcp, to.parse().unwrap(), holder);
        Operation::Connect(Socket { descriptor: 3, inode: 1, protocol: Some(Protocol::Tcp) }, Address(vec![]), peer)
    };
    for (operation, expected) in [
        (open("a", FILE, libc::O_RDONLY), "Ok(Perform"),
        (open("a", FILE, libc::O_WRONLY), "Ok(Perform"),
        (open("/dev/null", libc::S_IFCHR, libc::O_WRONLY), "Ok(Continue"),
        (open("/proc/1/mem", FILE, libc::O_RDWR), "Write)"),
        (open("/var/x", FILE, libc::O_RDONLY), "Read)"),
        (open("/var/x", FOLDER, libc::O_RDONLY), "Ok(Perform"),
        (open("/usr/x", FILE, libc::O_TRUNC), "Write)"),
        (open("keys/a.pem", FILE, libc::O_RDONLY), "Read)"),
        (open(".mcp.json", ABSENT, libc::O_CREAT), "Entry)"),
        (open("/dev/pts/7", libc::S_IFCHR, libc::O_RDWR), "did not make or inherit"),
        (Operation::Create(at(".claude", ABSENT), New::Folder(0)), "Ok(Perform"),
        (Operation::Create(at(".claude", ABSENT), New::Symlink(vec![])), "stand in for a folder"),
        (Operation::Change(at("/dev/null", libc::S_IFCHR), Change::Mode(0)), "Metadata)"),
        (Operation::Link { from: at("/usr/x", FILE), to: at("a", ABSENT) }, "Metadata)"),
        (rename("a", ".claude", "/notes"), "Ok(Perform"),
        (rename("a", ".claude", "/settings.json"), "would replace"),
        (rename("keys", "a", "/a.pem"), "It holds"),
        (connect("127.0.0.1:80", Holder::Sandbox), "Ok(Perform"),
        (connect("127.0.0.1:80", Holder::Nobody), "Fails"),
        (connect("192.0.2.1:80", Holder::Outside), "--allow-host 192.0.2.1:80"),
        (Operation::Aim(Processes::Outside { is_permitted: true }, "kill", Some(9)), "outside this command"),
    ] {
        let verdict = format!(
            "{:?}",
            Judge { can: &can, snapshot: &snapshot, view: &view, secrets: &[], tmp: &[] }.judge(&operation)
        );
        assert!(verdict.contains(expected), "{operation:?} gave {verdict}");
    }
}
