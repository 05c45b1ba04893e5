//! Takes the keys out of all that a client reads, and opens the routes that put them back.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use leash::net::HostRule;
use leash::printable;
use serde_json::{Value, json};

use super::files::{entries, locate};
use super::{Confinement, Launch};
use crate::Settings;
use crate::agents::apis::Apis;
use crate::agents::client::ServerSyntax;
use crate::agents::edit::file::{self, write_json};
use crate::agents::edit::{is_toml, read_settings};
use crate::agents::keys::{Collector, KeyRoute, with_placeholders};
use crate::agents::profile::placeholder;
use crate::config::dotenv;

/// Programs pass the proxy by for these, and a route is reached through the proxy alone.
const DIRECT: [&str; 4] = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"];

/// A file that the client knows only with placeholders in it.
pub(super) enum Masked {
    /// It is read anew each time. Leash saves renewals itself, so the client's own saves are dropped.
    Login(PathBuf, Value),
    Settings(PathBuf, String),
}

impl Masked {
    pub(super) fn apply(self, command: leash::Command) -> leash::Command {
        match self {
            Self::Settings(file, text) => command.mask(&file, move || text.clone().into(), false),
            Self::Login(file, first) => command.mask(
                &file.clone(),
                move || {
                    // A client outside may be in the middle of writing it.
                    let now = Some(read_settings(&file)).filter(|now| !now.is_null()).unwrap_or_else(|| first.clone());
                    with_placeholders(&file, now, true).to_string().into()
                },
                true,
            ),
        }
    }
}

pub(super) fn withhold(launch: &mut Launch, owners: &Settings, roots: &[PathBuf]) -> Result<()> {
    let (profile, apis) = (launch.agent.profile, Apis::find(launch.agent.profile, owners)?);
    let syntax = launch.agent.client.map_or(&ServerSyntax::COMMON, |client| &client.server);
    let mut collector = Collector { profile, syntax, owners, roots, apis, found: Default::default() };
    let can_mask = launch.confinement == Confinement::Whole;
    if launch.confinement != Confinement::None {
        for (name, hosts) in collector.take_variables() {
            // No flag can pass on what is a credential, and history leaves its value out.
            let credential =
                json!({ "credentials": { format!("the agent's {name}"): { "env": name, "hosts": hosts } } });
            launch.layer.add(serde_json::from_value(credential)?);
            launch.variables.insert(name.clone(), placeholder(&name).into());
        }
    }
    let copy = refresh_copy(launch, can_mask.then_some(&mut collector))?;
    if can_mask {
        mask_files(launch, &mut collector, copy.as_deref())?;
    } else {
        // A grant never follows a link that a command could have made.
        launch
            .own
            .fs
            .write
            .extend(locate(&launch.host, profile.files.logins).into_iter().filter(|it| !it.is_symlink()));
    }
    if launch.confinement == Confinement::KernelOnly {
        launch
            .notes
            .push("With no seccomp listener, commands may read the agent's login, keys and conversations.".into());
    }
    let Collector { mut apis, mut found, .. } = collector;
    found.variables.retain(|name, _| {
        owners.config.env.pass.contains(name) && apis.select(|it| it.variables.contains(name)).is_empty()
    });
    launch.layer.env.set.extend(found.variables);
    launch.notes.extend(found.notes);
    launch.steps.servers = found.servers;
    if can_mask && !found.keys.has_any() {
        note_keyring(launch);
    }
    if launch.confinement != Confinement::None {
        let ledger = launch.steps.ledger.clone();
        let route = KeyRoute::new(found.keys, can_mask.then_some(profile), &launch.host, &mut apis, ledger)?;
        launch.route = Some(Arc::new(route));
        open(launch, &apis, owners)?;
    }
    Ok(())
}

/// Gives where the copy is, if the client works on one.
fn refresh_copy(launch: &mut Launch, collector: Option<&mut Collector>) -> Result<Option<PathBuf>> {
    let (profile, host) = (launch.agent.profile, &launch.host);
    let is_moved = profile.files.state.iter().any(|state| host.var(state.trim_start_matches('$')).is_some());
    let Some(copied) = profile.copied.as_ref().filter(|_| !is_moved) else { return Ok(None) };
    let Some((real, copy)) = host.locate(copied.real).zip(host.locate(copied.copy)) else { return Ok(None) };
    let (mut content, masks) = (parse(&real)?, collector.is_some());
    if let Some(collector) = collector {
        collector.take_settings(&real, &mut content, None);
    }
    let content = (copied.refresh)(content, &copy, host);
    // The copy may hold a key that the real file no longer does.
    let content = if masks { with_placeholders(&copy, content, false) } else { content };
    write_json(&copy, &content).with_context(|| format!("cannot write {}", printable(&copy)))?;
    launch.own.fs.write.push(copy.clone());
    launch.layer.fs.hide.push(real);
    Ok(Some(copy))
}

