//! Keeping each verification's verdict, and `leash-cli gate`.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use leash::{Host, IgnoreRules, printable};
use store::{Change, Gate, Store};
use tools::{OnVerdict, VerifyObserver};

use crate::options::SessionOptions;
use crate::output::{self, BAD, GOOD, PLAIN, paint};

const MOST_LISTED: usize = 50;

/// Keeps verdicts even when calls are not recorded: a failure that went unseen would leave an old pass standing.
#[derive(Debug)]
pub(crate) struct Verdicts(pub(crate) Host);

impl VerifyObserver for Verdicts {
    fn begin(&self, workspace: &Path, commands: &[String]) -> OnVerdict {
        let opened = super::open(&self.0).map(|store| as_git_ignores(store, &self.0));
        if let (Err(_), Ok(database)) = (&opened, super::database(&self.0)) {
            _ = Store::withdraw_verdict(&database, workspace);
        }
        let begun = opened.and_then(|mut store| Ok((store.begin_verify(workspace, commands)?, store)));
        Box::new(move |passed| match begun.and_then(|(begun, mut store)| Ok(store.finish_verify(begun, passed)?)) {
            Ok(changes) => changes.first().map(|first| changed_meanwhile(first, changes.len())).into_iter().collect(),
            Err(error) => {
                vec![format!("This verdict was not recorded, so `leash-cli gate` does not know it: {error}.")]
            }
        })
    }
}

fn as_git_ignores(store: Store, host: &Host) -> Store {
    let host = host.clone();
    store.with_ignore_rules(move |workspace| Arc::new(GitRules(host.clone(), IgnoreRules::above(&host, workspace))))
}

struct GitRules(Host, IgnoreRules);

impl store::IgnoreRules for GitRules {
    fn inside(&self, folder: &Path) -> Arc<dyn store::IgnoreRules> {
        Arc::new(Self(self.0.clone(), self.1.inside(&self.0, folder)))
    }

    fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        self.1.ignores(path, is_folder)
    }

    fn tracks(&self, path: &Path) -> std::io::Result<bool> {
        self.1.tracks(path)
    }
}

fn changed_meanwhile(first: &Change, count: usize) -> String {
    let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
    format!(
        "{}{others} changed while the checks ran, so `leash-cli gate` will not accept this pass. Verify again; if the \
         checks write such files, add them to .gitignore.",
        printable(&first.path)
    )
}

pub(crate) fn execute(options: &SessionOptions) -> Result<u8> {
    let gate = match decide(options) {
        Ok(gate) => gate,
        // Whatever keeps the gate from knowing keeps it shut.
        Err(error) => {
            crate::exit::report(&error);
            return Ok(1);
        }
    };
    output::print_either(options.common.json, &gate, &describe(&gate))?;
    Ok(u8::from(gate != Gate::Passed))
}

fn decide(options: &SessionOptions) -> Result<Gate> {
    let (host, workspace) = options.common.require_workspace()?;
    let settings = options.sources().load()?;
    output::eprint(&output::notes(&settings.notes));
    let mut commands = settings.config.verify.commands;
    commands.retain(|command| !command.trim().is_empty());
    Ok(super::open_existing(&host)?
        .map(|store| as_git_ignores(store, &host).gate(&workspace, &commands))
        .transpose()?
        .unwrap_or(Gate::NeverRun))
}

fn describe(gate: &Gate) -> String {
    let shut = |word: &str, why: &str| format!("{} {why} Run `leash-cli verify`.\n", paint(BAD, word));
    match gate {
        Gate::Passed => format!("{} nothing has changed since the latest verify.\n", paint(GOOD, "passed:")),
        Gate::NeverRun => shut("never run:", "this workspace has no verdict."),
        Gate::Failed => shut("failed:", "the latest verify did not pass."),
        Gate::Stale { commands_changed, changes } => {
            let what = match (commands_changed, changes.is_empty()) {
                (true, true) => "the commands",
                (true, false) => "the commands and these files",
                (false, _) => "these files",
            };
            let row = |change: &Change| [(PLAIN, change.kind.to_string()), (PLAIN, change.path.clone())];
            let rows: Vec<_> = changes.iter().take(MOST_LISTED).map(row).collect();
            let more = (changes.len() > MOST_LISTED).then(|| format!("  and {} more\n", changes.len() - MOST_LISTED));
            shut("stale:", &format!("{what} changed since the latest pass."))
                + &output::table(&rows)
                + &more.unwrap_or_default()
        }
        _ => shut(
            "unfinished:",
            "the latest verify still runs, was interrupted or could not be recorded, or the history cannot be written now.",
        ),
    }
}
