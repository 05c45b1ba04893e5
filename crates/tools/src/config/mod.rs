//! The configuration: its files, the trust in them, the kept flags, and the settings that they add up to.

pub(crate) mod dotenv;
mod kept;
mod lenient;
mod locations;
mod merge;
mod parse;
mod policies;
mod remedy;
mod settings;
mod shape;
mod starter;
mod state;
mod trust;
mod units;

pub use kept::{Allowance, KeptFlags};
pub(crate) use policies::{CredentialConfig, EdgeConfig, NodeConfig, PolicyConfig, RouteConfig};
pub(crate) use settings::read_secret_file;
pub use settings::{Settings, Sources};
pub use shape::Config;
pub(crate) use shape::ExecConfig;
pub use starter::Starter;
pub(crate) use starter::registries;
pub use trust::WorkspaceFile;
pub use units::{parse_duration, parse_size};
