//! The `regatta.v1` gRPC package, and the few facts that follow from a message alone.

mod amount;
mod evidence;
mod facts;
pub mod hash;
mod score;
pub mod time;
mod verdict;

#[allow(missing_docs, clippy::all, clippy::unwrap_used, reason = "generated")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/regatta.v1.rs"));
    include!(concat!(env!("OUT_DIR"), "/regatta.v1.serde.rs"));
}

pub use amount::{dollars, exact_dollars};
pub use generated::*;
pub use verdict::Assurance;

/// The encoded descriptors of every proto, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// An enum value's proto name as words: `MISSION_STATE_NO_WINNER` gives "no winner".
pub fn words(proto_name: &str) -> String {
    proto_name.splitn(3, '_').last().unwrap_or_default().replace('_', " ").to_lowercase()
}
