//! Asking for leases and for the lead of the merge queue, and giving them up. Whose turn it is
//! follows from [`leases`](super::leases).

use regatta_graph::paths::Lease;
use regatta_proto::TaskSpec;

use super::leases::LEAD;
use super::{LeaseRequest, Step, Stop};

impl Step<'_> {
    /// The line's requests that count, in turn.
    pub(super) fn requests(&mut self) -> Result<&mut Vec<LeaseRequest>, Stop> {
        if self.requests.is_none() {
            self.requests = Some(self.rows.leases()?);
        }
        Ok(self.requests.get_or_insert_default())
    }

    pub(super) fn own_request(&mut self, task_id: &str) -> Result<Option<&mut LeaseRequest>, Stop> {
        let mission_id = &self.rows.stored.graph.id;
        let mut requests = self.requests()?.iter_mut();
        Ok(requests.find(|request| request.task_id == task_id && request.mission_id == *mission_id))
    }

    /// Asks for a task's lease, if it has not yet, and says whether it has it.
    pub(super) fn request_lease(&mut self, task: &TaskSpec) -> Result<bool, Stop> {
        if self.own_request(&task.id)?.is_none() {
            let changes = &mut self.rows.changes;
            changes.line.requests += 1;
            let request = LeaseRequest::new(&self.rows.graph.id, task, changes.line.requests);
            changes.leases.insert(task.id.clone(), Some(request.clone()));
            self.requests()?.push(request);
        }
        let is_free = self.may_have(&task.id)?;
        if is_free {
            self.grant(&task.id)?;
        }
        Ok(is_free)
    }

    pub(super) fn may_have(&mut self, task_id: &str) -> Result<bool, Stop> {
        let Some(request) =
            self.own_request(task_id)?.filter(|request| !request.is_granted).cloned()
        else {
            return Ok(true);
        };
        let obstacle = request.obstacle(self.requests()?);
        let is_of_another_mission = obstacle.map(|other| other.mission_id != request.mission_id);
        self.state().waits |= is_of_another_mission == Some(true);
        Ok(is_of_another_mission.is_none())
    }

    pub(super) fn grant(&mut self, task_id: &str) -> Result<(), Stop> {
        self.set_granted(task_id, true)
    }

    /// Has a request wait again, in its old turn.
    pub(super) fn suspend_lease(&mut self, task_id: &str) -> Result<(), Stop> {
        self.set_granted(task_id, false)
    }

    fn set_granted(&mut self, task_id: &str, is_granted: bool) -> Result<(), Stop> {
        if let Some(request) =
            self.own_request(task_id)?.filter(|request| request.is_granted != is_granted)
        {
            request.is_granted = is_granted;
            let request = request.clone();
            self.rows.changes.leases.insert(task_id.to_owned(), Some(request));
        }
        Ok(())
    }

    pub(super) fn release(&mut self, task: &TaskSpec) {
        if task.id == LEAD || !Lease::of(task).is_empty() {
            let is_it = |request: &LeaseRequest| {
                request.task_id == task.id && request.mission_id == self.rows.graph.id
            };
            self.requests.iter_mut().for_each(|all| all.retain(|request| !is_it(request)));
            self.rows.changes.leases.insert(task.id.clone(), None);
        }
    }

    /// Whether this graph may put another batch on the target's queue. While others wait, it has one at a time.
    pub(super) fn leads(&mut self) -> Result<bool, Stop> {
        let has_lead = self.request_lease(&lead())?;
        let is_alone =
            self.requests()?.iter().filter(|request| request.task_id == LEAD).count() == 1;
        Ok(has_lead && (is_alone || self.state().queue.batches.is_empty()))
    }

    pub(super) fn give_up_lead(&mut self) {
        self.release(&lead());
    }
}

fn lead() -> TaskSpec {
    TaskSpec { id: LEAD.to_owned(), ..TaskSpec::default() }
}
