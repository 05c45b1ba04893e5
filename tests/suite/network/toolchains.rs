//! Each toolchain with no configuration: first on what the host has installed, then adding a package from a registry.

use envelope_types::DenialKind::Open;

use super::installs::{publish_package, publish_wheel, site};
use crate::fixture::http::{Server, git_backend};
use crate::fixture::{Envelope, Fixture, SECRET, on_both_backends};

const COMMIT: &str = "git init -q; git add -A; git commit -qm one --allow-empty";

/// A server that the host and, once it is allowed, the sandbox know by the same address.
struct Registry {
    server: Server,
    url: String,
}

impl Registry {
    fn new(server: Server) -> Self {
        Self { url: format!("http://127.0.0.1:{}", server.port), server }
    }

    /// The script prints this, with the registry allowed and asked.
    #[track_caller]
    fn serves(&self, t: &Fixture, script: &str, output: &str) {
        let before = self.server.seen().len();
        prints(t, script, &["--allow-host", &self.url], output);
        assert!(self.server.seen().len() > before);
    }
}

/// The script prints this with no denial, and leaves the home folder as it was, but for leash's own folders.
#[track_caller]
fn prints(t: &Fixture, script: &str, flags: &[&str], output: &str) {
    let listing = "cd; find . -name leash -prune -o -type f -printf '%p %s %T@\\n' | sort";
    let before = t.host(listing);
    let e = t.run(&format!("set -e\n{script}"), &[flags, &["--timeout=5m"]].concat());
    assert_eq!((e.out(), e.exit_code, e.denied), (output, Some(0), false), "{e:#?}");
    assert_eq!(t.host(listing), before);
}

#[test]
fn the_certificates_that_a_variable_names_can_be_read() {
    on_both_backends(|t| {
        let names = ["AWS_CA_BUNDLE", "NIX_SSL_CERT_FILE", "DENO_CERT", "GIT_SSL_CAINFO", "SSL_CERT_FILE"];
        names.iter().for_each(|name| t.set_env(name, t.put(t.outside.join(name), "+")));
        prints(t, &format!("cat ${}", names.join(" $")), &[], "+++++");
    });
}

#[test]
fn cargo_updates_a_git_dependency() {
    on_both_backends(|t| {
        let registry = Registry::new(Server::new(git_backend(t.outside.clone())));
        t.set_env("CARGO_HOME", t.home.join(".cargo"));
        t.put("../outside/tiny/Cargo.toml", "[package]\nname = 'tiny'\nversion = '1.0.0'\nedition = '2021'");
        let publish = |number: u8| {
            t.put("../outside/tiny/src/lib.rs", format!("pub const N: u8 = {number};"));
            t.host(&format!("cd ../outside/tiny; {COMMIT}"));
        };
        publish(1);
        let package = "[package]\nname = 'app'\nversion = '1.0.0'\nedition = '2021'";
        t.put("Cargo.toml", format!("{package}\n[dependencies]\ntiny.git = '{}/tiny'", registry.url));
        t.put("src/main.rs", "fn main() { print!(\"{}\", tiny::N) }");
        t.host("cargo fetch -q");
        publish(2);
        prints(t, "cargo run -q", &[], "1");
        registry.serves(t, "cargo update -q; cargo run -q", "2");
    });
}

#[test]
#[ignore = "needs node and npm"]
fn npm_keeps_the_users_settings_and_never_sees_their_tokens() {
    on_both_backends(|t| {
        let settings = "ignore-scripts=true\n@corp:registry=https://npm.example.com/\n//npm.example.com/:_authToken=";
        let file = t.put("../home/.npmrc", format!("{settings}{SECRET}\n"));
        for flags in [&[][..], &["--report=off"], &["--read", "~"]] {
            let script = "npm config get ignore-scripts; npm config get @corp:registry
                node -p 'fs.readFileSync(os.homedir() + \"/.npmrc\").includes(\"decoy\")'";
            prints(t, script, flags, "true\nhttps://npm.example.com/\nfalse\n");
        }
        t.run("cat ~/.npmrc", &[]).denial(Open, file);
        assert_eq!(t.run("npm config get ignore-scripts", &["--hide", "~/.npmrc"]).out(), "false\n");
    });
}

#[test]
#[ignore = "needs node"]
fn node_starts_without_a_warning() {
    on_both_backends(|t| {
        for flags in [&[][..], &["--allow-host", "example.com"]] {
            prints(t, "node -p 42 2>&1", flags, "42\n");
        }
    });
}

