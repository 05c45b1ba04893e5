//! One command's share of the network: its proxy port, its sockets, and the connections made in its place.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use envelope_types::Denial;
use rustix::net::{AddressFamily, SocketType};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::later::LaterHosts;
use super::table::Query;
use super::{Copies, LooseSockets, Network, Owner, Protocol, loopback};
use crate::environment::Environment;
use crate::error::During;
use crate::grant::Terms;
use crate::linux::asking::{Asking, Subject};
use crate::linux::kernel::Capabilities;
use crate::linux::procfs;
use crate::net::host::Endpoint;
use crate::net::proxy::{self, Caller, Client, Consent, DialError};
use crate::net::{HostRule, NetRules, endpoint};
use crate::records::{Addressee, Records};
use crate::{Error, fs, lock};

/// Each name that a program may connect to directly stands in `/etc/hosts` with an address from here on. The address
/// tells the interceptor which name was meant, so the grant stays one of a name.
const FIRST_NAME: u32 = Ipv4Addr::new(127, 77, 0, 1).to_bits();
/// How long a bridge has to pass on what a command wrote just before it ended.
const TO_FLUSH: Duration = Duration::from_millis(250);
const TO_CONNECT: Duration = Duration::from_secs(30);

/// Where a connection that the supervisor makes should go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    Address(SocketAddr),
    Name(String, u16),
}

#[derive(Debug)]
pub(crate) struct Connections {
    network: Arc<Network>,
    pub(crate) rules: Arc<NetRules>,
    records: Arc<Records>,
    pub(crate) asking: Arc<Asking>,
    later: Option<LaterHosts>,
    names: Vec<String>,
    proxy: Option<SocketAddr>,
    listener: Mutex<Option<TcpListener>>,
    keeper: OnceLock<i32>,
    hosts_path: PathBuf,
    runtime: Handle,
    /// The proxy, and the bridges. Nothing once the command has ended.
    tasks: Mutex<Option<(JoinSet<()>, JoinSet<()>)>>,
}

impl Connections {
    /// Opens the command's own proxy port, so that each denial lands in the right envelope, and names it in the environment.
    pub(crate) fn open(
        network: &Arc<Network>,
        can: &Capabilities,
        terms: &Terms,
        records: &Arc<Records>,
        asking: &Arc<Asking>,
        later: Option<LaterHosts>,
        environment: &mut Environment,
    ) -> Result<Arc<Self>, Error> {
        const STEP: &str = "open the proxy's port";
        network.publish(terms.net.published())?;
        // With no listener and no namespace, Landlock can open only a port, on every address. That is not worth a better message.
        let has_proxy = proxy::HAS_SERVER && (can.observes() || can.private_network || !terms.net.is_closed());
        let listener = has_proxy.then(|| network.listen((Ipv4Addr::LOCALHOST, 0).into())).transpose().during(STEP)?;
        let proxy = listener.as_ref().map(TcpListener::local_addr).transpose().during(STEP)?;
        if let Some(port) = proxy.map(|proxy| proxy.port()) {
            environment.extend(proxy::environment(port));
            environment.append("JAVA_TOOL_OPTIONS", proxy::java_options(port));
        }
        if let Some(bundle) = network.proxy.trust_bundle(&terms.net).during("make the certificate authority")? {
            let file = terms.private.provide("roots", &bundle).during("save the certificate bundle")?;
            environment.extend(proxy::trust_variables().map(|name| (name, &file)));
            let settings = terms.private.provide("wgetrc", &proxy::wget_settings(&file));
            environment.set("WGETRC", settings.during("save the certificate bundle")?);
        }
        Ok(Arc::new(Self {
            network: network.clone(),
            rules: terms.net.clone(),
            records: records.clone(),
            asking: asking.clone(),
            later,
            names: terms.net.direct_names(),
            proxy,
            listener: Mutex::new(listener),
            keeper: OnceLock::new(),
            hosts_path: fs::resolve(Path::new("/etc/hosts")),
            runtime: Handle::current(),
            tasks: Mutex::new(Some(Default::default())),
        }))
    }

    pub(crate) fn namespaces(&self) -> Option<&crate::linux::sys::Namespaces> {
        self.network.namespaces()
    }

    /// A socket on the network that commands see.
    pub(crate) fn new_socket(&self, family: AddressFamily, kind: SocketType, protocol: i32) -> io::Result<OwnedFd> {
        self.network.new_socket(family, kind, protocol)
    }

    pub(crate) fn copies(&self) -> &Arc<Copies> {
        &self.network.copies
    }

    pub(crate) fn loose(&self) -> &LooseSockets {
        &self.network.loose
    }

    pub(crate) fn proxy_port(&self) -> Option<u16> {
        self.proxy.map(|proxy| proxy.port())
    }

    pub(crate) fn is_proxy(&self, address: SocketAddr) -> bool {
        self.proxy == Some(address)
    }

