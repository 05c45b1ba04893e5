//! Connects and sends while a second thread swaps the address, or the socket, for one that leads to a decoy.

use std::io;
use std::net::{TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use libc::*;

const ROUNDS: u32 = 2000;
/// A send that is refused waits first, so some machines get through few rounds.
const AT_MOST: Duration = Duration::from_secs(3);
/// The descriptor that the other thread keeps replacing.
const SWAPPED: i32 = 99;

/// The first half of a `sockaddr_in` for a loopback port.
fn loopback(port: u16) -> u64 {
    let ([a, b], [c, d]) = ((AF_INET as u16).to_ne_bytes(), port.to_be_bytes());
    u64::from_ne_bytes([a, b, c, d, 127, 0, 0, 1])
}

/// With `checks`, it plays a guard that looks at the address and then lets the call go on.
pub(crate) fn run(kind: &str, decoy_port: u16, decoy_path: &str, checks: bool) -> io::Result<()> {
    let (tcp, (near, far)) = (TcpListener::bind("127.0.0.1:0")?, UnixStream::pair()?);
    let udp = matches!(kind, "sendto" | "sendmsg").then(|| UdpSocket::bind("127.0.0.1:0")).transpose()?;
    tcp.set_nonblocking(true).and(near.set_nonblocking(true)).and(far.set_nonblocking(true))?;
    let own = loopback(udp.as_ref().map_or(tcp.local_addr(), UdpSocket::local_addr)?.port());
    let (address, mut unix) = ([own, 0].map(AtomicU64::new), (AF_UNIX as u16).to_ne_bytes().to_vec());
    unix.extend(decoy_path.bytes().chain([0; 16]));
    let (data, at) = ([b"x".as_ptr() as u64, 1], address.as_ptr() as u64);
    // A `msghdr`. Its address is missing for half of the time.
    let message = [at, 16, data.as_ptr() as u64, 1, 0, 0, 0].map(AtomicU64::new);
    let (done, swaps_socket) = (AtomicBool::new(false), kind.starts_with("swap"));
    // SAFETY: no memory is involved.
    let place = |socket: i32| unsafe { dup2(socket, SWAPPED) };
    place(udp.as_ref().map_or(near.as_raw_fd(), AsRawFd::as_raw_fd));

    let swap = || -> io::Result<()> {
        while !done.load(Relaxed) {
            // It is made anew each time, so that the process holds none when its send is judged.
            let other: Option<OwnedFd> = match kind {
                "swap-socket" => Some(UdpSocket::bind("127.0.0.1:0")?.into()),
                "swap-unix" => Some(UnixDatagram::unbound()?.into()),
                _ => None,
            };
            other.inspect(|other| _ = place(other.as_raw_fd()));
            address[0].store(loopback(decoy_port), Relaxed);
            message[0].store(if kind == "swap-unix" { unix.as_ptr() as u64 } else { at }, Relaxed);
            (0..200).for_each(|_| std::hint::spin_loop());
            address[0].store(own, Relaxed);
            if swaps_socket {
                message[0].store(0, Relaxed);
                place(near.as_raw_fd());
                std::thread::sleep(Duration::from_micros(50));
            }
            (0..200).for_each(|_| std::hint::spin_loop());
        }
        Ok(())
    };
    let attempt = || {
        let passes = if swaps_socket { message[0].load(Relaxed) == 0 } else { address[0].load(Relaxed) == own };
        if checks {
            std::thread::yield_now();
        }
        // SAFETY: only the kernel reads the addresses and the message, which outlive the calls. The new socket is ours.
        (passes || !checks)
            && unsafe {
                match kind {
                    "connect" => {
                        let socket = OwnedFd::from_raw_fd(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
                        connect(socket.as_raw_fd(), address.as_ptr().cast(), 16);
                        tcp.accept().is_ok()
                    }
                    "sendto" => {
                        sendto(SWAPPED, b"x".as_ptr().cast(), 1, MSG_DONTWAIT, address.as_ptr().cast(), 16) == 1
                    }
                    _ => {
                        recv(far.as_raw_fd(), [0; 8].as_mut_ptr().cast(), 8, 0);
                        sendmsg(SWAPPED, message.as_ptr().cast(), MSG_DONTWAIT) == 1
                    }
                }
            }
    };
    std::thread::scope(|scope| {
        let (swapper, began) = (scope.spawn(swap), Instant::now());
        let (mut rounds, mut succeeded) = (0, false);
        // The control goes on for longer, since it has to win on a busy machine too.
        while if checks { began.elapsed() < AT_MOST / 3 } else { rounds < ROUNDS && began.elapsed() < AT_MOST }
            || !succeeded
        {
            (rounds, succeeded) = (rounds + 1, attempt() || succeeded);
        }
        done.store(true, Relaxed);
        println!("went on");
        swapper.join().unwrap()
    })
}
