//! Tells the model where it is, by whatever its client takes instructions from.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;

use super::{Confinement, Launch};
use crate::agents::profile::Briefing;

const SANDBOX: &str = "You are running in a sandbox, Leash. Commands can change the project and $TMPDIR, and reach only \
    the hosts that the owner has allowed. When something is refused, lines that start `leash: denied:` follow the \
    command's output, with the reason and, if it can be granted, a `leash-cli allow` line. Do not work around a \
    refusal. If you need the access, ask the owner to run that line in a terminal of their own; it holds from your next \
    command. If one of your file tools is refused a path, try that path in the shell to learn why.";
const UNDO: &str = " Each command and each edit is recorded, and the owner can take back any one of them with \
    `leash-cli undo`. So if you make a mistake, say so, and do not guess at what was there.";

/// Gives a file that holds the text.
pub(super) fn give(launch: &mut Launch, confinement: Confinement, can_undo: bool) -> Result<PathBuf> {
    let text = match confinement {
        Confinement::Whole if can_undo => [SANDBOX, UNDO].concat(),
        Confinement::None => String::new(),
        _ => SANDBOX.into(),
    };
    let file = launch.steps.folder.path().join("sandbox.md");
    std::fs::write(&file, &text)?;
    match launch.agent.profile.briefing {
        None => {}
        Some(_) if text.is_empty() => {}
        // The last use of an option wins, so the owner's own has to carry both.
        Some(Briefing::Flag(flag)) => match value_of(flag, &mut launch.owners_arguments) {
            Some(theirs) => theirs.push(format!("\n\n{text}")),
            None => launch.arguments.extend([flag.into(), text]),
        },
        Some(Briefing::Arguments(say)) => launch.arguments.extend(say(&text, &launch.host)),
        Some(Briefing::EndOf(spelling)) => {
            let Some(path) = launch.host.locate(spelling) else { return Ok(file) };
            // It opens only a file that it has seen to exist.
            _ = std::fs::File::create_new(&path);
            let theirs = std::fs::read_to_string(&path).unwrap_or_default();
            launch.stand_ins.push((path, format!("{theirs}\n\n{text}\n")));
        }
    }
    Ok(file)
}

fn value_of<'a>(flag: &str, arguments: &'a mut [OsString]) -> Option<&'a mut OsString> {
    let joined = format!("{flag}=");
    let is_joined = |word: &OsString| word.as_encoded_bytes().starts_with(joined.as_bytes());
    let at = arguments.iter().rposition(|word| word == flag || is_joined(word))?;
    arguments.get_mut(at + usize::from(arguments[at] == flag))
}
