//! Rows of real work. What they need is fetched once, and each timed run is offline.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::race::Contender;
use super::site::Site;
use crate::cargo::{Metadata, run};
use crate::install;

const NODE_PACKAGES: &[&str] = &["typescript@5.9.3", "eslint@9.37.0"];

pub(super) const NPM_INSTALL: &str = "npm install --offline --cache=cache --no-audit --no-fund --no-update-notifier";
const TARGET: Option<f64> = Some(1.12);

pub(super) fn small_crate(site: &Site) -> Result<()> {
    site.put(".gitignore", "target\n")?;
    site.put("Cargo.toml", "[package]\nname = \"small\"\nedition = \"2021\"\n[workspace]\n")?;
    let mut main = String::from("fn main() {\n");
    for n in 0..10 {
        let body = "let mut seen = std::collections::BTreeMap::<String, usize>::new();
            std::env::args().for_each(|word| *seen.entry(word).or_default() += 1);
            format!(\"{seen:?}\")";
        site.put(format!("src/m{n}.rs"), format!("pub fn count() -> String {{ {body} }}"))?;
        main = format!("mod m{n};\n{main}println!(\"{{}}\", m{n}::count());\n");
    }
    site.put("src/main.rs", main + "}\n")
}

pub(super) fn cargo(site: &Site) -> Result<Vec<Contender>> {
    small_crate(site)?;
    Ok(site.repeating(&[], "rm -rf target", "cargo build --offline --quiet", TARGET))
}

pub(super) fn npm_project(site: &Site) -> Result<()> {
    site.put(".gitignore", "node_modules\ncache\n")?;
    copy_node_project(site, &["package.json", "package-lock.json", "cache"])
}

pub(super) fn npm(site: &Site) -> Result<Vec<Contender>> {
    npm_project(site)?;
    Ok(site.repeating(&[], "rm -rf node_modules", NPM_INSTALL, TARGET))
}

pub(super) fn tsc(site: &Site) -> Result<Vec<Contender>> {
    copy_node_project(site, &["node_modules"])?;
    site.put(
        "tsconfig.json",
        r#"{"compilerOptions": {"strict": true, "outDir": "out", "lib": ["es2022"], "types": []}}"#,
    )?;
    site.put("src/m0.ts", "export const step = (items: number[]): number[] => items;\n")?;
    for n in 1..50 {
        let step = format!("export const step = (items: number[]) => before(items).map((item) => item + {n});");
        site.put(format!("src/m{n}.ts"), format!("import {{ step as before }} from './m{}';\n{step}\n", n - 1))?;
    }
    Ok(site.repeating(&[], "rm -rf out", "node_modules/.bin/tsc", TARGET))
}

pub(super) fn pytest(site: &Site) -> Result<Vec<Contender>> {
    let bin = install::python(&Metadata::load()?, "bench", &["pytest==8.4.2"])?;
    copy(&bin.join("../."), &site.workspace.join(".venv"))?;
    let tests = "import json, pytest\n@pytest.mark.parametrize('n', range(10))\ndef test_round_trip(tmp_path, n):\n    \
        (tmp_path / 'f').write_text(json.dumps(n))\n    assert json.loads((tmp_path / 'f').read_text()) == n\n";
    (0..20).try_for_each(|n| site.put(format!("tests/test_{n}.py"), tests))?;
    Ok(site.repeating(&[], "rm -rf .pytest_cache tests/__pycache__", ".venv/bin/python -m pytest -q tests", TARGET))
}

pub(super) fn make(site: &Site) -> Result<Vec<Contender>> {
    let headers =
        ["stdio", "stdlib", "string", "unistd", "pthread"].map(|name| format!("#include <{name}.h>\n")).concat();
    for n in 1..48 {
        site.put(
            format!("f{n}.c"),
            format!("{headers}int f{n}(char *s) {{ return printf(\"%d\", atoi(s) * {n}); }}\n"),
        )?;
    }
    site.put("main.c", "int main(void) { return 0; }\n")?;
    site.put("Makefile", "CFLAGS = -O2\nmain: $(patsubst %.c,%.o,$(wildcard *.c))\n")?;
    site.minimal.set("parallel");
    Ok(site.repeating(&[], "rm -f main *.o", "make --silent --jobs=$(nproc)", Some(1.25)))
}

fn copy_node_project(site: &Site, parts: &[&str]) -> Result<()> {
    let project = install::node(&Metadata::load()?, "bench", NODE_PACKAGES)?;
    parts.iter().try_for_each(|part| copy(&project.join(part), &site.workspace.join(part)))
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    run(Command::new("cp").arg("-a").args([from, to]))
}
