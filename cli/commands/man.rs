use std::path::PathBuf;

use serde_json::json;

use crate::context::Context;
use crate::ui;
use regatta_client::error::{Exit, Result};

/// Write the man pages, one for each command
#[derive(clap::Args)]
pub struct Args {
    /// The folder for them [default: print the main page]
    folder: Option<PathBuf>,
}

pub fn run(context: &Context, args: Args) -> Result<Exit> {
    let Some(folder) = args.folder else {
        ui::unless_reader_left(
            clap_mangen::Man::new(crate::command()).render(&mut std::io::stdout()),
        )?;
        return Ok(Exit::Success);
    };
    fs_err::create_dir_all(&folder)?;
    clap_mangen::generate_to(crate::command(), &folder)?;
    let place = folder.display().to_string();
    context.printer.result(
        &json!({"folder": place}),
        &ui::text::safe(&format!("Wrote the man pages to {place}.")),
    );
    Ok(Exit::Success)
}
