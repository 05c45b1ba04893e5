//! Seeded sequences of changes, inside and on a bare twin, and then undo, redo and diff.
//!
//! `LEASH_MODEL_SEEDS=0..1000` chooses the sequences of each test, for a long run or to repeat one.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};
use std::time::Duration;

use super::tree_of;
use crate::fixture::{Done, Fixture, Random, Started, binary};

const PATHS: &[&str] = &["a", "b", "c", "d", "g", "d/a", "d/b", "d/e", "d/e/a", "g/a", "g/e", "data", "data/a"];
const START: &[&str] =
    &["mkdir d", "mkdir d/e", "mkdir data", "write .gitignore /data 1", "backdate a x 3", "backdate d/a y 3"];
const PROBE: &str = env!("CARGO_BIN_EXE_probe");
const INSIDE: &str = "LEASH_MODEL_INSIDE";

#[derive(Clone, Copy, PartialEq)]
enum Stress {
    None,
    Overlaps,
    Kills,
    FullDisk,
}

/// Each path's mode and content, and the first name of its inode.
type Tree = BTreeMap<PathBuf, (u32, String, PathBuf)>;

fn linked_tree(root: &Path) -> Tree {
    let mut first_names = HashMap::new();
    let entry = |(path, (mode, content)): (PathBuf, (u32, String))| {
        let found = root.join(&path).symlink_metadata().unwrap();
        let first =
            if found.is_file() { first_names.entry(found.ino()).or_insert(path.clone()).clone() } else { path.clone() };
        let content = format!("{content:.8}, {} x, {} y", content.matches('x').count(), content.matches('y').count());
        (path, (mode, content, first))
    };
    tree_of(root).into_iter().map(entry).collect()
}

fn step(random: &mut Random) -> String {
    let (a, b) = (random.pick(PATHS), random.pick(PATHS));
    // Equal sizes are common, and some files are too large for a pack.
    let content = format!("{} {}", random.pick(&["x", "y"]), random.pick(&[3, 3, 3, 3, 3, 3, 3, 0, 1, 70_000]));
    match random.below(20) {
        0..2 => format!("write {a} {content}"),
        2..4 => format!("backdate {a} {content}"),
        4..6 => format!("append {a} {content}"),
        6 => format!("touch {a}"),
        7..9 => format!("chmod {a} {}", random.pick(&["755", "755", "644", "555", "300", "0"])),
        9 => format!("mkdir {a}"),
        10..12 => format!("remove {a}"),
        12..15 => format!("move {a} {b}"),
        15 => format!("swap {a} {b}"),
        16..19 => format!("link {a} {b}"),
        _ => format!("symlink {} {a}", random.pick(&["a", "d", "e"])),
    }
}

/// A probe that makes one change for each line.
struct Worker(Started, BufReader<ChildStdout>);

impl Worker {
    fn start(command: &mut Command) -> Self {
        let mut process = Started::spawn(
            command.args([PROBE, "steps"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()),
        );
        let answers = BufReader::new(process.0.stdout.take().unwrap());
        Self(process, answers)
    }

    fn send(&mut self, step: &str) {
        _ = self.0.0.stdin.as_ref().unwrap().write_all(format!("{step}\n").as_bytes());
    }

    /// The errno. Nothing if the command did not start.
    fn make(&mut self, step: &str) -> Option<String> {
        self.send(step);
        (&mut self.1).lines().next().map(Result::unwrap)
    }

    fn finish(mut self, kill: bool) {
        if kill {
            self.0.0.kill().unwrap();
        }
        self.0.0.wait().unwrap();
        self.1.lines().for_each(drop);
    }
}

struct Sequence<'a> {
    t: &'a Fixture,
    disk: PathBuf,
    random: Random,
    stress: Stress,
    /// All that has happened, for a failure's message.
    story: String,
}

