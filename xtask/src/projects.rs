//! `cargo xtask projects`: real projects' test suites, with no sandbox and then on both backends.
//!
//! Each project is fetched once from its registry, outside the checkout. Each run gets a fresh copy, an empty home and
//! a network of its own, so that a suite reaches nothing but itself.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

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

        let mut totals = BTreeMap::<_, usize>::new();
        for (name, project) in &projects {
            for (backend, (verdict, why)) in BACKENDS.into_iter().zip(self.try_out(name, project, &binary)?) {
                println!("{}", format!("{name:22} {backend:11} {:12} {why}", format!("{verdict:?}")).trim_end());
                *totals.entry((backend, verdict)).or_default() += 1;
            }
        }
        totals.iter().for_each(|((backend, verdict), count)| println!("{backend}: {count} {verdict:?}"));
        let is_well = totals.keys().all(|(_, verdict)| *verdict <= Verdict::KnownBroken);
        ensure!(is_well, "not every project ran as it should; see {}", self.folder.join("logs").display());
        Ok(())
    }

    fn try_out(&self, name: &str, project: &Project, binary: &Path) -> Result<[(Verdict, String); 2]> {
        let mut hasher = DefaultHasher::new();
        project.fetch.hash(&mut hasher);
        // Virtualenvs and build folders work only at the path where they were made.
        let place = self.folder.join(format!("{:08x}", hasher.finish() as u32));
        let log = |ending: &str| self.folder.join("logs").join(format!("{name}.{ending}"));
        let not_run = |why: &str| Ok(BACKENDS.map(|_| (Verdict::NotRun, why.to_owned())));
        if !fetch(&place, &project.fetch, &log("fetch"))? {
            return not_run("it cannot be fetched");
        }
        if !isolated(&place, &["bash", "-c", &project.test], &log("bare"))? {
            return not_run("it fails with no sandbox");
        }
        let confined = |backend| {
            let leash = [&*binary.to_string_lossy(), "run", "--json", "--backend", backend, "--max-output=1MiB"];
            isolated(&place, &[&leash[..], &["-c", &project.test]].concat(), &log(backend))?;
            anyhow::Ok(judge(project, &fs::read_to_string(log(backend))?))
        };
        Ok([confined(BACKENDS[0])?, confined(BACKENDS[1])?])
    }
}

fn judge(project: &Project, output: &str) -> (Verdict, String) {
    let Ok(Envelope { exit_code, denials }) = serde_json::from_str(output) else {
        return (Verdict::Broken, "no envelope".into());
    };
    let reason_for = |denial: &Denial| project.refused.iter().find(|(part, _)| denial.target.contains(*part));
    let unexplained = denials.iter().filter(|denial| reason_for(denial).is_none());
    let unexplained = unexplained.take(4).map(|denial| &*denial.target).collect::<Vec<_>>().join(", ");
    match denials.first().and_then(reason_for) {
        _ if exit_code != 0
            && let Some(why) = &project.breaks =>
        {
            (Verdict::KnownBroken, why.clone())
        }
        _ if exit_code != 0 => (Verdict::Broken, format!("exit code {exit_code} {unexplained}")),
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
fn fetch(place: &Path, script: &str, log: &Path) -> Result<bool> {
    let (fetched, work) = (place.join("fetched"), place.join("work"));
    if !fetched.exists() {
        empty_folder(&work)?;
        let script = format!("{RECIPES}\n{script}\ncommit");
        if succeeds(Command::new("bash").args(["-ec", &script]).current_dir(&work), log)? {
            fs::rename(work, &fetched)?;
        }
    }
    Ok(fetched.exists())
}

fn isolated(place: &Path, words: &[&str], log: &Path) -> Result<bool> {
    succeeds(Command::new("bash").args(["-ec", ISOLATE, "isolate"]).args(words).current_dir(place), log)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_holds_at_least_forty_projects() {
        assert!(toml::from_str::<BTreeMap<String, Project>>(LIST).unwrap().len() >= 40);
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
