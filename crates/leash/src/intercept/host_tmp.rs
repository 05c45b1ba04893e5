//! The private `/tmp` lacks the host's files. Where a program would have found one, that is a refusal.

use std::path::Path;

use envelope_types::{Access as Direction, DenialKind};
use rustix::fs::Access;
use rustix::io::Errno;

use super::Interceptor;
use super::caller::Caller;
use super::refuse::denial;
use super::resolve::Place;
use crate::grant::{Need, refusal};
use crate::paths;

impl Interceptor {
    /// For a call that needs the file to exist.
    pub(super) fn note_host_tmp(&self, caller: &Caller, place: &Place, what: DenialKind, need: Need) {
        let access = if need == Need::Read { Access::READ_OK } else { Access::WRITE_OK };
        if self.is_on_host_alone(place, Path::is_file, access) {
            self.record_host_tmp(caller, place, what, need);
        }
    }

    /// For a call that makes the file, and needs its folder to exist.
    pub(super) fn note_host_tmp_folder(&self, caller: &Caller, place: &Place) {
        if self.context.view.covering(&place.path) == Some("/tmp")
            && self.is_on_host_alone(&place.parent(), Path::is_dir, Access::WRITE_OK)
        {
            let need = if paths::from_bytes(&place.path).exists() { Need::Write } else { Need::Entry };
            self.record_host_tmp(caller, place, DenialKind::Open, need);
        }
    }

    fn is_on_host_alone(&self, place: &Place, is_there: fn(&Path) -> bool, access: Access) -> bool {
        let path = paths::from_bytes(&place.path);
        self.context.view.covering(&place.path) == Some("/tmp")
            && is_there(path)
            && self.stat(place).err() == Some(Errno::NOENT)
            && rustix::fs::access(path, access).is_ok()
    }

    fn record_host_tmp(&self, caller: &Caller, place: &Place, what: DenialKind, need: Need) {
        let snapshot = &self.context.snapshot;
        let verdict = snapshot.rules.decide(&place.path, need);
        let direction = if need == Need::Read { Direction::Read } else { Direction::Write };
        if !verdict.is_allowed() && self.reports(direction, verdict) {
            let mut denial =
                denial(what, &place.path, refusal(snapshot, paths::from_bytes(&place.path), need, verdict));
            denial.reason += " The sandbox has a /tmp of its own, without the host's files.";
            denial.access = (what == DenialKind::Open).then_some(direction);
            self.record(caller, denial);
        }
    }
}
