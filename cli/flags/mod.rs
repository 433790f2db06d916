//! The groups of flags that several commands have.

mod access;
mod budget;
mod entries;
mod mission;
mod policy;
mod tending;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use regatta_client::config::{self, Choice};

pub use access::AccessArgs;
pub use budget::BudgetArgs;
pub use entries::Entries;
pub use mission::{MissionArgs, TermsArgs, join_land};
pub use policy::PolicyArgs;
pub use tending::TendArgs;

/// Reads a flag as the setting of the same name is read.
pub fn choice<T: Choice + Send + Sync>() -> impl TypedValueParser<Value = T> {
    // A review is a kind of task that only a mission file can have.
    let words = T::ALL.iter().map(|(word, _)| PossibleValue::new(word).hide(*word == "review"));
    PossibleValuesParser::new(words).try_map(|word| config::choice(&word))
}
