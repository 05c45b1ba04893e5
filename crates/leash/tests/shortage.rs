//! This test takes the whole process's descriptors, so it has a program to itself.

use std::fs::{self, File};

use leash::{Grant, Host};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[test]
fn with_no_descriptor_to_spare_the_rules_are_an_error_and_never_fewer() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    let dotenv = root.join("workspace/.env");
    fs::create_dir(root.join("workspace")).unwrap();
    let host = Host::from_vars([("HOME", root.join("home")), ("TMPDIR", root.clone())]);
    let builder = Grant::builder(host).workspace(root.join("workspace"));
    let grant = builder.clone().build().unwrap();
    fs::write(&dotenv, "TOKEN=decoy").unwrap();

    setrlimit(Resource::Nofile, Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) }).unwrap();
    let taken: Vec<File> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
    let (hidden, built) = (grant.hidden(), builder.build());
    drop(taken);

    assert!(hidden.unwrap_err().to_string().contains("Too many open files"));
    assert!(built.is_err());
    assert!(grant.hidden().unwrap().contains(&(dotenv, None)));
}
