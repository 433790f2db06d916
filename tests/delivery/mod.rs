//! Getting a result to a checkout, a remote or a pull request.

mod clearance;
mod hooks;
pub mod intake;
mod landing;
mod merging;
mod messages;
pub mod pulls;
mod tend;
