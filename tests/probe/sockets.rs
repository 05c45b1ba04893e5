//! An echo server and its client, over each kind of socket. Neither knows of proxies.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::time::Duration;

fn unix(address: &str) -> io::Result<SocketAddr> {
    address.strip_prefix('@').map_or_else(|| SocketAddr::from_pathname(address), SocketAddr::from_abstract_name)
}

fn echo(mut stream: impl Read + Write) -> io::Result<()> {
    let mut text = String::new();
    stream.read_to_string(&mut text)?;
    stream.write_all(text.to_uppercase().as_bytes())
}

/// Writes its address to the file `address` once it listens, then answers one client in upper case.
pub(crate) fn serve(kind: &str, address: &str) -> io::Result<()> {
    let announce = |address: String| {
        std::fs::write("address.new", address).and_then(|()| std::fs::rename("address.new", "address"))
    };
    let mut buffer = [0; 64];
    match kind {
        "tcp" => {
            let listener = TcpListener::bind(address)?;
            announce(listener.local_addr()?.to_string())?;
            echo(listener.accept()?.0)
        }
        "udp" => {
            let socket = UdpSocket::bind(address)?;
            announce(socket.local_addr()?.to_string())?;
            let (length, peer) = socket.recv_from(&mut buffer)?;
            socket.send_to(&buffer[..length].to_ascii_uppercase(), peer).map(drop)
        }
        _ => {
            let listener = UnixListener::bind_addr(&unix(address)?)?;
            announce(address.into())?;
            echo(listener.accept()?.0)
        }
    }
}

pub(crate) fn send(kind: &str, address: &str, text: &str) -> io::Result<()> {
    let mut answer = vec![];
    match kind {
        "tcp" => {
            let mut stream = TcpStream::connect(address)?;
            stream.write_all(text.as_bytes()).and_then(|()| stream.shutdown(Shutdown::Write))?;
            stream.read_to_end(&mut answer)?;
        }
        "udp" => {
            let socket = UdpSocket::bind(if address.starts_with('[') { "[::]:0" } else { "0.0.0.0:0" })?;
            socket.set_read_timeout(Some(Duration::from_secs(30)))?;
            socket.send_to(text.as_bytes(), address)?;
            answer.resize(text.len(), 0);
            socket.recv(&mut answer)?;
        }
        "datagram" => drop(UnixDatagram::unbound()?.send_to_addr(text.as_bytes(), &unix(address)?)?),
        _ => {
            let mut stream = UnixStream::connect_addr(&unix(address)?)?;
            stream.write_all(text.as_bytes()).and_then(|()| stream.shutdown(Shutdown::Write))?;
            stream.read_to_end(&mut answer)?;
        }
    }
    io::stdout().write_all(&answer)
}