    pub(crate) fn serve(self: &Arc<Self>, keeper: i32) {
        self.keeper.get_or_init(|| keeper);
        if let (Some(listener), Some((serving, _))) = (lock(&self.listener).take(), &mut *lock(&self.tasks)) {
            serving.spawn(self.network.proxy.clone().serve(listener, self.rules.clone(), self.clone()));
        }
    }

    fn keeper(&self) -> i32 {
        self.keeper.get().copied().unwrap_or(0)
    }

    /// The sockets that commands can see.
    pub(crate) fn visible(&self) -> Query<'_> {
        match self.network.namespaces() {
            Some(namespaces) => self.network.inside.of(Some(namespaces), self.keeper()),
            None => self.on_host(),
        }
    }

    fn on_host(&self) -> Query<'_> {
        self.network.host.of(None, std::process::id() as i32)
    }

    /// Whether some program outside the sandbox would have answered at this loopback address.
    pub(crate) fn host_listens(&self, protocol: Protocol, address: SocketAddr) -> bool {
        !self.rules.published().contains(&address.port()) && !self.on_host().receivers(protocol, address).is_empty()
    }

    /// Whether a socket outside the sandbox is bound to this name or file.
    pub(crate) fn host_has_bound(&self, name: &[u8], file: Option<&OwnedFd>) -> bool {
        let found = self.on_host().bound_to(name, file);
        !found.is_empty() && (self.network.namespaces.is_some() || self.owns(&found).is_none())
    }

    /// The process of a client of the proxy, if its refusals are explained.
    pub(crate) fn addressee(&self, id: impl FnOnce() -> i32) -> Option<Arc<Addressee>> {
        self.records.addressee(id)
    }

    pub(crate) fn adopt(&self, inode: u64, client: Client) {
        lock(&self.network.owners).insert(inode, Owner { keeper: self.keeper(), client });
    }

    /// Whether these visible sockets are the sandbox's, and if so whether they are all this command's.
    pub(crate) fn owns(&self, inodes: &[u64]) -> Option<bool> {
        let owners = lock(&self.network.owners);
        let is_ours = self.network.namespaces.is_some() || inodes.iter().all(|inode| owners.contains_key(inode));
        (is_ours && !inodes.is_empty())
            .then(|| inodes.iter().all(|inode| owners.get(inode).is_some_and(|owner| owner.keeper == self.keeper())))
    }

    /// The rule that the owner has added for a refused endpoint since the command started. It lifts no deny rule.
    pub(crate) fn later_rule(&self, to: &Endpoint) -> Option<HostRule> {
        let later = self.later.as_ref().filter(|_| self.rules.rule_for(to).is_err())?;
        later.now().into_iter().find(|rule| self.rules.granting(rule.clone()).rule_for(to) == Ok(rule))
    }

    pub(crate) fn hosts_path(&self) -> &[u8] {
        fs::bytes(&self.hosts_path)
    }

    /// The host's file with the allowed names added, if it needs any. The machine's own name is one, since programs look it
    /// up to reach their own servers, which are on loopback.
    pub(crate) fn hosts_file(&self) -> Option<Vec<u8>> {
        let real = String::from_utf8_lossy(&std::fs::read(&self.hosts_path).ok()?).into_owned();
        let is_added = |line: &&str| {
            line.split_whitespace().any(|word| self.names.iter().any(|name| name.eq_ignore_ascii_case(word)))
        };
        let mut lines: Vec<String> = (FIRST_NAME..)
            .zip(&self.names)
            .map(|(address, name)| format!("{} {name}\n", Ipv4Addr::from_bits(address)))
            .collect();
        let machine = loopback::machine_name();
        let names_machine = |line: &str| line.split_whitespace().any(|word| word.eq_ignore_ascii_case(&machine));
        let is_far = |line: &str| {
            names_machine(line) && !line.trim_start().starts_with("127.") && !line.trim_start().starts_with("::1")
        };
        let lacks_machine = !real.lines().any(names_machine) || real.lines().any(is_far);
        if lines.is_empty() && !lacks_machine {
            return None;
        }
        lines.extend(
            real.lines()
                .filter(|line| !(is_added(line) || is_far(line)) || line.contains("localhost"))
                .map(|line| format!("{line}\n")),
        );
        lines.extend(lacks_machine.then(|| format!("127.0.0.1 {machine}\n")));
        Some(lines.concat().into_bytes())
    }

    /// The name that stands at this address in [`Self::hosts_file`].
    pub(crate) fn name_at(&self, address: IpAddr) -> Option<&str> {
        let IpAddr::V4(address) = address else { return None };
        self.names.get(address.to_bits().checked_sub(FIRST_NAME)? as usize).map(String::as_str)
    }

    /// Connects to an allowed destination from the host's network, and hands the result to `then`, on the runtime.
    pub(crate) fn dial<F>(
        self: &Arc<Self>,
        to: Destination,
        client: Client,
        then: impl FnOnce(io::Result<TcpStream>) -> F + Send + 'static,
    ) where
        F: Future<Output = ()> + Send,
    {
        let this = self.clone();
        let task = async move {
            let stream = this.connect(to, client.program.as_deref()).await.map_err(|error| match error {
                DialError::Refused(mut denial) => {
                    denial.program.clone_from(&client.program);
                    this.refused(&client, denial);
                    io::Error::from_raw_os_error(libc::EACCES)
                }
                DialError::Io(error) => error,
            });
            then(stream).await;
        };
        if let Some((_, bridges)) = &mut *lock(&self.tasks) {
            while bridges.try_join_next().is_some() {}
            bridges.spawn_on(task, &self.runtime);
        }
    }

    async fn connect(&self, to: Destination, program: Option<&str>) -> Result<TcpStream, DialError> {
        let meant = match &to {
            Destination::Address(address) => Endpoint { host: address.ip().into(), port: address.port() },
            Destination::Name(name, port) => endpoint(name, *port)?,
        };
        let rules = match self.consent(&meant, program) {
            Some(consent) => Arc::new(self.rules.granting(consent.await?)),
            None => self.rules.clone(),
        };
        match to {
            Destination::Address(address) => {
                rules.rule_for(&meant)?;
                let connected = tokio::time::timeout(TO_CONNECT, TcpStream::connect(address)).await;
                Ok(connected.unwrap_or_else(|_| Err(io::Error::from_raw_os_error(libc::ETIMEDOUT)))?)
            }
            Destination::Name(name, port) => self.network.proxy.dial(&rules, &name, port).await,
        }
    }

    /// Connects a command's own socket to the supervisor, on the loopback address `near`, and returns the other end.
    pub(crate) async fn meet(&self, socket: OwnedFd, near: IpAddr) -> io::Result<TcpStream> {
        let listener = self.network.listen((near.to_canonical(), 0).into())?;
        match rustix::net::connect(socket.as_fd(), &SocketAddr::new(near, listener.local_addr()?.port())) {
            Ok(()) | Err(rustix::io::Errno::INPROGRESS) => {}
            Err(error) => return Err(error.into()),
        }
        let port = SocketAddr::try_from(rustix::net::getsockname(&socket)?).map(|address| address.port())?;
        loop {
            // Anyone on this loopback could have come first.
            let (stream, peer) = tokio::time::timeout(Duration::from_secs(5), listener.accept()).await??;
            if peer.port() == port && rustix::net::getpeername(&socket).is_ok() {
                return Ok(stream);
            }
        }
    }

    /// Lets the bridges finish, after the command has.
    pub(crate) async fn drain(&self) {
        self.network.copies.release_all(self.keeper());
        let tasks = lock(&self.tasks).take();
        if let Some((_, mut bridges)) = tasks.filter(|(_, bridges)| !bridges.is_empty()) {
            _ = tokio::time::timeout(TO_FLUSH, async { while bridges.join_next().await.is_some() {} }).await;
        }
    }

    pub(crate) fn close(&self) {
        lock(&self.tasks).take();
        self.network.copies.release_all(self.keeper());
        lock(&self.network.owners).retain(|_, owner| owner.keeper != self.keeper());
    }
}

