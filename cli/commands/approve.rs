use std::io::IsTerminal;

use regatta_proto::{ApproveTermsRequest, RejectTermsRequest, Terms};
use serde_json::json;

use crate::context::Context;
use crate::follow::Follower;
use crate::ui;
use regatta_client::error::{Error, Exit, Result};

/// So that an approval cannot go to terms that were made to start like those that were read.
const SHORTEST_DIGEST: usize = 16;

/// Show the terms that wait for an approval, or approve one set and start its mission
#[derive(clap::Args)]
pub struct Args {
    /// The terms' digest, or at least its first 16 characters; in a terminal, you are asked first
    digest: Option<String>,
    /// Only approve them, for their submitter to start with the same command as before
    #[arg(long, requires = "digest")]
    no_start: bool,
    /// Drop them, and any approval that they have
    #[arg(long, requires = "digest", conflicts_with = "no_start")]
    reject: bool,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let (client, printer) = (context.connect().await?, context.printer);
    let (proposals, hosts) = tokio::try_join!(client.proposals(), client.hosts())?;
    let Some(given) = &args.digest else {
        let mut all: Vec<String> = proposals.iter().map(|terms| ui::terms(terms, &hosts)).collect();
        all.push(
            if all.is_empty() {
                "Nothing waits for an approval."
            } else {
                "`regatta approve DIGEST` approves one, and starts it."
            }
            .to_owned(),
        );
        printer.result(&json!({ "proposals": proposals }), &all.join("\n\n"));
        return Ok(Exit::Success);
    };
    let terms = find(&proposals, given)?;
    let digest = terms.digest().to_owned();
    if args.reject {
        let rejected = client.scheduler().reject_terms(RejectTermsRequest { digest }).await?;
        printer.result(rejected.get_ref(), "Rejected.");
        return Ok(Exit::Success);
    }
    printer.notes(&(ui::terms(terms, &hosts) + "\n"));
    if std::io::stdin().is_terminal()
        && std::io::stderr().is_terminal()
        && !printer.confirm("Approve these terms?")?
    {
        return Err(Error::new(Exit::Waiting, "the terms were not approved")
            .with_hint("--reject drops them"));
    }
    let follower = Follower::new(context, client.clone())?;
    let approved = client
        .scheduler()
        .approve_terms(ApproveTermsRequest { digest, start: !args.no_start })
        .await?
        .into_inner();
    match approved.mission {
        None => {
            printer.result(&approved.terms, "Approved, for one mission with exactly these terms.")
        }
        Some(mission) if context.server().is_none() => {
            regatta_client::latest::remember(&mission);
            return follower.finish(mission).await;
        }
        // Its result belongs in its submitter's checkout.
        Some(mission) => printer.result(
            &mission,
            &format!("Approved. `regatta resume {}` follows the mission.", mission.id),
        ),
    }
    Ok(Exit::Success)
}

fn find<'a>(proposals: &'a [Terms], given: &str) -> Result<&'a Terms> {
    let given = given.trim().to_lowercase();
    let mut found = proposals.iter().filter(|terms| terms.digest().starts_with(&given));
    match (found.next(), found.next()) {
        (Some(terms), None) if given.len() >= SHORTEST_DIGEST => Ok(terms),
        (Some(_), _) => Err(Error::bad_input(format!("`{given}` is too little of a digest"))
            .with_hint(format!("give at least {SHORTEST_DIGEST} characters of it, or all"))),
        (None, _) => {
            Err(Error::bad_input(format!("no terms with the digest `{given}` are waiting"))
                .with_hint(
                    "`regatta approve` lists those that are; any edit gives terms another digest",
                ))
        }
    }
}
