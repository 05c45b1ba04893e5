//! Joins the guards, the explanations, the journal and the workarounds to the core's mediator.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use envelope_types::Denial;
use rustix::io::Errno;

use super::exec_question;
use super::masks::Masks;
use super::network::{Connections, bridges, dns};
use super::options::StandIn;
use super::shims::{Aliases, Shimmed};
use crate::changes::Journal;
use crate::changes::steps::step_of;
use crate::compat::git_checkout::{self, Checkout};
use crate::compat::git_hidden_files::{self, IndexSave};
use crate::compat::loaders::{self, Copying};
use crate::compat::shell_signals::Interruptions;
use crate::compat::{environment, hook_installers};
use crate::core::mediator::{
    Allowed, Caller, Deny, EarlyError, Hooks, Location, OpenHow, Operation, Permit, Request, Response,
};
use crate::core::rules::Need;
use crate::explain::denials::Reporter;
use crate::explain::{Reporting, native_errno, operands};
use crate::grant::tmp;
use crate::guard::context::{CallContext, changed_by};
use crate::guard::drafts::Drafts;
use crate::guard::hard_links::{self, HardLinks};
use crate::guard::programs::{Exempt, Start};
use crate::guard::secret_calls::{self, Findings};
use crate::guard::secrets::Secret;
use crate::guard::{Snapshot, git_calls, links, programs};
use crate::host::row::is_one_of;
use crate::host::toolchains::NODE;
use crate::records::Records;
use crate::{fs, lock};

pub(super) struct Interceptor {
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) reporting: Reporting,
    pub(super) records: Arc<Records>,
    pub(super) journal: Option<Arc<Journal>>,
    pub(super) drafts: Arc<Drafts>,
    pub(super) connections: Arc<Connections>,
    pub(super) stand_ins: Vec<StandIn>,
    pub(super) masks: Masks,
    pub(super) shimmed: Option<Shimmed>,
    pub(super) aliases: Aliases,
    /// For the next program to run.
    pub(super) exempt: Mutex<Exempt>,
    pub(super) memory: Memory,
}

/// What guards and workarounds keep from one call to the next.
#[derive(Default)]
pub(super) struct Memory {
    hard_links: HardLinks,
    checkout: Checkout,
    copying: Copying,
    interruptions: Interruptions,
}

impl Hooks for Interceptor {
    fn handle(&self, request: &Request, operation: Operation) -> Result<Response, EarlyError> {
        let mut operation = self.masks.rewrite(operation);
        if let Some(answer) = self.masks.answer(&operation, &self.records)? {
            return Ok(answer);
        }
        let plain = self.context(request, &[]);
        let (secrets, findings) = Findings::of(&plain, &mut operation)?;
        let context = &self.context(request, &secrets);
        let announce = |path: Vec<u8>| self.journal.iter().for_each(|journal| journal.expect_temporary(&path));
        hard_links::separate(context, &self.memory.hard_links, &mut operation, announce)?;
        let check = git_calls::needs_check(context, &mut operation)?;
        let judged = match git_calls::text_to_save(context, &operation) {
            Some(text) => request.judge_save(operation, text),
            None => request.judge(operation),
        };
        let operation = judged.as_ref().map_or_else(|refused| &refused.0, |allowed| &**allowed);
        if let Some(answer) = bridges::divert(context, &self.connections, operation, judged.is_ok())? {
            return Ok(answer);
        }
        let allowed = match judged {
            Ok(allowed) => allowed,
            Err(refused) => return self.refuse(context, &refused.0, refused.1),
        };

        let further = match secret_calls::refusal(context, &allowed).or(links::refusal(context, &allowed)?) {
            None if check.is_none() => git_calls::refusal(context, &allowed)?,
            deny => deny,
        };
        if let Some(deny) = further {
            return self.refuse(context, &allowed, deny);
        } else if let Some(answer) = self.before(context, &allowed)? {
            return Ok(answer);
        }
        let mut answer = self.perform(context, allowed)?;
        check.zip(answer.opened()).map(|(truncates, file)| self.drafts.add_checked(file, truncates)).transpose()?;
        findings.settle(&mut answer).map(|()| answer)
    }

    fn failed(&self, request: &Request, error: EarlyError) -> Errno {
        self.reporter(&self.context(request, &[])).report_early(error)
    }

    fn refuse_later(&self, request: &Request, denial: Denial) -> Box<dyn FnOnce() + Send> {
        let (records, refused) = (self.records.clone(), self.context(request, &[]).addressee());
        let denial = denial.with_program(request.caller.program());
        Box::new(move || records.add_for(refused.as_deref(), denial))
    }
}

impl Interceptor {
    /// Comes before a call's names are looked up. `withdrawn` calls were interrupted since the last one.
    pub(super) fn received(&self, caller: &Caller, withdrawn: u64) {
        self.memory.interruptions.note(withdrawn, caller, &self.records);
        self.drafts.settle();
    }

    fn context<'a>(&'a self, request: &'a Request<'a>, secrets: &'a [Secret]) -> CallContext<'a> {
        let (Self { snapshot, records, drafts, .. }, &Request { caller, tree, features, .. }) = (self, request);
        CallContext { request, caller, tree, features, snapshot, records, drafts, secrets }
    }

    fn reporter<'a>(&self, context: &'a CallContext<'a>) -> Reporter<'a> {
        Reporter { context, reporting: self.reporting }
    }

