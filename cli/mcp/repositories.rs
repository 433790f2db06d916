//! The repositories that an agent may name. Regatta runs git in one as the user, which obeys its
//! config and can fetch and push with their credentials.

use regatta_git::Repository;

use regatta_client::error::{Error, Result};

#[derive(Clone)]
pub struct Repositories(Vec<String>);

impl Repositories {
    /// The current folder's, and the folders and URLs that the user has given.
    pub async fn around_here(given: Vec<String>) -> Self {
        let here = Repository::discover(".".as_ref())
            .await
            .map(|repository| repository.root.display().to_string());
        Self(given.into_iter().chain(here).chain([".".to_owned()]).map(resolved).collect())
    }

    pub fn admit(&self, named: Option<String>) -> Result<Option<String>> {
        match named.map(resolved) {
            Some(place) if !self.0.contains(&place) => {
                Err(Error::bad_input(format!("{place} is not one of this server's repositories"))
                    .with_hint("ask the user to add it with `regatta mcp --repo`"))
            }
            place => Ok(place),
        }
    }
}

fn resolved(place: String) -> String {
    fs_err::canonicalize(&place).map_or(place, |path| path.display().to_string())
}
