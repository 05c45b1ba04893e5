//! `leash-cli allow`.

use anyhow::{Result, bail, ensure};
use serde_json::json;
use tools::agents::Agent;
use tools::{Allowance, KeptFlags, Settings};

use crate::options::{CommonOptions, GrantFlags};
use crate::output::{self, PLAIN};

#[derive(clap::Args)]
pub(crate) struct Allow {
    /// Show the flags that are kept
    #[arg(long, conflicts_with = "remove")]
    list: bool,
    /// Stop keeping the given flags
    #[arg(long)]
    remove: bool,
    /// For every repository
    #[arg(long)]
    global: bool,
    /// Only to say which flag was meant.
    #[arg(hide = true)]
    bare: Vec<String>,
    #[command(flatten)]
    common: CommonOptions,
    #[command(flatten)]
    flags: GrantFlags,
}

impl Allow {
    pub(crate) fn execute(self) -> Result<u8> {
        if let Some(word) = self.bare.first() {
            let is_path = word.starts_with(['/', '~', '.']) || std::path::Path::new(word).exists();
            let flag = match word.parse() {
                Ok(port) => Allowance::Publish(port),
                _ if is_path => Allowance::Read(word.into()),
                _ if word.contains('=') || !word.contains(['.', ':']) && *word == word.to_uppercase() => {
                    Allowance::Env(word.clone())
                }
                _ => Allowance::Host(word.clone()),
            };
            bail!("say what kind of thing that is: did you mean `leash-cli allow {flag}`?");
        }
        let host = self.common.sources().host;
        let workspace =
            (!self.global).then(|| self.common.require_workspace()).transpose()?.map(|(_, workspace)| workspace);
        let kept =
            workspace.as_ref().map_or_else(|| KeptFlags::global(&host), |workspace| KeptFlags::of(&host, workspace));
        let given = self.flags.allowances();
        if self.list {
            ensure!(given.is_empty(), "--list takes no other flag; leave it out to keep them");
        } else if given.is_empty() {
            bail!(
                "name what to allow, as a denial's remedy does: `leash-cli allow --read PATH`; \
                 --list shows what is kept"
            );
        } else if self.remove {
            let before = kept.list()?;
            let given: Vec<_> = given
                .into_iter()
                .map(|flag| if before.contains(&flag) { flag } else { flag.resolved(&host) })
                .collect();
            if let Some(unknown) = given.iter().find(|flag| !before.contains(flag)) {
                bail!("`{unknown}` is not kept, so nothing was removed; `leash-cli allow --list` shows what is");
            }
            kept.remove(&given)?;
        } else {
            Settings::try_flags(&host, workspace.as_deref(), &given)?;
            let given: Vec<_> = given.into_iter().map(|flag| flag.resolved(&host)).collect();
            kept.add(&given)?;
            workspace.iter().for_each(|it| output::eprint(&output::notes(&Agent::notes_on_kept(&host, it, &given))));
        }
        let (own, global) = (if self.global { vec![] } else { kept.list()? }, KeptFlags::global(&host).list()?);
        let [own, global] = [own, global].map(|flags| Vec::from_iter(flags.iter().map(Allowance::to_string)));
        let table = |flags: &[String], whom: &str, is_meant: bool| match flags {
            [] => {
                if is_meant {
                    format!("No flag is kept for {whom} repository.\n")
                } else {
                    String::new()
                }
            }
            _ => format!(
                "Kept for {whom} repository:\n{}",
                output::table(&Vec::from_iter(flags.iter().map(|it| [(PLAIN, it.clone())])))
            ),
        };
        let (text, mut answer) =
            (table(&own, "this", !self.global) + &table(&global, "every", self.global), json!({ "kept": own }));
        if !global.is_empty() {
            answer["global"] = json!(global);
        }
        output::print_either(self.common.json, &answer, &text).map(|()| 0)
    }
}
