//! A result laid out for people.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A table or a tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct OutputData {
    /// A table's column titles: the first is over the nodes' names, the rest over their cells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers: Option<Vec<String>>,
    /// The rows, or the top of the tree.
    pub root: Vec<OutputNode>,
}

impl OutputData {
    /// A table with one row for each node.
    pub fn table(headers: impl IntoIterator<Item = impl Into<String>>, rows: Vec<OutputNode>) -> Self {
        Self { headers: Some(headers.into_iter().map(Into::into).collect()), root: rows }
    }
}

/// A row of a table or a node of a tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct OutputNode {
    /// The label, which is a row's first column.
    pub name: String,
    /// Free text that belongs to the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// A row's further columns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cells: Vec<String>,
    /// The nodes below this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<OutputNode>,
}

impl OutputNode {
    /// A node with only a name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Sets the further columns.
    #[must_use]
    pub fn with_cells(self, cells: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { cells: cells.into_iter().map(Into::into).collect(), ..self }
    }
}
