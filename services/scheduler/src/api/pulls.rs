//! The records of pull requests, and the grants under which one may be opened.

use prost::Message;
use regatta_proto::{
    Caller, ListPullsRequest, ListPullsResponse, MissionState, Pull, PullGrant, PullState,
};
use regatta_runtime::{Problem, paging, scope};
use tonic::{Code, Result};

use super::Extent;
use crate::Scheduler;
use crate::error::Error;
use regatta_admission::{branch_name, refused};
use regatta_engine::delivery::Cleared;

const MAX_BYTES: usize = 256 << 10;

impl Scheduler {
    pub(super) async fn keep_pull(&self, caller: &Caller, pull: Pull) -> Result<Pull> {
        if !scope::covers(&caller.repositories, &pull.repository) {
            return Err(scope::refusal(caller).into());
        }
        let names = [&pull.repository, &pull.key];
        let is_sound =
            names.iter().all(|name| !name.is_empty() && !name.contains(char::is_control))
                && PullState::try_from(pull.state).is_ok()
                && pull.encoded_len() <= MAX_BYTES;
        if !is_sound {
            return Err(Problem::invalid(
                "key",
                "a pull request's record needs a repository and a key, and has at most 256 KiB",
            )
            .into());
        }
        if !pull.mission_id.is_empty() {
            self.guard(caller, &pull.mission_id).await?;
            let extent =
                if pull.state() == PullState::Intended { Extent::All } else { Extent::IfSmall };
            let mission = self.mission(&pull.mission_id, extent).await?;
            if pull.state() == PullState::Intended {
                if matches!(mission.state(), MissionState::Abandoned | MissionState::Cancelled) {
                    return Err(refused(
                        "MISSION_ENDED",
                        "the mission was given up, so nothing of it is published",
                    )
                    .into());
                }
                // A fan-out's task may have a pull request of its own, in its item's repository.
                if pull.branch.ends_with(&mission.id) {
                    Cleared::for_mission(&mission).map_err(Error::from)?;
                }
                require_granted(
                    &asked_by(&pull),
                    mission.spec.and_then(|spec| spec.grant).as_slice(),
                )?;
            }
        }
        if pull.state() == PullState::Intended {
            branch_name("branch", &pull.branch)?;
            require_granted(&asked_by(&pull), &self.store.rules.grants)?;
        }
        let stale = || {
            Problem::new(
                Code::Aborted,
                "PULL_CHANGED",
                "another command is at work on this pull request",
            )
            .with_hint("run this again once it has ended")
        };
        let pull = self.store.put_pull(pull).await?.ok_or_else(stale)?;
        if !pull.mission_id.is_empty() {
            self.flush(&pull.mission_id).await?;
        }
        Ok(pull)
    }

    pub(super) async fn pulls(
        &self,
        caller: &Caller,
        request: ListPullsRequest,
    ) -> Result<ListPullsResponse> {
        let (size, skip) =
            (paging::size(request.page_size)?, paging::position(&request.page_token)?.unwrap_or(0));
        let mut pulls = self.store.pulls(&request, skip, size + 1).await?;
        let more = paging::cut(&mut pulls, size, Message::encoded_len);
        let next_page_token =
            if more { (skip as usize + pulls.len()).to_string() } else { String::new() };
        pulls.retain(|pull| scope::covers(&caller.repositories, &pull.repository));
        Ok(ListPullsResponse { pulls, next_page_token })
    }
}

fn asked_by(pull: &Pull) -> PullGrant {
    let Pull { repository, base, branch, draft, .. } = pull.clone();
    PullGrant { repository, base, branch_prefix: branch, draft }
}

/// With no grants there is no limit, since only a person who may approve comes this far.
pub fn require_granted(asked: &PullGrant, grants: &[PullGrant]) -> Result<(), Problem> {
    let covers = |grant: &PullGrant| {
        grant.repository.eq_ignore_ascii_case(&asked.repository)
            && grant.base == asked.base
            && asked.branch_prefix.starts_with(&grant.branch_prefix)
            && (asked.draft || !grant.draft)
    };
    if grants.is_empty() || grants.iter().any(covers) {
        return Ok(());
    }
    let words = |grant: &PullGrant| {
        let kind = if grant.draft { "a draft" } else { "a pull request" };
        format!("{kind} from {}… into {} of {}", grant.branch_prefix, grant.base, grant.repository)
    };
    let granted: Vec<String> = grants.iter().map(words).collect();
    Err(Problem::new(
        Code::PermissionDenied,
        "NOT_GRANTED",
        format!("no grant allows {}", words(asked)),
    )
    .with_hint(format!("what is allowed is {}", granted.join(", or "))))
}
