use std::io::{BufReader, Write};
use std::net::TcpStream;

use regatta_sql::wire::{self, Call, Reply};

use crate::context::Context;
use crate::ui::{Table, text};
use regatta_client::error::{Error, Exit, Result};
use regatta_client::text_file;

/// For agents: run SQL on the project's database, which is read-only unless a person grants writes
#[derive(clap::Args)]
pub struct Args {
    /// One statement, or several that run as one transaction [default: standard input]
    #[arg(allow_hyphen_values = true)]
    statement: Option<String>,
}

pub fn run(context: &Context, args: Args) -> Result<Exit> {
    let door = std::env::var(wire::VARIABLE).unwrap_or_default();
    let (port, token) = door.split_once(':').ok_or_else(|| {
        Error::bad_input("only an agent of a mission that was started with --sql can use this")
            .with_hint(
                "set REGATTA_PROJECT_DATABASE to the database's URL, and give the mission --sql",
            )
    })?;
    let sql = args
        .statement
        .map_or_else(|| text_file::read_text("-".as_ref(), regatta_sql::MAX_BYTES * 4), Ok)?;
    let mut guard = TcpStream::connect(format!("127.0.0.1:{port}"))?;
    guard.write_all(
        format!("{}\n", serde_json::json!(Call { token: token.to_owned(), sql })).as_bytes(),
    )?;
    let tables = match serde_json::from_reader(BufReader::new(guard))
        .map_err(|error| Error::failed(format!("the guard gave no answer: {error}")))?
    {
        Reply::Ran(tables) => tables,
        Reply::Failed(cause) => return Err(Error::new(Exit::NoResult, cause)),
        Reply::Refused(why) => {
            let id = std::env::var("REGATTA_MISSION_ID").unwrap_or_default();
            let hint = if why.contains("read-only") {
                format!("a person can allow writes with `regatta grants create {id}`")
            } else {
                String::new()
            };
            return Err(Error::bad_input(format!("refused: {why}")).with_hint(hint));
        }
    };
    let shown: Vec<String> = tables.iter().map(render).collect();
    context.printer.result(&serde_json::json!({ "results": tables }), &shown.join("\n\n"));
    Ok(Exit::Success)
}

fn render(result: &wire::Table) -> String {
    let mut table = Table::default();
    if !result.columns.is_empty() {
        table.row(result.columns.iter().map(|column| text::safe(column)));
    }
    result.rows.iter().for_each(|row| {
        table.row(row.iter().map(|cell| text::safe(cell.as_deref().unwrap_or("NULL"))))
    });
    let is_cut = !result.columns.is_empty() && (result.rows.len() as u64) < result.count;
    let cut =
        if is_cut { format!(", of which {} are shown", result.rows.len()) } else { String::new() };
    format!("{}\n({}{cut})", table.render(""), text::count(result.count as usize, "row"))
        .trim_start()
        .to_owned()
}
