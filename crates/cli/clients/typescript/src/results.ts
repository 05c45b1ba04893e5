// Generated from the Rust types by `cargo xtask types`. Do not edit.

/**
 * What a refused `open` wanted to do.
 */
export type Access = "read" | "write";
/**
 * What became of a file or a link.
 */
export type ChangeKind = "added" | "modified" | "removed";
/**
 * What kind of operation was refused.
 */
export type DenialKind = "open" | "exec" | "net" | "syscall";
/**
 * A resource limit that a command ran into.
 */
export type Limit = "memory" | "processes";
/**
 * What became of one of git's references.
 */
export type RefChangeKind = "added" | "moved" | "removed";
/**
 * The minimum claim about a run's confinement, which [`EnforcementReport`] refines.
 */
export type SandboxKind = "none" | "landlock";
/**
 * How strongly a restriction holds. The order is from the weakest to the strongest.
 */
export type Strength = "advisory" | "interceptor" | "kernel";

/**
 * Every type here, by its name.
 */
export interface Results {
  Access: Access;
  AccessResult: AccessResult;
  ChangeKind: ChangeKind;
  Checkpoint: Checkpoint;
  CommandResult: CommandResult;
  Denial: Denial;
  DenialKind: DenialKind;
  DiffReport: DiffReport;
  Disclosure: Disclosure;
  EditResult: EditResult;
  EnforcementReport: EnforcementReport;
  ExecReport: ExecReport;
  FileChange: FileChange;
  FileReport: FileReport;
  Hit: Hit;
  IgnoredChange: IgnoredChange;
  JobList: JobList;
  JobSummary: JobSummary;
  Limit: Limit;
  OutputPage: OutputPage;
  PolicyCatalog: PolicyCatalog;
  Question: Question;
  ReadResult: ReadResult;
  RecallResult: RecallResult;
  RefChange: RefChange;
  RefChangeKind: RefChangeKind;
  SandboxKind: SandboxKind;
  Strength: Strength;
  ToolEvent: ToolEvent;
  Trial: Trial;
  UndoReport: UndoReport;
  VerifyResult: VerifyResult;
  WriteResult: WriteResult;
}
/**
 * What came of asking the owner for a remedy.
 */
export interface AccessResult {
  /**
   * Whether later calls have it.
   */
  granted: boolean;
  /**
   * Whether the owner also kept it for later sessions.
   */
  kept: boolean;
  /**
   * What happened, and what to do next.
   */
  message: string;
}
/**
 * A state that `diff` and `reset` can go back to.
 */
export interface Checkpoint {
  /**
   * Its name in this conversation.
   */
  id: string;
}
/**
 * A command's envelope, and what its tool adds.
 */
export interface CommandResult {
  /**
   * What to do next.
   */
  advice: string[];
  /**
   * The name under which all that changed can be undone.
   */
  change_id?: string;
  /**
   * The net effect on the workspace's files and links, by path. Git's own and ignored files are not listed.
   */
  changes: FileChange[];
  /**
   * Changes beyond those that `changes` keeps.
   */
  changes_dropped: number;
  /**
   * Ignored content that was removed or modified, rebuildable folders aside.
   */
  changes_ignored: IgnoredChange[];
  /**
   * Git's branches, tags and stash that were added, moved or removed.
   */
  changes_refs: RefChange[];
  /**
   * Changed files that are git's own, ignored, or outside the workspace.
   */
  changes_unlisted: number;
  /**
   * What the sandbox refused, in order of first occurrence.
   */
  denials: Denial[];
  /**
   * Distinct denials beyond those that `denials` keeps.
   */
  denials_dropped: number;
  /**
   * Refusals that programs are known to shrug off, counted instead of listed.
   */
  denials_quiet: number;
  /**
   * True exactly when `denials` is not empty. JSON is written and read by that rule.
   */
  denied: boolean;
  /**
   * What the operator should know.
   */
  disclosure: Disclosure;
  /**
   * How long the command ran, in milliseconds.
   */
  duration_ms?: number;
  /**
   * How strongly each restricted axis was enforced.
   */
  enforcement: EnforcementReport;
  /**
   * The command's own code; 128 + N after signal N; 124 after a timeout. A job that still runs has none.
   */
  exit_code?: number;
  /**
   * The background job that this result is about.
   */
  job_id?: string;
  /**
   * The resource limit that the command ran into.
   */
  limit?: Limit;
  /**
   * Whether a job's `until` matched.
   */
  matched?: boolean;
  /**
   * The name under which the whole output can be read.
   */
  output_id?: string;
  /**
   * The job has not ended.
   */
  running: boolean;
  /**
   * The minimum claim about confinement.
   */
  sandbox_kind: SandboxKind;
  /**
   * The signal that ended the command.
   */
  signal?: number;
  /**
   * Standard error, cleaned and capped.
   */
  stderr: string;
  /**
   * Raw bytes written to standard error, before cleaning.
   */
  stderr_bytes?: number;
  /**
   * More standard error was produced than was kept.
   */
  stderr_truncated: boolean;
  /**
   * Standard output, cleaned and capped.
   */
  stdout: string;
  /**
   * Raw bytes written to standard output, before cleaning.
   */
  stdout_bytes?: number;
  /**
   * More standard output was produced than was kept.
   */
  stdout_truncated: boolean;
  /**
   * Whether the timeout ended the command.
   */
  timed_out?: boolean;
}
/**
 * A command's net effect on one file or link.
 */
