use std::net::SocketAddr;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::IntoResponse;
use regatta_money::{Dollars, Tokens};
use regatta_runtime::auth;
use rmcp::ServiceExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;

use crate::context::Context;
use crate::interrupts::Interrupts;
use crate::mcp::{Repositories, Tools};
use regatta_client::config;
use regatta_client::error::{Error, Exit, Result};
use regatta_client::home::Home;

/// Let an agent start and follow missions, over the Model Context Protocol on standard input and output
#[derive(clap::Args)]
pub struct Args {
    /// The most that all its missions together may spend without your approval [default: `budget` in your own config]
    #[arg(long, value_name = "USD")]
    budget: Option<Dollars>,
    /// The same in tokens
    #[arg(long, value_name = "TOKENS")]
    token_budget: Option<Tokens>,
    /// A repository that it may use besides the one around the current folder
    #[arg(long = "repo", value_name = "DIR|URL")]
    repos: Vec<String>,
    /// Serve Streamable HTTP at this loopback address instead, behind a token of its own
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    if args.listen.is_some_and(|address| !address.ip().is_loopback()) {
        return Err(Error::bad_input(
            "MCP is served only on loopback, since it runs code in your repositories",
        )
        .with_hint("give an address such as 127.0.0.1:7421, and reach it through a tunnel"));
    }
    let own = context.config(None)?;
    let allowance =
        config::amount(args.budget.or(own.budget), args.token_budget.or(own.token_budget));
    let (mut interrupts, client) = (Interrupts::catch()?, context.connect().await?);
    let repositories = Repositories::around_here(args.repos).await;
    let tools = Tools::new(context.options(), client, repositories, allowance);
    let serve = async {
        match args.listen {
            Some(address) => over_http(context, tools.clone(), address).await,
            None => {
                let running =
                    tools.clone().serve(rmcp::transport::stdio()).await.map_err(Error::failed)?;
                running.waiting().await.map(drop).map_err(Error::failed)
            }
        }
    };
    let outcome = tokio::select! {
        outcome = serve => outcome,
        () = interrupts.next() => Ok(()),
    };
    if context.server().is_none() {
        tools.interrupt_all().await;
    }
    outcome.map(|()| Exit::Success)
}

async fn over_http(context: &Context, tools: Tools, address: SocketAddr) -> Result<()> {
    // Not the server's own token, with which an agent could approve what it likes.
    let (token_file, token) = Home::open()?.mcp_token()?;
    let settings = StreamableHttpServerConfig::default().enforce_origin_validation();
    let service = StreamableHttpService::new(
        move || Ok(tools.clone()),
        LocalSessionManager::default().into(),
        settings,
    );
    let admit = async |State(token): State<String>, request: Request, next: Next| {
        let given = request
            .headers()
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        match given.is_some_and(|given| auth::same_token(given, &token)) {
            true => next.run(request).await,
            false => (
                StatusCode::UNAUTHORIZED,
                "send the token in Regatta's `mcp-token` as `Authorization: Bearer`",
            )
                .into_response(),
        }
    };
    let router =
        axum::Router::new().route_service("/mcp", service).layer(from_fn_with_state(token, admit));
    let listener = tokio::net::TcpListener::bind(address).await.map_err(|error| {
        Error::failed(format!("failed to listen on {address}: {error}"))
            .with_hint("choose another port")
    })?;
    let (url, token_file) =
        (format!("http://{}/mcp", listener.local_addr()?), token_file.display().to_string());
    context.printer.result(
        &json!({"url": url, "tokenFile": token_file}),
        &format!("Serving MCP on {url}\nCalls need the token in {token_file}"),
    );
    Ok(axum::serve(listener, router).await?)
}
