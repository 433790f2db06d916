//! The metering proxy. It stands between one run of an agent and its provider, holds the real key,
//! and counts what each call cost.
//!
//! Before a call is sent, the most that it could cost is set aside. A call for which that is not
//! left gets a lower output limit, or is refused, so spending stays within the reservation however
//! many run at once. A call whose usage never arrives is charged all that was set aside for it.

mod account;
mod allowance;
mod call;
mod helper;
mod input;
mod relay;
mod reply;

use std::io;
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::serve::ListenerExt;
use regatta_proto::{Amount, Charge, PriceTable, Usage};
use regatta_runtime::ids;
use tokio_util::sync::{CancellationToken, DropGuard};

use account::Account;
pub use allowance::{Allowance, Raise};
pub use helper::KeyHelper;
use relay::Relay;

const KEY_LENGTH: usize = 40;

/// Where calls really go.
#[derive(Clone, Default)]
pub struct Upstream {
    /// The path of each call is added to this.
    pub base_url: String,
    /// Sent in whichever header the agent put its throwaway key. A local model needs none.
    pub key: Option<String>,
    /// Gives the key, where there is no fixed one.
    pub helper: Option<Arc<KeyHelper>>,
}

/// A proxy on loopback, which serves until it is dropped.
pub struct Proxy {
    port: u16,
    relay: Arc<Relay>,
    _serving: DropGuard,
}

/// What a run has spent.
#[derive(Debug, Default)]
pub struct Bill {
    /// One for each model, and one more for each whose calls were cut off.
    pub charges: Vec<Charge>,
    /// Of the calls that reported it.
    pub usage: Option<Usage>,
}

impl Proxy {
    /// Starts one that passes on only what it can count. Without an allowance it refuses no such call.
    pub async fn start(
        upstream: Upstream,
        prices: PriceTable,
        allowance: Option<Arc<Allowance>>,
    ) -> io::Result<Self> {
        Self::serve(vec![(String::new(), upstream)], Account::new(prices, allowance), true).await
    }

    /// Starts one for an agent that has several providers and no budget. It changes no request, and
    /// also passes on the calls of a model that it cannot count.
    pub async fn for_several(upstreams: Vec<Upstream>, prices: PriceTable) -> io::Result<Self> {
        // Some clients go by the end of a base URL, so each keeps its path.
        let placed = upstreams.into_iter().enumerate().map(|(index, upstream)| {
            let url = reqwest::Url::parse(&upstream.base_url);
            let path = url.as_ref().map_or("", |url| url.path().trim_end_matches('/'));
            (format!("/{index}{path}"), upstream)
        });
        Self::serve(placed.collect(), Account::new(prices, None), false).await
    }

    async fn serve(
        upstreams: Vec<(String, Upstream)>,
        account: Account,
        counts_all: bool,
    ) -> io::Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let port = listener.local_addr()?.port();
        let closed = CancellationToken::new();
        let relay = Arc::new(Relay {
            upstreams,
            counts_all,
            key: format!("regatta-{}", ids::random(KEY_LENGTH)),
            account: Arc::new(account),
            client: client()?,
            closed: closed.clone(),
        });
        let router = Router::new().fallback(relay::handle).with_state(relay.clone());
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let serving =
            axum::serve(listener, router).with_graceful_shutdown(closed.clone().cancelled_owned());
        tokio::spawn(serving.into_future());
        Ok(Self { port, relay, _serving: closed.drop_guard() })
    }

    /// What the agent takes for the base URL of each of its providers.
    pub fn urls(&self) -> Vec<String> {
        let paths = self.relay.upstreams.iter().map(|(path, _)| path);
        paths.map(|path| format!("http://127.0.0.1:{}{path}", self.port)).collect()
    }

    /// Where it listens.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The throwaway key, which is good only here.
    pub fn key(&self) -> &str {
        &self.relay.key
    }

    /// Whether it has refused a call because too little was left.
    pub fn has_refused(&self) -> bool {
        self.relay.account.has_refused()
    }

    /// Whether the latest reply was cut short by an output limit that it lowered.
    pub fn has_cut_short(&self) -> bool {
        self.relay.account.was_cut_short()
    }

    /// What the calls that have ended used.
    pub fn usage(&self) -> Option<Usage> {
        self.relay.account.usage()
    }

    /// The most that all calls so far can have cost, those under way included.
    pub fn at_most(&self) -> Amount {
        self.relay.account.at_most()
    }

    /// Cuts off the calls that are under way, and says what all came to.
    pub fn close(self) -> Bill {
        self.relay.account.close()
    }
}

/// One for the whole process, since making one reads the system's certificates.
fn client() -> io::Result<reqwest::Client> {
    static CLIENT: OnceLock<Result<reqwest::Client, String>> = OnceLock::new();
    let client = CLIENT.get_or_init(|| {
        regatta_runtime::transport::install_crypto();
        // A redirect would take the key to wherever it leads.
        let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        builder.build().map_err(|error| regatta_runtime::transport::causes(&error))
    });
    client
        .clone()
        .map_err(|cause| io::Error::other(format!("the metering proxy cannot start: {cause}")))
}

#[cfg(test)]
mod tests;