export interface FileChange {
  /**
   * What became of it.
   */
  kind: ChangeKind;
  /**
   * Relative to the workspace.
   */
  path: string;
}
/**
 * Ignored content that was there before a command, and that it removed or modified.
 */
export interface IgnoredChange {
  /**
   * How many they are.
   */
  files: number;
  /**
   * What became of these files.
   */
  kind: ChangeKind;
  /**
   * The topmost ignored path, relative to the workspace.
   */
  path: string;
}
/**
 * A command's net effect on a branch, a tag or the stash.
 */
export interface RefChange {
  /**
   * What became of it.
   */
  kind: RefChangeKind;
  /**
   * Such as `refs/heads/main`.
   */
  name: string;
  /**
   * The object that it names now.
   */
  new?: string;
  /**
   * The object that it named before.
   */
  old?: string;
}
/**
 * An operation that would have gone ahead without the sandbox, and that the sandbox refused.
 */
export interface Denial {
  /**
   * For `open`, whether it was a read or a write.
   */
  access?: Access;
  /**
   * How many times it was tried. JSON omits a count of 1.
   */
  count: number;
  /**
   * What kind of operation it was.
   */
  kind: DenialKind;
  /**
   * The program that tried it.
   */
  program?: string;
  /**
   * Why it was refused, as a sentence.
   */
  reason: string;
  /**
   * The narrowest flag that would allow it, ready to paste into a shell. A credential store has none.
   */
  remedy?: string;
  /**
   * An absolute resolved path, `host:port`, `unix:PATH` or a system call's name.
   */
  target: string;
}
/**
 * What some changes did.
 */
export interface DiffReport {
  /**
   * The changes that are shown, oldest first.
   */
  change_ids: string[];
  /**
   * Their net effect on files and links.
   */
  changes: FileReport[];
  /**
   * Ignored content that was removed or modified, and is not shown.
   */
  changes_ignored: IgnoredChange[];
  /**
   * The first files that changed outside the workspace, by their absolute paths.
   */
  changes_outside: FileChange[];
  /**
   * Git's branches, tags and stash that were added, moved or removed.
   */
  changes_refs: RefChange[];
  /**
   * What else there is to know.
   */
  notes: string[];
  /**
   * If the patch outgrew the cap: the name under which `read_output` gives all of it.
   */
  output_id?: string;
}
/**
 * What became of one file or link.
 */
export interface FileReport {
  /**
   * How many lines were added.
   */
  added: number;
  /**
   * It is no text.
   */
  binary: boolean;
  /**
   * What became of it.
   */
  kind: ChangeKind;
  /**
   * In git's form. Absent if it is left out for its size.
   */
  patch?: string;
  /**
   * Relative to the workspace.
   */
  path: string;
  /**
   * How many lines were removed.
   */
  removed: number;
}
/**
 * What the operator should know about a run. It never changes the claim in [`EnforcementReport`].
 */
export interface Disclosure {
  /**
   * One sentence for each thing that was out of the ordinary.
   */
  notes: string[];
  /**
   * The operator switched the sandbox off.
   */
  unbridled: boolean;
}
/**
 * What an access to a file gave, and what else it did.
 */
