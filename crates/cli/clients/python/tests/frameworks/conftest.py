"""The adapters against the real packages. These have a virtual environment of their own, and nothing may call home."""

import os
import sys

import pytest

QUIET = {
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray then keeps to loopback, and does not look for this machine's address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "INSPECT_DISPLAY": "none",
}
os.environ.update(QUIET)


@pytest.fixture
def site(site, monkeypatch):
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)
    # The frameworks' scripts need `python` and `python3`, which may lie in the real home folder.
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin:/usr/bin:/bin")
    (site.home / ".config/leash").mkdir(parents=True)
    (site.home / ".config/leash/config.toml").write_text(f"fs.read = {[sys.prefix, sys.base_prefix]}")
    return site


def pytest_collection_modifyitems(items):
    """Leaves out the frameworks' checks that cannot apply."""
    # Leash runs nothing as another user. deepagents' own `write` overwrites.
    parts = ["_as_user", "test_write_existing_file_fails"]
    # These want relative paths or folders from `glob`. deepagents gives absolute paths of files, and its own deny rules
    # would miss any other: https://github.com/langchain-ai/langchain/pull/40283
    globs = ["[", "_basic_pattern", "_with_directories", "_hidden_files", "_with_character_class", "_with_question"]
    parts += [f"test_glob{rest}" for rest in globs]
    if os.geteuid() == 0:
        # A file's mode does not stop root.
        parts += ["not_allowed", "without_permissions", "permission_denied"]
    items[:] = [item for item in items if not any(part in item.name for part in parts)]
