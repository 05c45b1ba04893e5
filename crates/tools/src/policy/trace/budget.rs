//! Bounds the size of a trial's result.

use serde::Serialize;

/// For each of: the steps' values, their lists of changes, the initial snapshot, and the response.
const BYTES: usize = 64 << 10;

pub(crate) const NOTE: &str = "The trace is over its size limit. Changes that did not fit show lengths only, or are \
    counted in changes_omitted; a snapshot leaves out the headers, parameters and variables that did not fit.";

#[derive(Default)]
pub(crate) struct Budget {
    spent: usize,
    pub(crate) has_refused: bool,
}

impl Budget {
    /// Counts the value's JSON against the budget, if it still fits.
    pub(crate) fn admits(&mut self, value: &impl Serialize) -> bool {
        let spent = serde_json::to_vec(value).map_or(usize::MAX, |json| self.spent + json.len());
        if spent <= BYTES {
            self.spent = spent;
        }
        self.has_refused |= spent > BYTES;
        spent <= BYTES
    }
}
