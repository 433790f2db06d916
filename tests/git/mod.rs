//! Users' repositories, and the worktrees that are made of them.

mod disk;
mod filters;
mod lfs;
mod overlays;
mod pool;
mod projects;
mod ready;
mod repositories;
mod submodules;
