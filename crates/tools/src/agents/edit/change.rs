//! What `setup` wants one key to hold, whatever the format of its file.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Change {
    /// The objects or tables that lead to the key.
    pub(crate) within: Vec<String>,
    pub(crate) key: String,
    // The name is that in the records which earlier releases saved.
    #[serde(rename = "wish")]
    pub(crate) edit: Edit,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Edit {
    Value(Value),
    /// A value that the file's format demands, unless there is one.
    Default(Value),
    /// A value in a map of patterns, where a bare word stands for the pattern `*`.
    Rule(Value),
    /// A list with at least these in it.
    Including(Vec<Value>),
    /// The words that start the server.
    Arguments(Vec<String>),
    Absent,
    Excluding(Vec<Value>),
}

impl Edit {
    pub(crate) fn including(items: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Self::Including(items.into_iter().map(Into::into).collect())
    }
}

impl Change {
    pub(crate) fn new(within: &[impl AsRef<str>], key: impl Into<String>, edit: Edit) -> Self {
        Self { within: within.iter().map(|name| name.as_ref().to_owned()).collect(), key: key.into(), edit }
    }

    pub(crate) fn set(within: &[&str], key: impl Into<String>, value: impl Into<Value>) -> Self {
        Self::new(within, key, Edit::Value(value.into()))
    }

    pub(crate) fn path(&self) -> Vec<String> {
        self.within.iter().chain([&self.key]).cloned().collect()
    }
}

/// The keys of a file's top level lie within nothing.
pub(crate) const TOP: &[&str] = &[];

pub(crate) fn at<'a>(top: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(top, |value, name| value.get(name))
}

/// Keeps the flags that the owner gave to an earlier entry, since some of them may restrict.
pub(crate) fn arguments(words: &[String], earlier: &Value) -> Vec<String> {
    let mut arguments = words.to_vec();
    let earlier = earlier.as_array().into_iter().flatten().filter_map(Value::as_str);
    let mut flags = earlier.skip_while(|word| *word != "mcp").skip(1);
    while let Some(flag) = flags.next() {
        match flag {
            "--workspace" => _ = flags.next(),
            flag if flag.starts_with("--workspace=") => {}
            flag => arguments.push(flag.to_owned()),
        }
    }
    arguments
}
