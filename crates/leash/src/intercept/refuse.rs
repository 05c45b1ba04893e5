//! Turning the refusal of a file into a record.

use envelope_types::{Access, Denial, DenialKind};

use super::caller::Caller;
use super::resolve::Place;
use super::{Halt, Interceptor};
use crate::grant::{Effect, Need, Quiet, Refusal, Verdict, refusal};
use crate::text::{printable, shell_word};
use crate::{Reporting, paths};

pub(super) fn denial(kind: DenialKind, path: &[u8], Refusal { reason, remedy }: Refusal) -> Denial {
    let mut denial = Denial::new(kind, printable(paths::from_bytes(path)), reason);
    denial.remedy = remedy;
    denial
}

impl Interceptor {
    /// Records that the grant refuses something that would otherwise have gone ahead, and gives the error for it.
    pub(super) fn refuse(&self, caller: &Caller, place: &Place, need: Need, verdict: Verdict) -> Halt {
        let (context, path) = (&self.context, paths::from_bytes(&place.path));
        let access = if matches!(need, Need::Read | Need::List) { Access::Read } else { Access::Write };
        let program = caller.program();
        let is_expected = Quiet::expects(&context.snapshot.terms.host, path, access, &program);
        if is_expected || context.snapshot.terms.quiet.has_path(path) {
            context.records.add_quiet(printable(path));
        } else if self.reports(access, verdict) {
            let mut refusal =
                refusal(&context.snapshot, paths::from_bytes(&context.view.on_host(&place.path)), need, verdict);
            let in_worktree = |root: &std::path::Path| {
                path.strip_prefix(root).ok().filter(|rest| !rest.iter().any(|name| name == ".git"))
            };
            let is_checkout =
                program == "git" && matches!(verdict, Verdict::Guarded(rule) if rule.effect == Effect::Protect);
            if let Some(file) =
                context.snapshot.terms.workspace.as_deref().and_then(in_worktree).filter(|_| is_checkout)
            {
                let mend = format!("git restore -- {}", shell_word(file));
                refusal.reason += &format!(
                    " Git carries on and leaves it stale; `{mend}` in the workspace, on the host, brings it up to date."
                );
            }
            self.record(caller, denial(DenialKind::Open, &place.path, refusal).with_access(access));
        }
        // Every program copes with an optional file that is missing. Fewer cope with one that they may not read.
        Halt::Fail(if is_expected && access == Access::Read { libc::ENOENT } else { libc::EACCES })
    }

    pub(super) fn reports(&self, access: Access, verdict: Verdict) -> bool {
        match self.context.reporting {
            _ if matches!(verdict, Verdict::Guarded(_)) => true,
            Reporting::All => true,
            Reporting::Writes => access == Access::Write,
            Reporting::Off => false,
        }
    }

    /// Refuses unless the grant allows it. `ordinary` gives the error that the call would have had without the leash,
    /// in which case there is no denial. It runs only when the grant says no.
    pub(super) fn require(
        &self,
        caller: &Caller,
        place: &Place,
        need: Need,
        ordinary: impl FnOnce() -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let verdict = self.decide(place, need);
        if verdict.is_allowed() {
            return Ok(());
        }
        ordinary()?;
        Err(self.refuse(caller, place, need, verdict))
    }
}
