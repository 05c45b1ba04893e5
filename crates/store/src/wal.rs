//! Finds damage in SQLite's write-ahead log.
//!
//! SQLite takes the first frame with a wrong checksum for the log's end, as it would be after a crash, and says nothing
//! of the commits behind it. The format is section 4 of SQLite's "Database File Format".

use crate::{Error, Store};

const HEADER: usize = 32;
const FRAME_HEADER: usize = 24;

impl Store {
    /// Fails if the log holds a commit that SQLite cannot reach.
    pub(crate) fn check_wal(&self) -> Result<(), Error> {
        let mut name = self.path().as_os_str().to_owned();
        name.push("-wal");
        // One reading can catch a writer halfway.
        let is_damaged = (0..3).all(|_| std::fs::read(&name).is_ok_and(|log| hides_a_commit(&log)));
        if is_damaged { Err(Error::Damaged(self.path().to_owned())) } else { Ok(()) }
    }
}

fn hides_a_commit(log: &[u8]) -> bool {
    let Some((header, frames)) = log.split_at_checked(HEADER).filter(|(_, frames)| !frames.is_empty()) else {
        return false;
    };
    let word = if header[3] & 1 == 1 { u32::from_be_bytes } else { u32::from_le_bytes };
    let add = |sum: [u32; 2], bytes: &[u8]| {
        bytes.as_chunks::<4>().0.as_chunks().0.iter().fold(sum, |[first, second], [a, b]| {
            let first = first.wrapping_add(word(*a)).wrapping_add(second);
            [first, second.wrapping_add(word(*b)).wrapping_add(first)]
        })
    };
    let mut previous = pair(&header[24..]);
    if add([0, 0], &header[..24]) != previous {
        return true;
    }
    let ([page_size, _], salt) = (pair(&header[8..]), pair(&header[16..]));
    let mut is_broken = false;
    for frame in frames.chunks_exact(FRAME_HEADER + page_size as usize) {
        let ([_, size_after_commit], stored) = (pair(frame), pair(&frame[16..]));
        let is_sound = pair(&frame[8..]) == salt && add(add(previous, &frame[..8]), &frame[FRAME_HEADER..]) == stored;
        if is_broken && is_sound && size_after_commit != 0 {
            return true;
        }
        (is_broken, previous) = (is_broken || !is_sound, stored);
    }
    false
}

/// The two big-endian numbers that `bytes` start with.
fn pair(bytes: &[u8]) -> [u32; 2] {
    bytes.as_chunks().0.first_chunk().map_or([0, 0], |words| words.map(u32::from_be_bytes))
}
