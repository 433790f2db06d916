//! The `regatta` command: a client of the five services, which it also runs unless given a server.

mod channels;
mod chat_agent;
mod commands;
mod context;
mod editor;
mod flags;
mod follow;
mod interrupts;
mod launch;
mod mcp;
mod services;
mod serving;
mod telemetry;
mod ui;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use commands::Command;
use context::{Context, GlobalArgs};
use regatta_client::error::{Error, Exit};
use telemetry::Telemetry;
use ui::Printer;

/// Race coding agents on one task, check their patches by running them, and land the winner
#[derive(Parser)]
#[command(
    name = "regatta",
    version,
    after_help = "New here? `regatta demo` shows a race and costs nothing. `regatta COMMAND --help` has examples."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: GlobalArgs,
}

/// The whole command line, as help, completions and man pages describe it.
fn command() -> clap::Command {
    commands::with_overview(commands::with_examples(Cli::command()))
}

fn main() -> ExitCode {
    let is_started_as = |role: &str| std::env::args_os().nth(1).is_some_and(|arg| arg == role);
    if is_started_as(regatta_launcher::SUPERVISE_ARG) {
        return finish(
            Printer::new(false),
            regatta_launcher::supervise().map(|()| Exit::Success).map_err(Error::from),
        );
    }
    if is_started_as(regatta_agents::chat::ARG) {
        return finish(Printer::new(false), chat_agent::run());
    }
    if let Some(plan) =
        std::env::args_os().nth(2).filter(|_| is_started_as(regatta_agents::acp::ARG))
    {
        let has_ended = regatta_agents::acp::client::run(&plan.to_string_lossy());
        let exit = has_ended.map(|is_done| if is_done { Exit::Success } else { Exit::NoResult });
        return finish(Printer::new(false), exit.map_err(Error::from));
    }
    let words = flags::join_land(std::env::args_os().collect());
    let cli = command()
        .try_get_matches_from(words)
        .and_then(|matches| Cli::from_arg_matches(&matches))
        .unwrap_or_else(|error| {
            if error.use_stderr() && std::env::args_os().any(|arg| arg == "--json") {
                Printer::new(true).error_document(&usage_error(&error));
            }
            error.exit()
        });
    finish(Printer::new(cli.global.json), run(cli))
}

fn run(cli: Cli) -> Result<Exit, Error> {
    if std::env::var_os("REGATTA_IN_HOOK").is_some() {
        Printer::new(false)
            .note("Regatta is running this hook, so its own command in it is skipped.");
        return Ok(Exit::Success);
    }
    regatta_runtime::transport::install_crypto();
    let service = cli.command.service_name();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if service.is_none() {
        // The work is in other processes, so more threads would only cost memory.
        runtime.worker_threads(2);
    }
    // As much as the main thread has, since a server does commands' work on its others.
    let runtime = runtime.enable_all().thread_stack_size(8 << 20).build()?;
    let outcome = runtime.block_on(async {
        let telemetry = Telemetry::start(service.as_deref())?;
        let mut context = Context::new(cli.global);
        let exit = cli.command.run(&mut context).await;
        context.close(exit.is_ok()).await;
        telemetry.stop().await;
        exit
    });
    runtime.shutdown_background();
    outcome
}

fn finish(printer: Printer, outcome: Result<Exit, Error>) -> ExitCode {
    let exit = outcome.unwrap_or_else(|error| {
        printer.error(&error);
        error.exit
    });
    ExitCode::from(exit as u8)
}

fn usage_error(error: &clap::Error) -> Error {
    Error::bad_input(
        error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "),
    )
}
