"""The tools' results. Generated from the Rust types by `cargo xtask types`. Do not edit."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(kw_only=True, frozen=True)
class AccessResult:
    """
    What came of asking the owner for a remedy.
    """

    granted: bool
    """
    Whether later calls have it.
    """
    kept: bool
    """
    Whether the owner also kept it for later sessions.
    """
    message: str
    """
    What happened, and what to do next.
    """


@dataclass(kw_only=True, frozen=True)
class Checkpoint:
    """
    A state that `diff` and `reset` can go back to.
    """

    id: str
    """
    Its name in this conversation.
    """


@dataclass(kw_only=True, frozen=True)
class Disclosure:
    """
    What the operator should know about a run. It never changes the claim in [`EnforcementReport`].
    """

    notes: list[str] = field(default_factory=list)
    """
    One sentence for each thing that was out of the ordinary.
    """
    unbridled: bool = False
    """
    The operator switched the sandbox off.
    """


@dataclass(kw_only=True, frozen=True)
class FileChange:
    """
    A command's net effect on one file or link.
    """

    kind: Literal["added", "modified", "removed"]
    """
    What became of it.
    """
    path: str
    """
    Relative to the workspace.
    """


@dataclass(kw_only=True, frozen=True)
class FileReport:
    """
    What became of one file or link.
    """

    added: int
    """
    How many lines were added.
    """
    binary: bool
    """
    It is no text.
    """
    kind: Literal["added", "modified", "removed"]
    """
    What became of it.
    """
    path: str
    """
    Relative to the workspace.
    """
    removed: int
    """
    How many lines were removed.
    """
    patch: str | None = None
    """
    In git's form. Absent if it is left out for its size.
    """


@dataclass(kw_only=True, frozen=True)
class IgnoredChange:
    """
    Ignored content that was there before a command, and that it removed or modified.
    """

    files: int
    """
    How many they are.
    """
    kind: Literal["added", "modified", "removed"]
    """
    What became of these files.
    """
    path: str
    """
    The topmost ignored path, relative to the workspace.
    """


@dataclass(kw_only=True, frozen=True)
class JobSummary:
    """
    One job in a list.
    """

    age_ms: int
    """
    Milliseconds since it became a job.
    """
    command: str
    """
    The start of its command.
    """
    job_id: str
    """
    What the `job` tool calls it.
    """
    exit_code: int | None = None
    """
    Absent while it runs.
    """


@dataclass(kw_only=True, frozen=True)
class OutputPage:
    """
    One page of saved output.
    """

    stream: str
    """
    The stream that was read.
    """
    text: str
    """
    The page.
    """
    total_lines: int
    """
    How many lines the stream has.
    """
    next_line: int | None = None
    """
    If there is more: the `line` that reads on.
    """
    next_offset: int | None = None
    """
    If the page ends within a line: the `offset` that reads on.
    """


@dataclass(kw_only=True, frozen=True)
class PolicyCatalog:
    """
    The node types, and the stored policies.
    """

    credentials: list[dict[str, Any]]
    """
    Each has name and hosts.
    """
    disclosure: Disclosure
    """
    What the owner should know.
    """
    node_types: list[dict[str, Any]]
    """
    Each has type, description, ports and config_schema.
    """
    policies: list[dict[str, Any]]
    """
    Each has name, routes, nodes and edges.
    """


@dataclass(kw_only=True, frozen=True)
class Question:
    """
    Something that only the owner can allow.
    """

    kind: Literal["open", "exec", "net", "syscall"]
    """
    What kind of operation it is about.
    """
    target: str
    """
    The path, the program or the host, as a denial names it.
    """
    text: str
    """
    The question in leash's own words, as one line.
    """
    reason: str | None = None
    """
    What the agent says about it. Show it as the agent's, since it may be untrue.
    """
    remedy: str | None = None
    """
    The flag that a yes amounts to. A program has none: a yes lets it run once.
    """


@dataclass(kw_only=True, frozen=True)
class ToolEvent:
    """
    One tool call, without the value of any argument.
    """

    args_digest: str = ""
    """
    The arguments' top-level keys and a hash of the whole.
    """
    duration_ms: int | None = None
    """
    How long the call took, in milliseconds.
    """
    ok: bool = False
    """
    False for an error, a non-zero exit, a timeout, a listed denial or an unknown tool.
    """
    tool: str = ""
    """
    The tool's name as it was called, even if no such tool exists.
    """


@dataclass(kw_only=True, frozen=True)
class Trial:
    """
    A trial of an HTTP policy.
    """

    disclosure: Disclosure
    """
    What the owner should know.
    """
    mode: Literal["nodes", "policy"]
    """
    What was tried: `nodes` or `policy`.
    """
    response: dict[str, Any]
    """
    What the client gets: status_code, headers and body {len, text}.
    """
    trace: dict[str, Any]
    """
    method, path, status, duration_us, the initial snapshot, and the steps with their changes.
    """
    policy: str | None = None
    """
    The stored policy's name.
    """


@dataclass(kw_only=True, frozen=True)
class Denial:
    """
    An operation that would have gone ahead without the sandbox, and that the sandbox refused.
    """

    access: Literal["read", "write"] | None = None
    """
    For `open`, whether it was a read or a write.
    """
    count: int = 1
    """
    How many times it was tried. JSON omits a count of 1.
    """
    kind: Literal["open", "exec", "net", "syscall"] = "open"
    """
    What kind of operation it was.
    """
    program: str | None = None
    """
    The program that tried it.
    """
    reason: str = ""
    """
    Why it was refused, as a sentence.
    """
    remedy: str | None = None
    """
    The narrowest flag that would allow it, ready to paste into a shell. A credential store has none.
    """
    target: str = ""
    """
    An absolute resolved path, `host:port`, `unix:PATH` or a system call's name.
    """


@dataclass(kw_only=True, frozen=True)
class EditResult:
    """
    What an access to a file gave, and what else it did.
    """

    disclosure: Disclosure
    """
    What the owner should know.
    """
    line: int
    """
    The line of the first.
    """
    path: str
    """
    The file, as it was named.
    """
    replacements: int
    """
    How many matches were replaced.
    """
    advice: list[str] = field(default_factory=list)
    """
    What to do next.
    """
    change_id: str | None = None
    """
    The name under which all that changed can be undone.
    """
    changes: list[FileChange] = field(default_factory=list)
    """
    The net effect on the workspace's files and links.
    """
    changes_dropped: int = 0
    """
    Changes beyond those that `changes` keeps.
    """
    changes_ignored: list[IgnoredChange] = field(default_factory=list)
    """
    Ignored content that was removed or modified, rebuildable folders aside.
    """
    changes_unlisted: int = 0
    """
    Changed files that are git's own, ignored, or outside the workspace.
    """
    denials: list[Denial] = field(default_factory=list)
    """
    What the sandbox refused.
    """
    denials_dropped: int = 0
    """
    Distinct denials beyond those that `denials` keeps.
    """
    denials_quiet: int = 0
    """
    Refusals that are counted instead of listed.
    """
    denied: bool = False
    """
    Whether `denials` has any.
    """
    sandbox_kind: Literal["none", "landlock"] = "none"
    """
    The minimum claim about confinement.
    """


@dataclass(kw_only=True, frozen=True)
class EnforcementReport:
    """
    For each restricted axis, the weakest strength among its rules in this run.
    """

    exec: Literal["advisory", "interceptor", "kernel"] | None = None
    """
    Starting programs.
    """
    fs_hide: Literal["advisory", "interceptor", "kernel"] | None = None
    """
    Hidden paths inside readable trees.
    """
    fs_metadata: Literal["advisory", "interceptor", "kernel"] | None = None
    """
    Modes, owners, times and extended attributes.
    """
    fs_protect: Literal["advisory", "interceptor", "kernel"] | None = None
    """
    Read-only paths inside writable trees.
    """
    fs_read: Literal["advisory", "interceptor", "kernel"] | None = None
    """
    Reading files.
    """
    fs_write: Literal["advisory", "interceptor", "kernel"] | None = None
    """
    Writing files.
    """
    limits: Literal["advisory", "interceptor", "kernel"] | None = None
    """
    Memory and process limits.
    """
    net: Literal["advisory", "interceptor", "kernel"] | None = None
    """
    The network and sockets.
    """


@dataclass(kw_only=True, frozen=True)
class Hit:
    """
    A turn that matches.
    """

    conversation: str = ""
    """
    Its conversation.
    """
    events: list[ToolEvent] = field(default_factory=list)
    """
    Its tool calls.
    """
    position: int = 0
    """
    Its place there, from 0.
    """
    recorded_at_ms: int = 0
    """
    When it was recorded, in milliseconds since 1970.
    """
    snippet: str = ""
    """
    The text around the match, with the matching words in `[` and `]`.
    """
    workspace: str = ""
    """
    Its workspace.
    """


@dataclass(kw_only=True, frozen=True)
class JobList:
    """
    The jobs of a conversation.
    """

    jobs: list[JobSummary]
    """
    Oldest first.
    """


@dataclass(kw_only=True, frozen=True)
class ReadResult:
    """
    What an access to a file gave, and what else it did.
    """

    disclosure: Disclosure
    """
    What the owner should know.
    """
    line: int
    """
    The number of the first.
    """
    path: str
    """
    The file, as it was named.
    """
    text: str
    """
    The lines, with their own line ends.
    """
    advice: list[str] = field(default_factory=list)
    """
    What to do next.
    """
    change_id: str | None = None
    """
    The name under which all that changed can be undone.
    """
    changes: list[FileChange] = field(default_factory=list)
    """
    The net effect on the workspace's files and links.
    """
    changes_dropped: int = 0
    """
    Changes beyond those that `changes` keeps.
    """
    changes_ignored: list[IgnoredChange] = field(default_factory=list)
    """
    Ignored content that was removed or modified, rebuildable folders aside.
    """
    changes_unlisted: int = 0
    """
    Changed files that are git's own, ignored, or outside the workspace.
    """
    denials: list[Denial] = field(default_factory=list)
    """
    What the sandbox refused.
    """
    denials_dropped: int = 0
    """
    Distinct denials beyond those that `denials` keeps.
    """
    denials_quiet: int = 0
    """
    Refusals that are counted instead of listed.
    """
    denied: bool = False
    """
    Whether `denials` has any.
    """
    has_escapes: bool = False
    """
    Some bytes are not UTF-8, and are shown as hexadecimal escapes.
    """
    next_line: int | None = None
    """
    If there is more: the `line` that reads on.
    """
    next_offset: int | None = None
    """
    If the page ends within a line: the `offset` that reads on.
    """
    sandbox_kind: Literal["none", "landlock"] = "none"
    """
    The minimum claim about confinement.
    """
    total_lines: int | None = None
    """
    How many lines the file has. Absent if it goes on for more than 64 MiB.
    """


@dataclass(kw_only=True, frozen=True)
class RecallResult:
    """
    What a search of history found.
    """

    turns: list[Hit]
    """
    The matching turns, best first.
    """


@dataclass(kw_only=True, frozen=True)
class RefChange:
    """
    A command's net effect on a branch, a tag or the stash.
    """

    kind: Literal["added", "moved", "removed"]
    """
    What became of it.
    """
    name: str
    """
    Such as `refs/heads/main`.
    """
    new: str | None = None
    """
    The object that it names now.
    """
    old: str | None = None
    """
    The object that it named before.
    """


@dataclass(kw_only=True, frozen=True)
class UndoReport:
    """
    What an undo did.
    """

    change_id: str | None = None
    """
    The undo's own id. Absent for a dry run.
    """
    changes: list[FileChange] = field(default_factory=list)
    """
    What that did to files and links.
    """
    changes_dropped: int = 0
    """
    How many more there were.
    """
    changes_unlisted: int = 0
    """
    How many were git's own, ignored, or outside the workspace.
    """
    denials: list[Denial] = field(default_factory=list)
    """
    What would have been left for the host to run, and was disarmed.
    """
    left: list[str] = field(default_factory=list)
    """
    The first paths that were left, because they have changed since.
    """
    lost: list[str] = field(default_factory=list)
    """
    The first paths whose old content was not kept.
    """
    notes: list[str] = field(default_factory=list)
    """
    What else there is to know.
    """
    undone: list[str] = field(default_factory=list)
    """
    The changes that were taken back.
    """
    whole: bool = False
    """
    Whether all old content is back, rebuildable folders aside.
    """


@dataclass(kw_only=True, frozen=True)
class VerifyResult:
    """
    What `verify` gives.
    """

    change_id: str | None = None
    """
    Of the last check that changed anything. The transcript has each one's.
    """
    changes: list[FileChange] = field(default_factory=list)
    """
    What confined checks changed, as in a command's result.
    """
    changes_dropped: int | None = None
    """
    Changes beyond those that `changes` keeps.
    """
    changes_ignored: list[IgnoredChange] = field(default_factory=list)
    """
    Ignored content that was removed or modified, rebuildable folders aside.
    """
    changes_refs: list[RefChange] = field(default_factory=list)
    """
    Git's branches, tags and stash that were added, moved or removed.
    """
    changes_unlisted: int | None = None
    """
    Changed files that are git's own, ignored, or outside the workspace.
    """
    command: str = ""
    """
    That command, on one line.
    """
    denials: list[Denial] = field(default_factory=list)
    """
    What the sandbox refused to confined checks.
    """
    exit_code: int = 0
    """
    The exit code of the last command that ran: 124 after a timeout, 125 if it could not start.
    """
    job_id: str | None = None
    """
    In place of a verdict, if the checks go on as a job.
    """
    passed: bool = False
    """
    Whether there were commands and all of them passed.
    """
    running: bool = False
    """
    The job has not ended: wait for it with the job tool.
    """
    transcript: str = ""
    """
    A block for each command that ran, then the verdict's line.
    """


@dataclass(kw_only=True, frozen=True)
class WriteResult:
    """
    What an access to a file gave, and what else it did.
    """

    bytes: int
    """
    The file's size now.
    """
    disclosure: Disclosure
    """
    What the owner should know.
    """
    path: str
    """
    The file, as it was named.
    """
    advice: list[str] = field(default_factory=list)
    """
    What to do next.
    """
    change_id: str | None = None
    """
    The name under which all that changed can be undone.
    """
    changes: list[FileChange] = field(default_factory=list)
    """
    The net effect on the workspace's files and links.
    """
    changes_dropped: int = 0
    """
    Changes beyond those that `changes` keeps.
    """
    changes_ignored: list[IgnoredChange] = field(default_factory=list)
    """
    Ignored content that was removed or modified, rebuildable folders aside.
    """
    changes_unlisted: int = 0
    """
    Changed files that are git's own, ignored, or outside the workspace.
    """
    denials: list[Denial] = field(default_factory=list)
    """
    What the sandbox refused.
    """
    denials_dropped: int = 0
    """
    Distinct denials beyond those that `denials` keeps.
    """
    denials_quiet: int = 0
    """
    Refusals that are counted instead of listed.
    """
    denied: bool = False
    """
    Whether `denials` has any.
    """
    sandbox_kind: Literal["none", "landlock"] = "none"
    """
    The minimum claim about confinement.
    """


@dataclass(kw_only=True, frozen=True)
class CommandResult:
    """
    A command's envelope, and what its tool adds.
    """

    disclosure: Disclosure
    """
    What the operator should know.
    """
    enforcement: EnforcementReport
    """
    How strongly each restricted axis was enforced.
    """
    advice: list[str] = field(default_factory=list)
    """
    What to do next.
    """
    change_id: str | None = None
    """
    The name under which all that changed can be undone.
    """
    changes: list[FileChange] = field(default_factory=list)
    """
    The net effect on the workspace's files and links, by path. Git's own and ignored files are not listed.
    """
    changes_dropped: int = 0
    """
    Changes beyond those that `changes` keeps.
    """
    changes_ignored: list[IgnoredChange] = field(default_factory=list)
    """
    Ignored content that was removed or modified, rebuildable folders aside.
    """
    changes_refs: list[RefChange] = field(default_factory=list)
    """
    Git's branches, tags and stash that were added, moved or removed.
    """
    changes_unlisted: int = 0
    """
    Changed files that are git's own, ignored, or outside the workspace.
    """
    denials: list[Denial] = field(default_factory=list)
    """
    What the sandbox refused, in order of first occurrence.
    """
    denials_dropped: int = 0
    """
    Distinct denials beyond those that `denials` keeps.
    """
    denials_quiet: int = 0
    """
    Refusals that programs are known to shrug off, counted instead of listed.
    """
    denied: bool = False
    """
    True exactly when `denials` is not empty. JSON is written and read by that rule.
    """
    duration_ms: int | None = None
    """
    How long the command ran, in milliseconds.
    """
    exit_code: int | None = None
    """
    The command's own code; 128 + N after signal N; 124 after a timeout. A job that still runs has none.
    """
    job_id: str | None = None
    """
    The background job that this result is about.
    """
    limit: Literal["memory", "processes"] | None = None
    """
    The resource limit that the command ran into.
    """
    matched: bool | None = None
    """
    Whether a job's `until` matched.
    """
    output_id: str | None = None
    """
    The name under which the whole output can be read.
    """
    running: bool = False
    """
    The job has not ended.
    """
    sandbox_kind: Literal["none", "landlock"] = "none"
    """
    The minimum claim about confinement.
    """
    signal: int | None = None
    """
    The signal that ended the command.
    """
    stderr: str = ""
    """
    Standard error, cleaned and capped.
    """
    stderr_bytes: int | None = None
    """
    Raw bytes written to standard error, before cleaning.
    """
    stderr_truncated: bool = False
    """
    More standard error was produced than was kept.
    """
    stdout: str = ""
    """
    Standard output, cleaned and capped.
    """
    stdout_bytes: int | None = None
    """
    Raw bytes written to standard output, before cleaning.
    """
    stdout_truncated: bool = False
    """
    More standard output was produced than was kept.
    """
    timed_out: bool | None = None
    """
    Whether the timeout ended the command.
    """


@dataclass(kw_only=True, frozen=True)
class DiffReport:
    """
    What some changes did.
    """

    change_ids: list[str] = field(default_factory=list)
    """
    The changes that are shown, oldest first.
    """
    changes: list[FileReport] = field(default_factory=list)
    """
    Their net effect on files and links.
    """
    changes_ignored: list[IgnoredChange] = field(default_factory=list)
    """
    Ignored content that was removed or modified, and is not shown.
    """
    changes_outside: list[FileChange] = field(default_factory=list)
    """
    The first files that changed outside the workspace, by their absolute paths.
    """
    changes_refs: list[RefChange] = field(default_factory=list)
    """
    Git's branches, tags and stash that were added, moved or removed.
    """
    notes: list[str] = field(default_factory=list)
    """
    What else there is to know.
    """
    output_id: str | None = None
    """
    If the patch outgrew the cap: the name under which `read_output` gives all of it.
    """


@dataclass(kw_only=True, frozen=True)
class ExecReport:
    """
    How a program ended. Its output has gone to the caller as it came.
    """

    disclosure: Disclosure
    """
    What the operator should know.
    """
    enforcement: EnforcementReport
    """
    How strongly each restricted axis was enforced.
    """
    change_id: str | None = None
    """
    The name under which all that changed can be undone.
    """
    changes: list[FileChange] = field(default_factory=list)
    """
    The net effect on the workspace's files and links, by path. Git's own and ignored files are not listed.
    """
    changes_dropped: int = 0
    """
    Changes beyond those that `changes` keeps.
    """
    changes_ignored: list[IgnoredChange] = field(default_factory=list)
    """
    Ignored content that was removed or modified, rebuildable folders aside.
    """
    changes_refs: list[RefChange] = field(default_factory=list)
    """
    Git's branches, tags and stash that were added, moved or removed.
    """
    changes_unlisted: int = 0
    """
    Changed files that are git's own, ignored, or outside the workspace.
    """
    denials: list[Denial] = field(default_factory=list)
    """
    What the sandbox refused, in order of first occurrence.
    """
    denials_dropped: int = 0
    """
    Distinct denials beyond those that `denials` keeps.
    """
    denials_quiet: int = 0
    """
    Refusals that programs are known to shrug off, counted instead of listed.
    """
    denied: bool = False
    """
    True exactly when `denials` is not empty. JSON is written and read by that rule.
    """
    duration_ms: int | None = None
    """
    How long the command ran, in milliseconds.
    """
    exit_code: int | None = None
    """
    The command's own code; 128 + N after signal N; 124 after a timeout. A job that still runs has none.
    """
    explanation: str = ""
    """
    What the sandbox refused, as lines for a model. Empty if nothing was.
    """
    job_id: str | None = None
    """
    The background job that this result is about.
    """
    limit: Literal["memory", "processes"] | None = None
    """
    The resource limit that the command ran into.
    """
    output_id: str | None = None
    """
    The name under which the whole output can be read.
    """
    sandbox_kind: Literal["none", "landlock"] = "none"
    """
    The minimum claim about confinement.
    """
    signal: int | None = None
    """
    The signal that ended the command.
    """
    stderr_bytes: int | None = None
    """
    Raw bytes written to standard error, before cleaning.
    """
    stderr_truncated: bool = False
    """
    More standard error was produced than was kept.
    """
    stdout_bytes: int | None = None
    """
    Raw bytes written to standard output, before cleaning.
    """
    stdout_truncated: bool = False
    """
    More standard output was produced than was kept.
    """
    timed_out: bool | None = None
    """
    Whether the timeout ended the command.
    """