impl Sequence<'_> {
    /// As a user with no capabilities, for whom a folder can be closed.
    fn plain(&self, folder: &str) -> Command {
        let mut command = self.t.program("unshare");
        command.args(["--map-user=1000", "--map-group=1000"]).current_dir(self.disk.join(folder));
        command.env("XDG_STATE_HOME", self.disk.join("state"));
        command
    }

    fn leash(&self, words: &[&str]) -> Command {
        let mut command = self.plain("ws");
        command.arg(binary()).args(words);
        command
    }

    fn confined(&mut self) -> Worker {
        let backend = self.random.pick(&["landlock", "namespaces"]);
        self.story += &format!("\n{backend}:");
        Worker::start(&mut self.leash(&["run", "--backend", backend, "--read", PROBE, "--"]))
    }

    fn cli(&mut self, words: &[&str]) -> i32 {
        let done = Done::of(&mut self.leash(words), "");
        self.story += &format!("\n{words:?}: {} {:.300}{}", done.code, done.stdout, done.stderr);
        assert!([0, 1].contains(&done.code), "{}", self.story);
        done.code
    }

    fn tree(&self) -> Tree {
        linked_tree(&self.disk.join("ws"))
    }

    #[track_caller]
    fn assert_tree(&self, wanted: &Tree) {
        let found = self.tree();
        let only =
            |a: &Tree, b: &Tree| Vec::from_iter(a.clone().into_iter().filter(|(path, it)| b.get(path) != Some(it)));
        assert_eq!(only(&found, wanted), only(wanted, &found), "found, and wanted, after {}", self.story);
    }

    #[track_caller]
    fn gives(&mut self, words: &[&str], wanted: &Tree) {
        assert_eq!(self.cli(words), 0, "{}", self.story);
        self.assert_tree(wanted);
    }

    /// The stored changes' ids, oldest first.
    fn ids(&self) -> Vec<String> {
        let folders = self.disk.join("state/leash/changes").read_dir().into_iter().flatten().map(Result::unwrap);
        // One whose journal has no line has come to nothing.
        let is_empty =
            |folder: &std::fs::DirEntry| folder.path().join("journal").metadata().is_ok_and(|it| it.len() == 0);
        let names = folders.filter(|folder| !is_empty(folder)).map(|folder| folder.file_name());
        let id = |name: std::ffi::OsString| Some(name.to_str()?.split_once('-')?.1.split('.').next()?.to_owned());
        Vec::from_iter(std::collections::BTreeSet::from_iter(names.filter_map(id)))
    }

    /// Leaves up to three pages free.
    fn fill_disk(&mut self) {
        let mut filler = std::fs::File::options().append(true).create(true).open(self.disk.join("filler")).unwrap();
        while filler.write_all(&[0; 1 << 16]).is_ok() {}
        filler.set_len(filler.metadata().unwrap().len().saturating_sub(4096 * self.random.below(4) as u64)).unwrap();
        self.story += " [disk full]";
    }

    fn pause(&mut self, most: usize) {
        std::thread::sleep(Duration::from_micros(self.random.below(most) as u64));
    }

    /// Gives the tree before each command that changed it, and the last.
    fn change(&mut self) -> Vec<Tree> {
        for folder in ["ws", "twin", "state/leash/changes"] {
            _ = std::fs::remove_dir_all(self.disk.join(folder));
        }
        let [mut host, mut twin] = ["ws", "twin"].map(|folder| {
            std::fs::create_dir(self.disk.join(folder)).unwrap();
            Worker::start(&mut self.plain(folder))
        });
        for step in
            Vec::from_iter(START.iter().map(|step| step.to_string()).chain((0..12).map(|_| step(&mut self.random))))
        {
            self.story += &format!(" {step};");
            assert_eq!(host.make(&step), twin.make(&step));
        }
        let (mut trees, has_twin) = (vec![self.tree()], matches!(self.stress, Stress::None | Stress::Overlaps));
        for _ in 0..1 + self.random.below(3) {
            let count = self.ids().len();
            let mut workers =
                Vec::from_iter((0..1 + usize::from(self.stress == Stress::Overlaps)).map(|_| self.confined()));
            for _ in 0..2 + self.random.below(7) {
                if self.stress == Stress::FullDisk && self.random.below(6) == 0 {
                    self.fill_disk();
                }
                let (step, at) = (step(&mut self.random), self.random.below(workers.len()));
                let errno = workers[at].make(&step);
                self.story += &format!(" {at}:{step} = {};", errno.as_deref().unwrap_or("?"));
                assert!(!has_twin || errno == twin.make(&step), "the twin differs after {}", self.story);
            }
            if self.stress == Stress::Kills {
                for step in [(); 4].map(|()| step(&mut self.random)) {
                    self.story += &format!(" perhaps {step};");
                    workers[0].send(&step);
                }
                self.pause(1500);
            }
            workers.into_iter().for_each(|worker| worker.finish(self.stress == Stress::Kills));
            if self.ids().len() > count {
                trees.push(self.tree());
            } else if self.stress != Stress::FullDisk {
                self.assert_tree(trees.last().unwrap());
            } else if count == 0 {
                // With no room for a record, a command may still add files and change ignored ones. Its result says that undo cannot help.
                let now = self.tree();
                assert!(
                    trees[0]
                        .iter()
                        .filter(|(path, _)| !path.starts_with("data"))
                        .all(|(path, (_, content, _))| now.get(path).is_some_and(|it| it.1 == *content)),
                    "{}",
                    self.story
                );
                trees[0] = now;
            }
        }
        if has_twin {
            self.assert_tree(&linked_tree(&self.disk.join("twin")));
        }
        trees
    }

    /// Says whether the first tree came back.
    fn check(&mut self) -> bool {
        let trees = self.change();
        let (first, last, ids) = (&trees[0], self.tree(), self.ids());
        let Some(id) = ids.first() else { return last == *first };
        let all = ["undo", "--since", id];
        match (self.stress, self.random.below(3)) {
            (Stress::FullDisk, choice) => {
                let is_done = choice == 0 && self.cli(&all) == 0;
                _ = std::fs::remove_file(self.disk.join("filler"));
                // What could not be recorded is said, with exit code 1.
                if !is_done && self.cli(&all) != 0 {
                    return false;
                }
                self.assert_tree(first);
            }
            (Stress::Kills, choice) => {
                if choice == 0 {
                    let undo = Started::spawn(self.leash(&all).stdout(Stdio::null()).stderr(Stdio::null()));
                    while self.ids().len() == ids.len() && self.random.below(1000) > 0 {}
                    self.pause(1500);
                    drop(undo);
                    self.story += "\nan undo is killed";
                }
                // A killed command may have changed nothing, and a killed undo may have finished.
                if self.cli(&all) == 1 && self.tree() != *first {
                    return false;
                }
                self.assert_tree(first);
            }
            (Stress::None, 0) => trees.iter().rev().skip(1).for_each(|tree| self.gives(&["undo"], tree)),
            (Stress::None, 1) => {
                let path = self.random.pick(PATHS);
                if self.cli(&["undo", "--since", id, "--", path]) == 0 {
                    self.cli(&all);
                    self.assert_tree(first);
                } else {
                    self.assert_tree(&last);
                    self.gives(&all, first);
                }
            }
            _ => {
                self.gives(&["diff", "--stat", "--all", "--since", id], &last);
                // Commands that run at once can hide from each other how they left a file.
                if self.cli(&all) == 1 && self.stress == Stress::Overlaps {
                    return false;
                }
                self.assert_tree(first);
                self.gives(&["redo"], &last);
                self.gives(&all, first);
            }
        }
        true
    }
}

