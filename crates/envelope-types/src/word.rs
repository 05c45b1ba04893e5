//! Enums that are one word, spelled the same in JSON, on the command line and in messages.

use std::str::FromStr;

use serde::{Deserialize, Deserializer};

/// A word that names none of an enum's values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown {what} {given:?}; use one of: {}", known.join(", "))]
pub struct UnknownWord {
    pub(crate) what: &'static str,
    pub(crate) given: String,
    pub(crate) known: &'static [&'static str],
}

/// Reads a word that may come from a newer leash, for an enum that cannot gain a value. `Some(None)` is an unknown one.
pub(crate) fn any_word<'de, T: FromStr, D: Deserializer<'de>>(from: D) -> Result<Option<Option<T>>, D::Error> {
    Ok(Option::<String>::deserialize(from)?.map(|word| word.parse().ok()))
}

/// Defines such an enum, with serde, its schema, `Display` and `FromStr` from one list of words. With `else Unknown`,
/// JSON may have any other word too.
macro_rules! words {
    (
        $(#[$meta:meta])* $name:ident as $what:literal { $($(#[$about:meta])* $variant:ident = $word:literal,)+ }
        $(else $other:ident)?
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$meta])*
        pub enum $name {
            $($(#[$about])* #[serde(rename = $word)] $variant,)+
            $(
                /// A value from a newer leash. This one never gives it.
                #[serde(other, rename = "unknown")]
                #[schemars(skip)]
                $other,
            )?
        }

        impl $name {
            /// Every known value, in order.
            pub const ALL: [Self; [$($word),+].len()] = [$(Self::$variant),+];

            /// The word that JSON uses for this value.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                    $(Self::$other => "unknown",)?
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = crate::UnknownWord;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(crate::UnknownWord { what: $what, given: word.to_owned(), known: &[$($word),+] }),
                }
            }
        }
    };
}
