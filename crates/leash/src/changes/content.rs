//! The bytes of one file: reading, hashing and copying them. A hole costs nothing.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::fs::{OFlags, SeekFrom};
use rustix::io::Errno;

use super::state::{Hash, Name, State};
use crate::access;
use crate::git::index_format;

/// Up to this size, a file is read whole.
pub(super) const SMALL: u64 = 1 << 20;
const BLOCK: u64 = 256 << 10;

pub(super) enum Content {
    /// With its size.
    File(File, u64),
    Bytes(Name),
}

pub(super) fn shorten(hash: &[u8]) -> Hash {
    std::array::from_fn(|at| u64::from_le_bytes(hash.as_chunks().0[at]))
}

impl Content {
    /// The file at a path, if it is still this one and has its size.
    pub(super) fn at(path: &[u8], state: &State) -> io::Result<Self> {
        let file = access::open(path, OFlags::RDONLY)?;
        let found = State::of(&file)?;
        let is_it = found.is_file() && (found.stamp.file, found.stamp.size) == (state.stamp.file, state.stamp.size);
        if is_it { Ok(Self::File(file, state.stamp.size)) } else { Err(Errno::STALE.into()) }
    }

    pub(super) fn size(&self) -> u64 {
        match self {
            Self::File(_, size) => *size,
            Self::Bytes(bytes) => bytes.len() as u64,
        }
    }

    /// The room that a copy takes, roughly.
    pub(super) fn room(&self) -> u64 {
        let data = match self {
            Self::File(file, size) if *size > SMALL => data(file, *size).map(|range| range.end - range.start).sum(),
            _ => self.size(),
        };
        data.next_multiple_of(4096)
    }

    pub(super) fn read(&self, limit: u64) -> io::Result<Name> {
        match self {
            _ if self.size() > limit => Err(io::ErrorKind::FileTooLarge.into()),
            Self::Bytes(bytes) => Ok(bytes.clone()),
            Self::File(file, size) => {
                let mut bytes = vec![0; *size as usize];
                file.read_exact_at(&mut bytes, 0).map(|()| bytes.into())
            }
        }
    }

    /// A large file is hashed by its size and its blocks that are not all zeros, so that holes need no reading.
    pub(super) fn hash(&self) -> io::Result<Hash> {
        let Self::File(file, size @ SMALL_END..) = self else {
            return Ok(shorten(blake3::hash(&self.read(u64::MAX)?).as_bytes()));
        };
        const SMALL_END: u64 = SMALL + 1;
        let (mut places, mut blocks) = (blake3::Hasher::new(), blake3::Hasher::new());
        let (mut buffer, mut next) = (vec![0; BLOCK as usize], 0);
        for range in data(file, *size) {
            for start in (next.max(range.start / BLOCK * BLOCK)..range.end).step_by(BLOCK as usize) {
                let block = &mut buffer[..BLOCK.min(size - start) as usize];
                file.read_exact_at(block, start)?;
                // All zeros, by one `memcmp`.
                if block[0] != 0 || block[1..] != block[..block.len() - 1] {
                    places.update(&start.to_le_bytes());
                    blocks.update(block);
                }
                next = start + BLOCK;
            }
        }
        Ok(shorten(places.update(&size.to_le_bytes()).update(blocks.finalize().as_bytes()).finalize().as_bytes()))
    }

    /// A hash of what git's index lists, without the files' times.
    pub(super) fn listing(&self) -> Option<Hash> {
        let index = self.read(crate::git::MAX_INDEX).ok()?;
        [20, 32].into_iter().find_map(|hash_size| {
            let mut listed = Vec::with_capacity(index.len());
            let visit = |entry: index_format::Entry| {
                [entry.path, b"\0", entry.object, &entry.mode.to_be_bytes(), &entry.flags.to_be_bytes()]
                    .iter()
                    .for_each(|part| listed.extend_from_slice(part));
            };
            index_format::walk_entries(&index, hash_size, visit)?;
            Some(shorten(blake3::hash(&listed).as_bytes()))
        })
    }

    /// Into an empty file. The kernel clones it where the file system can.
    pub(super) fn copy_to(&self, mut copy: &File) -> io::Result<()> {
        let (mut file, size) = match self {
            Self::File(file, size) if *size > SMALL => (file, *size),
            _ => return copy.write_all_at(&self.read(u64::MAX)?, 0),
        };
        for Range { start, end } in data(file, size) {
            file.seek(io::SeekFrom::Start(start)).and(copy.seek(io::SeekFrom::Start(start)))?;
            if io::copy(&mut file.take(end - start), &mut copy)? < end - start {
                return Err(Errno::STALE.into());
            }
        }
        copy.set_len(size)
    }
}

/// The parts that are no holes.
fn data(file: &File, size: u64) -> impl Iterator<Item = Range<u64>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let start = match rustix::fs::seek(file, SeekFrom::Data(next)) {
            Err(Errno::NXIO) => return None,
            start => start.unwrap_or(next),
        };
        next = rustix::fs::seek(file, SeekFrom::Hole(start)).unwrap_or(size).min(size);
        (start < next).then_some(start..next)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hole_hashes_as_zeros_do_and_stays_a_hole() {
        let [sparse, dense, copy] = [(); 3].map(|()| tempfile::tempfile().unwrap());
        dense.write_all_at(&vec![0; 8 << 20], 0).unwrap();
        for file in [&sparse, &dense] {
            file.write_all_at(b"data", 3 << 20).and(file.set_len(8 << 20)).unwrap();
        }
        let content = |file: &File| Content::File(file.try_clone().unwrap(), 8 << 20);
        content(&sparse).copy_to(&copy).unwrap();
        assert!(content(&copy).room() < SMALL);
        assert_eq!([&sparse, &copy].map(|file| content(file).hash().unwrap()), [content(&dense).hash().unwrap(); 2]);
        copy.write_all_at(b"x", (8 << 20) - 1).unwrap();
        assert_ne!(content(&copy).hash().unwrap(), content(&dense).hash().unwrap());
    }
}
