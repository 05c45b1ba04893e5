//! The gate, on real folders.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use store::{Gate, Store};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

struct Project {
    _home: tempfile::TempDir,
    root: PathBuf,
    store: Store,
}

impl Project {
    fn new(files: &[(&str, &str)]) -> Outcome<Self> {
        let home = tempfile::tempdir()?;
        let project =
            Self { root: home.path().join("ws"), store: Store::open(home.path().join("history.db"))?, _home: home };
        files.iter().try_for_each(|(path, text)| project.put(path, text))?;
        Ok(project)
    }

    fn put(&self, path: &str, text: &str) -> Outcome {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().ok_or("no parent")?)?;
        Ok(fs::write(path, text)?)
    }

    fn verify(&mut self, passed: bool) -> Outcome {
        let begun = self.store.begin_verify(&self.root, &[])?;
        assert_eq!(self.store.finish_verify(begun, passed)?, []);
        Ok(())
    }

    fn gate(&self) -> Outcome<String> {
        Ok(match self.store.gate(&self.root, &[])? {
            Gate::Stale { changes, .. } => {
                changes.iter().map(|change| format!("{} {};", change.path, change.kind)).collect()
            }
            other => format!("{other:?}"),
        })
    }
}

#[test]
fn only_the_latest_finished_pass_with_the_same_commands_counts() -> Outcome {
    let mut project = Project::new(&[("code", "good")])?;
    assert_eq!(project.gate()?, "NeverRun");
    project.verify(true)?;
    assert_eq!(project.gate()?, "Passed");
    assert_eq!(
        project.store.gate(&project.root, &["true".into()])?,
        Gate::Stale { commands_changed: true, changes: vec![] }
    );
    let overtaken = project.store.begin_verify(&project.root, &[])?;
    assert_eq!(project.gate()?, "Unfinished");
    project.verify(false)?;
    project.store.finish_verify(overtaken, true)?;
    assert_eq!(project.gate()?, "Failed");
    Ok(())
}

#[test]
fn content_counts_and_times_do_not() -> Outcome {
    let mut project = Project::new(&[("code", "good"), ("gone", ""), ("script", ""), ("touched", "same")])?;
    // Old enough for its stamp to be trusted, which is the path under test.
    std::thread::sleep(std::time::Duration::from_millis(60));
    project.verify(true)?;
    project.put("touched", "same")?;
    assert_eq!(project.gate()?, "Passed");
    let mtime = project.root.join("code").metadata()?.modified()?;
    project.put("code", "evil")?;
    File::open(project.root.join("code"))?.set_modified(mtime)?;
    project.put("deep/new", "")?;
    fs::remove_file(project.root.join("gone"))?;
    fs::set_permissions(project.root.join("script"), PermissionsExt::from_mode(0o755))?;
    assert_eq!(project.gate()?, "code modified;deep/new added;gone removed;script modified;");
    Ok(())
}

#[test]
fn an_edit_during_verify_is_not_covered_even_once_undone() -> Outcome {
    let mut project = Project::new(&[("code", "before")])?;
    let begun = project.store.begin_verify(&project.root, &[])?;
    project.put("code", "during")?;
    assert_eq!(project.store.finish_verify(begun, true)?.len(), 1);
    for text in ["during", "before"] {
        project.put("code", text)?;
        assert_eq!(project.gate()?, "code changed while verify ran;");
    }
    Ok(())
}

#[test]
fn a_verification_that_met_a_locked_store_withdraws_the_earlier_pass() -> Outcome {
    let mut project = Project::new(&[("code", "good")])?;
    project.verify(true)?;
    let other = rusqlite::Connection::open(project.store.path())?;
    other.execute_batch("BEGIN IMMEDIATE")?;
    assert!(project.store.begin_verify(&project.root, &[]).is_err());
    drop(other);
    assert_eq!(project.gate()?, "Unfinished");
    project.verify(true)?;
    assert_eq!(project.gate()?, "Passed");
    Ok(())
}
