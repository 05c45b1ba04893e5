//! A program that waits for its owner's answer. It stalls no other caller.

use std::sync::Arc;

use envelope_types::{Denial, DenialKind, abridge};
use rustix::io::Errno;

use super::questions::{Questions, Subject};
use crate::core::mediator::{Allowed, EarlyError, Execution, Operation, Response};
use crate::fs;
use crate::grant::RuleMatch;
use crate::guard::context::CallContext;
use crate::text::{printable, shell_word};

/// The most of a command line that a question shows.
const MAX_SHOWN: usize = 2000;

pub(super) fn ask(
    context: &CallContext,
    questions: &Arc<Questions>,
    allowed: &Allowed<Operation>,
    execution: &Execution,
    run: RuleMatch,
) -> Result<Response, EarlyError> {
    let caller = context.caller;
    let (reason, words) = (run.asks(), run.words);
    let denial =
        Denial::new(DenialKind::Exec, printable(execution.file.as_path()), reason).with_program(caller.program());
    let line: Vec<_> = words.iter().map(|word| shell_word(fs::from_bytes(word))).collect();
    let folder = shell_word(fs::from_bytes(&caller.name_of(libc::AT_FDCWD)?));
    let line = line.join(" ");
    let warning = if line.len() > MAX_SHOWN { ", which is too long to show whole" } else { "" };
    let text = format!("Let a command in {folder} run this{warning}? {}", abridge(&line, MAX_SHOWN));
    let subject = Subject::Program(words, caller.process());
    let refused = context.addressee();
    caller.confirm()?;

    let ((call, deferred), records) = (context.request.defer(Some(allowed)), context.records.clone());
    let watched = call.clone();
    let answer = questions.ask(subject, denial, text, Box::new(move || watched.is_waiting()));
    questions.spawn(async move {
        let answer = answer.await.map_err(|denial| records.add_for(refused.as_deref(), *denial));
        call.answer(answer.map_err(|()| Errno::ACCESS));
    });
    Ok(deferred)
}
