//! Lists that were read from large indexes and folders, kept so that a start does not grow with the workspace.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::fs;
use crate::host::Host;

/// Below this size, reading again is cheaper than keeping the memo current.
const WORTH_KEEPING: u64 = 32 << 10;
/// A change within one tick of the file system's clock leaves the stamp as it was.
const SETTLED: Duration = Duration::from_millis(100);

pub(crate) type Names = Vec<Vec<u8>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct List {
    /// The files that it was read from, with their stamps.
    sources: Vec<(PathBuf, String)>,
    names: Names,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Memo {
    file: Option<PathBuf>,
    old: BTreeMap<String, List>,
    new: BTreeMap<String, List>,
}

impl Memo {
    pub(crate) fn load(host: &Host, workspace: &Path) -> io::Result<Self> {
        let name = fs::short_hash(&[fs::bytes(workspace), b"lists"]);
        let file = host.records_dir().map(|state| state.join("workspaces").join(name));
        let json = file.as_ref().map_or(Ok(None), |file| fs::found(std::fs::read(file)))?;
        let old = json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        Ok(Self { file, old, new: BTreeMap::new() })
    }

    /// What `read` gives, or gave while the files that it read were as they are now.
    pub(crate) fn list(
        &mut self,
        key: &[&[u8]],
        read: impl FnOnce() -> io::Result<Option<(Names, Vec<PathBuf>)>>,
    ) -> io::Result<Option<Names>> {
        let key = fs::short_hash(key);
        let is_current = |list: &&List| {
            list.sources.iter().all(|(path, then)| path.symlink_metadata().is_ok_and(|now| fs::stamp(&now) == *then))
        };
        if let Some(list) = self.new.get(&key).or(self.old.get(&key)).filter(is_current).cloned() {
            self.new.insert(key, list.clone());
            return Ok(Some(list.names));
        }
        let began = SystemTime::now();
        let Some((names, files)) = read()? else { return Ok(None) };
        let mut size = 0;
        let settled = |path: PathBuf| {
            let metadata = path.symlink_metadata().ok()?;
            size += metadata.len();
            let changed = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
            (SystemTime::UNIX_EPOCH + changed + SETTLED < began).then(|| (path, fs::stamp(&metadata)))
        };
        if let Some(sources) = files.into_iter().map(settled).collect()
            && size >= WORTH_KEEPING
        {
            self.new.insert(key, List { sources, names: names.clone() });
        }
        Ok(Some(names))
    }

    /// A memo that cannot be saved only costs time.
    pub(crate) fn save(&self) {
        if self.new != self.old
            && let (Some(file), Ok(json)) = (&self.file, serde_json::to_vec(&self.new))
        {
            _ = fs::replace(file, &json);
        }
    }
}
