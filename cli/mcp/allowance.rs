//! What an agent may spend through MCP. Its calls are no person's approval, so what the user has not
//! allowed beforehand waits for one.

use regatta_agents::Kind;
use regatta_proto::{Agent, Amount, Mission, MissionState, Spending, SubmitMissionRequest};

use crate::client::Client;
use crate::error::{Error, Result};

/// One sum for all the missions that this process starts.
pub struct Allowance {
    /// Empty if the user has given none.
    total: Amount,
    pub missions: Vec<String>,
}

impl Allowance {
    pub fn new(total: Amount) -> Self {
        Self { total, missions: Vec::new() }
    }

    /// What has not been spent, and cannot be without a further call.
    async fn left(&self, client: &Client) -> Result<Amount> {
        let mut left = self.total;
        for id in &self.missions {
            let mission = client.mission_by_id(id).await?;
            // A graph goes on after a pick or a hold.
            let is_settled = match mission.state() {
                MissionState::Complete
                | MissionState::NoWinner
                | MissionState::Cancelled
                | MissionState::Abandoned
                | MissionState::Refused => true,
                MissionState::AwaitingPick => mission.graph.is_none(),
                _ => false,
            };
            left = left.minus(if is_settled { charged(&mission) } else { budget(&mission) });
        }
        Ok(left)
    }

    /// Holds a submit to what is left, or else has it ask for an approval.
    pub async fn cover(&self, client: &Client, request: &mut SubmitMissionRequest) -> Result<()> {
        let spec = request.spec.get_or_insert_default();
        let asked = spec.budget.as_ref().and_then(|it| it.total).unwrap_or_default();
        let (left, uncapped) =
            (self.left(client).await?, spec.agents().find(|it| !can_be_capped(it)));
        let why = match uncapped {
            _ if !spec.agents().any(gets_keys) => return Ok(()),
            Some(agent) => format!("what {} spends cannot be capped", agent.known_as()),
            None if self.total.is_empty() => "`regatta mcp` was given no --budget".to_owned(),
            None if left.is_used_up() => "its allowance is used up".to_owned(),
            // A budget that is the whole allowance is the user's default, and no request for so much.
            None if !asked.fits(left) && asked != self.total => {
                format!("it wants {asked}, and {left} of its allowance is left")
            }
            None => {
                spec.budget.get_or_insert_default().total = Some(asked.least(left));
                return Ok(());
            }
        };
        request.needs_approval = format!("an agent asked for this mission, and {why}");
        Ok(())
    }

    /// Refuses to direct another's mission, and for a round one that could spend more than is left.
    pub async fn permit(&self, client: &Client, mission: &Mission, is_round: bool) -> Result<()> {
        let hint = "ask the user to do it from their terminal or the console";
        if !self.missions.contains(&mission.id) {
            return Err(Error::bad_input(format!(
                "mission {} was not started through this server",
                mission.id
            ))
            .with_hint(hint));
        }
        let (more, left) = (budget(mission).minus(charged(mission)), self.left(client).await?);
        match !is_round || more.fits(left) {
            true => Ok(()),
            false => Err(Error::bad_input(format!(
                "another round could spend {more}, and {left} of the allowance is left"
            ))
            .with_hint(hint)),
        }
    }
}

fn budget(mission: &Mission) -> Amount {
    mission.budget.as_ref().and_then(|it| it.total).unwrap_or_default()
}

fn charged(mission: &Mission) -> Amount {
    mission.spending.map(Spending::charged).unwrap_or_default()
}

fn can_be_capped(agent: &Agent) -> bool {
    Kind::named(&agent.name).is_some_and(Kind::can_be_capped)
}

/// A bare `cmd:` agent has no more to spend than a check has.
fn gets_keys(agent: &Agent) -> bool {
    Kind::named(&agent.name) != Some(Kind::Command) || !agent.env.is_empty()
}
