//! Asks the kernel which socket is behind an address: through `sock_diag`, or where that is not built in, `/proc/net`.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use crate::core::procfs;
use crate::core::sync::lock;
use crate::core::sys::Namespaces;

const BY_FAMILY: u16 = 20;
const HEADER: usize = 16;
const LISTENING: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Tcp,
    Udp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Row {
    local: SocketAddr,
    remote_port: u16,
    state: u32,
    inode: u64,
}

/// The sockets of one network.
#[derive(Debug, Default)]
pub(crate) struct SocketTable(Mutex<Option<OwnedFd>>);

/// A table, and how to reach its network: the namespaces if it is not ours, and a process that is in it.
#[derive(Clone, Copy)]
pub(crate) struct Query<'a>(&'a SocketTable, Option<&'a Namespaces>, i32);

impl SocketTable {
    pub(crate) fn of<'a>(&'a self, namespaces: Option<&'a Namespaces>, member: i32) -> Query<'a> {
        Query(self, namespaces, member)
    }
}

fn at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

impl Query<'_> {
    /// The inodes of the sockets that would take a connection or a datagram to this loopback address.
    pub(crate) fn receivers(self, protocol: Protocol, to: SocketAddr) -> Vec<u64> {
        let states = if protocol == Protocol::Tcp { 1 << LISTENING } else { u32::MAX };
        let dump = |any: IpAddr| self.inet(protocol, states, (any, to.port()).into(), None);
        let rows = dump(Ipv4Addr::UNSPECIFIED.into())
            .map(|v4| [v4, dump(Ipv6Addr::UNSPECIFIED.into()).unwrap_or_default()].concat());
        let rows = rows.unwrap_or_else(|_| self.read_proc(protocol));
        // The kernel prefers the very address, then its family's wildcard, then IPv6's.
        let rank = |row: &Row| match row.local.ip().to_canonical() {
            _ if row.local.port() != to.port() || states >> row.state & 1 == 0 => None,
            ip if ip == to.ip() => Some(2),
            ip if ip.is_unspecified() && ip.is_ipv4() == to.is_ipv4() => Some(1),
            ip => (ip == Ipv6Addr::UNSPECIFIED).then_some(0),
        };
        // A socket on the family's wildcard takes over when one on the very address closes.
        let least = rows.iter().filter_map(rank).max().map(|best| best.min(1));
        rows.iter().filter(|row| least.is_some() && rank(row) >= least).map(|row| row.inode).collect()
    }

    /// The inode of the TCP socket at `local` that is connected to `remote`.
    pub(crate) fn client(self, local: SocketAddr, remote: SocketAddr) -> Option<u64> {
        let rows =
            self.inet(Protocol::Tcp, u32::MAX, local, Some(remote)).unwrap_or_else(|_| self.read_proc(Protocol::Tcp));
        let is_it = |row: &&Row| {
            (row.local.ip().to_canonical(), row.local.port(), row.remote_port)
                == (local.ip(), local.port(), remote.port())
        };
        rows.iter().find(is_it).map(|row| row.inode)
    }

    /// A TCP socket's state, as the kernel numbers it. One that is closed is not listed.
    pub(crate) fn state_of(self, inode: u64) -> Option<u32> {
        self.read_proc(Protocol::Tcp).iter().find(|row| row.inode == inode).map(|row| row.state)
    }

    /// The inodes of the Unix sockets that are bound to a file, or to an abstract name (which starts with NUL).
    pub(crate) fn bound_to(self, name: &[u8], file: Option<&OwnedFd>) -> Vec<u64> {
        let is_in_memory = file.is_some_and(|file| {
            rustix::fs::fstatfs(file).is_ok_and(|system| system.f_type as u32 == libc::TMPFS_MAGIC as u32)
        });
        let file = file.and_then(|file| rustix::fs::fstat(file).ok());
        const SHOW_NAME_AND_FILE: u32 = 3;
        const ESTABLISHED: u32 = 1;
        let mut request = vec![libc::AF_UNIX as u8, 0, 0, 0];
        request.extend([u32::MAX, 0, SHOW_NAME_AND_FILE, 0, 0].map(u32::to_ne_bytes).concat());
        let is_it = |kind: u16, value: &[u8]| match (kind, file) {
            (0, None) => value == name,
            (1, Some(file)) => {
                let (major, minor) = (rustix::fs::major(file.st_dev), rustix::fs::minor(file.st_dev));
                let [inode, device] = [0, 4].map(|offset| at(value, offset).map(u32::from_ne_bytes));
                // Btrfs and layered file systems give `stat` a made-up device, so there the inode number has to do.
                inode == Some(file.st_ino as u32)
                    && ((major == 0 && !is_in_memory) || device == Some(major << 20 | minor))
            }
            _ => false,
        };
        let found = self.ask(&request, true, |message| {
            let mut rest = message.get(16..)?;
            // An accepted connection carries its listener's name.
            let is_accepted =
                u32::from(*message.get(2)?) == ESTABLISHED && i32::from(*message.get(1)?) != libc::SOCK_DGRAM;
            if is_accepted {
                return None;
            }
            loop {
                let (length, kind) = (usize::from(u16::from_ne_bytes(at(rest, 0)?)), u16::from_ne_bytes(at(rest, 2)?));
                if is_it(kind, rest.get(4..length)?) {
                    return Some(u32::from_ne_bytes(at(message, 4)?).into());
                }
                rest = rest.get(length.next_multiple_of(4)..)?;
            }
        });
        found.unwrap_or_else(|_| {
            let shown = String::from_utf8_lossy(name).replace('\0', "@");
            let text = procfs::read(self.2, "net/unix").unwrap_or_default();
            let lines = text.lines().filter_map(|line| line.strip_suffix(&shown)?.strip_suffix(' '));
            let fields = lines.map(|line| line.split_whitespace().collect::<Vec<_>>());
            fields
                .filter(|fields| fields.len() == 7 && (fields[5] != "03" || fields[4] == "0002"))
                .filter_map(|fields| fields[6].parse().ok())
                .collect()
        })
    }

    /// Every socket with `local`'s family and port, or with `remote` the one connection.
    fn inet(
        self,
        protocol: Protocol,
        states: u32,
        local: SocketAddr,
        remote: Option<SocketAddr>,
    ) -> io::Result<Vec<Row>> {
        let octets = |address: Option<SocketAddr>| match address.map(|address| address.ip()) {
            Some(IpAddr::V6(ip)) => ip.octets(),
            Some(IpAddr::V4(ip)) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
            None => [0; 16],
        };
        let family = if local.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
        let number = if protocol == Protocol::Tcp { libc::IPPROTO_TCP } else { libc::IPPROTO_UDP };
        let ports = [local.port(), remote.map_or(0, |remote| remote.port())].map(u16::to_be_bytes).concat();
        let no_cookie = [0, u32::MAX, u32::MAX].map(u32::to_ne_bytes).concat();
        let request = [
            &[family as u8, number as u8, 0, 0][..],
            &states.to_ne_bytes(),
            &ports,
            &octets(Some(local)),
            &octets(remote),
            &no_cookie,
        ];
        self.ask(&request.concat(), remote.is_none(), |message| {
            let ip = if i32::from(*message.first()?) == libc::AF_INET {
                IpAddr::from(at::<4>(message, 8)?)
            } else {
                at::<16>(message, 8)?.into()
            };
            let (local, remote_port) =
                ((ip, u16::from_be_bytes(at(message, 4)?)).into(), u16::from_be_bytes(at(message, 6)?));
            Some(Row {
                local,
                remote_port,
                state: (*message.get(1)?).into(),
                inode: u32::from_ne_bytes(at(message, 68)?).into(),
            })
        })
    }

    fn ask<T>(self, request: &[u8], is_dump: bool, read: impl Fn(&[u8]) -> Option<T>) -> io::Result<Vec<T>> {
        let mut kept = lock(&self.0.0);
        // It is put back only after a whole answer, so that no part of one is left for the next question.
        let socket = match (kept.take(), self.1) {
            (Some(socket), _) => socket,
            (None, Some(namespaces)) => {
                namespaces.socket(AddressFamily::NETLINK, SocketType::RAW, libc::NETLINK_SOCK_DIAG)?
            }
            (None, None) => rustix::net::socket_with(
                AddressFamily::NETLINK,
                SocketType::RAW,
                SocketFlags::CLOEXEC,
                Some(netlink::SOCK_DIAG),
            )?,
        };
        let flags = (libc::NLM_F_REQUEST | if is_dump { libc::NLM_F_DUMP } else { 0 }) as u16;
        let length = ((HEADER + request.len()) as u32).to_ne_bytes();
        rustix::net::send(
            &socket,
            &[&length[..], &BY_FAMILY.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], request].concat(),
            SendFlags::empty(),
        )?;

        let (mut found, mut buffer, mut is_done) = (Vec::new(), [0; 32 << 10], false);
        while !is_done {
            let (received, _) =
                rustix::io::retry_on_intr(|| rustix::net::recv(&socket, &mut buffer[..], RecvFlags::empty()))?;
            let mut rest = &buffer[..received];
            is_done = !is_dump;
            while let Some((length, kind)) =
                at(rest, 0).map(u32::from_ne_bytes).zip(at(rest, 4).map(u16::from_ne_bytes))
            {
                let body = rest.get(HEADER..length as usize).ok_or(io::ErrorKind::InvalidData)?;
                match (kind, at(body, 0).map_or(0, i32::from_ne_bytes)) {
                    (BY_FAMILY, _) => found.extend(read(body)),
                    (_, error @ ..0) => return Err(io::Error::from_raw_os_error(-error)),
                    _ => is_done = true,
                }
                rest = rest.get((length as usize).next_multiple_of(4)..).unwrap_or_default();
            }
        }
        *kept = Some(socket);
        Ok(found)
    }

    fn read_proc(self, protocol: Protocol) -> Vec<Row> {
        let files = if protocol == Protocol::Tcp { ["net/tcp", "net/tcp6"] } else { ["net/udp", "net/udp6"] };
        let text: String = files.iter().filter_map(|file| procfs::read(self.2, file)).collect();
        text.lines().filter_map(parse_row).collect()
    }
}

