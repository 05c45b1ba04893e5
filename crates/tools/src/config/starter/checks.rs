//! Which commands check a project, judged by its files.

use std::path::Path;

use super::peek;

/// A file, and the command that tests a project which has it.
const BY_FILE: &[(&str, &str)] = &[
    ("go.mod", "go test ./..."),
    ("pom.xml", "mvn --batch-mode test"),
    ("gradlew", "./gradlew test"),
    ("mix.exs", "mix test"),
    (".rspec", "bundle exec rspec"),
];

/// A lock file, and the package manager that writes it.
const NODE_MANAGERS: &[(&str, &str)] =
    &[("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun"), ("bun.lockb", "bun")];

/// A file, and how to reach the Python environment that it stands for.
const PYTHONS: &[(&str, &str)] = &[
    ("uv.lock", "uv run python"),
    ("poetry.lock", "poetry run python"),
    (".venv/pyvenv.cfg", ".venv/bin/python"),
    ("venv/pyvenv.cfg", "venv/bin/python"),
];

pub(super) fn find(workspace: &Path) -> Vec<String> {
    let mut commands: Vec<String> =
        rust(workspace).into_iter().chain(node(workspace)).chain(python(workspace)).collect();
    commands.extend(present(workspace, BY_FILE).map(str::to_owned));
    if commands.is_empty() {
        commands.extend(make(workspace));
    }
    commands
}

fn present<'a>(workspace: &Path, table: &'a [(&str, &str)]) -> impl Iterator<Item = &'a str> {
    table.iter().filter(move |(file, _)| workspace.join(file).exists()).map(|(_, value)| *value)
}

fn rust(workspace: &Path) -> Option<String> {
    let manifest = workspace.join("Cargo.toml");
    let is_workspace = peek(&manifest).lines().any(|line| line.trim() == "[workspace]");
    manifest.exists().then(|| if is_workspace { "cargo test --workspace" } else { "cargo test" }.into())
}

fn node(workspace: &Path) -> Vec<String> {
    let manifest: serde_json::Value = serde_json::from_str(&peek(&workspace.join("package.json"))).unwrap_or_default();
    let manager = present(workspace, NODE_MANAGERS).next().unwrap_or("npm");
    // `npm init` leaves a test script that only fails.
    let is_real =
        |name: &&str| manifest["scripts"][name].as_str().is_some_and(|script| !script.contains("no test specified"));
    let command = |name| match (manager, name) {
        ("npm" | "pnpm" | "yarn", "test") => format!("{manager} test"),
        _ => format!("{manager} run {name}"),
    };
    ["lint", "typecheck", "test"].into_iter().filter(is_real).map(command).collect()
}

fn python(workspace: &Path) -> Option<String> {
    let marks = ["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "conftest.py", "requirements.txt"];
    let python = present(workspace, PYTHONS).next().unwrap_or("python3");
    marks.iter().any(|file| workspace.join(file).exists()).then(|| format!("{python} -m pytest"))
}

fn make(workspace: &Path) -> Option<String> {
    let makefile = ["GNUmakefile", "makefile", "Makefile"].map(|name| peek(&workspace.join(name))).concat();
    let has = |target: &&str| {
        makefile.lines().any(|line| line.split_once(':').is_some_and(|(name, _)| name.trim_end() == *target))
    };
    let target = ["test", "check"].into_iter().find(has);
    (!makefile.is_empty()).then(|| target.map_or("make".into(), |target| format!("make {target}")))
}