export interface EditResult {
  /**
   * What to do next.
   */
  advice: string[];
  /**
   * The name under which all that changed can be undone.
   */
  change_id?: string;
  /**
   * The net effect on the workspace's files and links.
   */
  changes: FileChange[];
  /**
   * Changes beyond those that `changes` keeps.
   */
  changes_dropped: number;
  /**
   * Ignored content that was removed or modified, rebuildable folders aside.
   */
  changes_ignored: IgnoredChange[];
  /**
   * Changed files that are git's own, ignored, or outside the workspace.
   */
  changes_unlisted: number;
  /**
   * What the sandbox refused.
   */
  denials: Denial[];
  /**
   * Distinct denials beyond those that `denials` keeps.
   */
  denials_dropped: number;
  /**
   * Refusals that are counted instead of listed.
   */
  denials_quiet: number;
  /**
   * Whether `denials` has any.
   */
  denied: boolean;
  /**
   * What the owner should know.
   */
  disclosure: Disclosure;
  /**
   * The line of the first.
   */
  line: number;
  /**
   * The file, as it was named.
   */
  path: string;
  /**
   * How many matches were replaced.
   */
  replacements: number;
  /**
   * The minimum claim about confinement.
   */
  sandbox_kind: SandboxKind;
}
/**
 * For each restricted axis, the weakest strength among its rules in this run.
 */
export interface EnforcementReport {
  /**
   * Starting programs.
   */
  exec?: Strength;
  /**
   * Hidden paths inside readable trees.
   */
  fs_hide?: Strength;
  /**
   * Modes, owners, times and extended attributes.
   */
  fs_metadata?: Strength;
  /**
   * Read-only paths inside writable trees.
   */
  fs_protect?: Strength;
  /**
   * Reading files.
   */
  fs_read?: Strength;
  /**
   * Writing files.
   */
  fs_write?: Strength;
  /**
   * Memory and process limits.
   */
  limits?: Strength;
  /**
   * The network and sockets.
   */
  net?: Strength;
}
/**
 * How a program ended. Its output has gone to the caller as it came.
 */
export interface ExecReport {
  /**
   * The name under which all that changed can be undone.
   */
  change_id?: string;
  /**
   * The net effect on the workspace's files and links, by path. Git's own and ignored files are not listed.
   */
  changes: FileChange[];
  /**
   * Changes beyond those that `changes` keeps.
   */
  changes_dropped: number;
  /**
   * Ignored content that was removed or modified, rebuildable folders aside.
   */
  changes_ignored: IgnoredChange[];
  /**
   * Git's branches, tags and stash that were added, moved or removed.
   */
  changes_refs: RefChange[];
  /**
   * Changed files that are git's own, ignored, or outside the workspace.
   */
  changes_unlisted: number;
  /**
   * What the sandbox refused, in order of first occurrence.
   */
  denials: Denial[];
  /**
   * Distinct denials beyond those that `denials` keeps.
   */
  denials_dropped: number;
  /**
   * Refusals that programs are known to shrug off, counted instead of listed.
   */
  denials_quiet: number;
  /**
   * True exactly when `denials` is not empty. JSON is written and read by that rule.
   */
  denied: boolean;
  /**
   * What the operator should know.
   */
  disclosure: Disclosure;
  /**
   * How long the command ran, in milliseconds.
   */
  duration_ms?: number;
  /**
   * How strongly each restricted axis was enforced.
   */
  enforcement: EnforcementReport;
  /**
   * The command's own code; 128 + N after signal N; 124 after a timeout. A job that still runs has none.
   */
  exit_code?: number;
  /**
   * What the sandbox refused, as lines for a model. Empty if nothing was.
   */
  explanation: string;
  /**
   * The background job that this result is about.
   */
  job_id?: string;
  /**
   * The resource limit that the command ran into.
   */
  limit?: Limit;
  /**
   * The name under which the whole output can be read.
   */
  output_id?: string;
  /**
   * The minimum claim about confinement.
   */
  sandbox_kind: SandboxKind;
  /**
   * The signal that ended the command.
   */
  signal?: number;
  /**
   * Raw bytes written to standard error, before cleaning.
   */
  stderr_bytes?: number;
  /**
   * More standard error was produced than was kept.
   */
  stderr_truncated: boolean;
  /**
   * Raw bytes written to standard output, before cleaning.
   */
  stdout_bytes?: number;
  /**
   * More standard output was produced than was kept.
   */
  stdout_truncated: boolean;
  /**
   * Whether the timeout ended the command.
   */
  timed_out?: boolean;
}
/**
 * A turn that matches.
 */
