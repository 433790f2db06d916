//! Looking up the commit that merged an item's pull request.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use regatta_forge::{Address, Forge};
use regatta_proto::Source;

use crate::error::Result;
use crate::origin::Origin;
use crate::pulls;

/// The forges that have been asked, by the item's own repository.
#[derive(Default)]
pub struct Merges(HashMap<Option<String>, (Address, Box<dyn Forge>)>);

impl Merges {
    /// None if the item's repository has no such pull request, or it has not been merged.
    pub async fn commit(
        &mut self,
        origin: &Origin,
        own: Option<&Source>,
        given: &str,
    ) -> Result<Option<String>> {
        let (address, forge) = match self.0.entry(own.map(|source| source.place().to_owned())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                let (_, address) = match slot.key() {
                    Some(place) => pulls::address_of(&Origin::open(Some(place)).await?).await?,
                    None => pulls::address_of(origin).await?,
                };
                let forge = pulls::forge(&address).await?;
                slot.insert((address, forge))
            }
        };
        let Some(number) = number_in(address, given) else { return Ok(None) };
        match forge.pull(number).await {
            Err(regatta_forge::Error::Refused { status: 404, .. }) => Ok(None),
            found => Ok(found?.merge_commit),
        }
    }
}

/// From `12`, `#12`, `OWNER/NAME#12` or a URL, unless that names another repository.
fn number_in(address: &Address, given: &str) -> Option<u64> {
    if let Some((named, rest)) = Address::of(given) {
        return rest.get(1).filter(|_| named.to_string() == address.to_string())?.parse().ok();
    }
    let (named, number) = given.trim().rsplit_once('#').unwrap_or(("", given));
    let own = format!("{}/{}", address.owner, address.name);
    number.trim().parse().ok().filter(|_| !named.contains('/') || named.eq_ignore_ascii_case(&own))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_repositorys_pull_request_is_not_taken_for_this_ones() {
        let (address, _) = Address::of("git@github.com:acme/app.git").unwrap();
        for own in ["12", "PR #12", "Acme/app#12", "https://github.com/acme/App/pull/12/files"] {
            assert_eq!(number_in(&address, own), Some(12), "{own}");
        }
        for other in ["acme/web#12", "https://github.com/acme/web/pull/12", "soon"] {
            assert_eq!(number_in(&address, other), None, "{other}");
        }
    }
}
