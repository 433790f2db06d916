//! Missions of many tasks, and fan-outs.

mod fanout;
mod gate;
mod graph;
mod leases;
mod merge_queue;
mod mission_file;
mod recipes;
