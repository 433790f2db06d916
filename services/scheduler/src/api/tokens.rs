//! `TokenService`, and the scheduler as the authority on whose token is whose.

use std::time::Duration;

use prost::Message;
use regatta_proto::token_service_server::TokenService;
use regatta_proto::{
    Caller, CreateTokenRequest, CreateTokenResponse, GetCallerRequest, JoinHostRequest,
    ListHostsRequest, ListTokensRequest, ListTokensResponse, RevokeTokenRequest, Role, Token, time,
};
use regatta_runtime::auth::{self, Authenticator};
use regatta_runtime::{Problem, ids, paging, scope};
use tonic::{Code, Request, Response, Result};

use crate::Scheduler;

const SECRET_LENGTH: usize = 48;
/// A host calls twice a second, and its token is looked up only this often.
const REMEMBER_HOST: Duration = Duration::from_secs(5);
/// A host's name is free for another once it has not been heard of for this long.
const NAME_IS_KEPT: Duration = Duration::from_secs(10);
const MAX_HOST_NAME_BYTES: usize = 320;

/// Authenticates the calls to a scheduler.
#[derive(Clone)]
pub struct Gatekeeper {
    /// Holds the tokens that were made through the API.
    pub scheduler: Scheduler,
    /// The server's own secret.
    pub root_token: String,
    /// Whether the holder of that secret is on the machine of a host in this process.
    pub local: bool,
}

#[tonic::async_trait]
impl Authenticator for Gatekeeper {
    async fn authenticate(&self, secret: &str) -> Result<Caller> {
        if auth::same_token(&self.root_token, secret) {
            return Ok(auth::root(self.local));
        }
        let hosts = &self.scheduler.known_hosts;
        if let Some(host) = hosts.get(secret) {
            return Ok(host);
        }
        let caller =
            holder_of(self.scheduler.store.token(secret).await?.ok_or_else(auth::bad_token)?);
        if caller.roles().eq([Role::Host]) {
            hosts.insert(secret, caller.clone(), REMEMBER_HOST);
        }
        Ok(caller)
    }
}

pub fn holder_of(Token { name, roles, repositories, .. }: Token) -> Caller {
    Caller { name, roles, repositories, ..Caller::default() }
}

fn host_token(name: &str) -> Token {
    let (name, roles) = (name.to_owned(), vec![Role::Host.into()]);
    Token { name, roles, create_time: Some(time::now()), repositories: Vec::new() }
}

fn new_secret() -> String {
    format!("regatta_{}", ids::random(SECRET_LENGTH))
}

impl Scheduler {
    /// Makes a host token with a given secret, so that a deployment can start its own hosts.
    /// It does nothing while a token of that name is in force, or if this secret was revoked.
    pub async fn seed_host_token(&self, name: &str, secret: &str) -> Result<()> {
        self.store.create_token(&host_token(name), secret).await?;
        if self.store.token(secret).await?.is_none() {
            tracing::warn!(
                "the host token is not in force: revoke `{name}`, and start with a secret that is new"
            );
        }
        Ok(())
    }

    /// Refuses a caller that acts as a host which is not its own.
    pub(super) async fn require_host(&self, caller: &Caller, host: &str) -> Result<()> {
        let has_own_token = async { Ok(self.store.token_named(host).await?.is_some()) };
        auth::require_host(caller, host, has_own_token).await
    }

    /// Whether the host that has this token has joined or reported just now.
    async fn is_in_use(&self, token: &Token) -> Result<bool> {
        let page_token = token.name[..token.name.len() - 1].to_owned();
        let request = ListHostsRequest { page_size: i32::MAX, page_token };
        let hosts = self.parent_host.clone().list_hosts(request).await?.into_inner().hosts;
        let reported =
            hosts.iter().find(|host| host.name == token.name).and_then(|host| host.report_time);
        Ok(reported
            .into_iter()
            .chain(token.create_time)
            .any(|heard| time::between(heard, time::now()) < NAME_IS_KEPT))
    }
}

#[tonic::async_trait]
impl TokenService for Scheduler {
    async fn get_caller(&self, request: Request<GetCallerRequest>) -> Result<Response<Caller>> {
        Ok(Response::new(auth::caller(&request)))
    }

