//! How one config adds to another, and what is left of one that is not trusted.
//!
//! Both functions take every struct apart, so a new key does not compile until it has a rule in each.

use std::collections::HashSet;
use std::hash::Hash;

use super::shape::{
    Config, EnvConfig, ExecConfig, FsConfig, HistoryConfig, LimitsConfig, McpConfig, NetConfig, ReportConfig,
    UndoConfig, VerifyConfig,
};
use crate::runner::DEFAULT_CAP;

impl Config {
    /// Adds a layer: lists grow, and a single value replaces the earlier one.
    pub fn add(&mut self, layer: Self) {
        let Self { fs, exec, net, env, report, limits, verify, history, undo, mcp, routes, credentials, policies } =
            layer;

        let FsConfig { read, write, hide, protect, secrets } = fs;
        replace(&mut self.fs.secrets, secrets);
        append(&mut self.fs.read, read);
        append(&mut self.fs.write, write);
        append(&mut self.fs.hide, hide);
        append(&mut self.fs.protect, protect);

        let ExecConfig { allow, deny, ask } = exec;
        if let Some(allow) = allow {
            append(self.exec.allow.get_or_insert_default(), allow);
        }
        append(&mut self.exec.deny, deny);
        append(&mut self.exec.ask, ask);

        let NetConfig { allow, deny, ask, publish, resolve, ca } = net;
        append(&mut self.net.deny, deny);
        append(&mut self.net.ask, ask);
        append(&mut self.net.allow, allow);
        append(&mut self.net.publish, publish);
        self.net.resolve.extend(resolve);
        replace(&mut self.net.ca, ca);

        let EnvConfig { pass, set, from_file } = env;
        pass.iter().for_each(|name| _ = self.env.set.remove(name));
        append(&mut self.env.pass, pass);
        self.env.set.extend(set);
        for (file, names) in from_file {
            append(self.env.from_file.entry(file).or_default(), names);
        }

        let ReportConfig { quiet } = report;
        append(&mut self.report.quiet, quiet);

        let LimitsConfig { timeout, memory, processes, output } = limits;
        replace(&mut self.limits.timeout, timeout);
        replace(&mut self.limits.memory, memory);
        replace(&mut self.limits.processes, processes);
        replace(&mut self.limits.output, output);

        let VerifyConfig { commands, timeout, max_tail, sandbox } = verify;
        append(&mut self.verify.commands, commands);
        replace(&mut self.verify.timeout, timeout);
        replace(&mut self.verify.max_tail, max_tail);
        replace(&mut self.verify.sandbox, sandbox);

        let McpConfig { job_after } = mcp;
        replace(&mut self.mcp.job_after, job_after);

        let HistoryConfig { record, denials, commands } = history;
        replace(&mut self.history.record, record);
        replace(&mut self.history.denials, denials);
        replace(&mut self.history.commands, commands);

        let UndoConfig { enabled, max_size, keep_for } = undo;
        replace(&mut self.undo.enabled, enabled);
        replace(&mut self.undo.max_size, max_size);
        replace(&mut self.undo.keep_for, keep_for);

        // Of two routes for one host the last wins, so one that is repeated has to move there.
        self.routes.retain(|route| !routes.contains(route));
        self.routes.extend(routes);
        self.credentials.extend(credentials);
        self.policies.extend(policies);
    }

