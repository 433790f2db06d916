//! Which candidate wins, and who decides that.

pub mod assurance;
mod by_hand;
mod decisions;
mod evidence;
mod judge;
mod races;
pub mod replay;
mod rounds;
mod runners;
