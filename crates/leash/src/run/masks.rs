//! Files that a command knows only through content that the embedder gives for them, and writes that go nowhere.

use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, memfd_create};

use crate::core::mediator::{EarlyError, Location, Operation, Response};
use crate::fs;
use crate::records::Records;
use crate::text::printable;

#[derive(Debug, Default)]
pub(crate) struct Masks {
    files: Vec<Mask>,
    /// Folders in which every change is dropped.
    pub(super) sinks: Vec<PathBuf>,
}

struct Mask {
    /// Where its name is, and where that leads if it is a link.
    paths: [PathBuf; 2],
    content: Box<dyn Fn() -> Vec<u8> + Send + Sync>,
    drops_writes: bool,
}

impl std::fmt::Debug for Mask {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.paths.fmt(f)
    }
}

impl Masks {
    pub(super) fn add(
        &mut self,
        file: &Path,
        content: impl Fn() -> Vec<u8> + Send + Sync + 'static,
        drops_writes: bool,
    ) {
        let real = fs::resolve(file);
        let name = file.parent().zip(file.file_name()).map(|(folder, name)| fs::resolve(folder).join(name));
        let paths = [name.unwrap_or_else(|| real.clone()), real];
        self.files.push(Mask { paths, content: Box::new(content), drops_writes });
    }

    fn at(&self, file: &Location) -> Option<&Mask> {
        self.files.iter().find(|mask| !file.is_foreign && mask.paths.iter().any(|path| path == file.as_path()))
    }

    /// Saving by a rename comes to removing the draft, which is then judged like any removal.
    pub(super) fn rewrite(&self, operation: Operation) -> Operation {
        match operation {
            Operation::Rename(rename)
                if rename.flags.is_empty() && self.at(&rename.to).is_some_and(|mask| mask.drops_writes) =>
            {
                Operation::Remove { file: rename.from, is_folder: false }
            }
            operation => operation,
        }
    }

    /// Nothing unless a mask or a sink answers the call. The file itself is never touched.
    pub(super) fn answer(&self, operation: &Operation, records: &Records) -> Result<Option<Response>, EarlyError> {
        let is_dropped = match operation {
            Operation::Open(_, how) if how.has(libc::O_DIRECTORY) => false,
            Operation::Open(file, how) if !how.writes() => {
                let content = self.at(file).map(|mask| fs::sealed(&(mask.content)())).transpose()?;
                return Ok(content.map(|content| Response::file(content, *how)));
            }
            Operation::Open(file, how) if how.has(libc::O_EXCL) => self.sinks(file, records),
            Operation::Open(file, _) | Operation::Change(file, _) => {
                self.at(file).is_some_and(|mask| mask.drops_writes) || self.sinks(file, records)
            }
            Operation::Create(file, _) | Operation::Remove { file, .. } => self.sinks(file, records),
            Operation::Rename(rename) => self.sinks(&rename.from, records) && self.sinks(&rename.to, records),
            _ => false,
        };
        Ok(match operation {
            _ if !is_dropped => None,
            Operation::Open(_, how) => Some(Response::file(memfd_create("leash", MemfdFlags::CLOEXEC)?, *how)),
            _ => Some(Response::done()),
        })
    }

    /// Whether a change of this file is dropped, which then counts as a quiet refusal.
    fn sinks(&self, file: &Location, records: &Records) -> bool {
        let sink = self.sinks.iter().find(|folder| file.as_path().starts_with(folder));
        sink.inspect(|folder| records.add_quiet(printable(folder))).is_some()
    }
}
