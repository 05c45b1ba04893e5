//! Which of a client's files it gets, and which its steps get.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use leash::{Host, printable};

use super::Launch;
use crate::agents::profile::SCRIPTS;

pub(super) fn locate(host: &Host, spellings: &[&str]) -> Vec<PathBuf> {
    spellings.iter().filter_map(|spelling| host.locate(spelling)).collect()
}

/// What a folder holds under one of these names, each of which may hold one `*`.
pub(super) fn entries(folder: &Path, names: &[&str]) -> Vec<PathBuf> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let named = all.filter(|entry| names.iter().any(|name| leash::fits(name, entry.file_name().as_encoded_bytes())));
    named.map(|entry| entry.path()).filter(|path| path.exists()).collect()
}

/// `roots` are the project's folders, the workspace first.
pub(super) fn open(launch: &mut Launch, roots: &[PathBuf]) -> Result<()> {
    let (profile, host) = (launch.agent.profile, launch.host.clone());
    let installed = launch.program.canonicalize().map(|real| installation(&real)).unwrap_or_default();
    let reads = locate(&host, profile.reads).into_iter().filter(|path| path.exists());
    let is_outside = |path: &&PathBuf| roots.first().is_none_or(|workspace| !path.starts_with(workspace));
    // Clients put programs of their own, such as ripgrep, on their commands' `PATH`.
    launch.layer.fs.read.extend(reads.chain(installed.iter().filter(is_outside).cloned()));
    launch.own.fs.read.extend(locate(&host, profile.administered).into_iter().filter(|path| path.exists()));

    for folder in [locate(&host, profile.files.state), launch.agent.state.clone()].concat() {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder).and_then(|()| folder.canonicalize());
        let real = made.with_context(|| format!("cannot make {}", printable(&folder)))?;
        ensure!(
            !host.is_too_wide(&real),
            "{} holds far more than {}'s state; give it a folder of its own",
            printable(&folder),
            launch.agent.title()
        );
        let shared = [profile.shared, SCRIPTS].concat();
        launch.layer.fs.read.extend(entries(&folder, &shared));
        // An owner who works on the client's own folder has granted it.
        if !roots.contains(&real) {
            let inside = roots.iter().chain(&installed).filter_map(|path| path.strip_prefix(&real).ok()?.iter().next());
            let spared = shared.into_iter().chain(inside.filter_map(|name| name.to_str()));
            launch.steps.narrowing = launch.steps.narrowing.clone().hide_all_but(&real, spared);
            launch.unrecorded.push(real);
        }
        launch.own.fs.write.push(folder);
    }
    // If one cannot be made, the agent says so itself.
    locate(&host, &[profile.expects, profile.discarded].concat())
        .iter()
        .for_each(|folder| _ = std::fs::create_dir_all(folder));

    if let Some(projects) = &profile.projects {
        let own = (projects.own)(&host, roots);
        for folder in locate(&host, projects.folders) {
            launch.narrowing = launch.narrowing.clone().hide_all_but(&folder, &own);
        }
    }
    for spelling in profile.quiet {
        let path = host.locate(spelling).filter(|path| path.is_absolute());
        let target = path.as_ref().map_or(spelling.to_string(), |path| path.to_string_lossy().into_owned());
        let layer = if path.is_some() { &mut launch.layer } else { &mut launch.own };
        layer.report.quiet.push(target);
    }
    Ok(())
}

/// A program from npm needs the packages around it, and looks at the manifest that installed them.
fn installation(program: &Path) -> Vec<PathBuf> {
    match program.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
        Some(packages) => [packages.to_owned(), packages.with_file_name("package.json")]
            .into_iter()
            .filter(|it| it.exists())
            .collect(),
        None => vec![program.to_owned()],
    }
}
