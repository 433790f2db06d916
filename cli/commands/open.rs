use std::process::{Command, Stdio};
use std::time::Duration;

use regatta_proto::GetCallerRequest;
use regatta_runtime::transport::causes;
use serde_json::{Value, json};

use super::up;
use crate::context::Context;
use crate::interrupts::Interrupts;
use regatta_client::client::{self, Client};
use regatta_client::error::{Error, Exit, Result};
use regatta_client::home::Home;
use regatta_console::{Owner, Settings};

const PATIENCE: Duration = Duration::from_secs(3);

/// Open the web console in a browser, logged in; unless `regatta up` is running, serve it until Ctrl-C
#[derive(clap::Args)]
pub struct Args {
    /// The mission to open at, by its id, the start of that, or `latest` [default: the inbox]
    id: Option<String>,
    /// Only print the link, which logs one browser in within 10 minutes
    #[arg(long)]
    print: bool,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let running = context.server().or(fs_err::read_to_string(Home::open()?.address_path()).ok());
    if let Some(url) = &running {
        let token = client::token_for(&context.security().endpoint(url)?);
        if let Ok(code) = code(url, &token).await {
            return args
                .show(context, url, &code, &Client::connect(url, &context.security()).await?)
                .await
                .map(|()| Exit::Success);
        }
    }
    match context.server() {
        Some(server) => beside(context, &server, args).await,
        None => {
            let announce = async |context: &Context, url: &str, _: &str| {
                let token = Home::open()?.token()?;
                let client =
                    client::with_token(context.security().endpoint(url)?.connect_lazy(), &token)?;
                args.serving(context, url, &token, &Client(client)).await
            };
            up::serve(context, up::Args::on_any_port(), announce).await
        }
    }
}

/// A cluster's own console cannot reach the user's checkouts, so this machine serves one that can.
async fn beside(context: &mut Context, server: &str, args: Args) -> Result<Exit> {
    let (client, mut interrupts) = (context.connect().await?, Interrupts::catch()?);
    let name = client.tokens().get_caller(GetCallerRequest {}).await?.into_inner().name;
    let owner =
        Some(Owner { name, options: context.options(), host: context.own_host(&client).await? });
    let router =
        regatta_console::router(client.0.clone(), Settings { owner, ..Settings::default() });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, router).into_future());
    args.serving(context, &url, &client::token_for(&context.security().endpoint(server)?), &client)
        .await?;
    interrupts.next().await;
    Ok(Exit::Success)
}

/// Trades a token for a code that logs in once.
async fn code(url: &str, token: &str) -> Result<String> {
    let ask = async {
        let web = reqwest::Client::builder().no_proxy().timeout(PATIENCE).build()?;
        let request =
            web.post(format!("{}/login/code", url.trim_end_matches('/'))).bearer_auth(token);
        request.send().await?.bytes().await
    };
    let answer = ask.await.map_err(|error| Error::failed(causes(&error)))?;
    let code = serde_json::from_slice::<Value>(&answer)
        .ok()
        .and_then(|answer| Some(answer["code"].as_str()?.to_owned()));
    code.filter(|code| regatta_runtime::ids::is_name(code))
        .ok_or_else(|| Error::failed(format!("{url} gave no login")))
}

impl Args {
    async fn serving(
        &self,
        context: &Context,
        url: &str,
        token: &str,
        client: &Client,
    ) -> Result<()> {
        self.show(context, url, &code(url, token).await?, client).await?;
        context.printer.note("Serving the console until Ctrl-C.");
        Ok(())
    }

    async fn show(&self, context: &Context, url: &str, code: &str, client: &Client) -> Result<()> {
        let page = match &self.id {
            Some(id) => format!("missions/{}", client.mission(id).await?.id),
            None => "inbox".to_owned(),
        };
        let link = format!("{}/#/{page}?login={code}", url.trim_end_matches('/'));
        context.printer.result(&json!({"url": link}), &link);
        if !self.print && !context.printer.json {
            let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
            let mut browser = Command::new(std::env::var_os("BROWSER").unwrap_or(usual.into()));
            if browser
                .arg(link)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .is_err()
            {
                context.printer.note("No browser could be started, so open that link yourself.");
            }
        }
        Ok(())
    }
}
