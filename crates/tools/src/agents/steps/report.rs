//! What the model reads about a step, after its output. It is plain text.

use envelope_types::{Denial, ToolEnvelope};
use leash::printable;

use crate::tool::render::describe_attempt;

/// A search through a closed tree must not bury the command's own output.
const MAX_TOLD: usize = 10;

/// One denial, for the program that met it. With `for_model` its reader is not the owner.
pub fn explain(denial: &Denial, for_model: bool) -> String {
    let advice = match denial.remedy.as_ref().map(printable) {
        None => String::new(),
        Some(remedy) if for_model => {
            format!(" The owner can grant it, in a terminal of their own: leash-cli allow {remedy}")
        }
        Some(remedy) => format!(" To allow it: {}", crate::Allowance::line_for(&remedy)),
    };
    format!("leash: denied: {}\n       {}{advice}\n", printable(describe_attempt(denial)), printable(&denial.reason))
}

pub(super) fn denials(denials: &[Denial], dropped: u64) -> String {
    let (told, rest) = denials.split_at(denials.len().min(MAX_TOLD));
    let more = Some(rest.len() as u64 + dropped).filter(|&more| more > 0);
    told.iter().map(|it| explain(it, true)).chain(more.map(|more| format!("leash: denied: {more} more\n"))).collect()
}

/// `earlier` is what the background processes of earlier steps have been denied since the last report.
pub(super) fn ending(envelope: &ToolEnvelope, earlier: &[Denial]) -> String {
    let mut text = denials(&envelope.denials, envelope.denials_dropped);
    if envelope.timed_out == Some(true) {
        text += "leash: timeout: the command and all that it started were ended\n";
    }
    text.extend(envelope.limit.map(|limit| format!("leash: limit: the command reached its limit on {limit}\n")));
    if !earlier.is_empty() {
        text = text + "leash: meanwhile, in the background:\n" + &denials(earlier, 0);
    }
    // The command's last line may be unfinished.
    if text.is_empty() { text } else { format!("\n{text}") }
}
