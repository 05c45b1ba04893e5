//! From a command's words to what `execve` takes.

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::command::Program;
use crate::compat::environment::Environment;
use crate::error::{During, Error};
use crate::fs;
use crate::host::DEFAULT_PATH;
use crate::sys::{KeeperPlan, Strings, c_string};
use crate::text::printable;

/// The kernel takes 128 KiB in one argument. A longer script is read from descriptor 3.
const LONGEST_ARGUMENT: usize = 100_000;
const READ_SCRIPT: &str = r#"IFS= read -rd '' -u3 LEASH_SCRIPT; exec 3<&-; eval "unset LEASH_SCRIPT; $LEASH_SCRIPT""#;

fn strings(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Strings, Error> {
    words.into_iter().map(c_string).collect::<Result<_, _>>().map(Strings::new).map_err(Into::into)
}

/// Each file by this name on the search path. Each try inside is an observed call, so the missing ones are left out here.
fn find(name: &OsStr, search: Option<&OsStr>, folder: &Path) -> Vec<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return vec![name.into()];
    }
    let places = std::env::split_paths(search.unwrap_or(DEFAULT_PATH.as_ref())).map(|place| place.join(name));
    // Under `namespaces`, the command's /tmp is not the one that is seen from here.
    places.filter(|path| !name.is_empty() && (folder.join(path).is_file() || path.starts_with("/tmp"))).collect()
}

/// A plan with nothing in it but what to run, and the file that holds a long script.
///
/// The shell for a script comes from the host's search path, which no variable of the command's can change.
pub(super) fn plan(
    program: &Program,
    rest: &[OsString],
    environment: &Environment,
    host_path: Option<&OsStr>,
    folder: &Path,
) -> Result<(KeeperPlan, Option<OwnedFd>), Error> {
    let mut script = None;
    let (found, words) = match program {
        Program::Direct(name) => (find(name, environment.get("PATH"), folder), vec![name.as_os_str()]),
        Program::Script(text) => {
            c_string(text)?;
            let is_long = text.len() > LONGEST_ARGUMENT;
            script = is_long.then(|| fs::sealed(text.as_bytes())).transpose().during("hold the script")?;
            let bash = OsStr::new("bash");
            let mut found = find(bash, host_path, folder);
            if found.is_empty() {
                found = find(bash, None, folder);
            }
            (found, vec![bash, "-c".as_ref(), "--".as_ref(), if is_long { READ_SCRIPT.as_ref() } else { text }, bash])
        }
    };
    let rest = || rest.iter().map(OsString::as_os_str);
    let for_shell = |path: &PathBuf| {
        Ok((c_string(path)?, strings([OsStr::new("sh"), path.as_os_str()].into_iter().chain(rest()))?))
    };
    let variables = environment.0.iter().map(|(name, value)| [name.as_os_str(), value].join(OsStr::new("=")));
    let plan = KeeperPlan {
        candidates: found.iter().map(for_shell).collect::<Result<_, Error>>()?,
        shell: c"/bin/sh".into(),
        complaint: format!("leash: {}: ", printable(words[0])).into_bytes(),
        arguments: strings(words.into_iter().chain(rest()))?,
        environment: strings(variables)?,
        folder: c_string(folder)?,
        ..KeeperPlan::default()
    };
    Ok((plan, script))
}
