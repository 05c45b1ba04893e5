//! Running programs.

use envelope_types::DenialKind;

use super::{Judge, Permit, Veto, denial};
use crate::fs;
use crate::grant::{Need, Refusal};
use crate::linux::intercept::operation::{Execution, Program};

pub(super) fn execute(judge: Judge, execution: &Execution) -> Result<Permit, Veto> {
    let Execution { program, is_our_shell, interpreters, loaded, arguments } = execution;
    let lists = &judge.snapshot.terms.exec;
    let veto =
        |path: &[u8], reason: &str| denial(DenialKind::Exec, path, Refusal { reason: reason.into(), remedy: None });
    if program.file.path.is_empty() {
        let denial = veto(b"memfd", "A program with no name is on no [exec] list.");
        return if lists.is_restricted() { Err(denial.into()) } else { Ok(Permit::Continue) };
    }
    judge.require(&program.file.path, Need::Read)?;
    let mut asks = None;
    if lists.is_restricted() && !is_our_shell {
        // What the loader runs gets the arguments from its own name on.
        let start = |loaded: &Program| arguments.iter().position(|word| *word == loaded.called).unwrap_or(0);
        let runs = std::iter::once((program, 0)).chain(loaded.iter().map(|loaded| (loaded, start(loaded))));
        for (Program { called, file }, start) in runs {
            let real = judge.view.on_host(&file.path);
            let (called, real, arguments) = (fs::from_bytes(called), fs::from_bytes(&real), &arguments[start..]);
            if let Some(refusal) = judge.snapshot.exec_refusal(called, real, arguments) {
                return Err(denial(DenialKind::Exec, &file.path, refusal).into());
            }
            asks = asks.or_else(|| lists.asks(called, real, arguments));
        }
    }
    for (Program { called, file }, is_script) in interpreters {
        judge.require(&file.path, Need::Read)?;
        if !(*is_script && lists.is_restricted()) {
            continue;
        }
        let words = [called, &program.called].into_iter().chain(arguments.iter().skip(1));
        let (called, real, words) = (fs::from_bytes(called), file.as_path(), Vec::from_iter(words.cloned()));
        // An allowed script brings its interpreter along, unless that is denied.
        if lists.denies(called, real) || (!is_our_shell && lists.denies_run(called, real, &words).is_some()) {
            return Err(veto(&file.path, "It is a script's interpreter, and on the [exec] deny list.").into());
        } else if !is_our_shell {
            asks = asks.or_else(|| lists.asks(called, real, &words));
        }
    }
    Ok(asks.map_or(Permit::Continue, Permit::Ask))
}
