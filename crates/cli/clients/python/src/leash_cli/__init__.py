"""Runs an AI agent's tool calls in a sandbox that reports every refusal and every change.

>>> with Leash(workspace=".") as leash:
...     result = leash.bash("make test", timeout=60)
"""

from ._async import AsyncJob, AsyncLeash
from ._binary import find_binary
from ._calls import Reply, ToolFormat
from ._options import Options
from ._output import Output
from ._questions import Answer
from ._sync import Job, Leash
from ._transfer import ExecResult
from .errors import (
    BusyError,
    ClosedError,
    ConfigError,
    DeniedError,
    InvalidInputError,
    LeashError,
    NoChangeError,
    NotFoundError,
    SandboxError,
)
from .results import (
    AccessResult,
    CommandResult,
    Denial,
    DiffReport,
    EditResult,
    FileChange,
    JobSummary,
    OutputPage,
    PolicyCatalog,
    Question,
    ReadResult,
    RecallResult,
    Trial,
    UndoReport,
    VerifyResult,
    WriteResult,
)

__all__ = [
    "AccessResult",
    "Answer",
    "AsyncJob",
    "AsyncLeash",
    "BusyError",
    "ClosedError",
    "CommandResult",
    "ConfigError",
    "Denial",
    "DeniedError",
    "DiffReport",
    "EditResult",
    "ExecResult",
    "FileChange",
    "InvalidInputError",
    "Job",
    "JobSummary",
    "Leash",
    "LeashError",
    "NoChangeError",
    "NotFoundError",
    "Options",
    "Output",
    "OutputPage",
    "PolicyCatalog",
    "Question",
    "ReadResult",
    "RecallResult",
    "Reply",
    "SandboxError",
    "ToolFormat",
    "Trial",
    "UndoReport",
    "VerifyResult",
    "WriteResult",
    "find_binary",
]
