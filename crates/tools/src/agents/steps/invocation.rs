//! From what a client gave its shell to the command for a step.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use leash::net::is_proxy_variable;
use leash::{Command, Host};

use super::folder::RunFolder;
use crate::agents::profile::PLACEHOLDER;

/// The options of bash and zsh that take a value.
const WITH_VALUE: [&str; 6] = ["-o", "+o", "-O", "+O", "--rcfile", "--init-file"];

/// Gives the arguments without the request for a login shell, and the script of `-c`.
///
/// A login shell would reset `PATH` from `/etc/profile`, and then find the owner's own start-up files closed.
pub(super) fn without_login(arguments: Vec<OsString>) -> (Vec<OsString>, Option<String>) {
    let (mut kept, mut rest, mut has_script) = (Vec::new(), arguments.into_iter().peekable(), false);
    let is_option = |word: &OsString| word.to_str().is_some_and(|it| it.len() > 1 && it.starts_with(['-', '+']));
    while let Some(option) = rest.next_if(is_option).and_then(|word| word.into_string().ok()) {
        let is_letters = option.starts_with('-') && !option.starts_with("--");
        has_script |= is_letters && option.contains('c');
        let shorter = if is_letters { option.replace('l', "") } else { option.clone() };
        kept.extend((shorter != "-" && shorter != "--login").then(|| shorter.into()));
        kept.extend(WITH_VALUE.contains(&&*option).then(|| rest.next()).flatten());
        if option == "--" {
            break;
        }
    }
    let script = rest.peek().filter(|_| has_script).map(|script| script.to_string_lossy().into_owned());
    kept.extend(rest);
    (kept, script)
}

/// A step starts from its own grant's variables, and gets what the client has changed of the `initial` ones.
pub(super) fn carry_over(
    mut command: Command,
    given: Vec<(OsString, OsString)>,
    initial: &BTreeMap<OsString, OsString>,
    (host, run): (&Host, &RunFolder),
) -> Command {
    let (given, shims) = (BTreeMap::from_iter(given), run.shims());
    // Leash's own variables stay, even where the client clears its commands' environment.
    for (name, _) in initial.iter().filter(|(name, value)| host.var(name) == Some(value) && !given.contains_key(*name))
    {
        command = command.env_remove(name);
    }
    for (name, value) in given {
        let is_clients = is_proxy_variable(&name) || value.to_string_lossy().contains(PLACEHOLDER);
        // `execve` takes a string with no name in it, and a grant does not.
        if is_clients || initial.get(&name) == Some(&value) || name.as_encoded_bytes().contains(&b'=') {
            continue;
        }
        let value = match Path::new(&value).strip_prefix(&shims) {
            _ if name == "PATH" => without(&value, &shims),
            Ok(shell) => run.shell(shell.as_os_str()).map_or(value.clone(), Into::into),
            Err(_) => value,
        };
        command = command.env(name, value);
    }
    command
}

fn without(search: &OsStr, folder: &Path) -> OsString {
    std::env::join_paths(std::env::split_paths(search).filter(|entry| entry != folder)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_login_option_is_dropped() {
        for (given, kept, script) in [
            ("-lc ls", "-c ls", Some("ls")),
            ("-c -l ls -l", "-c ls -l", Some("ls")),
            ("--login -o pipefail -c -- -l", "-o pipefail -c -- -l", Some("-l")),
            ("-il file -l", "-i file -l", None),
        ] {
            let words = |text: &str| text.split(' ').map(OsString::from).collect::<Vec<_>>();
            assert_eq!(without_login(words(given)), (words(kept), script.map(String::from)));
        }
    }
}