    /// Looks at an allowed call. It gives the answer where the call is not to be performed now.
    fn before(&self, context: &CallContext, allowed: &Allowed<Operation>) -> Result<Option<Response>, EarlyError> {
        self.reporter(context).note_host_tmp(allowed);
        match &**allowed {
            Operation::Open(..) if *allowed.permit() == Permit::Blank => {
                self.records.add_quiet("/proc/*/cmdline".into())
            }
            Operation::Open(file, how) if !how.writes() && !how.is_for_path => {
                return Ok(self.stand_in(context, file, *how)?.map(|file| Response::file(file, *how)));
            }
            Operation::Open(_, how) if how.has(libc::O_CREAT) || how.has(libc::O_TRUNC) => {
                native_errno::has_descriptor_left(context)?
            }
            Operation::Execute(execution) => {
                if let Some(deny) = self.shimmed.as_ref().and_then(|it| it.refusal(context.caller, execution)) {
                    return self.refuse(context, allowed, deny).map(Some);
                }
                let exempt = *lock(&self.exempt);
                let start = programs::review(context, execution, exempt)?;
                if let Start::Refused(deny) = start {
                    return self.refuse(context, allowed, deny).map(Some);
                }
                if exempt != Exempt::Throughout {
                    *lock(&self.exempt) = Exempt::No;
                }
                self.journal.iter().for_each(|journal| journal.note_exec(context.caller.call.thread));
                operands::note_covered(self.reporter(context), execution);
                if let Start::Asks(run) = start {
                    // A search along PATH tries many names that do not exist.
                    native_errno::runs(context, &execution.file)?;
                    return exec_question::ask(context, &self.connections.questions, allowed, execution, run).map(Some);
                }
            }
            // The handler is better installed as it is than not at all.
            Operation::Notice if i64::from(context.caller.call.number) == libc::SYS_rt_sigaction => {
                _ = self.memory.interruptions.before_handler(context.caller);
            }
            Operation::Notice => {
                _ = git_checkout::before_status(context, &self.memory.checkout);
                return Ok(loaders::status(context, &self.memory.copying));
            }
            _ => {}
        }
        Ok(None)
    }

    /// What the caller reads in the place of a file that it may read.
    fn stand_in(&self, context: &CallContext, file: &Location, how: OpenHow) -> io::Result<Option<OwnedFd>> {
        let is_for_caller = |it: &&StandIn| {
            it.path == file.as_path() && it.programs.iter().any(|name| name == context.caller.program())
        };
        let hosts = || (file.as_path() == self.connections.hosts_path).then(|| self.connections.hosts_file())?;
        let pnpm = || {
            environment::record_for_pnpm(&self.snapshot, file.as_path())
                .filter(|_| is_one_of(context.caller.program(), NODE))
        };
        match self
            .stand_ins
            .iter()
            .find(is_for_caller)
            .map(|it| it.content.clone())
            .or_else(hosts)
            .or_else(|| pnpm().map(Into::into))
        {
            Some(content) => fs::sealed(&content).map(Some),
            None => {
                Ok(git_hidden_files::stand_in(context, file, how)?.or_else(|| git_checkout::excludes(context, file)))
            }
        }
    }

    /// Has the core perform a call, with the journal written ahead.
    fn perform(&self, context: &CallContext, allowed: Allowed<Operation>) -> Result<Response, EarlyError> {
        let is_performed = *allowed.permit() == Permit::Perform;
        let changed =
            changed_by(&allowed).map(|file| file.filter(|_| is_performed).map(|file| context.on_host(&file.path)));
        let private = &self.snapshot.spec.private;
        let is_litter = |file: &&Location| {
            private.home.is_some() && file.status.is_err() && tmp::is_in_shared_memory(context.tree.view, &file.path)
        };
        let litter = changed_by(&allowed).into_iter().flatten().find(is_litter).map(|file| file.path.clone());
        let index = IndexSave::begin(context, &allowed)?;
        let step = step_of(context.tree.view, &allowed).filter(|_| *allowed.permit() != Permit::Continue);
        let answer = match self.journal.as_ref().zip(step) {
            Some((journal, step)) => journal.record(step, Some(context.caller), || context.request.perform(allowed)),
            None => context.request.perform(allowed),
        }?;
        changed.iter().flatten().for_each(|path| self.records.note_change(path));
        litter.iter().for_each(|path| tmp::note_made(&private.provided, path));
        index.map_or(Ok(()), |index| index.end(context))?;
        Ok(answer)
    }

    /// A call that would have failed anyway gets that error, and leaves no record.
    fn refuse(&self, context: &CallContext, operation: &Operation, deny: Deny) -> Result<Response, EarlyError> {
        if let Some(answer) =
            git_checkout::hold(context, &self.memory.checkout, self.journal.as_deref(), operation, &deny)
        {
            return Ok(answer);
        }
        // The kernel looks at a forbidden call's arguments before it asks for a privilege.
        if !matches!(deny, Deny::Fails(_)) || matches!(operation, Operation::Forbidden(_)) {
            native_errno::outcome(context, operation, &deny)?;
        }
        let answer = match (operation, &deny) {
            _ if git_checkout::is_clone(context, operation, &deny) => return Err(Errno::XDEV.into()),
            (Operation::Open(file, how), Deny::File(_, Need::Read)) => {
                loaders::read(self.reporter(context), &self.memory.copying, file, *how)?
            }
            (_, Deny::File(_, need)) => hook_installers::answer(context, operation, *need)?,
            (Operation::Signal(..), _) => self.aliases.answer(context.caller, operation),
            (_, Deny::Peer(0)) => dns::refuse(context, &self.connections, operation)?,
            _ => None,
        };
        answer.ok_or_else(|| self.reporter(context).report(operation, deny).into())
    }
}
