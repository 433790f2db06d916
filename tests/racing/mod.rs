//! A race from its settings to its end, however its agents behave.

mod bad_input;
mod candidates;
mod custom_agents;
mod directions;
mod escalation;
mod limits;
mod misbehaviour;
mod parking;
mod race;
mod recovery;
mod results;
mod settings;
