//! `cargo xtask projects`: real projects' test suites on both backends, and with no sandbox where one fails.
//!
//! Each project is fetched once from its registry, outside the checkout. Each run gets a fresh copy, an empty home and
//! a network of its own, so that a suite reaches nothing but itself.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::cargo::{Metadata, cargo, run};
use crate::install::empty_folder;

const LIST: &str = include_str!("../projects/list.toml");
const RECIPES: &str = include_str!("../projects/fetch.sh");
const ISOLATE: &str = include_str!("../projects/isolate.sh");
const BACKENDS: [&str; 2] = ["namespaces", "landlock"];

#[derive(clap::Args)]
pub(crate) struct Projects {
    /// Run only these projects
    #[arg(value_name = "NAME")]
    only: Vec<String>,
    /// The binary to try [default: a debug build of this checkout]
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Where projects and logs are kept. Keep it short, since suites put sockets below it
    #[arg(long, default_value = "/var/tmp/leash-projects")]
    folder: PathBuf,
    /// As root, run the suites as this plain user, who must be able to read the toolchains on PATH
    #[arg(long, value_name = "ID")]
    user: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Project {
    /// A script that fills an empty folder, with the functions of `fetch.sh`.
    fetch: String,
    test: String,
    /// The refusals that it really meets: a part of each one's target, and why it is refused.
    #[serde(default)]
    refused: BTreeMap<String, String>,
    /// Why it fails inside, where that is known and not yet mended.
    breaks: Option<String>,
    /// It fails as root, with or without a sandbox.
    #[serde(default)]
    plain_user: bool,
}

#[derive(Deserialize)]
struct Envelope {
    exit_code: i32,
    #[serde(default)]
    denials: Vec<Denial>,
}

#[derive(Deserialize)]
struct Denial {
    target: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Clean,
    /// It passes, and the list explains each of its denials.
    Noisy,
    /// It fails, as the list says that it does.
    KnownBroken,
    NotForRoot,
    /// It passes, with a denial that the list does not explain.
    Unexplained,
    Broken,
    /// It cannot be fetched, or fails with no sandbox.
    NotRun,
}

impl Projects {
    pub(crate) fn execute(self) -> Result<()> {
        let mut projects: BTreeMap<String, Project> = toml::from_str(LIST)?;
        self.only
            .iter()
            .try_for_each(|name| projects.get(name).map(drop).with_context(|| format!("no project {name}")))?;
        projects.retain(|name, _| self.only.is_empty() || self.only.contains(name));
        let binary = match &self.binary {
            Some(binary) => binary.canonicalize().with_context(|| format!("cannot find {}", binary.display()))?,
            None => {
                run(&mut cargo("build --workspace --locked --bin leash-cli"))?;
                Metadata::load()?.target_directory.join("debug/leash-cli")
            }
        };
        fs::create_dir_all(self.folder.join("logs"))?;

        let (waiting, fetching, totals) = (Mutex::new(projects.iter()), Mutex::new(()), Mutex::new(BTreeMap::new()));
        let next = || lock(&waiting).next();
        let work = || {
            while let Some((name, project)) = next() {
                let verdicts = self.try_out(name, project, &binary, &fetching)?;
                for (backend, (verdict, why)) in BACKENDS.into_iter().zip(verdicts) {
                    println!("{}", format!("{name:22} {backend:11} {:12} {why}", format!("{verdict:?}")).trim_end());
                    *lock(&totals).entry((backend, verdict)).or_insert(0) += 1;
                }
            }
            anyhow::Ok(())
        };
        std::thread::scope(|scope| {
            let workers = Vec::from_iter((0..std::thread::available_parallelism()?.get()).map(|_| scope.spawn(work)));
            workers.into_iter().try_for_each(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic)))
        })?;
        let totals = lock(&totals);
        totals.iter().for_each(|((backend, verdict), count)| println!("{backend}: {count} {verdict:?}"));
        let is_well = totals.keys().all(|(_, verdict)| *verdict <= Verdict::NotForRoot);
        ensure!(is_well, "not every project ran as it should; see {}", self.folder.join("logs").display());
        Ok(())
    }

    fn try_out(
        &self,
        name: &str,
        project: &Project,
        binary: &Path,
        fetching: &Mutex<()>,
    ) -> Result<[(Verdict, String); 2]> {
        let mut hasher = DefaultHasher::new();
        project.fetch.hash(&mut hasher);
        // Virtualenvs and build folders work only at the path where they were made.
        let place = self.folder.join(format!("{:08x}", hasher.finish() as u32));
        let log = |ending: &str| self.folder.join("logs").join(format!("{name}.{}.{ending}", self.user.unwrap_or(0)));
        let both = |verdict, why: &str| Ok(BACKENDS.map(|_| (verdict, why.to_owned())));
        if project.plain_user && self.user.is_none() && fs::metadata("/proc/self")?.uid() == 0 {
            return both(Verdict::NotForRoot, "");
        }
        if !fetch(&place, &project.fetch, &log("fetch"), lock(fetching))? {
            return both(Verdict::NotRun, "it cannot be fetched");
        }
        let isolated = |words: &[&str], log: &Path| {
            let mut script = Command::new("bash");
            script.env("AS_USER", self.user.map(|user| user.to_string()).unwrap_or_default());
            succeeds(script.args(["-ec", ISOLATE, "isolate"]).args(words).current_dir(&place), log)
        };
        let confined = |backend| {
            let leash = [&*binary.to_string_lossy(), "run", "--json", "--backend", backend, "--max-output=1MiB"];
            isolated(&[&leash[..], &["-c", &project.test]].concat(), &log(backend))?;
            anyhow::Ok(judge(project, &fs::read_to_string(log(backend))?))
        };
        let verdicts = [confined(BACKENDS[0])?, confined(BACKENDS[1])?];
        let has_failed = verdicts.iter().any(|(verdict, _)| matches!(verdict, Verdict::Broken | Verdict::KnownBroken));
        if has_failed && !isolated(&["bash", "-c", &project.test], &log("bare"))? {
            return both(Verdict::NotRun, "it fails with no sandbox");
        }
        Ok(verdicts)
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn judge(project: &Project, output: &str) -> (Verdict, String) {
    let Ok(Envelope { exit_code, denials }) = serde_json::from_str(output) else {
        return (Verdict::Broken, "no envelope".into());
    };
    let reason_for = |denial: &Denial| project.refused.iter().find(|(part, _)| denial.target.contains(*part));
    let unexplained = denials.iter().filter(|denial| reason_for(denial).is_none());
    let unexplained = unexplained.take(4).map(|denial| &*denial.target).collect::<Vec<_>>().join(", ");
    match denials.first().and_then(reason_for) {
        _ if exit_code != 0 => match &project.breaks {
            Some(why) => (Verdict::KnownBroken, why.clone()),
            None => (Verdict::Broken, format!("exit code {exit_code} {unexplained}")),
        },
        _ if !unexplained.is_empty() => (Verdict::Unexplained, unexplained),
        Some((part, why)) => (Verdict::Noisy, format!("{part}: {why}")),
        None => (Verdict::Clean, String::new()),
    }
}

fn succeeds(command: &mut Command, log: &Path) -> Result<bool> {
    let log = File::create(log)?;
    Ok(command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).status()?.success())
}

