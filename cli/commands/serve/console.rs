//! The console as a service of a cluster, where it has nobody's checkout.

use regatta_client::error::{Error, Result};
use regatta_client::home::Home;
use regatta_console::{Allow, Settings, SignIn};
use regatta_runtime::auth::AskScheduler;
use regatta_runtime::server::Server;
use reqwest::Url;
use tonic::service::Routes;

use super::Serving;
use crate::serving::{self, missing, required};

const PORT: u16 = 7430;

#[derive(clap::Args)]
#[group(id = "console")]
#[command(next_help_heading = "For the console")]
pub struct Args {
    /// Where browsers reach it, such as https://regatta.example.com
    #[arg(long, value_name = "URL", env = "REGATTA_CONSOLE_URL", hide_env_values = true)]
    console_url: Option<String>,
    /// An OpenID Connect provider that people can sign in with; the client's secret is in REGATTA_OIDC_CLIENT_SECRET
    #[arg(long, value_name = "URL", env = "REGATTA_OIDC_ISSUER", hide_env_values = true)]
    oidc_issuer: Option<String>,
    /// What the provider knows the console as
    #[arg(long, value_name = "ID", env = "REGATTA_OIDC_CLIENT_ID", hide_env_values = true)]
    oidc_client_id: Option<String>,
    /// Who may sign in, and with which roles, as in '*@example.com=submit+approve'; the first match holds
    #[arg(
        long,
        value_name = "WHO=ROLES",
        value_delimiter = ',',
        env = "REGATTA_OIDC_ALLOW",
        hide_env_values = true
    )]
    oidc_allow: Vec<String>,
    /// What to ask the provider for; some need `groups` too
    #[arg(
        long,
        value_name = "SCOPES",
        default_value = "openid email",
        env = "REGATTA_OIDC_SCOPES",
        hide_env_values = true
    )]
    oidc_scopes: String,
}

impl Args {
    pub fn has_provider(&self) -> bool {
        self.oidc_issuer.as_ref().is_some_and(|issuer| !issuer.is_empty())
    }

    fn url(&self) -> Result<Option<Url>> {
        let given = self.console_url.as_deref().filter(|url| !url.is_empty());
        given.map(Url::parse).transpose().map_err(|error| {
            Error::bad_input(format!("--console-url: {error}"))
                .with_hint("give one such as https://regatta.example.com")
        })
    }

    fn allowed(&self) -> Result<Vec<Allow>> {
        let parse = |rule: &String| {
            rule.parse().map_err(|why| Error::bad_input(format!("--oidc-allow `{rule}`: {why}")))
        };
        let allowed: Vec<Allow> = self
            .oidc_allow
            .iter()
            .filter(|rule| !rule.trim().is_empty())
            .map(parse)
            .collect::<Result<_>>()?;
        if allowed.is_empty() { Err(missing("oidc-allow")) } else { Ok(allowed) }
    }
}

impl Serving<'_> {
    pub(super) async fn console(&mut self) -> Result<()> {
        let (args, api) = (&self.args.console, self.connect(&self.context.server(), "server")?);
        let names = Vec::from_iter(args.url()?.and_then(|url| Some(url.host_str()?.to_owned())));
        let mut settings =
            Settings { names, logins: Some(Home::open()?.logins_path()), ..Settings::default() };
        if args.has_provider() {
            let sign_in = settings.sign_in.insert(SignIn {
                issuer: required(&args.oidc_issuer, "oidc-issuer")?.to_owned(),
                client_id: required(&args.oidc_client_id, "oidc-client-id")?.to_owned(),
                client_secret: std::env::var("REGATTA_OIDC_CLIENT_SECRET")
                    .ok()
                    .filter(|secret| !secret.is_empty()),
                scopes: args.oidc_scopes.clone(),
                console_url: args.url()?.ok_or_else(|| missing("console-url"))?,
                allowed: args.allowed()?,
                api: api.clone(),
            });
            // Tokens still work while the provider is down.
            if let Err(problem) = sign_in.check().await {
                tracing::warn!("{}", problem.message);
            }
        }
        let mut options = self.args.listen.options(PORT, self.context.security())?;
        let authenticator = AskScheduler::new(api.clone(), None);
        options.pages = Some(Box::new(|_| regatta_console::router(api, settings)));
        let server = Server::start(options, Routes::default(), &[], authenticator).await?;
        self.announce(&server);
        serving::until_signal(&server, &mut self.interrupts, async || true).await;
        server.stop().await;
        Ok(())
    }
}
