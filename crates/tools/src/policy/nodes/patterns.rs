//! Bounds the memory of all the regular expressions in one policy. A few bytes of pattern can compile to megabytes.

use regex::bytes::{Regex, RegexBuilder};

const TOTAL: usize = 128 << 20;
const SMALLEST: usize = 4 << 10;

#[derive(Default)]
pub(crate) struct RegexBudget {
    spent: usize,
}

impl RegexBudget {
    pub(super) const SPENT: &str = "the policy's regular expressions are over the limit of 128 MiB in all, compiled";

    /// Compiles within `most` bytes, or gives `None` if the total is used up. The regex crate does not tell a size, so
    /// each limit that is tried counts towards the total.
    pub(super) fn compile(&mut self, pattern: &str, most: usize) -> Option<Result<Regex, regex::Error>> {
        let mut limit = SMALLEST;
        loop {
            self.spent += limit;
            if self.spent > TOTAL {
                return None;
            }
            match RegexBuilder::new(pattern).size_limit(limit).build() {
                Err(regex::Error::CompiledTooBig(_)) if limit < most => limit = most.min(limit * 4),
                made => return Some(made),
            }
        }
    }

    /// Counts a JSON Schema's pattern, which the validator compiles itself. False if the total is used up.
    pub(super) fn admit_ecma(&mut self, pattern: &str) -> bool {
        // These classes are ASCII there, and so far smaller. The last two escapes are unknown here.
        let respelled =
            [(r"\w", "[a-z]"), (r"\W", "[^a-z]"), (r"\d", "[0-9]"), (r"\D", "[^0-9]"), (r"\c", "c"), (r"\0", "0")];
        let pattern = respelled.iter().fold(pattern.to_owned(), |pattern, (from, to)| pattern.replace(from, to));
        self.compile(&pattern, 10 << 20).is_some()
    }
}
