//! A project's web pages: seeing them in Chromium, comparing the pictures, and passing them on to a person.

pub mod chromium;
pub mod difference;
pub mod proxy;
