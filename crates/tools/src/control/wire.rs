//! The lines of JSON that go over a control socket.

use envelope_types::{Denial, DenialKind};
use leash::Question;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a leash tells. The id of a command or a question is its leash's `source`, a dash and a number.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields are those of an envelope and a question")]
pub enum Notice {
    /// The watcher listens, and has told what ran before it.
    Ready,
    /// The first line from each leash. What runs and waits there follows, up to `Current`.
    Attached { source: String, title: String, conversation: String, workspace: String, pid: u32 },
    /// All that was there before the connection has been told.
    Current,
    /// That leash has gone.
    Detached { source: String },
    /// The time is in milliseconds since 1970.
    Started { id: String, command: String, started_at_ms: u64 },
    /// A repeat is not told again.
    Denied { id: String, denial: Box<Denial> },
    /// Its first process has ended, and others live on.
    Outlived { id: String, exit_code: i32 },
    /// It has closed a change, and goes on.
    Changed { id: String, change_id: String, changed: String },
    /// It has no exit code if nobody waited for it.
    Ended {
        id: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        exit_code: Option<i32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        duration_ms: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        change_id: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        changed: Option<String>,
    },
    /// Something waits for the owner.
    Question {
        id: String,
        #[serde(flatten)]
        asked: Asked,
    },
    /// Or taken back.
    Answered { id: String },
    /// The end of a request.
    Done { error: Option<String> },
}

/// Something that only the owner can allow.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Asked {
    /// What kind of operation it is about.
    pub kind: DenialKind,
    /// The path, the program or the host, as a denial names it.
    pub target: String,
    /// The question in leash's own words, as one line.
    pub text: String,
    /// The flag that a yes amounts to. A program has none: a yes lets it run once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// What the agent says about it. Show it as the agent's, since it may be untrue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl From<&Question> for Asked {
    fn from(question: &Question) -> Self {
        let Question { kind, target, text, remedy, reason, .. } = question.clone();
        Self { kind, target, text, remedy, reason }
    }
}

/// An answer to a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    /// Allow it.
    Yes,
    /// Refuse it.
    No,
    /// Allow it, and keep its remedy for the repository.
    Keep,
}

/// The one line that the owner's side sends, after the folder's key.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request {
    Watch { is_view: bool },
    Status,
    Answer { id: String, choice: Choice },
    Stop { id: String },
    Allow { remedy: String },
}

pub(super) fn line(value: &impl Serialize) -> Vec<u8> {
    // No type here has a serializer that can fail.
    [serde_json::to_vec(value).unwrap_or_default(), vec![b'\n']].concat()
}

/// The leash that an id is from.
pub(super) fn source_of(id: &str) -> &str {
    id.split('-').next().unwrap_or(id)
}
