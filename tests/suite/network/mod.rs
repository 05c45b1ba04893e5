//! The proxy, and the installs that go through it. Every name is pinned to a server of the test's own.

mod installs;
mod loopback;
mod proxy;
mod toolchains;

use crate::fixture::Fixture;
use crate::fixture::http::Server;

const PINS: &str = "[net.resolve]\n'open.test' = '127.0.0.1'\n'shut.test' = '127.0.0.1'\n'near.test' = '127.0.0.1'\n";

/// The flag that allows `open.test` on the server's port, and that host.
fn open(t: &Fixture, server: &Server) -> (String, String) {
    let host = format!("open.test:{}", server.port);
    (t.config(&format!("net.allow = '{host}'\n{PINS}")), host)
}