    /// Adds only what `layer` takes away. Returns whether that left anything out.
    pub(super) fn narrow(&mut self, layer: Self) -> bool {
        let mut in_full = self.clone();
        in_full.add(layer.clone());

        let Self {
            fs,
            exec,
            limits,
            verify,
            net,
            env: _,
            report: _,
            mcp: _,
            history: _,
            undo: _,
            credentials,
            routes: _,
            policies: _,
        } = layer;

        // An edit takes the trust away, and must not lay a credential's file open by that.
        append(&mut self.fs.hide, credentials.into_values().filter_map(|credential| credential.file).collect());

        let FsConfig { hide, protect, secrets, read: _, write: _ } = fs;
        replace(&mut self.fs.secrets, secrets.filter(|&is_hidden| is_hidden));
        append(&mut self.fs.hide, hide);
        append(&mut self.fs.protect, protect);

        let ExecConfig { allow, deny, ask } = exec;
        match (&mut self.exec.allow, allow) {
            (Some(allowed), Some(allow)) => {
                let allow: HashSet<_> = allow.iter().collect();
                allowed.retain(|program| allow.contains(program));
            }
            (allowed, allow) => replace(allowed, allow),
        }
        append(&mut self.exec.deny, deny);
        append(&mut self.exec.ask, ask);

        // A question about a host can end in more than was allowed, so `ask` needs trust.
        let NetConfig { deny, allow: _, ask: _, publish: _, resolve: _, ca: _ } = net;
        append(&mut self.net.deny, deny);

        let LimitsConfig { timeout, memory, processes, output } = limits;
        lower(&mut self.limits.timeout, timeout);
        lower(&mut self.limits.memory, memory);
        lower(&mut self.limits.processes, processes);
        let cap = self.limits.output.unwrap_or(DEFAULT_CAP as u64);
        replace(&mut self.limits.output, output.filter(|&output| output <= cap));

        let VerifyConfig { sandbox, commands: _, timeout: _, max_tail: _ } = verify;
        replace(&mut self.verify.sandbox, sandbox.filter(|&confined| confined));

        *self != in_full
    }
}

fn append<T: Eq + Hash>(list: &mut Vec<T>, mut more: Vec<T>) {
    let known: HashSet<_> = list.iter().collect();
    more.retain(|item| !known.contains(item));
    list.append(&mut more);
}

fn replace<T>(slot: &mut Option<T>, value: Option<T>) {
    if value.is_some() {
        *slot = value;
    }
}

fn lower<T: Ord>(slot: &mut Option<T>, value: Option<T>) {
    *slot = slot.take().into_iter().chain(value).min();
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(text: &str) -> Config {
        toml::from_str(text).unwrap()
    }

    #[test]
    fn lists_grow_and_single_values_are_replaced() {
        let mut merged = config("fs.read = ['a']\nlimits.timeout = 5\nlimits.processes = 9\nenv.set.A = 'x'");
        merged.add(config("fs.read = ['a', 'b']\nlimits.timeout = 50\nenv.pass = ['A']"));
        assert_eq!(merged, config("fs.read = ['a', 'b']\nlimits.timeout = 50\nlimits.processes = 9\nenv.pass = 'A'"));
    }

    #[test]
    fn an_untrusted_layer_can_only_take_away() {
        let mut merged = config("exec.allow = ['git', 'ls']\nlimits.timeout = 5\nverify.sandbox = true");
        let ignored = merged.narrow(config(
            "fs = { read = '/', write = '/', hide = 'a' }\nexec.allow = ['git', 'curl']\nnet.allow = '*'\n\
             env.pass = 'TOKEN'\nreport.quiet = '/**'\nlimits = { timeout = 50, memory = '1G', output = '1G' }\n\
             verify = { commands = 'x', sandbox = false }",
        ));
        let left = "fs.hide = 'a'\nexec.allow = 'git'\nlimits = { timeout = 5, memory = '1G' }\nverify.sandbox = true";
        assert_eq!((ignored, merged), (true, config(left)));
    }

    #[test]
    fn a_layer_that_only_narrows_needs_no_trust() {
        assert!(!Config::default().narrow(config("fs.hide = 'a'\nexec.deny = 'docker'\nlimits.timeout = 5")));
        assert!(!Config::default().narrow(config("exec.ask = 'git push'\nnet.deny = 'a.test'")));
        assert!(Config::default().narrow(config("net.ask = '*'")));
    }
}