#[test]
#[ignore = "needs npm and husky"]
fn husky_installs_again_and_its_hooks_run_and_stay_as_they_are() {
    on_both_backends(|t| {
        t.put("package.json", r#"{"scripts": {"prepare": "husky"}}"#);
        t.put(".husky/pre-commit", "touch checked");
        t.host(&format!("{COMMIT}; husky"));
        prints(
            t,
            "npm install -s --offline --no-audit; git commit -q --allow-empty -m two; ls checked",
            &[],
            "checked\n",
        );
        let (stub, before) = (t.ws.join(".husky/_/pre-commit"), t.read(".husky/_/pre-commit"));
        for call in ["writeFileSync(F, 'x')", "appendFileSync(F, 'x')", "unlinkSync(F)", "chmodSync(F, 0)"] {
            t.run(&format!("node -e \"F = '{}'; fs.{call}\"", stub.display()), &[]).denial(Open, &stub);
            assert_eq!(t.read(&stub), before);
        }
    });
}

/// `add` is a package manager's command for that.
fn adds_node_packages(t: &Fixture, add: &str, node: &str) {
    let registry = Registry::new(site(t));
    ["old", "new"].iter().for_each(|name| publish_package(t, &registry.url, name));
    t.put("package.json", "{}");
    t.put("../home/.npmrc", format!("registry={}\nupdate-notifier=false\n_authToken={SECRET}", registry.url));
    t.put(
        "../home/.yarnrc.yml",
        format!("npmRegistryServer: {}\nnpmAuthToken: {SECRET}\nenableTelemetry: 0", registry.url),
    );
    t.put(".yarnrc.yml", "unsafeHttpWhitelist: [127.0.0.1]");

    registry.serves(t, &format!("{add} old >&2; {node} -p 'require(\"old\")'"), "42\n");
    assert!(!t.exists(".pnpm-store") && !t.exists("node_modules/.pnpm-store") && !t.exists(".yarn/cache"));
    t.host(&format!("rm -rf node_modules .pnp* .yarn *lock* ~/.cache/leash; echo {{}} >package.json; {add} old"));
    prints(t, &format!("{node} -p 'require(\"old\")'"), &[], "42\n");
    registry.serves(t, &format!("{add} new >&2; {node} -p 'require(\"old\") + require(\"new\")'"), "84\n");
}

#[test]
#[ignore = "needs pnpm"]
fn pnpm_adds_packages_and_leaves_no_store_in_the_workspace() {
    on_both_backends(|t| adds_node_packages(t, "pnpm add", "pnpm exec node"));
}

#[test]
#[ignore = "needs yarn"]
fn yarn_uses_the_hosts_cache_and_adds_packages() {
    on_both_backends(|t| adds_node_packages(t, "yarn add", "yarn node"));
}

#[test]
#[ignore = "needs bun"]
fn bun_adds_packages() {
    on_both_backends(|t| adds_node_packages(t, "bun add", "bun"));
}

#[test]
#[ignore = "needs deno"]
fn deno_uses_the_hosts_packages_and_adds_more() {
    on_both_backends(|t| {
        let registry = Registry::new(site(t));
        ["old", "new"].iter().for_each(|name| publish_package(t, &registry.url, name));
        t.set_env("NPM_CONFIG_REGISTRY", &registry.url);
        t.put("deno.json", "{}");
        t.host("DENO_NO_UPDATE_CHECK=1 deno add npm:old");
        let print = |name: &str| format!("NO_COLOR=1 deno eval 'import n from \"{name}\"; console.log(n)'");
        prints(t, &print("old"), &[], "42\n");
        registry.serves(t, &format!("deno add npm:new; {}", print("new")), "42\n");
    });
}

#[test]
#[ignore = "needs corepack"]
fn corepack_uses_the_hosts_package_manager_and_fetches_another() {
    on_both_backends(|t| {
        let registry = Registry::new(site(t));
        t.set_env("COREPACK_NPM_REGISTRY", &registry.url);
        t.set_env("COREPACK_ENABLE_AUTO_PIN", "0");
        let publish = |version: &str| {
            t.put("../outside/package/package.json", r#"{"name": "pnpm", "bin": {"pnpm": "bin/pnpm.cjs"}}"#);
            t.put("../outside/package/bin/pnpm.cjs", format!("console.log('{version}')"));
            let archive = format!("site/pnpm/-/pnpm-{version}.tgz");
            let sum =
                t.host(&format!("cd ../outside; mkdir -p site/pnpm/-; tar czf {archive} package; sha1sum {archive}"));
            let about = format!(r#"{{"dist": {{"tarball": "{}/pnpm/-/pnpm-{version}.tgz"}}}}"#, registry.url);
            t.put(format!("../outside/site/pnpm/{version}"), about);
            format!("pnpm@{version}+sha1.{}", &sum[..40])
        };
        t.host(&format!("corepack install -g {}", publish("9.0.0")));
        prints(t, "corepack pnpm", &[], "9.0.0\n");
        t.put("package.json", format!(r#"{{"packageManager": "{}"}}"#, publish("9.1.0")));
        registry.serves(t, "corepack pnpm", "9.1.0\n");
    });
}

#[test]
#[ignore = "needs poetry"]
fn poetry_finds_the_hosts_virtualenv_and_adds_to_its_own_copy() {
    on_both_backends(|t| {
        let registry = Registry::new(site(t));
        ["old", "new"].iter().for_each(|name| publish_wheel(t, name));
        t.set_env("VIRTUALENV_NO_PERIODIC_UPDATE", "1");
        t.put("../home/.config/pypoetry/auth.toml", format!("[pypi-token]\nother = '{SECRET}'"));
        let project =
            "[tool.poetry]\npackage-mode = false\ndependencies.python = '*'\n[[tool.poetry.source]]\nname = 'own'";
        t.put("pyproject.toml", format!("{project}\nurl = '{}/simple'", registry.url));
        t.host("poetry add -q old");
        prints(t, "poetry run python -c 'import old; print(old.N)'", &[], "42\n");
        registry.serves(t, "poetry add new >&2; poetry run python -c 'import old, new; print(old.N + new.N)'", "84\n");
    });
}

#[test]
#[ignore = "needs pre-commit"]
fn pre_commit_runs_the_hosts_hooks_and_fetches_new_ones() {
    on_both_backends(|t| {
        let registry = Registry::new(Server::new(git_backend(t.outside.clone())));
        let hook = |name: &str| {
            let hooks = "[{id: h, name: h, entry: run, language: script, always_run: true}]";
            t.put(format!("../outside/{name}/.pre-commit-hooks.yaml"), hooks);
            t.put(format!("../outside/{name}/run"), format!("#!/bin/sh\necho {name} >>.git/ran"));
            t.host(&format!("cd ../outside/{name}; chmod +x run; {COMMIT}; git tag v1"));
            format!("- {{repo: '{}/{name}', rev: v1, hooks: [{{id: h}}]}}\n", registry.url)
        };
        let config = format!("repos:\n{}", hook("old"));
        t.put(".pre-commit-config.yaml", &config);
        t.host(&format!("{COMMIT}; pre-commit install --install-hooks"));
        let patch = t.put("../home/.cache/pre-commit/patch1", SECRET);
        let commit = "rm -f .git/ran; git commit -qam two --allow-empty; cat .git/ran";
        prints(t, &format!("pre-commit install >&2; {commit}"), &[], "old\n");
        t.put(".pre-commit-config.yaml", config + &hook("new"));
        registry.serves(t, commit, "old\nnew\n");
        t.run(&format!("cat {}", patch.display()), &[]).denial(Open, &patch);
    });
}

#[test]
#[ignore = "needs go and python3"]
fn go_builds_from_the_hosts_modules_and_asks_the_users_proxy_for_the_latest() {
    on_both_backends(|t| {
        let registry = Registry::new(site(t));
        let publish = |number: u8| {
            let (version, module) = (format!("v1.0.{number}"), "module example.com/tiny\n");
            let (source, site) = (format!("example.com/tiny@{version}"), "../outside/site/example.com/tiny/@v");
            t.put(format!("../outside/{source}/go.mod"), module);
            t.put(format!("../outside/{source}/a.go"), format!("package tiny\nconst N = {number}\n"));
            t.put(format!("{site}/list"), &version);
            t.put(format!("{site}/{version}.mod"), module);
            let info = t.put(format!("{site}/{version}.info"), format!(r#"{{"Version": "{version}"}}"#));
            let zip = "import sys, zipfile\nwith zipfile.ZipFile(sys.argv[1], \"w\") as z: [z.write(f) for f in sys.argv[2:]]";
            t.host(&format!("cd ../outside; python3 -c '{zip}' {} {source}/*", info.with_extension("zip").display()));
        };
        publish(1);
        t.put("go.mod", "module app\ngo 1.19\n");
        t.put("main.go", "package main\nimport \"example.com/tiny\"\nfunc main() { print(tiny.N) }\n");
        t.host(&format!(
            "go telemetry off || true; go env -w GOPROXY={} GOSUMDB=off GOFLAGS=-modcacherw; go get example.com/tiny",
            registry.url
        ));
        publish(2);
        prints(t, "go run . 2>&1; mkdir -p $(go env GOPATH)/pkg/sumdb", &[], "1");
        registry.serves(t, "go get example.com/tiny@latest; go install; $(go env GOPATH)/bin/app 2>&1", "2");
    });
}

#[test]
#[ignore = "needs mvn"]
fn maven_uses_the_hosts_repository_and_the_users_mirror_without_its_password() {
    on_both_backends(|t| {
        let registry = Registry::new(site(t));
        let project = |inside: &str| {
            format!("<project><modelVersion>4.0.0</modelVersion>{inside}<packaging>pom</packaging></project>")
        };
        let inherit_from = |version: u8| {
            let base = format!("<groupId>g</groupId><artifactId>base</artifactId><version>{version}</version>");
            t.put(format!("../outside/site/g/base/{version}/base-{version}.pom"), project(&base));
            t.put("pom.xml", project(&format!("<parent>{base}<relativePath/></parent><artifactId>a</artifactId>")));
        };
        let mirror = format!("<mirror><id>m</id><mirrorOf>*</mirrorOf><url>{}</url></mirror>", registry.url);
        let server = format!("<server><id>m</id><username>u</username><password>{SECRET}</password></server>");
        t.put(
            "../home/.m2/settings.xml",
            format!("<settings><mirrors>{mirror}</mirrors><servers>{server}</servers></settings>"),
        );
        t.put("../home/.mavenrc", "");
        // Java takes its home from the password file.
        let build = "MAVEN_OPTS=\"$MAVEN_OPTS -Duser.home=$HOME\" mvn -B -q validate >&2";
        inherit_from(1);
        t.host(build);
        prints(t, build, &[], "");
        inherit_from(2);
        registry.serves(t, build, "");
        assert_eq!(registry.server.seen().last().unwrap().header("authorization"), "");
    });
}

#[test]
#[ignore = "needs bundle"]
fn bundler_uses_the_users_gems_and_installs_new_ones() {
    on_both_backends(|t| {
        let registry = Registry::new(site(t));
        t.set_env("GEM_HOME", t.home.join("gems"));
        let mut versions = String::from("---\n");
        for name in ["old", "new"] {
            t.put(format!("../outside/lib/{name}.rb"), "print 42");
            let fields = format!("s.summary = s.author = 'x'; s.files = ['lib/{name}.rb']");
            t.put("../outside/a.gemspec", format!("Gem::Specification.new('{name}', '1') {{ |s| {fields} }}"));
            t.put(format!("../outside/site/info/{name}"), "---\n1 |\n");
            let sum = t.host(&format!(
                "cd ../outside; mkdir -p site/gems; gem build -q a.gemspec -o site/gems/{name}-1.gem >&2; md5sum site/info/{name}"
            ));
            versions += &format!("{name} 1 {}\n", &sum[..32]);
        }
        t.put("../outside/site/versions", versions);
        t.put("../home/.bundle/config", format!("---\nBUNDLE_JOBS: \"1\"\nBUNDLE_EXAMPLE__COM: \"{SECRET}\"\n"));
        let gemfile = format!("source '{}'\ngem 'old'\n", registry.url);
        t.put("Gemfile", &gemfile);
        t.host("bundle install");
        prints(t, "bundle exec ruby -rold -e ''; ! bundle config | grep decoy", &[], "42");
        t.put("Gemfile", gemfile + "gem 'new'\n");
        registry.serves(t, "bundle install >&2; bundle exec ruby -rold -rnew -e ''", "4242");
    });
}

#[test]
#[ignore = "needs cmake, ccache and make"]
fn cmake_builds_through_ccache_which_lasts_between_commands() {
    on_both_backends(|t| {
        t.set_env("CMAKE_C_COMPILER_LAUNCHER", "ccache");
        t.put("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(a C)\nadd_executable(a a.c)");
        t.put("a.c", "#include <stdio.h>\nint main(void) { printf(\"42\"); }");
        prints(t, "cmake -B b >&2; cmake --build b >&2; b/a", &[], "42");
        prints(
            t,
            "ccache -z >&2; cmake --build b --clean-first >&2; ccache --print-stats | grep -c 'cache_hit.1'",
            &[],
            "1\n",
        );
    });
}
