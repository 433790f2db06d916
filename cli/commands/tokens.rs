use regatta_proto::{CreateTokenRequest, RevokeTokenRequest, Role, Token};
use serde_json::json;

use crate::context::Context;
use crate::ui::{Table, text};
use regatta_client::error::{Exit, Result};

/// List, create and revoke a server's tokens
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the tokens in force (the default)
    List,
    /// Make a token, and print its secret this once
    Create {
        /// Letters, digits, `-` and `_`
        name: String,
        /// What it may do
        #[arg(long = "role", required = true, value_delimiter = ',', value_parser = ["read", "submit", "approve", "host", "admin"])]
        roles: Vec<String>,
        /// Limit it to this repository: a URL, HOST/OWNER/NAME, or HOST/OWNER/* [default: all]
        #[arg(long = "repo", value_name = "REPOSITORY")]
        repositories: Vec<String>,
    },
    /// End a token
    Revoke {
        /// The token's name
        name: String,
    },
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    match args.action.unwrap_or(Action::List) {
        Action::List => {
            let tokens = client.all_tokens().await?;
            let table = Table::with_headings(
                &["token", "roles"],
                tokens.iter().map(|token| vec![token.name.clone(), roles(token)]),
            )
            .render("");
            context.printer.result(
                &json!({ "tokens": tokens }),
                if tokens.is_empty() { "No tokens yet." } else { &table },
            );
        }
        Action::Create { name, roles, repositories } => {
            let roles = roles
                .iter()
                .filter_map(|role| Role::from_str_name(&format!("ROLE_{}", role.to_uppercase())))
                .map(Into::into)
                .collect();
            let request = CreateTokenRequest {
                token: Some(Token { name, roles, repositories, create_time: None }),
            };
            let created = client.tokens().create_token(request).await?.into_inner();
            context.printer.note("This is the only time that the secret is shown. Its holder puts it in REGATTA_TOKEN.");
            context.printer.result(&created, &created.secret);
        }
        Action::Revoke { name } => {
            let token =
                client.tokens().revoke_token(RevokeTokenRequest { name }).await?.into_inner();
            context.printer.result(&token, &text::safe(&format!("Revoked {}.", token.name)));
        }
    }
    Ok(Exit::Success)
}

fn roles(token: &Token) -> String {
    let roles = token.roles().map(Role::name).collect::<Vec<_>>().join(", ");
    if token.repositories.is_empty() {
        roles
    } else {
        format!("{roles}; only {}", token.repositories.join(", "))
    }
}
