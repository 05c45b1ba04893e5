//! A program that waits for its owner's answer. It stalls no other caller.

use envelope_types::{Denial, DenialKind, abridge};
use rustix::io::Errno;

use super::{Actor, Answer};
use crate::fs;
use crate::grant::RuleMatch;
use crate::linux::asking::Subject;
use crate::linux::intercept::operation::Execution;
use crate::linux::sys::Reply;
use crate::text::{printable, shell_word};

/// The most of a command line that a question shows.
const MAX_SHOWN: usize = 2000;

pub(super) fn execute(actor: &Actor, execution: &Execution, run: RuleMatch) -> Answer {
    let caller = actor.caller;
    let (reason, words) = (run.asks(), run.words);
    let denial = Denial::new(DenialKind::Exec, printable(execution.program.file.as_path()), reason)
        .with_program(caller.program());
    let line: Vec<_> = words.iter().map(|word| shell_word(fs::from_bytes(word))).collect();
    let folder = shell_word(fs::from_bytes(&caller.name_of(libc::AT_FDCWD)?));
    let line = line.join(" ");
    let warning = if line.len() > MAX_SHOWN { ", which is too long to show whole" } else { "" };
    let text = format!("Let a command in {folder} run this{warning}? {}", abridge(&line, MAX_SHOWN));
    let subject = Subject::Program(words, caller.process());
    let refused = actor.addressee();
    caller.confirm()?;

    let (listener, id, records) = (actor.listener.clone(), caller.call.id, actor.records.clone());
    let watched = listener.clone();
    let answer = actor.connections.asking.ask(subject, denial, text, Box::new(move || watched.is_waiting(id)));
    actor.connections.asking.spawn(async move {
        let reply = match answer.await {
            Ok(()) => Reply::Continue,
            Err(denial) => {
                records.add_for(refused.as_deref(), *denial);
                Reply::Fail(Errno::ACCESS)
            }
        };
        listener.reply(id, reply);
    });
    Ok(None)
}