fn mask_files(launch: &mut Launch, collector: &mut Collector, copy: Option<&Path>) -> Result<()> {
    let (profile, host) = (launch.agent.profile, launch.host.clone());
    for file in locate(&host, profile.dotenvs) {
        let text = file::read(&file).ok().flatten().map(|(_, text)| text).unwrap_or_default();
        let before = json!(dotenv::parse(&text));
        let mut after = before.clone();
        collector.take_settings(&file, &mut after, Some(""));
        if after != before {
            let lines = after.as_object().into_iter().flatten().map(|(name, value)| format!("{name}={value}\n"));
            launch.mask(file, lines.collect());
        }
    }
    let own = locate(&host, profile.files.settings);
    let more = locate(&host, profile.more_settings).into_iter().flat_map(|pattern| {
        let parts = pattern.parent().zip(pattern.file_name().and_then(|name| name.to_str()));
        parts.map(|(folder, name)| entries(folder, &[name])).unwrap_or_default()
    });
    for file in own.iter().cloned().chain(more).filter(|file| Some(&**file) != copy) {
        let before = parse(&file)?;
        let mut after = before.clone();
        collector.take_settings(&file, &mut after, profile.own_variables);
        for (place, value) in profile.overrides.iter().filter(|_| own.contains(&file)) {
            set(&mut after, place, serde_json::from_str(value)?);
        }
        if after != before {
            let text = if is_toml(&file) { toml::to_string(&after)? } else { after.to_string() };
            launch.mask(file, text);
        }
    }
    for file in locate(&host, profile.files.logins) {
        let content = read_settings(&file);
        if !content.is_null() {
            collector.take_login(&file);
            launch.masked.push(Masked::Login(file, content));
        }
    }
    for backup in locate(&host, profile.backups) {
        launch.own.report.quiet.push(backup.to_string_lossy().into_owned());
        launch.own.fs.hide.push(backup);
    }
    Ok(())
}

/// A file that cannot be parsed may still hold keys, so the client is not left to report it.
fn parse(path: &Path) -> Result<Value> {
    let (content, shown) = (read_settings(path), printable(path));
    if !content.is_null() {
        return Ok(content);
    }
    let text = file::read(path).with_context(|| format!("cannot read {shown}"))?.map(|(_, text)| text);
    let is_blank = |line: &str| line.trim().is_empty() || line.trim_start().starts_with("//");
    ensure!(text.is_none_or(|text| text.lines().all(is_blank)), "{shown} is malformed; mend it, and start again");
    Ok(json!({}))
}

fn set(settings: &mut Value, place: &str, value: Value) {
    let slot = place
        .split('/')
        .skip(1)
        .try_fold(settings, |table, key| Some(table.as_object_mut()?.entry(key).or_insert(json!({}))));
    if let Some(slot) = slot {
        *slot = value;
    }
}

fn note_keyring(launch: &mut Launch) {
    let profile = launch.agent.profile;
    let settings = Vec::from_iter(locate(&launch.host, profile.files.settings).iter().map(|it| read_settings(it)));
    let is_set = |place, value: &str| settings.iter().any(|file| file.pointer(place).is_some_and(|it| it == value));
    launch.notes.extend(profile.keyring.iter().find(|(place, value, _)| is_set(place, value)).map(|(.., cure)| {
        format!("{}'s login is not in a file, and the desktop's keyring is closed to it. {cure}", launch.agent.title())
    }));
}

/// Where the owner has a route of their own, that stays in charge, and a note says so.
fn open(launch: &mut Launch, apis: &Apis, owners: &Settings) -> Result<()> {
    launch.own.net.allow.extend(launch.agent.profile.hosts.iter().map(|&host| host.into()));
    for name in apis.0.keys() {
        let (host, port) = name.rsplit_once(':').context("an API has no port")?;
        if DIRECT.contains(&host) {
            launch.variables.extend(["no_proxy", "NO_PROXY"].map(|variable| (variable.into(), "".into())));
        }
        let port = port.parse()?;
        let covers = |rule: &str| rule.parse::<HostRule>().is_ok_and(|rule| rule.matches(host, port));
        if owners.config.routes.iter().any(|route| covers(&route.host)) {
            launch.notes.push(format!("Your own route for {name} stays in charge, so its policy has to add the key."));
        } else {
            launch.routed.push(name.parse()?);
        }
    }
    Ok(())
}
