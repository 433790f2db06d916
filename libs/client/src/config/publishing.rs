//! The grants to which a scheduler's owner limits pull requests.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct PullGrant {
    repository: String,
    base: String,
    #[serde(default)]
    branch_prefix: String,
    #[serde(default)]
    draft: bool,
}

impl From<PullGrant> for regatta_proto::PullGrant {
    fn from(PullGrant { repository, base, branch_prefix, draft }: PullGrant) -> Self {
        let repository =
            match regatta_forge::Address::of(&repository).filter(|(_, rest)| rest.is_empty()) {
                Some((address, _)) if repository.contains("://") || repository.contains('@') => {
                    address.to_string()
                }
                _ if repository.matches('/').count() == 1 => format!("github.com/{repository}"),
                _ => repository,
            };
        Self { repository, base, branch_prefix, draft }
    }
}
