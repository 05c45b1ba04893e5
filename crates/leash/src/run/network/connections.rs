//! One command's share of the network: its proxy port, its sockets, and the connections made in its place.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use envelope_types::Denial;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::later::LaterHosts;
use super::{Network, loopback};
use crate::compat::environment::Environment;
use crate::core::features::Features;
use crate::core::procfs;
use crate::core::sockets::{Protocol, Sockets};
use crate::error::{During, Error};
use crate::grant::GrantSpec;
use crate::net::host::Endpoint;
use crate::net::proxy::{self, Caller, Client, Consent, DialError};
use crate::net::{Asks, HostRule, NetRules, endpoint};
use crate::records::Records;
use crate::run::questions::{Questions, Subject};
use crate::{fs, lock};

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
    pub(crate) questions: Arc<Questions>,
    later: Option<LaterHosts>,
    names: Vec<String>,
    pub(crate) proxy: Option<SocketAddr>,
    listener: Mutex<Option<TcpListener>>,
    keeper: OnceLock<i32>,
    clients: Mutex<HashMap<u64, Client>>,
    pub(crate) hosts_path: PathBuf,
    runtime: Handle,
    /// The proxy, and the bridges. Nothing once the command has ended.
    tasks: Mutex<Option<(JoinSet<()>, JoinSet<()>)>>,
}

impl Connections {
    /// Opens the command's own proxy port, so that each denial lands in the right envelope, and names it in the environment.
    pub(crate) fn open(
        network: &Arc<Network>,
        features: &Features,
        spec: &GrantSpec,
        records: &Arc<Records>,
        questions: &Arc<Questions>,
        later: Option<LaterHosts>,
        environment: &mut Environment,
    ) -> Result<Arc<Self>, Error> {
        const STEP: &str = "open the proxy's port";
        network.publish(spec.net.published())?;
        // With no listener and no namespace, Landlock can open only a port, on every address. That is not worth a better message.
        let has_proxy = proxy::HAS_SERVER && (features.observes() || features.namespaces || !spec.net.is_closed());
        let listener = has_proxy.then(|| network.listen((Ipv4Addr::LOCALHOST, 0).into())).transpose().during(STEP)?;
        let proxy = listener.as_ref().map(TcpListener::local_addr).transpose().during(STEP)?;
        if let Some(port) = proxy.map(|proxy| proxy.port()) {
            environment.extend(proxy::environment(port));
            environment.append("JAVA_TOOL_OPTIONS", proxy::java_options(port));
        }
        if let Some(bundle) = network.proxy.trust_bundle(&spec.net).during("make the certificate authority")? {
            let file = spec.private.provide("roots", &bundle).during("save the certificate bundle")?;
            environment.extend(proxy::trust_variables().map(|name| (name, &file)));
            let settings = spec.private.provide("wgetrc", &proxy::wget_settings(&file));
            environment.set("WGETRC", settings.during("save the certificate bundle")?);
        }
        Ok(Arc::new(Self {
            network: network.clone(),
            rules: spec.net.clone(),
            records: records.clone(),
            questions: questions.clone(),
            later,
            names: spec.net.direct_names(),
            proxy,
            listener: Mutex::new(listener),
            keeper: OnceLock::new(),
            clients: Mutex::default(),
            hosts_path: fs::resolve(Path::new("/etc/hosts")),
            runtime: Handle::current(),
            tasks: Mutex::new(Some(Default::default())),
        }))
    }

    pub(crate) fn sockets(&self) -> &Sockets {
        &self.network.sockets
    }

    pub(crate) fn serve(self: &Arc<Self>, keeper: i32, is_private: bool) {
        self.keeper.get_or_init(|| keeper);
        lock(&self.network.private).extend(is_private.then_some((keeper, self.proxy.map(|proxy| proxy.port()))));
        if let (Some(listener), Some((serving, _))) = (lock(&self.listener).take(), &mut *lock(&self.tasks)) {
            serving.spawn(self.network.proxy.clone().serve(listener, self.rules.clone(), self.clone()));
        }
    }

    fn keeper(&self) -> i32 {
        self.keeper.get().copied().unwrap_or(0)
    }

    /// Whether one of the sockets that `find` gives is another command's, and that command is private.
    pub(super) fn is_closed(&self, find: impl FnOnce(&Sockets, i32) -> Vec<u64>) -> bool {
        let others = Vec::from_iter(lock(&self.network.private).keys().copied().filter(|&it| it != self.keeper()));
        let is_theirs = |&inode: &u64| others.iter().any(|&other| self.sockets().owns(&[inode], other) == Some(true));
        !others.is_empty() && find(self.sockets(), self.keeper()).iter().any(is_theirs)
    }

