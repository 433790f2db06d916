//! The ways in: the command line, the terminal, the console, MCP and the docs.

mod console;
mod conveniences;
mod docs;
mod first_steps;
mod mcp;
mod previews;
pub mod review;
mod terminal;