/// Leaves the project in `place/fetched`, unless it is there already.
fn fetch(place: &Path, script: &str, log: &Path, _alone: MutexGuard<()>) -> Result<bool> {
    let (fetched, work) = (place.join("fetched"), place.join("run/work"));
    if !fetched.exists() {
        empty_folder(place)?;
        fs::create_dir_all(&work)?;
        let script = format!("{RECIPES}\n{script}\ncommit");
        if succeeds(Command::new("bash").args(["-ec", &script]).current_dir(&work), log)? {
            fs::rename(work, &fetched)?;
        }
    }
    Ok(fetched.exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_holds_at_least_seventy_projects() {
        assert!(toml::from_str::<BTreeMap<String, Project>>(LIST).unwrap().len() >= 70);
    }

    #[test]
    fn only_an_explained_denial_is_noise() {
        let project: Project = toml::from_str("fetch = ''\ntest = ''\nrefused.keyctl = 'why'").unwrap();
        for (output, verdict) in [
            (r#"{"exit_code": 0}"#, Verdict::Clean),
            (r#"{"exit_code": 0, "denials": [{"target": "keyctl"}]}"#, Verdict::Noisy),
            (r#"{"exit_code": 0, "denials": [{"target": "keyctl"}, {"target": "/x"}]}"#, Verdict::Unexplained),
            (r#"{"exit_code": 1}"#, Verdict::Broken),
            ("", Verdict::Broken),
        ] {
            assert_eq!(judge(&project, output).0, verdict, "{output}");
        }
    }
}
