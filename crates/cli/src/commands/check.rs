//! `leash-cli check`.

use std::path::PathBuf;

use anyhow::Result;
use leash::Request;
use serde_json::json;

use crate::options::SessionOptions;
use crate::output::{self, BAD, CAUTION, GOOD, PLAIN, STRONG, paint};

#[derive(clap::Args)]
pub(crate) struct Check {
    /// What a command would try
    access: Access,
    /// A path, a program, a host with its port, or unix:PATH
    target: PathBuf,
    #[command(flatten)]
    options: SessionOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Access {
    Read,
    Write,
    Exec,
    Net,
}

impl Check {
    pub(crate) fn execute(self) -> Result<u8> {
        anyhow::ensure!(
            !self.options.unbridled,
            "with --unbridled everything is allowed; leave it out to ask the grant"
        );
        let (access, request) = match self.access {
            Access::Read => ("read", Request::Read(self.target)),
            Access::Write => ("write", Request::Write(self.target)),
            Access::Exec => ("exec", Request::Exec(self.target)),
            Access::Net => ("net", Request::Net(self.target.to_string_lossy().into_owned())),
        };
        let session = self.options.session();
        let settings = session.settings()?;
        // The grant can be asked on a machine that cannot run it.
        let decision = match session.runner() {
            Ok(runner) => runner.sandbox().check(&request),
            Err(_) => settings.grant()?.check(&request),
        };
        let decision = decision.map_err(tools::Error::from)?;

        if self.options.common.json {
            let mut answer = json!({
                "allowed": decision.allowed,
                "access": access,
                "target": decision.target,
                "reason": decision.reason,
            });
            if decision.asks {
                answer["asks"] = true.into();
            }
            if let Some(remedy) = &decision.remedy {
                answer["remedy"] = json!(remedy);
            }
            if !settings.notes.is_empty() {
                answer["notes"] = json!(settings.notes);
            }
            output::print_json(&answer)?;
        } else {
            let verdict = match (decision.allowed, decision.asks) {
                (true, _) => paint(GOOD, "allowed:"),
                (_, true) => paint(CAUTION, "asks:"),
                _ => paint(BAD, "denied:"),
            };
            let remedy = decision
                .remedy
                .iter()
                .map(|flag| format!("  To allow it: {}\n", paint(STRONG, tools::Allowance::line_for(flag))));
            let (target, reason) = (paint(PLAIN, &decision.target), paint(PLAIN, &decision.reason));
            output::print(&format!("{verdict} {access} {target}\n  {reason}\n{}", remedy.collect::<String>()))?;
            output::eprint(&output::notes(&settings.notes));
        }
        Ok(u8::from(!decision.allowed))
    }
}
