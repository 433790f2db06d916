use crate::ui::Printer;
use regatta_client::error::{Exit, Result};

/// Print the JSON Schema of a mission file, or of an agent's structured result
#[derive(clap::Args)]
pub struct Args {
    /// Which one
    #[arg(default_value = "mission")]
    of: Subject,
}

#[derive(Clone, clap::ValueEnum)]
enum Subject {
    Mission,
    Result,
}

pub fn run(args: Args) -> Result<Exit> {
    // The draft that editors' TOML support reads.
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    let schema = match args.of {
        Subject::Mission => {
            generator.into_root_schema_for::<regatta_client::mission_file::Written>()
        }
        Subject::Result => generator.into_root_schema_for::<regatta_graph::result::Written>(),
    };
    Printer::new(true).result(&schema, "");
    Ok(Exit::Success)
}
