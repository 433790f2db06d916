use regatta_proto::{
    CreateGrantRequest, DatabaseGrant, ListGrantsRequest, RevokeGrantRequest, time,
};

use crate::context::Context;
use crate::ui::{Table, text};
use regatta_client::config::Timeout;
use regatta_client::error::{Error, Exit, Result};

/// List, give and revoke leave for agents to write to the project's database
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Let the agents of a mission's present round write; you are asked to type a phrase
    Create {
        /// The mission
        id: String,
        /// For a graph: the task
        #[arg(long, default_value = "", hide_default_value = true)]
        task: String,
        /// How many statements may write, up to 20
        #[arg(long, value_name = "N", default_value = "5")]
        operations: u32,
        /// How long it lasts, up to 2h
        #[arg(long = "for", value_name = "DURATION", default_value = "30m")]
        lifetime: Timeout,
        /// Also allow DROP, TRUNCATE, a DELETE without WHERE and the like
        #[arg(long)]
        destructive: bool,
    },
    /// End a grant
    Revoke {
        /// The grant
        id: String,
    },
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    if std::env::var_os(regatta_launcher::MARKER).is_some() {
        return Err(Error::bad_input("grants are for a person to give, and this is a job")
            .with_hint("stop with a question that says what you need to write"));
    }
    let client = context.connect().await?;
    let (mut scheduler, printer) = (client.scheduler(), context.printer);
    match args.action {
        None => {
            let list = scheduler.list_grants(ListGrantsRequest::default()).await?.into_inner();
            printer.result(
                &list,
                &if list.grants.is_empty() { "No grants.".to_owned() } else { table(&list.grants) },
            );
        }
        Some(Action::Revoke { id }) => printer
            .result(scheduler.revoke_grant(RevokeGrantRequest { id }).await?.get_ref(), "Revoked."),
        Some(Action::Create { id, task, operations, lifetime, destructive }) => {
            let grant = DatabaseGrant {
                mission_id: client.mission(&id).await?.id,
                task_id: task,
                operations,
                destructive,
                ..Default::default()
            };
            let (count, period) = (
                text::count(operations as usize, "statement"),
                humantime::format_duration(lifetime.0),
            );
            printer.notes(&format!("This lets its agents run {count} that change real data, within {period}. To agree, type:\n\n  {}\n", grant.acknowledgement()));
            let acknowledgement =
                std::io::stdin().lines().next().transpose()?.unwrap_or_default().trim().to_owned();
            let request = CreateGrantRequest {
                grant: Some(grant),
                lifetime: Some(lifetime.0.into()),
                acknowledgement,
            };
            let grant = scheduler.create_grant(request).await?.into_inner();
            printer
                .result(&grant, &format!("Granted. `regatta grants revoke {}` ends it.", grant.id));
        }
    }
    Ok(Exit::Success)
}

fn table(grants: &[DatabaseGrant]) -> String {
    let row = |grant: &DatabaseGrant| {
        let left = || {
            format!(
                "holds for {}",
                text::duration(time::between(time::now(), grant.expire_time.unwrap_or_default()))
            )
        };
        vec![
            grant.id.clone(),
            format!("{} {} round {}", grant.mission_id, grant.task_id, grant.round),
            if grant.destructive { "destructive" } else { "writes" }.to_owned(),
            format!("{} of {}", grant.used, grant.operations),
            if grant.unconfirmed > 0 { grant.unconfirmed.to_string() } else { String::new() },
            text::safe(&grant.granted_by),
            if grant.lapsed.is_empty() { left() } else { text::safe(&grant.lapsed) },
        ]
    };
    Table::with_headings(
        &["grant", "for", "allows", "used", "outcome unknown", "by", "it"],
        grants.iter().map(row),
    )
    .render("")
}