    async fn create_token(
        &self,
        request: Request<CreateTokenRequest>,
    ) -> Result<Response<CreateTokenResponse>> {
        let given = request.into_inner().token.unwrap_or_default();
        let repositories = given
            .repositories
            .iter()
            .map(|given| scope::pattern(given))
            .collect::<Result<_, _>>()?;
        let token = Token { create_time: Some(time::now()), repositories, ..given };
        if !ids::is_name(&token.name) || token.name == auth::root(false).name {
            return Err(Problem::invalid(
                "token.name",
                "a token's name is up to 64 letters, digits, `-` and `_`, and not `root`",
            )
            .into());
        }
        if token.roles.is_empty()
            || token.roles().filter(|role| *role != Role::Unspecified).count() < token.roles.len()
        {
            return Err(
                Problem::invalid("token.roles", "a token needs one or more known roles").into()
            );
        }
        if !token.repositories.is_empty()
            && token.roles().any(|role| matches!(role, Role::Host | Role::Admin))
        {
            let problem = Problem::invalid(
                "token.repositories",
                "a host's or an admin's token cannot be limited to repositories",
            );
            return Err(problem.with_hint("give it the roles read, submit or approve").into());
        }
        let secret = new_secret();
        if !self.store.create_token(&token, &secret).await? {
            let problem = Problem::new(
                Code::AlreadyExists,
                "TOKEN_EXISTS",
                format!("there is already a token `{}`", token.name),
            );
            return Err(problem.with_hint("revoke it first, or choose another name").into());
        }
        Ok(Response::new(CreateTokenResponse { token: Some(token), secret }))
    }

    async fn join_host(
        &self,
        request: Request<JoinHostRequest>,
    ) -> Result<Response<CreateTokenResponse>> {
        let (caller, name) = (auth::caller(&request), request.into_inner().host);
        let own_name = name
            .split_once('.')
            .filter(|(owner, _)| *owner == caller.name)
            .map_or("", |(_, own)| own);
        if own_name.is_empty()
            || name.len() > MAX_HOST_NAME_BYTES
            || !name.bytes().all(|byte| byte.is_ascii_graphic())
        {
            let message =
                format!("a host's name is `{}`, a dot, and ASCII without spaces", caller.name);
            return Err(Problem::invalid("host", message).into());
        }
        if let Some(earlier) = self.store.token_named(&name).await?
            && !self.is_in_use(&earlier).await?
        {
            self.store.drop_token(&earlier).await?;
            self.known_hosts.clear();
        }
        let (token, secret) = (host_token(&name), new_secret());
        if !self.store.create_token(&token, &secret).await? {
            let problem = Problem::new(
                Code::Unavailable,
                "NAME_IN_USE",
                format!("another host is running as `{name}`"),
            );
            return Err(problem.with_hint("give each host a --name of its own").into());
        }
        Ok(Response::new(CreateTokenResponse { token: Some(token), secret }))
    }

    async fn list_tokens(
        &self,
        request: Request<ListTokensRequest>,
    ) -> Result<Response<ListTokensResponse>> {
        let ListTokensRequest { page_size, page_token } = request.into_inner();
        let mut tokens = self.store.tokens().await?;
        tokens.retain(|token| token.name > page_token);
        let more = paging::cut(&mut tokens, paging::size(page_size)?, Message::encoded_len);
        let next_page_token =
            tokens.last().filter(|_| more).map(|token| token.name.clone()).unwrap_or_default();
        Ok(Response::new(ListTokensResponse { tokens, next_page_token }))
    }

    async fn revoke_token(&self, request: Request<RevokeTokenRequest>) -> Result<Response<Token>> {
        let name = request.into_inner().name;
        let unknown = || {
            Problem::new(Code::NotFound, "NO_TOKEN", format!("there is no token `{name}`"))
                .with_hint("`regatta tokens` lists them")
        };
        let revoked = self.store.revoke_token(&name).await?;
        self.known_hosts.clear();
        Ok(Response::new(revoked.ok_or_else(unknown)?))
    }
}
