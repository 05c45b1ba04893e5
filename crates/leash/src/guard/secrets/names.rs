//! The files that hold secrets, by name.

use std::sync::LazyLock;

use Part::{All, AllIf};

use super::tokens::{GIT, Syntax};
use crate::core::fold;
use crate::host::toolchains::NODE;

pub(crate) struct Row {
    /// In lower case. A name may have one `*`, and may follow the name of its folder.
    names: &'static [&'static str],
    pub(super) part: Part,
    /// A noun phrase.
    pub(super) reason: &'static str,
}

/// How much of a file is secret.
pub(super) enum Part {
    All,
    /// All of it, if it has one of these texts. Files that are not secret have such names too.
    AllIf(&'static [&'static str]),
    /// Some lines. It is no denial when one of these programs reads the rest.
    Tokens(Syntax, &'static [&'static str]),
}

impl Row {
    /// Whether it is a command's own only for as long as that command runs.
    pub(crate) fn is_passing(&self) -> bool {
        std::ptr::eq(self, &GIT_LOCK)
    }
}

const fn row(part: Part, names: &'static [&'static str], reason: &'static str) -> Row {
    Row { names, part, reason }
}

/// `keys` are parts of the keys whose values are tokens.
const fn mixed(keys: &'static [&'static str], owners: &'static [&'static str]) -> Part {
    Part::Tokens(Syntax { keys, is_git: false }, owners)
}

const LOGIN: &[&str] = &["auth", "token", "password", "secret", "key"];

const TOKEN: &[&str] = &["token", "password", "secret", "_key"];

#[rustfmt::skip]
static TABLE: &[Row] = &[
    row(All, &[".env", ".env.*", ".env-*", ".env_*", "*.env", "*.env.local", ".flaskenv", ".renviron"], "a dotenv file"),
    row(All, &[".envrc", ".envrc.*"], "direnv's list of variables"),
    row(All, &[".dev.vars", ".dev.vars.*", "local.settings.json"], "the secrets of a serverless function's local runs"),
    row(All, &["*.tfvars", "*.tfvars.json", "*.pkrvars.hcl"], "a file of Terraform's or Packer's variables"),
    row(All, &["*.tfstate"], "Terraform's state, which has the secrets of all that it made"),
    row(All, &["master.key", "credentials/*.key"], "the key to a Rails application's credentials"),
    row(All, &[".secret", ".secrets", ".secrets.toml", "secrets.toml", "secrets.yml", "secrets.yaml", "secrets.json",
        "secrets.properties", "*.secret.exs", ".kamal/secrets*"], "an application's secrets"),
    row(All, &[".vault_pass*", ".vault-pass*", ".vault-token"], "the password of a vault"),
    row(All, &["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.ppk", "*.p8"], "a private key"),
    row(AllIf(&["PRIVATE KEY"]), &["*.pem", "*.key"], "a private key"),
    row(All, &["*.p12", "*.pfx", "*.jks", "*.keystore", "key.properties", "keystore.properties"],
        "a store of signing keys, or its password"),
    row(All, &["credentials.json", "client_secret*.json", "service-account*.json", "service_account*.json",
        "serviceaccount*.json", "gha-creds-*.json", ".aws/credentials", "kubeconfig", "*.kubeconfig", ".kube/config"],
        "the login to a cloud or a cluster"),
    row(All, &[".netrc", ".git-credentials", ".pgpass", ".my.cnf", ".htpasswd", ".pypirc", ".terraformrc", ".sentryclirc",
        ".docker/config.json", ".cargo/credentials*"], "a file of logins"),
    row(AllIf(&["\"http-basic\"", "-oauth\"", "-token\"", "\"bearer\""]), &["auth.json"], "Composer's logins"),
    row(mixed(LOGIN, NODE), &[".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml"], "a package manager's settings"),
    row(mixed(&["password"], &["pip", "python", "uv"]), &["pip.conf", "uv.toml"], "a package manager's settings"),
    row(mixed(TOKEN, &["cargo"]), &[".cargo/config", ".cargo/config.toml"], "cargo's settings"),
    row(mixed(&["__"], &["ruby", "bundle", "bundler"]), &[".bundle/config"], "Bundler's settings"),
    row(mixed(&["auth", "token", "pass", "secret", "key", "login"], &["java", "gradle"]), &["gradle.properties", "local.properties"], "Gradle's settings"),
    row(mixed(&["password", "apikey"], &["dotnet"]), &["nuget.config"], "NuGet's settings"),
];

