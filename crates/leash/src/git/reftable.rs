//! The references in git's reftable format. Logs and indexes are passed over.

use std::collections::BTreeMap;

const MAGIC: &[u8] = b"REFT";
/// The five positions between the footer's copy of the header and its checksum.
const FOOTER_FIELDS: usize = 40;

/// What a further table has to know of those before it.
pub(super) struct Stack {
    list: String,
    /// The last table's.
    header: Vec<u8>,
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn varint(&mut self) -> Option<usize> {
        let mut value = 0_usize;
        loop {
            let byte = self.take(1)?[0];
            value |= usize::from(byte & 0x7f);
            if byte < 0x80 {
                return Some(value);
            }
            value = value.checked_add(1)?.checked_mul(0x80)?;
        }
    }
}

fn varint(mut value: usize) -> Vec<u8> {
    let mut bytes = vec![value as u8 & 0x7f];
    while value >= 0x80 {
        value = (value >> 7) - 1;
        bytes.insert(0, value as u8 | 0x80);
    }
    bytes
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

/// Puts one table's records over the older ones, and gives its header.
fn read_table<'a>(table: &'a [u8], refs: &mut BTreeMap<String, String>) -> Option<&'a [u8]> {
    let header = table.get(..if *table.strip_prefix(MAGIC)?.first()? == 1 { 24 } else { 28 })?;
    let hash_size = if header.ends_with(b"s256") { 32 } else { 20 };
    // The first block counts its length from the start of the file.
    let (mut start, mut at) = (0, header.len());
    while table.get(at) == Some(&b'r') {
        let block = table.get(start..start + big_endian(table.get(at + 1..at + 4)?) as usize)?;
        let restarts = 2 + 3 * big_endian(block.last_chunk::<2>()?) as usize;
        let (mut records, mut name) =
            (Cursor(block.get(at + 4 - start..block.len().checked_sub(restarts)?)?), Vec::new());
        while !records.0.is_empty() {
            name.truncate(records.varint()?);
            let length_and_kind = records.varint()?;
            name.extend(records.take(length_and_kind >> 3)?);
            let (_update_index, key) = (records.varint()?, String::from_utf8_lossy(&name).into_owned());
            match length_and_kind & 7 {
                0 => refs.remove(&key),
                // The second kind also has what a tag points to.
                kind @ (1 | 2) => refs.insert(
                    key,
                    records.take(kind * hash_size)?[..hash_size].iter().map(|it| format!("{it:02x}")).collect(),
                ),
                3 => refs.insert(
                    key,
                    format!("ref: {}", records.varint().and_then(|length| str::from_utf8(records.take(length)?).ok())?),
                ),
                _ => return None,
            };
        }
        start += block.len();
        start += table[start..].iter().take_while(|byte| **byte == 0).count();
        at = start;
    }
    Some(header)
}

/// `list` is the text of `tables.list`.
pub(super) fn read(list: String, file: impl Fn(&str) -> Option<Vec<u8>>) -> Option<(Stack, BTreeMap<String, String>)> {
    let (mut refs, mut header) = (BTreeMap::new(), [MAGIC, &[1], &[0; 19]].concat());
    for name in list.lines() {
        header = read_table(&file(Some(name).filter(|name| !name.contains('/'))?)?, &mut refs)?.to_vec();
    }
    Some((Stack { list, header }, refs))
}

impl Stack {
    /// A table that sets or removes these references, which are in order, and the new list: each with its name.
    pub(super) fn append(&self, settings: &[(&str, Option<&str>)]) -> [(String, Vec<u8>); 2] {
        let (index, mut table) = (big_endian(&self.header[16..24]).wrapping_add(1), self.header.clone());
        table.splice(8..24, [index.to_be_bytes(); 2].concat());
        let first_record = table.len() + 4;
        table.extend(b"r...");
        for (name, value) in settings {
            let (kind, value) = match value.map(|value| (value, value.strip_prefix("ref: "))) {
                None => (0, vec![]),
                Some((_, Some(target))) => (3, [varint(target.len()), target.into()].concat()),
                Some((hex, None)) => (
                    1,
                    (0..hex.len() / 2)
                        .filter_map(|at| u8::from_str_radix(hex.get(2 * at..2 * at + 2)?, 16).ok())
                        .collect(),
                ),
            };
            table.extend([vec![0], varint(name.len() << 3 | kind), name.as_bytes().into(), vec![0], value].concat());
        }
        // One place to start a search from.
        table.extend([&(first_record as u32).to_be_bytes()[1..], &[0, 1]].concat());
        let length = table.len() as u32;
        table[first_record - 3..first_record].copy_from_slice(&length.to_be_bytes()[1..]);
        table[5..8].copy_from_slice(&length.max(4096).to_be_bytes()[1..]);
        let footer = [&table[..self.header.len()], &[0; FOOTER_FIELDS]].concat();
        table.extend([&footer[..], &crc32fast::hash(&footer).to_be_bytes()].concat());
        let name = format!("0x{index:012x}-0x{index:012x}-{:08x}.ref", crc32fast::hash(&table));
        [(name.clone(), table), ("tables.list".into(), format!("{}{name}\n", self.list).into())]
    }
}
