//! Getting a result to a checkout, a remote or a pull request.

mod clearance;
mod landing;
pub mod pulls;
mod tend;