export interface Hit {
  /**
   * Its conversation.
   */
  conversation: string;
  /**
   * Its tool calls.
   */
  events: ToolEvent[];
  /**
   * Its place there, from 0.
   */
  position: number;
  /**
   * When it was recorded, in milliseconds since 1970.
   */
  recorded_at_ms: number;
  /**
   * The text around the match, with the matching words in `[` and `]`.
   */
  snippet: string;
  /**
   * Its workspace.
   */
  workspace: string;
}
/**
 * One tool call, without the value of any argument.
 */
export interface ToolEvent {
  /**
   * The arguments' top-level keys and a hash of the whole.
   */
  args_digest: string;
  /**
   * How long the call took, in milliseconds.
   */
  duration_ms?: number;
  /**
   * False for an error, a non-zero exit, a timeout, a listed denial or an unknown tool.
   */
  ok: boolean;
  /**
   * The tool's name as it was called, even if no such tool exists.
   */
  tool: string;
}
/**
 * The jobs of a conversation.
 */
export interface JobList {
  /**
   * Oldest first.
   */
  jobs: JobSummary[];
}
/**
 * One job in a list.
 */
export interface JobSummary {
  /**
   * Milliseconds since it became a job.
   */
  age_ms: number;
  /**
   * The start of its command.
   */
  command: string;
  /**
   * Absent while it runs.
   */
  exit_code?: number;
  /**
   * What the `job` tool calls it.
   */
  job_id: string;
}
/**
 * One page of saved output.
 */
export interface OutputPage {
  /**
   * If there is more: the `line` that reads on.
   */
  next_line?: number;
  /**
   * If the page ends within a line: the `offset` that reads on.
   */
  next_offset?: number;
  /**
   * The stream that was read.
   */
  stream: string;
  /**
   * The page.
   */
  text: string;
  /**
   * How many lines the stream has.
   */
  total_lines: number;
}
/**
 * The node types, and the stored policies.
 */
export interface PolicyCatalog {
  /**
   * Each has name and hosts.
   */
  credentials: {
    [k: string]: unknown;
  }[];
  /**
   * What the owner should know.
   */
  disclosure: Disclosure;
  /**
   * Each has type, description, ports and config_schema.
   */
  node_types: {
    [k: string]: unknown;
  }[];
  /**
   * Each has name, routes, nodes and edges.
   */
  policies: {
    [k: string]: unknown;
  }[];
}
/**
 * Something that only the owner can allow.
 */
export interface Question {
  /**
   * What kind of operation it is about.
   */
  kind: DenialKind;
  /**
   * What the agent says about it. Show it as the agent's, since it may be untrue.
   */
  reason?: string;
  /**
   * The flag that a yes amounts to. A program has none: a yes lets it run once.
   */
  remedy?: string;
  /**
   * The path, the program or the host, as a denial names it.
   */
  target: string;
  /**
   * The question in leash's own words, as one line.
   */
  text: string;
}
/**
 * What an access to a file gave, and what else it did.
 */
export interface ReadResult {
  /**
   * What to do next.
   */
  advice: string[];
  /**
   * The name under which all that changed can be undone.
   */
  change_id?: string;
  /**
   * The net effect on the workspace's files and links.
   */
  changes: FileChange[];
  /**
   * Changes beyond those that `changes` keeps.
   */
  changes_dropped: number;
  /**
   * Ignored content that was removed or modified, rebuildable folders aside.
   */
  changes_ignored: IgnoredChange[];
  /**
   * Changed files that are git's own, ignored, or outside the workspace.
   */
  changes_unlisted: number;
  /**
   * What the sandbox refused.
   */
  denials: Denial[];
  /**
   * Distinct denials beyond those that `denials` keeps.
   */
  denials_dropped: number;
  /**
   * Refusals that are counted instead of listed.
   */
  denials_quiet: number;
  /**
   * Whether `denials` has any.
   */
  denied: boolean;
  /**
   * What the owner should know.
   */
  disclosure: Disclosure;
  /**
   * Some bytes are not UTF-8, and are shown as hexadecimal escapes.
   */
  has_escapes: boolean;
  /**
   * The number of the first.
   */
  line: number;
  /**
   * If there is more: the `line` that reads on.
   */
  next_line?: number;
  /**
   * If the page ends within a line: the `offset` that reads on.
   */
  next_offset?: number;
  /**
   * The file, as it was named.
   */
  path: string;
  /**
   * The minimum claim about confinement.
   */
  sandbox_kind: SandboxKind;
  /**
   * The lines, with their own line ends.
   */
  text: string;
  /**
   * How many lines the file has. Absent if it goes on for more than 64 MiB.
   */
  total_lines?: number;
}
/**
 * What a search of history found.
 */
