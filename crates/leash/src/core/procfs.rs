//! What `/proc` says about processes.

use std::collections::HashMap;
use std::path::Path;
use std::str::FromStr;

/// A process's name may hold any bytes, so the text is lossy.
pub(crate) fn read(pid: i32, file: &str) -> Option<String> {
    std::fs::read(format!("/proc/{pid}/{file}")).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// What follows `name` on its line, in a file of `name: value` or `name value` lines.
pub(crate) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix([':', ' '])).map(str::trim)
}

pub(crate) fn number<T: FromStr>(text: &str, name: &str) -> Option<T> {
    field(text, name)?.split_whitespace().next()?.parse().ok()
}

pub(crate) fn numbered(folder: impl AsRef<Path>) -> impl Iterator<Item = i32> {
    std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Whether a process has a thread that has not ended.
pub(crate) fn is_running(pid: i32) -> bool {
    read(pid, "status").is_some_and(|status| {
        field(&status, "State").is_some_and(|state| !state.starts_with('Z'))
            || number::<u32>(&status, "Threads") > Some(1)
    })
}

pub(crate) fn parent(pid: i32) -> Option<i32> {
    number(&read(pid, "status")?, "PPid")
}

/// Whether a process or thread lies below `root`, and is not `root` itself.
pub(crate) fn descends_from(pid: i32, root: i32) -> bool {
    std::iter::successors(parent(pid), |&pid| parent(pid)).take(4096).any(|ancestor| ancestor == root)
}

/// Every process below `root`.
pub(crate) fn descendants(root: i32) -> Vec<i32> {
    let scanned = (!Path::new("/proc/thread-self/children").exists()).then(|| {
        let mut children = HashMap::<i32, Vec<i32>>::new();
        numbered("/proc").for_each(|pid| children.entry(parent(pid).unwrap_or(0)).or_default().push(pid));
        children
    });
    let mut tree = vec![root];
    let mut next = 0;
    while let Some(&pid) = tree.get(next) {
        match &scanned {
            Some(children) => tree.extend(children.get(&pid).into_iter().flatten()),
            None => {
                for list in numbered(format!("/proc/{pid}/task"))
                    .filter_map(|thread| read(pid, &format!("task/{thread}/children")))
                {
                    tree.extend(list.split_whitespace().filter_map(|child| child.parse::<i32>().ok()));
                }
            }
        }
        next += 1;
    }
    tree.split_off(1)
}

/// Whether some process below `root` has a descriptor for which `test(pid, fd, what it names)` holds.
pub(crate) fn tree_holds(root: i32, mut test: impl FnMut(i32, i32, &Path) -> bool) -> bool {
    let mut holds = |pid, fd| std::fs::read_link(format!("/proc/{pid}/fd/{fd}")).is_ok_and(|name| test(pid, fd, &name));
    descendants(root).into_iter().any(|pid| numbered(format!("/proc/{pid}/fd")).any(|fd| holds(pid, fd)))
}

/// The thread below `root` that has this id in its own PID namespace.
pub(crate) fn thread_known_as(root: i32, inner_id: &str) -> Option<i32> {
    let is_it = |thread: &i32| {
        read(*thread, "status")
            .is_some_and(|status| field(&status, "NSpid").and_then(|ids| ids.rsplit('\t').next()) == Some(inner_id))
    };
    descendants(root).into_iter().flat_map(|pid| numbered(format!("/proc/{pid}/task"))).find(is_it)
}

/// The inode in the text of a descriptor's link, if that is a socket.
pub(crate) fn socket_inode(link: &[u8]) -> Option<u64> {
    str::from_utf8(link.strip_prefix(b"socket:[")?.strip_suffix(b"]")?).ok()?.parse().ok()
}
