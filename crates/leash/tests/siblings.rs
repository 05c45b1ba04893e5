//! Commands of one sandbox with grants of their own, and the stream of what they do.

#![cfg(test)]

use std::io::{BufRead, BufReader};

use leash::{Backend, Command, Event, Grant, Host, Narrowing, ProcessGroup, Sandbox, Stdio};
use tempfile::TempDir;

fn sandbox(backend: Backend) -> (TempDir, Sandbox) {
    let root = tempfile::tempdir_in("/var/tmp").unwrap();
    let [home, workspace] = ["home", "ws"].map(|name| root.path().join(name));
    [&home, &workspace].iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
    let host = Host::from_vars([("HOME", home.as_path()), ("TMPDIR", &home), ("PATH", "/usr/bin:/bin".as_ref())]);
    (
        root,
        Sandbox::builder(Grant::builder(host).workspace(workspace).build().unwrap()).backend(backend).build().unwrap(),
    )
}

#[tokio::test]
async fn a_command_runs_under_its_own_grant_and_each_event_is_told_in_order() {
    for backend in [Backend::Namespaces, Backend::Landlock] {
        let (root, sandbox) = sandbox(backend);
        let ((told, events), file) = (std::sync::mpsc::channel(), root.path().join("ws/a"));
        sandbox.observe(move |number, event| {
            _ = told.send(match event {
                Event::Started(line) => format!("{number} {line}"),
                Event::Denied(denial) => format!("{number} {}", denial.target),
                Event::Ended(envelope) => format!("{number} {:?}", envelope.exit_code),
                other => format!("{other:?}"),
            })
        });
        let narrow = sandbox.grant().narrow(&Narrowing::new().protect("a")).unwrap();
        sandbox.start_under(narrow, Command::shell(": >a").stderr(Stdio::Null)).await.unwrap().wait().await.unwrap();
        assert!(!file.exists());
        sandbox.start(Command::shell(": >a").stderr(Stdio::Null)).await.unwrap().wait().await.unwrap();
        assert!(file.exists());

        let denied = format!("1 {}", file.display());
        assert_eq!(Vec::from_iter(events.try_iter()), ["1 : >a", &denied, "1 Some(1)", "2 : >a", "2 Some(0)"]);
    }
}

#[tokio::test]
async fn only_its_group_can_signal_a_command_and_read_its_arguments() {
    for backend in [Backend::Namespaces, Backend::Landlock] {
        let ((_root, sandbox), group) = (sandbox(backend), ProcessGroup::default());
        let mut server = sandbox.start(Command::shell("echo $$; exec sleep 4321").group(&group)).await.unwrap();
        let output = BufReader::new(std::fs::File::from(server.stdout.take().unwrap()));
        let pid = output.lines().next().unwrap().unwrap();
        let status = async |script: String, group| {
            let child = sandbox.start(Command::shell(script).stderr(Stdio::Null).group(group)).await.unwrap();
            child.wait().await.unwrap().exit_code.unwrap()
        };
        let (sees, other) = (format!("grep -q 4321 /proc/{pid}/cmdline"), ProcessGroup::default());
        assert_eq!([status(sees.clone(), &other).await, status(format!("kill {pid}"), &other).await], [2, 1]);
        assert_eq!(status(format!("kill -WINCH {}", std::process::id()), &group).await, 1);
        assert_eq!(status(format!("{sees} && kill {pid}"), &group).await, 0);
        assert_eq!(server.wait().await.unwrap().signal, Some(15));
    }
}
