//! SOCKS5, for TCP connections only and without authentication: the peer has been admitted already.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use envelope_types::{Denial, DenialKind};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{DialError, Visit, relay, routed};

pub(super) const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const NO_METHOD: u8 = 0xff;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

#[derive(Clone, Copy)]
enum Reply {
    Granted = 0,
    NotAllowed = 2,
    HostUnreachable = 4,
    ConnectionRefused = 5,
    UnknownCommand = 7,
    UnknownAddressType = 8,
}

pub(super) async fn serve(visit: Arc<Visit>, mut client: TcpStream) -> io::Result<()> {
    let (command, host, port) = visit.in_time(read_request(&mut client)).await?;
    if command != CONNECT {
        let reason = "The proxy makes outgoing TCP connections only: no UDP and no listening.";
        visit.record(Denial::new(DenialKind::Net, format!("{}:{port}", host.escape_default()), reason));
        return reply(&mut client, Reply::UnknownCommand).await;
    }
    let opened = match visit.meant(&host, port) {
        Ok(to) if visit.rules.route_for(&to).is_some() => {
            reply(&mut client, Reply::Granted).await?;
            return routed::serve_tunnel(visit, client, to).await;
        }
        Ok(to) => visit.open(&to).await,
        Err(denial) => Err(denial.into()),
    };
    let failure = match opened {
        Ok(server) => {
            reply(&mut client, Reply::Granted).await?;
            relay(client, server).await;
            return Ok(());
        }
        Err(DialError::Refused(denial)) => {
            visit.record(denial);
            Reply::NotAllowed
        }
        Err(DialError::Io(error)) if error.kind() == io::ErrorKind::ConnectionRefused => Reply::ConnectionRefused,
        Err(DialError::Io(_)) => Reply::HostUnreachable,
    };
    reply(&mut client, failure).await
}

/// The command, the host and the port.
async fn read_request(client: &mut TcpStream) -> io::Result<(u8, String, u16)> {
    let _version = client.read_u8().await?;
    if !read_counted(client).await?.contains(&NO_AUTHENTICATION) {
        client.write_all(&[VERSION, NO_METHOD]).await?;
        return Err(io::ErrorKind::Unsupported.into());
    }
    client.write_all(&[VERSION, NO_AUTHENTICATION]).await?;

    let [version, command, _, address_type] = read_array(client).await?;
    let host = match (version, address_type) {
        (VERSION, IPV4) => IpAddr::from(read_array::<4>(client).await?).to_string(),
        (VERSION, IPV6) => IpAddr::from(read_array::<16>(client).await?).to_string(),
        (VERSION, NAME) => String::from_utf8_lossy(&read_counted(client).await?).into_owned(),
        _ => {
            reply(client, Reply::UnknownAddressType).await?;
            return Err(io::ErrorKind::InvalidData.into());
        }
    };
    Ok((command, host, client.read_u16().await?))
}

async fn read_array<const N: usize>(client: &mut TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn read_counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

/// The bound address is left as zeros: the host's addresses are not the command's business.
async fn reply(client: &mut TcpStream, reply: Reply) -> io::Result<()> {
    client.write_all(&[VERSION, reply as u8, 0, IPV4, 0, 0, 0, 0, 0, 0]).await
}
