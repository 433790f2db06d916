//! `TokenService`, and the scheduler as the authority on whose token is whose.

use prost::Message;
use regatta_proto::token_service_server::TokenService;
use regatta_proto::{
    Caller, CreateTokenRequest, CreateTokenResponse, GetCallerRequest, ListTokensRequest,
    ListTokensResponse, RevokeTokenRequest, Role, Token, time,
};
use regatta_runtime::auth::{self, Authenticator};
use regatta_runtime::{Problem, ids, paging};
use tonic::{Code, Request, Response, Result};

use crate::Scheduler;

const SECRET_LENGTH: usize = 48;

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
        let token = self.scheduler.store.token(secret).await?.ok_or_else(auth::bad_token)?;
        Ok(Caller { name: token.name, roles: token.roles, root: false, local: false })
    }
}

impl Scheduler {
    /// Makes a host token with a given secret, so that a deployment can start its own hosts.
    /// It does nothing while a token of that name is in force, or if this secret was revoked.
    pub async fn seed_host_token(&self, name: &str, secret: &str) -> Result<()> {
        let token = Token {
            name: name.to_owned(),
            roles: vec![Role::Host.into()],
            create_time: Some(time::now()),
        };
        self.store.create_token(&token, secret).await?;
        if self.store.token(secret).await?.is_none() {
            tracing::warn!(
                "the host token is not in force: revoke `{name}`, and start with a secret that is new"
            );
        }
        Ok(())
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
        let token = Token {
            create_time: Some(time::now()),
            ..request.into_inner().token.unwrap_or_default()
        };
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
        let secret = format!("regatta_{}", ids::random(SECRET_LENGTH));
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
        Ok(Response::new(self.store.revoke_token(&name).await?.ok_or_else(unknown)?))
    }
}
