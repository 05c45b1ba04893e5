//! What leash knows about each toolchain. To add one, add one row to [`TOOLCHAINS`].
//!
//! A path is absolute, or starts with `~` or a `$VARIABLE`. `docs/toolchains.md` sums the table up for users.

use super::agents::AGENTS;
use super::row::Format::{Ini, Xml, Yaml};
use super::row::{NONE, Names, SEED, Seed, Toolchain, reads, uses, writes};

/// One column of the table, from every row.
pub(crate) fn column<T: 'static>(of: impl Fn(&Toolchain) -> &'static [T]) -> impl Iterator<Item = &'static T> {
    TOOLCHAINS.iter().chain(AGENTS.iter().map(|agent| &agent.toolchain)).flat_map(of)
}

const ANY: Names = &[];
const READLINE: Names = &["bash", "python", "gdb", "sqlite3", "psql", "node", "less", "irb"];
const EDITORS: Names = &["vi", "nvim", "nano", "less"];
pub(crate) const NODE: Names = &["npm", "npx", "pnpm", "yarn", "node", "corepack", "bun", "deno", "MainThread"];
const GRADLE: Names = &["build.gradle", "build.gradle.kts", "gradlew"];
const GO: Names = &["go.mod", "go.sum", "go.work.sum"];
const DENO: Names = &["deno.json", "deno.jsonc", "deno.lock"];
const CONDA: Names = &["conda", "mamba", "micromamba"];
const CHROMIUM: Names = &["chrome", "chromedriver", "chromium", "headless_shell", "electron"];
const PIP_KEYS: Names = &["index-url", "extra-index-url", "trusted-host", "timeout", "require-*", "only-binary"];
const YARN: &str = "Yarn's downloaded packages";
const ALWAYS: Names = &[];
const ALL: u8 = u8::MAX;