impl Caller for Connections {
    fn admit(&self, peer: SocketAddr, local: SocketAddr) -> Option<Client> {
        let inode = self.visible().client(peer, local);
        let owner = inode.and_then(|inode| lock(&self.network.owners).remove(&inode));
        let is_held = |inode| procfs::tree_holds(self.keeper(), |_, _, name| *name == *format!("socket:[{inode}]"));
        let is_ours = owner.is_some() || self.network.namespaces.is_some() || inode.is_some_and(is_held);
        is_ours.then(|| owner.map(|owner| owner.client).unwrap_or_default())
    }

    fn refused(&self, client: &Client, denial: Denial) {
        self.records.add_for(client.process.as_deref(), denial);
    }

    fn consent(&self, to: &Endpoint, program: Option<&str>) -> Option<Consent> {
        if let Some(rule) = self.later_rule(to) {
            return Some(Box::pin(async move { Ok(rule) }));
        }
        // What programs do without is not worth a question.
        let mut asks = self.rules.asks(to).filter(|asks| !self.records.is_quiet(&asks.denial))?;
        asks.denial.program = program.map(Into::into);
        let text = format!("Let commands connect to {}? {} is waiting to.", asks.rule, program.unwrap_or("One"));
        let answer = self.asking.ask(Subject::Host(asks.rule.to_string()), asks.denial, text, Box::new(|| true));
        Some(Box::pin(async move { answer.await.map(|()| asks.rule) }))
    }

    fn name_for(&self, address: IpAddr) -> Option<&str> {
        self.name_at(address)
    }

    fn own_server(&self, to: &Endpoint) -> Option<io::Result<(TcpSocket, SocketAddr)>> {
        let found = loopback::own_server(self, to)?;
        Some(found.and_then(|address| Ok((TcpSocket::from_std_stream(self.network.socket(address)?.into()), address))))
    }
}
