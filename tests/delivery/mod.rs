//! Getting a result to a checkout, a remote or a pull request.

mod clearance;
mod hooks;
mod landing;
mod merging;
mod messages;
pub mod pulls;
mod tend;