/// The table of toolchains has the places.
pub(super) static TOOLCHAIN: Row = row(mixed(TOKEN, &["cargo", "go", "mise"]), &[], "a toolchain's settings");

/// It is known by its place, and not by its name alone.
pub(super) static GIT_CONFIG: Row = row(Part::Tokens(GIT, &["git"]), &[], "git's configuration");

/// Git writes the new text there first. The host's git may be about to, so it is hidden even while it is empty.
pub(super) static GIT_LOCK: Row = row(All, &[], "the next version of git's configuration");

/// A file with one of these words in its name shows which keys there are, and has no values.
const TEMPLATES: &[&str] = &["example", "examples", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema"];

/// What editors and people add to the name of a copy.
const COPIES: &[&str] = &["~", "#", ".swp", ".swo", ".bak", ".backup", ".orig", ".old", ".save", ".tmp"];

struct Pattern {
    folder: Option<&'static str>,
    start: &'static str,
    /// What follows the `*`.
    end: Option<&'static str>,
    row: &'static Row,
}

/// Each open in the workspace asks, and so does each entry of git's index.
static PATTERNS: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
    let parse = |row, name: &'static str| {
        let (folder, name) = name.split_once('/').map_or((None, name), |(folder, name)| (Some(folder), name));
        let (start, end) = name.split_once('*').map_or((name, None), |(start, end)| (start, Some(end)));
        Pattern { folder, start, end, row }
    };
    TABLE.iter().flat_map(|row| row.names.iter().map(move |name| parse(row, name))).collect()
});

impl Pattern {
    fn fits(&self, folder: &[u8], name: &[u8]) -> bool {
        let is_at = |part: Option<&u8>, byte| part.is_none_or(|part| Some(part) == byte);
        let (start, end) = (self.start.as_bytes(), self.end.map(str::as_bytes));
        is_at(start.first(), name.first())
            && is_at(end.unwrap_or(start).last(), name.last())
            && name.strip_prefix(start).is_some_and(|rest| end.map_or(rest.is_empty(), |end| rest.ends_with(end)))
            && self.folder.is_none_or(|known| *fold::name(folder) == *known.as_bytes())
    }
}

/// The row for a path's last name, in any letter case.
pub(super) fn row_of(path: &[u8]) -> Option<&'static Row> {
    let mut names = path.rsplit(|&byte| byte == b'/');
    let (name, folder) = (fold::name(names.next()?), names.next().unwrap_or_default());
    let find = |name: &[u8]| PATTERNS.iter().find(|pattern| pattern.fits(folder, name)).map(|pattern| pattern.row);
    let of_copy = || {
        let original = COPIES.iter().find_map(|ending| name.strip_suffix(ending.as_bytes()))?;
        find(original).or_else(|| find(original.strip_prefix(b".").or(original.strip_prefix(b"#"))?))
    };
    find(&name).or_else(of_copy).filter(|_| !is_template(&name))
}

pub(super) fn is_template(name: &[u8]) -> bool {
    let is_it = |word: &[u8]| TEMPLATES.iter().any(|template| word.eq_ignore_ascii_case(template.as_bytes()));
    name.split(|byte| b".-_".contains(byte)).any(is_it)
}

/// Whether a file can be a secret by lying in a folder with this name.
pub(super) fn is_telling(folder: &[u8]) -> bool {
    let folder = fold::name(folder);
    PATTERNS.iter().any(|pattern| pattern.folder.is_some_and(|known| *folder == *known.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::row_of;

    #[test]
    fn secrets_and_their_copies_are_known_and_templates_and_sources_are_not() {
        for path in "a/.env .ENV.Local a/prod.env prod.env~ .prod.env.swp #.env# x.tfstate.backup a/credentials/b.key"
            .split(' ')
        {
            assert!(row_of(path.as_bytes()).is_some(), "{path}");
        }
        for path in
            ".env.example sample.env a.tfvars.dist env a/config src/env.ts vite-env.d.ts id_rsa.pub a.bak".split(' ')
        {
            assert!(row_of(path.as_bytes()).is_none(), "{path}");
        }
    }
}