export interface RecallResult {
  /**
   * The matching turns, best first.
   */
  turns: Hit[];
}
/**
 * A trial of an HTTP policy.
 */
export interface Trial {
  /**
   * What the owner should know.
   */
  disclosure: Disclosure;
  /**
   * What was tried: `nodes` or `policy`.
   */
  mode: "nodes" | "policy";
  /**
   * The stored policy's name.
   */
  policy?: string;
  /**
   * What the client gets: status_code, headers and body {len, text}.
   */
  response: {
    [k: string]: unknown;
  };
  /**
   * method, path, status, duration_us, the initial snapshot, and the steps with their changes.
   */
  trace: {
    [k: string]: unknown;
  };
}
/**
 * What an undo did.
 */
export interface UndoReport {
  /**
   * The undo's own id. Absent for a dry run.
   */
  change_id?: string;
  /**
   * What that did to files and links.
   */
  changes: FileChange[];
  /**
   * How many more there were.
   */
  changes_dropped: number;
  /**
   * How many were git's own, ignored, or outside the workspace.
   */
  changes_unlisted: number;
  /**
   * What would have been left for the host to run, and was disarmed.
   */
  denials: Denial[];
  /**
   * The first paths that were left, because they have changed since.
   */
  left: string[];
  /**
   * The first paths whose old content was not kept.
   */
  lost: string[];
  /**
   * What else there is to know.
   */
  notes: string[];
  /**
   * The changes that were taken back.
   */
  undone: string[];
  /**
   * Whether all old content is back, rebuildable folders aside.
   */
  whole: boolean;
}
/**
 * What `verify` gives.
 */
export interface VerifyResult {
  /**
   * Of the last check that changed anything. The transcript has each one's.
   */
  change_id?: string;
  /**
   * What confined checks changed, as in a command's result.
   */
  changes: FileChange[];
  /**
   * Changes beyond those that `changes` keeps.
   */
  changes_dropped?: number;
  /**
   * Ignored content that was removed or modified, rebuildable folders aside.
   */
  changes_ignored: IgnoredChange[];
  /**
   * Git's branches, tags and stash that were added, moved or removed.
   */
  changes_refs: RefChange[];
  /**
   * Changed files that are git's own, ignored, or outside the workspace.
   */
  changes_unlisted?: number;
  /**
   * That command, on one line.
   */
  command: string;
  /**
   * What the sandbox refused to confined checks.
   */
  denials: Denial[];
  /**
   * The exit code of the last command that ran: 124 after a timeout, 125 if it could not start.
   */
  exit_code: number;
  /**
   * In place of a verdict, if the checks go on as a job.
   */
  job_id?: string;
  /**
   * Whether there were commands and all of them passed.
   */
  passed: boolean;
  /**
   * The job has not ended: wait for it with the job tool.
   */
  running: boolean;
  /**
   * A block for each command that ran, then the verdict's line.
   */
  transcript: string;
}
/**
 * What an access to a file gave, and what else it did.
 */
export interface WriteResult {
  /**
   * What to do next.
   */
  advice: string[];
  /**
   * The file's size now.
   */
  bytes: number;
  /**
   * The name under which all that changed can be undone.
   */
  change_id?: string;
  /**
   * The net effect on the workspace's files and links.
   */
  changes: FileChange[];
  /**
   * Changes beyond those that `changes` keeps.
   */
  changes_dropped: number;
  /**
   * Ignored content that was removed or modified, rebuildable folders aside.
   */
  changes_ignored: IgnoredChange[];
  /**
   * Changed files that are git's own, ignored, or outside the workspace.
   */
  changes_unlisted: number;
  /**
   * What the sandbox refused.
   */
  denials: Denial[];
  /**
   * Distinct denials beyond those that `denials` keeps.
   */
  denials_dropped: number;
  /**
   * Refusals that are counted instead of listed.
   */
  denials_quiet: number;
  /**
   * Whether `denials` has any.
   */
  denied: boolean;
  /**
   * What the owner should know.
   */
  disclosure: Disclosure;
  /**
   * The file, as it was named.
   */
  path: string;
  /**
   * The minimum claim about confinement.
   */
  sandbox_kind: SandboxKind;
}
