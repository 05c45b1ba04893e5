//! Names the host that a program was after when it was refused a DNS server.
//!
//! A resolver connects first and asks afterwards, in a call that is not observed. So its socket is connected to one of
//! the supervisor's, which reads the question and closes. The program then finds that no server is there.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use envelope_types::{Denial, DenialKind};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SendFlags, SocketType};

use super::bridges;
use super::connections::Connections;
use crate::core::mediator::{Address, EarlyError, Operation, Peer, Response, Socket};
use crate::core::sockets::Protocol;
use crate::explain::peers;
use crate::guard::context::{CallContext, peers_of};
use crate::net::{Decision, NetRules, canonical_host};

const PORT: u16 = 53;
const TO_ASK: Duration = Duration::from_secs(2);
/// Each wait takes a thread. Past this many, a refusal names only the server.
const MAX_WAITING: usize = 64;
static WAITING: AtomicUsize = AtomicUsize::new(0);

/// The answer to a refused call, if it is a look-up that this has recorded.
pub(crate) fn refuse(
    context: &CallContext,
    connections: &Connections,
    operation: &Operation,
) -> Result<Option<Response>, EarlyError> {
    let Some(peer @ Peer::Inet(Protocol::Udp, to, _)) = peers_of(operation).next() else { return Ok(None) };
    let refused = peers::denial(context, peer).with_program(context.caller.program());
    match operation {
        Operation::Connect(socket, address, _) if to.port() == PORT => {
            // A program that only wants to learn its own address connects to some other server, and asks nothing.
            let is_resolver = settings("nameserver").iter().any(|server| server.parse::<IpAddr>() == Ok(to.ip()));
            let may_wait = is_resolver && WAITING.load(Relaxed) < MAX_WAITING;
            Ok((may_wait && await_question(context, connections, socket, address, refused).is_ok())
                .then(Response::done))
        }
        Operation::Send(_, sent) if to.port() == PORT => {
            let question = sent.first().and_then(|(datagram, _)| context.request.data_of(&datagram.content).ok());
            let named = question.and_then(|question| named(&connections.rules, &question, &refused));
            named.map_or(Ok(None), |denial| Err(EarlyError::Denied(denial.into(), Errno::ACCESS)))
        }
        _ => Ok(None),
    }
}

fn await_question(
    context: &CallContext,
    connections: &Connections,
    socket: &Socket,
    address: &Address,
    refused: Denial,
) -> Result<(), EarlyError> {
    let (theirs, near) = (context.request.socket(socket)?, bridges::loopback_like(address)?);
    let family = if near.to_canonical().is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let ours = UdpSocket::from(connections.sockets().make(family, SocketType::DGRAM, 0)?);
    rustix::net::bind(&ours, &SocketAddr::new(near.to_canonical(), 0))?;
    ours.set_read_timeout(Some(TO_ASK))?;
    rustix::net::connect(&theirs, &SocketAddr::new(near, ours.local_addr()?.port()))?;
    let asker = SocketAddr::try_from(rustix::net::getsockname(&theirs)?)?;
    ours.connect((asker.ip().to_canonical(), asker.port()))?;

    let (records, rules, server) = (context.records.clone(), connections.rules.clone(), refused.clone());
    let wait = move || {
        let mut question = [0; 512];
        if let Some(named) = ours.recv(&mut question).ok().and_then(|end| named(&rules, &question[..end], &server)) {
            records.replace(&server, named);
        }
        drop(ours);
        // A datagram to the closed port leaves the error on the program's socket. A send that fails has taken it off.
        _ = (0..2).find(|_| rustix::net::send(&theirs, b"", SendFlags::DONTWAIT).is_ok());
        WAITING.fetch_sub(1, Relaxed);
    };
    WAITING.fetch_add(1, Relaxed);
    let started = std::thread::Builder::new().name("leash-lookup".into()).spawn(wait);
    started.inspect_err(|_| _ = WAITING.fetch_sub(1, Relaxed))?;
    context.record(refused);
    Ok(())
}

/// The words that follow a key in the resolver's settings.
fn settings(key: &str) -> Vec<String> {
    let text = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    text.lines().filter_map(|line| line.strip_prefix(key)).flat_map(str::split_whitespace).map(Into::into).collect()
}

fn named(rules: &NetRules, question: &[u8], refused: &Denial) -> Option<Denial> {
    let asked = name_in(question)?;
    // A resolver may try its search domains first.
    let bare = |domain: &String| asked.strip_suffix(&format!(".{domain}")).filter(|bare| bare.contains('.'));
    let name = settings("search").iter().find_map(bare).unwrap_or(&asked).to_owned();
    let reason = "The program looked this name up itself, without the proxy. That works only for a name that is allowed exactly.";
    let mut denial = Denial::new(DenialKind::Net, format!("{name}:{PORT}"), reason);
    denial.program.clone_from(&refused.program);
    let is_grantable = match rules.decide(&name, 443) {
        Decision::Refused(refusal) => refusal.remedy.is_some(),
        Decision::Routed { .. } => false,
        _ => !rules.direct_names().contains(&name),
    };
    Some(if is_grantable { denial.with_remedy(format!("--allow-host {name}")) } else { denial })
}

/// The name in a DNS query: labels, each after its length, from the end of the header to an empty one.
fn name_in(query: &[u8]) -> Option<String> {
    let (mut rest, mut labels) = (query.get(12..)?, Vec::new());
    while let Some((&length, after)) = rest.split_first().filter(|(length, _)| **length > 0) {
        let (label, next) = after.split_at_checked(length.into())?;
        let is_plain = label.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte));
        labels.push(str::from_utf8(label).ok().filter(|label| is_plain && !label.starts_with('-'))?);
        rest = next;
    }
    canonical_host(&labels.join(".")).ok()
}