#[rustfmt::skip]
static TOOLCHAINS: &[Toolchain] = &[
    // Every program: the user, the locale and the C library.
    Toolchain {
        folders: &[("XDG_CACHE_HOME", "~/.cache"), ("XDG_CONFIG_HOME", "~/.config"), ("XDG_DATA_HOME", "~/.local/share"),
            ("XDG_STATE_HOME", "~/.local/state")],
        pass: &["PATH", "HOME", "USER", "LOGNAME", "SHELL", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME",
            "XDG_DATA_DIRS", "CI", "LANG", "LANGUAGE", "LC_*", "LOCALE_ARCHIVE", "TZ", "TZDIR"],
        // The C library and systemd look up who is logged in and which users exist. Fontconfig refreshes its cache.
        quiet: &[reads(ANY, &["/run/utmp", "/run/systemd"]), writes(ANY, &["/var/cache/fontconfig"])],
        ..NONE
    },
    // Shells, pagers, editors and small tools. They run without their start-up and history files.
    Toolchain {
        pass: &["TERM", "TERMINFO", "TERMINFO_DIRS", "COLORTERM", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR",
            "CLICOLOR", "CLICOLOR_FORCE", "EDITOR", "VISUAL", "PAGER", "LESS", "LS_COLORS"],
        unattended: &[("PAGER", "cat")],
        read: &[("~/.terminfo", "terminal descriptions")],
        inherited: &[".editorconfig", ".ignore"],
        in_tmp: &["tmux-*", "ssh-*", "screen-*", "emacs*", "nvim.*", "krb5cc_*", "runtime-*", "justfile", "Taskfile.y*"],
        // Without these, tmux and pnpm take fixed names in `/tmp`, which the host's may have taken first.
        temporary: &["TMUX_TMPDIR", "XDG_RUNTIME_DIR"],
        cache: &[("HISTFILE", "histfile"), ("LESSHISTFILE", "lesshistfile")],
        quiet: &[
            reads(&["bash", "sh", "dash", "zsh", "fish"],
                &["~/.bashrc", "~/.bash_profile", "~/.bash_logout", "~/.profile", "~/.zshenv", "~/.zshrc"]),
            reads(READLINE, &["~/.inputrc"]), reads(&["less"], &["~/.lesskey"]), reads(&["jq"], &["~/.jq"]),
            reads(EDITORS, &["~/.vimrc", "~/.vim", "~/.nanorc", "~/.viminfo"]),
            writes(EDITORS, &["~/.viminfo", "~/.viminfo.tmp"]),
            reads(&["tmux"], &["~/.tmux.conf", "$XDG_CONFIG_HOME/tmux"]),
            reads(&["man", "manpath"], &["~/.manpath"]), uses(&["top", "htop"], &["$XDG_CONFIG_HOME"]),
        ],
        ..NONE
    },
    // OpenSSL (and so Python's ssl and Ruby), curl, wget and the AWS tools. Go and rustls heed OpenSSL's variables.
    Toolchain {
        certificates: &["SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE",
            "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"],
        credentials: &["~/.netrc"],
        ca_bundle: &["SSL_CERT_FILE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE"],
        proxy: &["http_proxy", "https_proxy", "all_proxy", "no_proxy", "ftp_proxy"],
        // Optional settings, which may hold tokens.
        quiet: &[
            reads(&["pip", "python", "uv", "git", "curl", "wget", "go"], &["~/.netrc"]),
            reads(&["curl"], &["~/.curlrc", "$XDG_CONFIG_HOME/curlrc"]),
            reads(&["wget"], &["~/.wgetrc"]), uses(&["wget"], &["~/.wget-hsts"]),
        ],
        ..NONE
    },
    // Git, its forges and its signing keys. `git::UserConfig` finds the files that its configuration names.
    Toolchain {
        folders: &[("GNUPGHOME", "~/.gnupg")],
        pass: &["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "GIT_CONFIG_GLOBAL",
            "GIT_CONFIG_NOSYSTEM"],
        unattended: &[("GIT_PAGER", "cat"), ("GIT_TERMINAL_PROMPT", "0"), ("GIT_EDITOR", "true")],
        certificates: &["GIT_SSL_CAINFO", "GIT_SSL_CAPATH"],
        inherited: &[".gitignore"],
        // Other shells may still use the usual folder when the variable moves it, so both are hidden.
        credentials: &["$GNUPGHOME", "~/.gnupg", "~/.git-credentials", "$XDG_CONFIG_HOME/git/credentials",
            "$XDG_CONFIG_HOME/gh", "$XDG_CONFIG_HOME/glab-cli"],
        ca_bundle: &["GIT_SSL_CAINFO"],
        // SSH looks into each key's own file before it asks its agent.
        quiet: &[reads(&["ssh"], &["~/.ssh/id_*"])],
        ..NONE
    },
    // C, its build tools and gdb.
    Toolchain {
        pass: &["CC", "CXX", "AR", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CPATH", "C_INCLUDE_PATH",
            "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "CMAKE_*",
            "SOURCE_DATE_EPOCH", "NIX_CC*", "NIX_CFLAGS_*", "NIX_LDFLAGS*", "NIX_BINTOOLS*", "NIX_LD*", "OPENBLAS_*"],
        // Debuggers would fetch symbols from the distribution's server.
        set: &[("DEBUGINFOD_URLS", "")],
        cache: &[("CCACHE_DIR", "ccache"), ("CCACHE_TEMPDIR", "ccache/tmp")],
        quiet: &[reads(&["gdb"], &["~/.gdbinit", "$XDG_CONFIG_HOME/gdb"]), uses(&["cmake"], &["~/.cmake"])],
        own_sandbox: &[(&["linux-sandbox"], "Give Bazel --spawn_strategy=processwrapper-sandbox.")],
        ..NONE
    },
    // Rust. `environment::caches::cargo` chooses cargo's home.
    Toolchain {
        folders: &[("CARGO_HOME", "~/.cargo"), ("RUSTUP_HOME", "~/.rustup")],
        pass: &["CARGO_HOME", "CARGO_TARGET_DIR", "CARGO_INCREMENTAL", "CARGO_BUILD_*", "CARGO_PROFILE_*", "CARGO_TERM_*",
            "CARGO_NET_OFFLINE", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "RUSTUP_AUTO_INSTALL", "RUSTFLAGS",
            "RUSTDOCFLAGS", "RUST_BACKTRACE", "RUST_LOG"],
        read: &[
            ("$RUSTUP_HOME", "the Rust toolchains"), ("$XDG_CONFIG_HOME/rustfmt", "rustfmt's configuration"),
            ("$CARGO_HOME/bin", "cargo's programs"), ("$CARGO_HOME/env", "cargo's shell set-up"),
            ("$CARGO_HOME/registry", "cargo's downloaded packages"), ("$CARGO_HOME/git", "cargo's downloaded packages"),
            ("$CARGO_HOME/config.toml", "cargo's configuration"), ("$CARGO_HOME/config", "cargo's configuration"),
            ("$CARGO_HOME/.package-cache", "cargo's lock on its packages"),
            ("$CARGO_HOME/.package-cache-mutate", "cargo's lock on its packages"),
        ],
        inherited: &[".cargo/config.toml", "Cargo.toml", "rust-toolchain.toml", "rustfmt.toml", ".rustfmt.toml"],
        in_tmp: &["rust-toolchain", "clippy.toml"],
        markers: &["lib/rustlib"],
        manifests: &["Cargo.toml"],
        credentials: &["$CARGO_HOME/credentials", "$CARGO_HOME/credentials.toml", "~/.cargo/credentials",
            "~/.cargo/credentials.toml"],
        may_hold_tokens: &["$CARGO_HOME/config.toml", "$CARGO_HOME/config"],
        certificates: &["CARGO_HTTP_CAINFO"],
        ca_bundle: &["CARGO_HTTP_CAINFO"],
        proxy: &["cargo_http_proxy"],
        // Cargo works with a read-only home, after trying to update it.
        quiet: &[
            writes(&["cargo"], &["$CARGO_HOME/registry/index", "$CARGO_HOME/.package-cache", "$CARGO_HOME/.package-cache-mutate"]),
            uses(&["cargo"], &["$CARGO_HOME/.global-cache"]),
        ],
        ..NONE
    },
    // Python, with pip, uv and pyenv. `environment::caches::uv` seeds uv's cache.
    Toolchain {
        folders: &[("PYENV_ROOT", "~/.pyenv"), ("PYTHONUSERBASE", "~/.local"), ("UV_CACHE_DIR", "$XDG_CACHE_HOME/uv"),
            ("UV_PYTHON_INSTALL_DIR", "$XDG_DATA_HOME/uv/python")],
        pass: &["PYENV_ROOT", "PYENV_VERSION", "VIRTUAL_ENV", "PYTHON*", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL",
            "PIP_FIND_LINKS", "PIP_NO_INDEX", "PIP_DEFAULT_TIMEOUT", "UV_PYTHON", "UV_PYTHON_INSTALL_DIR",
            "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_OFFLINE", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS"],
        // pip would ask its registry for a newer pip. A hard link would be a way to change the host's uv cache.
        set: &[("PIP_DISABLE_PIP_VERSION_CHECK", "1"), ("UV_LINK_MODE", "copy")],
        unattended: &[("PIP_NO_INPUT", "1")],
        read: &[
            ("$PYENV_ROOT", "pyenv's Pythons"), ("$PYTHONUSERBASE/lib", "the user's Python packages"),
            ("$UV_PYTHON_INSTALL_DIR", "uv's Pythons"), ("$UV_CACHE_DIR", "uv's downloaded packages"),
        ],
        inherited: &["pyproject.toml", ".python-version"],
        in_tmp: &["conftest.py", "pytest.ini", "tox.ini", "setup.cfg", "uv.toml", "ruff.toml", "mypy.ini", "pyvenv.cfg",
            "__init__.py", "__pycache__", "pytest-of-*", "torchinductor_*"],
        markers: &["pyvenv.cfg"],
        manifests: &["pyproject.toml", "setup.py", "requirements.txt", "Pipfile"],
        cache: &[("MPLCONFIGDIR", "matplotlib"), ("PYTHON_HISTORY", "python_history")],
        credentials: &["~/.pypirc", "$XDG_DATA_HOME/uv/credentials", "$XDG_CACHE_HOME/huggingface/token"],
        settings: &[("$XDG_CONFIG_HOME/pip/pip.conf", Ini, PIP_KEYS), ("~/.pip/pip.conf", Ini, PIP_KEYS)],
        certificates: &["REQUESTS_CA_BUNDLE", "PIP_CERT", "HTTPLIB2_CA_CERTS"],
        ca_bundle: &["REQUESTS_CA_BUNDLE", "PIP_CERT"],
        proxy: &["pip_proxy"],
        // Caches inside a read-only installation, and optional settings.
        quiet: &[
            writes(ANY, &["**/__pycache__"]), writes(&["bash"], &["$PYENV_ROOT/shims"]),
            reads(&["pip", "python", "uv"], &["$XDG_CONFIG_HOME/pip", "~/.pip", "~/.pydistutils.cfg"]),
            reads(&["uv"], &["$XDG_CONFIG_HOME/uv"]), reads(&["python"], &["~/.mime.types"]),
            reads(&["python", "pytest"], &["~/.pdbrc"]), uses(READLINE, &["~/.python_history*"]),
        ],
        ..NONE
    },
    // Poetry, Pipenv and virtualenv. `environment::caches::poetry` repeats the project's virtualenv in the private cache.
    Toolchain {
        folders: &[("POETRY_CACHE_DIR", "$XDG_CACHE_HOME/pypoetry"), ("WORKON_HOME", "$XDG_DATA_HOME/virtualenvs")],
        pass: &["POETRY_VIRTUALENVS_CREATE", "POETRY_VIRTUALENVS_IN_PROJECT", "PIPENV_VENV_IN_PROJECT", "WORKON_HOME"],
        // virtualenv would start a background download, and Poetry would ask the desktop's keyring.
        set: &[("VIRTUALENV_NO_PERIODIC_UPDATE", "1"), ("POETRY_KEYRING_ENABLED", "false")],
        read_for: &[("pyproject.toml", "$POETRY_CACHE_DIR/virtualenvs", "Poetry's virtualenvs"),
            ("Pipfile", "$WORKON_HOME", "Pipenv's virtualenvs")],
        cache: &[("POETRY_CACHE_DIR", "pypoetry"), ("VIRTUALENV_OVERRIDE_APP_DATA", "virtualenv")],
        seeds: &[Seed { when: &["pyproject.toml"], from: "$POETRY_CACHE_DIR/virtualenvs/envs.toml",
            to: "pypoetry/virtualenvs", ..SEED }],
        credentials: &["$XDG_CONFIG_HOME/pypoetry/auth.toml"],
        // Poetry stops at a file that exists and cannot be read.
        settings: &[("$XDG_CONFIG_HOME/pypoetry/auth.toml", Ini, &[]), ("$XDG_CONFIG_HOME/pypoetry/config.toml", Ini,
            &["create", "in-project", "use-poetry-python", "system-site-packages", "parallel", "max-workers", "url"])],
        quiet: &[reads(&["poetry", "python"], &["$XDG_CONFIG_HOME/pypoetry"]), reads(&["poetry"], &["~/.netrc"])],
        ..NONE
    },
    // pre-commit. Its database names the host's hooks by their paths. The folder also holds other projects' patches.
    Toolchain {
        folders: &[("PRE_COMMIT_HOME", "$XDG_CACHE_HOME/pre-commit")],
        read_for: &[(".pre-commit-config.yaml", "$PRE_COMMIT_HOME/repo*", "pre-commit's downloaded hooks")],
        seeds: &[Seed { when: &[".pre-commit-config.yaml"], from: "$PRE_COMMIT_HOME/db.db", to: "pre-commit", ..SEED }],
        rewrites: &[writes(&["pre-commit"], &["**/hooks"])],
        ..NONE
    },
    // conda and mamba.
    Toolchain {
        folders: &[("MAMBA_ROOT_PREFIX", "$XDG_DATA_HOME/mamba")],
        pass: &["CONDA_PREFIX", "CONDA_DEFAULT_ENV", "CONDA_EXE", "MAMBA_EXE", "MAMBA_ROOT_PREFIX"],
        // Each would add a new environment to a list in the home folder. mamba has no setting against that.
        set: &[("CONDA_REGISTER_ENVS", "false")],
        read: &[("~/.conda/envs", "conda's environments"), ("~/.conda/environments.txt", "conda's environments"),
            ("$MAMBA_ROOT_PREFIX/envs", "mamba's environments")],
        markers: &["conda-meta"],
        cache: &[("CONDA_PKGS_DIRS", "conda/pkgs"), ("CONDA_ENVS_PATH", "conda/envs")],
        credentials: &["~/.mamba/auth", "~/.continuum/anaconda-client/tokens"],
        settings: &[("~/.condarc", Yaml, &["channel_priority", "solver"])],
        quiet: &[reads(CONDA, &["~/.condarc", "~/.mambarc", "~/.mamba/auth"]), writes(CONDA, &["~/.conda/environments.txt"])],
        ..NONE
    },
    // Node and npm. `environment::caches::npm` seeds npm's cache, and `environment::node` tells Node of the proxy.
    Toolchain {
        folders: &[("NVM_DIR", "~/.nvm"), ("VOLTA_HOME", "~/.volta"), ("npm_config_cache", "~/.npm")],
        pass: &["NVM_DIR", "NVM_BIN", "VOLTA_HOME", "NODE_ENV", "NODE_PATH", "NODE_OPTIONS", "npm_config_registry",
            "NPM_CONFIG_REGISTRY", "npm_config_ignore_scripts", "NPM_CONFIG_IGNORE_SCRIPTS", "HUSKY"],
        // npm would ask its registry for a newer npm.
        set: &[("npm_config_update_notifier", "false")],
        read: &[("$NVM_DIR", "nvm's Nodes"), ("$VOLTA_HOME", "Volta's toolchains"),
            ("$XDG_CACHE_HOME/node-gyp", "Node's headers"), ("$npm_config_cache/_cacache", "npm's downloaded packages"),
            ("$XDG_CONFIG_HOME/husky/init.sh", "what husky's hooks start with")],
        inherited: &["package.json", ".node-version", ".nvmrc"],
        in_tmp: &["node_modules", "tsconfig.json", "jsconfig.json", "*.config.js", "*.config.cjs", "*.config.mjs",
            "*.config.ts", "node-compile-cache", "v8-compile-cache*", "jest_*", "tsx-*"],
        markers: &["lib/node_modules"],
        manifests: &["package.json"],
        cache: &[("npm_config_cache", "npm"), ("NODE_REPL_HISTORY", "node_repl_history")],
        seeds: &[Seed { when: &["package.json"], from: "$XDG_CACHE_HOME/node-gyp", to: "node-gyp", ..SEED }],
        credentials: &["~/.npmrc"],
        settings: &[("~/.npmrc", Ini, &["registry", "@*:registry", "ignore-scripts", "min-release-age*", "before",
            "minimum-release-age*", "save*", "legacy-peer-deps", "strict-peer-dep*", "auto-install-peers", "engine-strict",
            "package-lock", "omit-lockfile-registry-resolved", "audit*", "fund", "loglevel", "prefer-offline", "fetch-*",
            "strict-ssl", "nodedir", "node-linker", "shamefully-hoist", "init-*"])],
        certificates: &["NODE_EXTRA_CA_CERTS"],
        ca_bundle: &["NODE_EXTRA_CA_CERTS"],
        proxy: &["npm_config_proxy", "npm_config_https_proxy"],
        quiet: &[reads(NODE, &["~/.npmrc"])],
        // Each `npm install` runs husky, which writes its stubs again.
        rewrites: &[writes(NODE, &["**/.husky/_"])],
        ..NONE
    },
    // Corepack, pnpm and Yarn. `environment::caches::pnpm` chooses pnpm's store.
    Toolchain {
        folders: &[("PNPM_HOME", "$XDG_DATA_HOME/pnpm"), ("COREPACK_HOME", "$XDG_CACHE_HOME/node/corepack"),
            ("YARN_GLOBAL_FOLDER", "~/.yarn/berry")],
        pass: &["COREPACK_ENABLE_*", "COREPACK_NPM_REGISTRY", "COREPACK_DEFAULT_TO_LATEST", "YARN_ENABLE_*"],
        set: &[("YARN_ENABLE_TELEMETRY", "0"), ("pnpm_config_update_notifier", "false")],
        read: &[("$COREPACK_HOME", "corepack's package managers"), ("$PNPM_HOME", "pnpm and its downloaded packages"),
            ("$XDG_DATA_HOME/pnpm", "pnpm and its downloaded packages"), ("$XDG_CACHE_HOME/yarn", YARN),
            ("$YARN_GLOBAL_FOLDER/cache", YARN), ("$XDG_DATA_HOME/yarn/berry/cache", YARN)],
        in_tmp: &["pnpm-workspace.yaml"],
        // With no lock file yet, only `PNPM_HOME` moves pnpm's store without a warning from npm.
        cache: &[("PNPM_HOME", "pnpm-home"), ("YARN_GLOBAL_FOLDER", "yarn-global")],
        seeds: &[
            Seed { when: ALWAYS, from: "$COREPACK_HOME", to: "node/corepack", depth: 2, copies: &["*.json"], ..SEED },
            Seed { when: &["pnpm-lock.yaml"], from: "$PNPM_HOME/.tools", to: "pnpm-home/.tools", depth: 1, ..SEED },
            Seed { when: &["yarn.lock"], from: "$XDG_CACHE_HOME/yarn/v6", to: "yarn/v6", skips: &[".tmp"], ..SEED },
            Seed { when: &["yarn.lock"], from: "$YARN_GLOBAL_FOLDER/cache", to: "yarn-global/cache", copies: &[".*"], ..SEED },
        ],
        credentials: &["~/.yarnrc.yml"],
        settings: &[("~/.yarnrc.yml", Yaml, &["npmRegistryServer", "enable*", "nodeLinker", "npmMinimalAgeGate"]),
            ("$XDG_CONFIG_HOME/pnpm/rc", Ini, &["registry", "@*:registry", "ignore-scripts", "minimum-release-age"])],
        proxy: &["yarn_http_proxy", "yarn_https_proxy"],
        quiet: &[reads(NODE, &["~/.yarnrc", "~/.yarnrc.yml", "$XDG_CONFIG_HOME/pnpm"]),
            writes(&["pnpm"], &["$PNPM_HOME/store"])],
        ..NONE
    },
    // Bun and Deno. `environment::caches::deno` copies the lock file's npm packages.
    Toolchain {
        folders: &[("DENO_DIR", "$XDG_CACHE_HOME/deno")],
        pass: &["JSR_URL"],
        set: &[("DENO_NO_UPDATE_CHECK", "1")],
        read: &[("$DENO_DIR/npm", "Deno's downloaded packages"), ("$DENO_DIR/remote", "Deno's downloaded packages")],
        in_tmp: &["bunfig.toml", "bunx-*", "bun-node*"],
        manifests: &["deno.json", "deno.jsonc"],
        cache: &[("BUN_INSTALL_CACHE_DIR", "bun"), ("BUN_RUNTIME_TRANSPILER_CACHE_PATH", "bun/transpiled")],
        seeds: &[Seed { when: DENO, from: "$DENO_DIR/remote", to: "deno/remote", depth: 2, ..SEED }],
        certificates: &["DENO_CERT"],
        ca_bundle: &["DENO_CERT"],
        quiet: &[reads(&["bun"], &["~/.bunfig.toml"])],
        ..NONE
    },
    // Browsers, and what drives them.
    Toolchain {
        folders: &[("PLAYWRIGHT_BROWSERS_PATH", "$XDG_CACHE_HOME/ms-playwright"), ("PUPPETEER_CACHE_DIR", "~/.cache/puppeteer")],
        pass: &["PLAYWRIGHT_BROWSERS_PATH", "PUPPETEER_CACHE_DIR", "PUPPETEER_EXECUTABLE_PATH", "CHROME_BIN"],
        read: &[("$PLAYWRIGHT_BROWSERS_PATH", "Playwright's browsers"), ("$PUPPETEER_CACHE_DIR", "Puppeteer's browsers")],
        // Chromium stops if it cannot make its folder for crash reports.
        cache: &[("CHROME_CONFIG_HOME", "chromium-config")],
        // Browsers are too large to download for each repository.
        host_cache: &[("PLAYWRIGHT_BROWSERS_PATH", "$PLAYWRIGHT_BROWSERS_PATH")],
        quiet: &[uses(CHROMIUM, &["~/.pki", "$XDG_DATA_HOME/pki"]), writes(CHROMIUM, &["/usr/lib/chromium"]),
            // It connects a datagram socket, and sends nothing, to learn whether there is a route for IPv6.
            uses(CHROMIUM, &["[2001:4860:4860::8888]:443"])],
        own_sandbox: &[(CHROMIUM, "Start this browser with --no-sandbox; leash confines it."),
            (&["firefox"], "Start this browser with MOZ_DISABLE_CONTENT_SANDBOX=1; leash confines it.")],
        ..NONE
    },
    // Go.
    Toolchain {
        folders: &[("GOPATH", "~/go"), ("GOMODCACHE", "$GOPATH/pkg/mod")],
        pass: &["GOROOT", "GOFLAGS", "GOPROXY", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB", "GOINSECURE",
            "GOTOOLCHAIN", "GOOS", "GOARCH", "GOEXPERIMENT", "GOWORK", "GO111MODULE", "CGO_*"],
        read: &[("$GOROOT", "the Go toolchain"), ("$GOMODCACHE", "Go's downloaded modules"),
            ("$GOPATH/bin", "Go's installed programs"), ("$XDG_CONFIG_HOME/go", "Go's configuration")],
        may_hold_tokens: &["$XDG_CONFIG_HOME/go/env"],
        inherited: &["go.work"],
        markers: &["pkg/tool"],
        manifests: &["go.mod"],
        // `GOPATH` holds the checksum database's state, and what `go install` makes.
        cache: &[("GOMODCACHE", "go-modules"), ("GOPATH", "go")],
        seeds: &[
            // With the host's lists of versions, `@latest` would be the latest that the host happens to have.
            Seed { when: GO, from: "$GOMODCACHE/cache/download", to: "go-modules/cache/download", depth: ALL,
                copies: &["*.ziphash"], skips: &["list", "*.lock", "*.partial", "*.tmp"] },
            Seed { when: GO, from: "$GOPATH/bin", to: "go/bin", ..SEED },
        ],
        quiet: &[writes(ANY, &["$XDG_CONFIG_HOME/go/telemetry"])],
        ..NONE
    },
    // Java and Gradle.
    Toolchain {
        folders: &[("GRADLE_USER_HOME", "~/.gradle"), ("SDKMAN_DIR", "~/.sdkman")],
        pass: &["JAVA_HOME", "SDKMAN_DIR"],
        read: &[("$JAVA_HOME", "the Java toolchain"), ("$SDKMAN_DIR/candidates", "SDKMAN's toolchains"),
            ("$GRADLE_USER_HOME/caches/modules-2", "Gradle's downloaded packages"),
            ("$GRADLE_USER_HOME/wrapper/dists", "Gradle's own releases"), ("$GRADLE_USER_HOME/jdks", "Gradle's JDKs")],
        in_tmp: &["settings.gradle*", "hsperfdata_*"],
        // The JVM's attach mechanism ignores `java.io.tmpdir`.
        per_process: &[".java_pid", ".attach_pid"],
        markers: &["release"],
        manifests: &["build.gradle", "build.gradle.kts"],
        cache: &[("GRADLE_USER_HOME", "gradle")],
        host_cache: &[("GRADLE_RO_DEP_CACHE", "$GRADLE_USER_HOME/caches")],
        seeds: &[
            Seed { when: GRADLE, from: "$GRADLE_USER_HOME/wrapper/dists", to: "gradle/wrapper/dists", depth: 2,
                copies: &["*.ok", "*.TAG"], skips: &["*.lck", "*.part"] },
            Seed { when: GRADLE, from: "$GRADLE_USER_HOME/jdks", to: "gradle/jdks", copies: &["*.TAG"], skips: &["*.lock"], ..SEED },
        ],
        credentials: &["$GRADLE_USER_HOME/gradle.properties"],
        quiet: &[reads(&["java"], &["~/.mime.types"])],
        ..NONE
    },
    // Maven. `environment::caches` points it at the private repository.
    Toolchain {
        pass: &["MAVEN_HOME"],
        read: &[("~/.m2/repository", "Maven's downloaded packages"), ("~/.m2/wrapper", "Maven's own releases"),
            ("~/.m2/toolchains.xml", "Maven's list of JDKs")],
        manifests: &["pom.xml"],
        cache: &[("MAVEN_USER_HOME", "m2")],
        seeds: &[
            // Maven before 3.9 has no fallback repository. A file with no record of its origin serves every remote.
            Seed { when: &["pom.xml"], from: "~/.m2/repository", to: "m2/repository", depth: ALL,
                copies: &["maven-metadata*", "resolver-status.properties", "*-SNAPSHOT.jar", "*-SNAPSHOT.pom"],
                skips: &["_remote.repositories", "*.lastUpdated", "*.lock", "*.part", ".*"] },
            Seed { when: &["mvnw"], from: "~/.m2/wrapper/dists", to: "m2/wrapper/dists", depth: 1, ..SEED },
        ],
        credentials: &["~/.m2/settings.xml", "~/.m2/settings-security.xml"],
        // Maven stops at a file that exists and cannot be read.
        settings: &[("~/.mavenrc", Ini, &[]), ("~/.m2/settings-security.xml", Xml, &["settingsSecurity"]),
            ("~/.m2/settings.xml", Xml, &["settings", "offline", "mirror*", "id", "name", "url", "layout", "blocked",
            "profile*", "activeProfile*", "activation", "activeByDefault", "jdk", "repositor*", "pluginRepositor*",
            "releases", "snapshots", "enabled", "*Policy", "pluginGroup*"])],
        quiet: &[reads(&["java", "mvn"], &["~/.m2/settings.xml", "~/.m2/settings-security.xml", "~/.mavenrc"])],
        ..NONE
    },
    // .NET and NuGet.
    Toolchain {
        folders: &[("NUGET_PACKAGES", "~/.nuget/packages")],
        pass: &["DOTNET_ROOT", "DOTNET_SYSTEM_*", "DOTNET_ROLL_FORWARD"],
        // Each would call home.
        set: &[("DOTNET_CLI_TELEMETRY_OPTOUT", "1"), ("DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE", "true"),
            ("DOTNET_NOLOGO", "1"), ("DOTNET_GENERATE_ASPNET_CERTIFICATE", "false")],
        read: &[("$DOTNET_ROOT", "the .NET toolchain"), ("$NUGET_PACKAGES", "NuGet's downloaded packages")],
        inherited: &["global.json", "Directory.Build.props", "Directory.Build.targets", "Directory.Packages.props"],
        in_tmp: &["Directory.*", "NuGet.*", "nuget.config", "NuGetScratch*"],
        cache: &[("DOTNET_CLI_HOME", "dotnet"), ("NUGET_PACKAGES", "nuget/packages"),
            ("NUGET_HTTP_CACHE_PATH", "nuget/http"), ("NUGET_PLUGINS_CACHE_PATH", "nuget/plugins")],
        host_cache: &[("NUGET_FALLBACK_PACKAGES", "$NUGET_PACKAGES")],
        credentials: &["~/.nuget/NuGet/NuGet.Config"],
        // It makes a file to learn whether it could install workloads.
        quiet: &[writes(&["dotnet"], &["**/dotnet/metadata", "**/.dotnet/metadata"])],
        ..NONE
    },
    // Ruby and Bundler. `environment::caches` keeps the host's gems in `GEM_PATH`.
    Toolchain {
        folders: &[("RBENV_ROOT", "~/.rbenv"), ("GEM_HOME", "~/.gem/ruby")],
        pass: &["RBENV_ROOT", "RBENV_VERSION", "GEM_HOME", "GEM_PATH", "BUNDLE_GEMFILE", "BUNDLE_PATH", "BUNDLE_WITH*"],
        read: &[("$RBENV_ROOT", "rbenv's Rubies"), ("$GEM_HOME", "the user's gems"), ("$XDG_DATA_HOME/gem/ruby", "the user's gems")],
        in_tmp: &["Rakefile", "gems.rb"],
        manifests: &["Gemfile"],
        cache: &[("GEM_HOME", "gems"), ("GEM_SPEC_CACHE", "gem-specs"), ("BUNDLE_USER_CACHE", "bundler")],
        credentials: &["~/.gem/credentials", "$XDG_DATA_HOME/gem/credentials", "~/.bundle/config"],
        settings: &[("~/.bundle/config", Yaml, &["BUNDLE_PATH", "BUNDLE_WITH*", "BUNDLE_JOBS", "BUNDLE_FROZEN"]),
            ("~/.gemrc", Yaml, &["gem", "install", "update"])],
        quiet: &[reads(&["ruby", "bundle", "bundler", "gem", "rake", "rspec"], &["~/.bundle/config", "~/.gemrc"])],
        ..NONE
    },
    // Perl.
    Toolchain { pass: &["PERL5LIB"], quiet: &[reads(&["prove"], &["~/.proverc"])], ..NONE },
    // PHP, Elixir and Dart.
    Toolchain { manifests: &["composer.json", "mix.exs", "pubspec.yaml"], ..NONE },
    // Version managers for any language, and Homebrew.
    Toolchain {
        folders: &[("ASDF_DATA_DIR", "~/.asdf"), ("MISE_DATA_DIR", "$XDG_DATA_HOME/mise")],
        pass: &["ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR"],
        read: &[("$ASDF_DATA_DIR", "asdf's toolchains"), ("$MISE_DATA_DIR", "mise's toolchains"),
            ("~/.asdfrc", "asdf's configuration"),
            ("$XDG_CONFIG_HOME/mise/config.toml", "mise's configuration"), ("$XDG_CONFIG_HOME/mise/conf.d", "mise's configuration"),
            ("$XDG_STATE_HOME/mise/trusted-configs", "which files mise trusts"),
            ("$XDG_STATE_HOME/mise/ignored-configs", "which files mise trusts"),
            ("$XDG_DATA_HOME/direnv/allow", "which files direnv trusts"), ("$XDG_DATA_HOME/direnv/deny", "which files direnv trusts"),
            // It stops at a file that exists and cannot be read.
            ("$XDG_CONFIG_HOME/direnv", "direnv's configuration")],
        may_hold_tokens: &["$XDG_CONFIG_HOME/mise/config.toml", "$XDG_CONFIG_HOME/direnv/direnvrc"],
        inherited: &[".tool-versions", "mise.toml", ".mise.toml"],
        quiet: &[writes(ANY, &["$XDG_STATE_HOME/mise"])],
        in_tmp: &["mise.toml", "mise.*.toml", "mise"],
        markers: &["versions", "Cellar"],
        ..NONE
    },
    // Database clients.
    Toolchain {
        cache: &[("SQLITE_HISTORY", "sqlite_history"), ("PSQL_HISTORY", "psql_history")],
        in_tmp: &["mysql.sock"],
        credentials: &["~/.pgpass", "~/.my.cnf"],
        quiet: &[
            reads(&["sqlite3"], &["~/.sqliterc"]), reads(&["psql"], &["~/.psqlrc"]),
            // Debian's wrapper looks for a local cluster, with a Perl function that reads root's password entry too.
            reads(&["psql", "pg", "createdb", "dropdb"], &["/etc/shadow", "/var/lib/postgresql"]),
        ],
        ..NONE
    },
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_starts_from_a_folder_that_can_be_found() {
        let passed = column(|row| row.pass).map(|name| (*name, "/"));
        let host = crate::Host::from_vars(passed.chain([("HOME", "/usr")]));
        let pairs = column(|row| row.folders).chain(column(|row| row.host_cache)).map(|(_, path)| path);
        let quiet = column(|row| row.quiet).flat_map(|attempt| attempt.paths).filter(|path| !path.starts_with("**/"));
        let quiet = quiet.filter(|path| path.parse::<std::net::SocketAddr>().is_err());
        let read = column(|row| row.read).map(|(path, _)| path);
        let read = read.chain(column(|row| row.read_for).map(|(_, path, _)| path));
        let read = read.chain(column(|row| row.seeds).map(|seed| &seed.from));
        let read = read.chain(column(|row| row.settings).map(|(path, ..)| path));
        for path in pairs.chain(quiet).chain(read).chain(column(|row| row.credentials)) {
            assert!(host.locate(path).is_some_and(|found| found.is_absolute()), "{path}");
        }
    }
}
