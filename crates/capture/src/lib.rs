//! Turns whatever a program writes into clean text of a bounded size.
//!
//! Bytes flow through three stages, each of which streams:
//!
//! 1. **Cleaning** drops terminal codes, reduces a progress bar to its last state and describes binary data.
//! 2. **The cap** keeps the head and the tail, or the tail alone, and never cuts a character in two.
//! 3. **A spill file**, if one is attached, receives the whole cleaned text once it outgrows the cap.
//!
//! ```
//! use capture::{Capture, Keep};
//!
//! let mut capture = Capture::new(64, Keep::HeadAndTail);
//! capture.push(b"\x1b[32m10%\r100%\x1b[0m\n");
//! capture.push("more\n".repeat(1000).as_bytes());
//! let captured = capture.finish();
//!
//! assert!(captured.text.starts_with("100%\n") && captured.text.len() <= 64);
//! assert!(captured.truncated);
//! ```

#![forbid(unsafe_code)]

mod binary;
mod cap;
mod capture;
mod clean;
mod colour;
mod escape;
mod line;
mod read;
mod spill;

pub use cap::Keep;
pub use capture::{Capture, Captured};
pub use spill::{Retention, Spill, SpillStore, Spilled, Stream};
// For `leash-tools` alone.
#[doc(hidden)]
pub use {
    read::drain,
    spill::{Page, PageError, PageRequest, Position},
};
