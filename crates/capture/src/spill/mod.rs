//! Private files that hold the whole of an output that outgrew its cap.

mod page;
mod store;
mod writer;

pub use page::{Page, PageError, PageRequest, Position};
pub use store::{Retention, Spill, SpillStore, Stream};
pub use writer::Spilled;
pub(crate) use writer::Writer;