/// Addresses are written as 32-bit words in the machine's byte order.
fn parse_row(line: &str) -> Option<Row> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let hex = |text: &str| u32::from_str_radix(text, 16).ok();
    let (address, port) = fields.get(1)?.split_once(':')?;
    let words = (0..address.len() / 8).map(|word| Some(hex(address.get(word * 8..word * 8 + 8)?)?.to_ne_bytes()));
    let octets = words.collect::<Option<Vec<_>>>()?.concat();
    let ip = if octets.len() == 4 { IpAddr::from(at::<4>(&octets, 0)?) } else { at::<16>(&octets, 0)?.into() };
    let remote_port = hex(fields.get(2)?.split_once(':')?.1)? as u16;
    Some(Row {
        local: (ip, hex(port)? as u16).into(),
        remote_port,
        state: hex(fields.get(3)?)?.min(31),
        inode: fields.get(9)?.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsFd;

    use super::*;

    fn inode(socket: impl AsFd) -> u64 {
        rustix::fs::fstat(socket).unwrap().st_ino
    }

    #[test]
    fn both_sources_find_a_listener_and_its_client() {
        let table = SocketTable::default();
        let query = table.of(None, std::process::id() as i32);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let client = TcpStream::connect(address).unwrap();

        assert_eq!(query.receivers(Protocol::Tcp, address), [inode(&listener)]);
        assert_eq!(query.receivers(Protocol::Tcp, ([127, 0, 0, 2], address.port()).into()), [0; 0]);
        assert_eq!(query.client(client.local_addr().unwrap(), address), Some(inode(&client)));
        let row = Row { local: address, remote_port: 0, state: LISTENING, inode: inode(&listener) };
        assert!(query.read_proc(Protocol::Tcp).contains(&row));
    }
}
