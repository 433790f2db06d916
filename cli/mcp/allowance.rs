//! What an agent may spend through MCP. Its calls are no person's approval, so what the user has not
//! allowed beforehand waits for one.

use regatta_agents::{Kind, can_be_capped};
use regatta_proto::{
    Agent, Amount, Mission, MissionSpec, MissionState, Permissions, Spending, SubmitMissionRequest,
};

use regatta_client::client::Client;
use regatta_client::draft;
use regatta_client::error::{Error, Result};

const ASK_THE_USER: &str = "ask the user to do it from their terminal or the console";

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
                MissionState::AwaitingPick | MissionState::AwaitingAnswer => {
                    mission.graph.is_none()
                        && mission.tasks.iter().all(|task| task.verdict.is_some())
                }
                _ => false,
            };
            left = left.minus(if is_settled { charged(&mission) } else { budget(&mission) });
        }
        Ok(left)
    }

    /// Holds a submit to what is left, or else has it ask for an approval.
    pub async fn cover(&self, client: &Client, request: &mut SubmitMissionRequest) -> Result<()> {
        let spec = request.spec.get_or_insert_default();
        let asked = spec.budget.as_ref().and_then(|budget| budget.total).unwrap_or_default();
        let uncapped = spec
            .agents()
            .find(|agent| !can_be_capped(agent))
            .map(|agent| agent.known_as().to_owned());
        // Such a mission would be refused for the user's default budget, which the caller cannot leave out.
        spec.budget.take_if(|_| uncapped.is_some());
        let (left, hosts) = (self.left(client).await?, client.hosts().await?);
        let why = match uncapped {
            _ if draft::lacks_sandbox(spec, &hosts) => "it would run without a sandbox".to_owned(),
            _ if spec.agents().any(has_own_permissions) => {
                "it gives an agent permissions of its own".to_owned()
            }
            _ if !can_spend(spec) => return Ok(()),
            Some(agent) => format!("what {agent} spends cannot be capped"),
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

    /// Refuses to direct another's mission.
    pub fn require_own(&self, mission: &Mission) -> Result<()> {
        if !self.missions.contains(&mission.id) {
            let message = format!("mission {} was not started through this server", mission.id);
            return Err(Error::bad_input(message).with_hint(ASK_THE_USER));
        }
        Ok(())
    }

    /// Refuses a round of another's mission, and one that could spend more than is left.
    pub async fn permit_round(&self, client: &Client, mission: &Mission) -> Result<()> {
        self.require_own(mission)?;
        if budget(mission).is_empty() && mission.spec.as_ref().is_some_and(can_spend) {
            let message = "the mission has no budget, so nothing limits what another round spends";
            return Err(Error::bad_input(message).with_hint(ASK_THE_USER));
        }
        let (more, left) = (budget(mission).minus(charged(mission)), self.left(client).await?);
        if !more.fits(left) {
            let message =
                format!("another round could spend {more}, and {left} of the allowance is left");
            return Err(Error::bad_input(message).with_hint(ASK_THE_USER));
        }
        Ok(())
    }
}

fn budget(mission: &Mission) -> Amount {
    mission.budget.as_ref().and_then(|budget| budget.total).unwrap_or_default()
}

fn charged(mission: &Mission) -> Amount {
    mission.spending.map(Spending::charged).unwrap_or_default()
}

fn has_own_permissions(agent: &Agent) -> bool {
    matches!(agent.permissions(), Permissions::Workspace | Permissions::Unrestricted)
}

/// A `cmd:` agent that is passed no key has no more to spend than a check has.
fn can_spend(spec: &MissionSpec) -> bool {
    let passed = spec.access.iter().flat_map(|access| &access.env);
    let passed = Vec::from_iter(passed.filter_map(|name| Some((name, std::env::var(name).ok()?))));
    let keys = regatta_secrets::among(passed.iter().map(|(name, value)| (&***name, &**value)));
    spec.agents().any(|agent| {
        Kind::named(&agent.name) != Some(Kind::Command) || !agent.env.is_empty() || !keys.is_empty()
    })
}
