use std::io::Write;

use crate::ui;
use regatta_client::error::{Exit, Result};

/// Print a shell's completions
#[derive(clap::Args)]
pub struct Args {
    /// The shell
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::command(), "regatta", &mut script);
    ui::unless_reader_left(std::io::stdout().write_all(&script))?;
    Ok(Exit::Success)
}