    /// Whether this is the proxy of another command, which is private.
    pub(super) fn is_closed_proxy(&self, address: SocketAddr) -> bool {
        let is_theirs =
            |(&keeper, &port): (&i32, &Option<u16>)| keeper != self.keeper() && port == Some(address.port());
        address.ip().is_loopback() && lock(&self.network.private).iter().any(is_theirs)
    }

    /// Whether a server that this command may reach would take a connection to this loopback address.
    pub(super) fn is_own_server(&self, address: SocketAddr) -> bool {
        let receivers = self.sockets().visible(self.keeper()).receivers(Protocol::Tcp, address);
        self.sockets().owns(&receivers, self.keeper()).is_some() && !self.is_closed(|_, _| receivers)
    }

    /// Whether some program outside the sandbox would.
    pub(super) fn host_listens(&self, address: SocketAddr) -> bool {
        !self.rules.published().contains(&address.port()) && self.sockets().host_listens(Protocol::Tcp, address)
    }

    /// Takes note of the socket that is about to connect to the proxy, whose denials name its program.
    pub(super) fn expect_client(&self, inode: u64, client: Client) {
        lock(&self.clients).insert(inode, client);
    }

    /// The rule that the owner has added for a refused endpoint since the command started. It lifts no deny rule.
    pub(crate) fn later_rule(&self, to: &Endpoint) -> Option<HostRule> {
        let later = self.later.as_ref().filter(|_| self.rules.rule_for(to).is_err())?;
        later.now().into_iter().find(|rule| self.rules.granting(rule.clone()).rule_for(to) == Ok(rule))
    }

    /// Present if the owner decides this endpoint now.
    pub(super) fn asks(&self, to: &Endpoint) -> Option<Asks> {
        self.rules.asks(to).or_else(|| self.questions.hears_of_hosts().then(|| self.rules.asks_unlisted(to))?)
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
        self.sockets().release_all(self.keeper());
        let tasks = lock(&self.tasks).take();
        if let Some((_, mut bridges)) = tasks.filter(|(_, bridges)| !bridges.is_empty()) {
            _ = tokio::time::timeout(TO_FLUSH, async { while bridges.join_next().await.is_some() {} }).await;
        }
    }

    pub(crate) fn close(&self) {
        lock(&self.tasks).take();
        lock(&self.network.private).remove(&self.keeper());
        self.sockets().release_all(self.keeper());
    }
}

impl Caller for Connections {
    fn admit(&self, peer: SocketAddr, local: SocketAddr) -> Option<Client> {
        let inode = self.sockets().visible(self.keeper()).client(peer, local);
        let client =
            inode.inspect(|inode| self.sockets().release(*inode)).and_then(|inode| lock(&self.clients).remove(&inode));
        let is_held = |inode| procfs::tree_holds(self.keeper(), |_, _, name| *name == *format!("socket:[{inode}]"));
        let is_open = self.sockets().namespaces.is_some() && !lock(&self.network.private).contains_key(&self.keeper());
        let is_ours = client.is_some() || is_open || inode.is_some_and(is_held);
        is_ours.then(|| client.unwrap_or_default())
    }

    fn refused(&self, client: &Client, denial: Denial) {
        self.records.add_for(client.process.as_deref(), denial);
    }

    fn consent(&self, to: &Endpoint, program: Option<&str>) -> Option<Consent> {
        if let Some(rule) = self.later_rule(to) {
            return Some(Box::pin(async move { Ok(rule) }));
        }
        // What programs do without is not worth a question.
        let mut asks = self.asks(to).filter(|asks| !self.records.is_quiet(&asks.denial))?;
        asks.denial.program = program.map(Into::into);
        let text = format!("Let commands connect to {}? {} is waiting to.", asks.rule, program.unwrap_or("One"));
        let answer = self.questions.ask(
            Subject::Host(asks.rule.to_string(), asks.implied),
            asks.denial,
            text,
            Box::new(|| true),
        );
        Some(Box::pin(async move { answer.await.map(|()| asks.rule) }))
    }

    /// The name that stands at this address in [`Self::hosts_file`].
    fn name_for(&self, address: IpAddr) -> Option<&str> {
        let IpAddr::V4(address) = address else { return None };
        self.names.get(address.to_bits().checked_sub(FIRST_NAME)? as usize).map(String::as_str)
    }

    fn own_server(&self, to: &Endpoint) -> Option<io::Result<(TcpSocket, SocketAddr)>> {
        let found = loopback::own_server(&self.rules, to, |at| self.is_own_server(at), |at| self.host_listens(at))?;
        Some(found.and_then(|address| Ok((TcpSocket::from_std_stream(self.network.socket(address)?.into()), address))))
    }
}
