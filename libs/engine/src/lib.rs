//! What happens next in a mission, as pure functions. There is no clock, network or database here.
//!
//! [`task::step`] decides for one task, which for a race is the whole mission. [`mission::step`]
//! decides between the tasks of a graph or a fan-out. [`delivery`] has the rule by which the result
//! of either may leave.

pub mod delivery;
pub mod mission;
mod refusal;
pub mod task;
pub mod track_record;

pub use refusal::Refusal;