/// The test starts itself again in a user namespace, where it can mount a small disk and look into closed folders.
fn holds(stress: Stress) {
    if std::env::var_os(INSIDE).is_none() {
        let mut again = Command::new("unshare");
        again.arg("-rm").arg(std::env::current_exe().unwrap()).args([
            "--exact",
            "--nocapture",
            std::thread::current().name().unwrap(),
        ]);
        let done = Done::of(again.env(INSIDE, "1").env("LEASH_CLI", binary()), "");
        assert!(done.code == 0 && done.stdout.contains("1 passed"), "{}{}", done.stdout, done.stderr);
        return print!("{}", done.stdout);
    }
    let t = Fixture::new();
    t.host(if stress == Stress::FullDisk { "mount -t tmpfs -o size=3m disk ." } else { ":" });
    let seeds = std::env::var("LEASH_MODEL_SEEDS").unwrap_or("0..12".into());
    let [from, to] = <[&str; 2]>::from(seeds.split_once("..").unwrap()).map(|seed| seed.parse::<u64>().unwrap());
    let check = |seed: &u64| {
        let random = Random((seed * 4 + stress as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let mut sequence = Sequence { t: &t, disk: t.ws.clone(), random, stress, story: format!("seed {seed}:") };
        let is_whole = sequence.check();
        if !is_whole {
            println!("{}\n", sequence.story);
        }
        _ = std::fs::remove_file(t.ws.join("filler"));
        is_whole
    };
    let whole = (from..to).filter(check).count() as u64;
    println!("{whole} of {} sequences came back whole, and the rest said that they did not", to - from);
    assert!(whole * 100 >= (to - from) * if stress == Stress::FullDisk { 50 } else { 66 });
    t.host(if stress == Stress::FullDisk { "umount -l ." } else { ":" });
}

#[test]
fn every_earlier_tree_comes_back() {
    holds(Stress::None);
}

#[test]
fn overlapping_commands_are_undone_in_the_order_of_their_changes() {
    holds(Stress::Overlaps);
}

#[test]
fn a_kill_never_gives_a_wrong_tree_with_exit_code_0() {
    holds(Stress::Kills);
}

#[test]
fn a_full_disk_never_gives_a_wrong_tree_with_exit_code_0() {
    holds(Stress::FullDisk);
}

/// Makes each step in the command that its first letter names, all running at once, and goes back, forth and back.
fn comes_back(start: &str, steps: &[&str]) {
    let t = Fixture::new();
    t.host(&format!("mkdir ws; cd ws; {start}"));
    let mut it = Sequence { t: &t, disk: t.ws.clone(), random: Random(1), stress: Stress::None, story: String::new() };
    let (first, mut workers) = (it.tree(), [it.confined(), it.confined()]);
    workers.iter_mut().for_each(|worker| _ = worker.make("remove none"));
    for (by, step) in steps.iter().map(|step| step.split_at(2)) {
        assert_eq!(workers[usize::from(by == "1:")].make(step).unwrap(), "0", "{step}");
    }
    workers.into_iter().for_each(|worker| worker.finish(false));
    let (last, id) = (it.tree(), it.ids().remove(0));
    it.gives(&["undo", "--since", &id], &first);
    it.gives(&["redo"], &last);
    it.gives(&["undo", "--since", &id], &first);
}

#[test]
fn a_folder_that_was_swapped_with_a_link_to_itself_comes_back() {
    comes_back("mkdir -p d/e; echo x >d/a; ln -s d a", &["0:swap a d", "0:move a c", "0:remove c"]);
}

#[test]
fn a_folder_that_one_command_changes_and_another_moves_comes_back_after_a_redo() {
    comes_back("mkdir d data; echo x >d/e", &["1:chmod d 700", "0:move d data"]);
}

#[test]
fn a_file_that_one_command_moves_and_another_overwrites_comes_back() {
    comes_back("echo old >a; touch -d yesterday a; sleep .02", &["1:move a c", "0:write c y 3"]);
}
