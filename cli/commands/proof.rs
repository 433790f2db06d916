use std::path::PathBuf;

use regatta_graph::proof;
use regatta_proto::ExportProofRequest;

use crate::context::Context;
use crate::ui::Printer;
use regatta_client::error::{Error, Exit, Result};

/// Print the signed evidence on a mission, which `regatta verify FILE` checks offline
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
    /// Write it to this file instead
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let request = ExportProofRequest { mission_id: client.mission(&args.id).await?.id };
    let signed = client.scheduler().export_proof(request).await?.into_inner();
    let document = proof::document(&signed);
    if let Some(file) = &args.out {
        fs_err::write(file, format!("{document:#}\n"))
            .map_err(|error| Error::bad_input(error).with_hint("name another file with --out"))?;
    }
    if args.out.is_none() || context.printer.json {
        Printer::new(true).result(&document, "");
    }
    if document["proof"]["gate"]["passed"] != true {
        context.printer.warning("the mission is not complete, and the proof says so");
    }
    context.printer.note(&format!("Signed with the key {}.", signed.public_key));
    Ok(Exit::Success)
}
