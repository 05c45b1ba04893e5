//! Names stay what they are on their way through remedies, suggestions and clients' files.

use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::fixture::{Done, Fixture, binary};

const PIECES: [&str; 18] =
    ["a", "b", " ", " ", "-", "'", "\"", "\\", "$x", "*", "[", "#", "=", "é", "\u{a0}", "\n", "\x1b", "\u{202e}"];

/// Seeded, and a few that are known to be hard.
fn names() -> Vec<String> {
    let mut seed = 14_u64;
    let mut piece = || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        PIECES[(seed >> 33) as usize % PIECES.len()]
    };
    let random = (0..14).map(|_| [piece(), piece(), piece()].concat());
    random.chain(["file ", "file\u{a0}", "-x"].map(String::from)).collect()
}

/// What `check` says under `flags`, which a shell reads.
fn check(t: &Fixture, flags: &str, access: &str, target: &Path) -> Value {
    let mut bash = t.program("bash");
    bash.arg("-c").arg(format!(r#""$0" check --json {flags} {access} -- "$1""#)).arg(binary()).arg(target);
    Done::of(&mut bash, "").json()
}

#[test]
fn a_remedy_allows_what_was_refused_and_no_neighbour() {
    let t = Fixture::new();
    for (at, name) in names().iter().enumerate() {
        let place = t.outside.join(at.to_string());
        let (file, folder) = (t.put(place.join("f").join(name), ""), place.join("d").join(name));
        let socket = place.join(name);
        t.put(folder.join("there"), "");
        let _listener = UnixListener::bind(&socket).unwrap();
        let neighbour = |path: &Path| {
            path.with_file_name(Some(name.trim()).filter(|it| it != name && !it.is_empty()).unwrap_or("other"))
        };
        let unix = |path: &Path| PathBuf::from(format!("unix:{}/", path.display()));
        for (access, target, other) in [
            ("read", file.clone(), t.put(neighbour(&file), "")),
            ("write", folder.join("not/yet/there"), neighbour(&folder)),
            ("net", unix(&socket), unix(&neighbour(&socket))),
        ] {
            let refused = check(&t, "", access, &target);
            let remedy = refused["remedy"].as_str().unwrap_or_else(|| panic!("no remedy in {refused}"));
            assert_eq!(check(&t, remedy, access, &target)["allowed"], true, "{refused}");
            assert_eq!(check(&t, remedy, access, &other)["allowed"], false, "{refused}");
        }
    }
}

#[test]
fn a_host_that_starts_with_a_dash_has_a_remedy_that_works() {
    let (t, host) = (Fixture::new(), Path::new("-a.test:80"));
    let refused = check(&t, "", "net", host);
    assert_eq!(check(&t, refused["remedy"].as_str().unwrap(), "net", host)["allowed"], true);
    let kept = t.cli(&["allow", "--json", refused["remedy"].as_str().unwrap()]).json();
    assert_eq!(kept["kept"][0], refused["remedy"]);
}

#[test]
fn a_suggestion_grants_the_refused_files_and_no_others() {
    let (t, names) = (Fixture::new(), names());
    let place = |at: usize| t.outside.join(format!("{at:02}"));
    for (at, name) in names.iter().enumerate() {
        t.put(place(at).join(format!("x{name}")), format!("<{at}>"));
    }
    t.run("cat ../outside/*/*", &[]);
    for (at, name) in names.iter().enumerate().filter(|(_, name)| name.trim_end() != *name) {
        t.put(place(at).join(format!("x{}", name.trim_end())), "decoy");
    }
    let e = t.run("cat ../outside/*/*", &[&t.config(&t.cli(&["suggest"]).stdout)]);
    let spellable = names.iter().enumerate().filter(|(_, name)| !name.contains(['\n', '\x1b', '\u{202e}']));
    assert_eq!(e.stdout.unwrap(), spellable.map(|(at, _)| format!("<{at}>")).collect::<String>());
}

#[test]
fn a_hidden_pattern_stays_one_harmless_line() {
    let t = Fixture::new();
    t.put("leash.toml", r#"fs.hide = ["*a\n!.env", "[a\r!.env]*", "b*\u2028!.env", "c*\u001b[m]", "d\u202ee", "f "]"#);
    for client in ["gemini", "cursor", "claude-code"] {
        let shown = t.cli(&["setup", client]);
        assert_eq!((shown.code, t.cli(&["setup", client, "--write"]).code), (0, 0), "{shown:?}");
        assert!(!shown.stdout.contains(['\r', '\x1b', '\u{2028}', '\u{202e}']), "{shown:?}");
    }
    for file in [".geminiignore", ".cursorignore"] {
        let text = t.read(file);
        let is_plain = |line: &str| line.starts_with(['/', '*']) && line.bytes().all(|byte| byte.is_ascii_graphic());
        assert!(text.lines().all(is_plain) && text.contains("**/*a*!.env\n"), "{text:?}");
    }
}

#[test]
fn no_remedy_opens_a_folder_that_every_program_uses() {
    let mut t = Fixture::new();
    t.host("mkdir -p ~/.local/share/app ~/.config ~/bin; touch ~/.rc");
    t.set_env("PATH", format!("{}/bin:/usr/bin:/bin", t.home.display()));
    for name in ["/leash-new", "/etc/leash-new", ".new", ".local/new", ".local/share/new/a", ".config/new", "bin/new"] {
        let refused = check(&t, "", "write", &t.home.join(name));
        assert!(refused.get("remedy").is_none() && refused["allowed"] == false, "{refused}");
    }
    let refused = check(&t, "", "write", &t.home.join(".local/state/new/a"));
    assert!(refused["reason"].as_str().unwrap().contains("/.local/state/new has been created"), "{refused}");
    for (name, narrow) in [(".rc", ".rc"), (".local/share/app/new", ".local/share/app")] {
        let remedy = format!("--write {}", t.home.join(narrow).display());
        assert_eq!(check(&t, "", "write", &t.home.join(name))["remedy"], remedy);
    }
}
