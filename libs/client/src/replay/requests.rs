//! The fan-outs that a replay submits.

use std::collections::BTreeMap;
use std::io::Write;

use regatta_git::Repository;
use regatta_proto::attempt_spec::Entrant;
use regatta_proto::source::Location;
use regatta_proto::{
    AttemptSpec, Branch, Case, Fanout, GetBlobRequest, Graph, Inventory, Item, MissionSpec,
    Network, PaidWork, Policy, Recipe, Replay, RowKind, Source, SubmitMissionRequest, Trial,
    Withheld, time,
};

use super::history::{self, Commit, History};
use crate::client::Client;
use crate::config::{Config, List, Pick};
use crate::draft::{self, MissionRequest, Start};
use crate::error::{Error, Result};
use crate::lineup::{self, Entry};
use crate::origin::{self, Origin};
use crate::submission::Submission;
use crate::text;

/// How many commits are worked on at once.
const CONCURRENCY: u32 = 2;

/// By an attempt's id: what its agent has made of a case before.
pub type Kept = BTreeMap<String, PaidWork>;

pub struct Requests {
    origin: Origin,
    repository: Repository,
    /// A fan-out that has no items yet.
    template: SubmitMissionRequest,
    /// The same as it would be admitted, with its attempts' ids and its judge.
    pub terms: MissionSpec,
}

impl Requests {
    pub async fn new(asked: &MissionRequest, client: &Client) -> Result<Self> {
        // Every attempt runs once and to its end, so that each has a label, and nobody is asked to pick.
        let plain = Config {
            pick: Some(Pick::Auto),
            first: Some(false),
            repair: Some(false),
            no_verify: Some(true),
            ..Config::default()
        };
        let Start { origin, base, config, .. } = asked.start(plain).await?;
        let repository = origin.checkout().cloned().ok_or_else(|| {
            Error::bad_input("a replay reads a repository's history, and so needs a clone of it")
                .with_hint("run `git clone`, and then this inside the clone")
        })?;
        let names = match List::values(config.agents.clone()) {
            given if given.is_empty() => lineup::installed(client).await?,
            given => given,
        };
        let mut submission =
            Submission::here(origin, base, Config { escalate: None, ..config }).await?;
        // The checkout's own environment would bring the answer with it.
        submission.detected.setup = submission.detected.setup_elsewhere.clone();
        submission.detected.siblings.clear();
        let (entries, each) =
            (Vec::from_iter(names.into_iter().map(Entry::Agent)), submission.config.attempts);
        let attempts = lineup::attempts(
            &entries,
            each.map_or(1, |each| each.get() as usize),
            &submission,
            client,
        )
        .await?;
        let mut template = submission
            .request(client, Vec::new(), &asked.settings, asked.options.is_remote)
            .await?;
        let spec = template.spec.get_or_insert_default();
        if spec.checks.is_empty() {
            return Err(Error::bad_input("no command that runs the project's tests was found")
                .with_hint("give it with --check"));
        } else if draft::lacks_sandbox(spec, &client.hosts().await?) {
            return Err(Error::bad_input("a replay needs a sandbox, or its agents could read each commit that they are to write")
                .with_hint("`regatta doctor` says why there is none; or set `image` to run jobs in a container"));
        }
        let withheld = withheld(&repository, &spec.base).await?;
        let access = spec.access.get_or_insert_default();
        (access.agent_network, access.withheld) = (Some(Network::default()), Some(withheld));
        spec.policy
            .iter_mut()
            .flat_map(|policy| &mut policy.judge)
            .for_each(|judge| judge.rewrite = false);
        let kind = RowKind {
            name: "replayed".to_owned(),
            needs: vec!["exit".to_owned()],
            ..RowKind::default()
        };
        let recipe = Recipe {
            name: "replay".to_owned(),
            prompt: "Replay it".to_owned(),
            kinds: vec![kind],
            ..Recipe::default()
        };
        spec.fanout = Some(Fanout {
            inventory: Some(Inventory { count: 1, ..inventory(client, &[]).await? }),
            recipe: Some(recipe),
            attempts,
            execute: true,
            concurrency: CONCURRENCY,
            replay: Some(Replay::default()),
            ..Fanout::default()
        });
        let terms = client.scheduler().preview_mission(template.clone()).await?.into_inner();
        Ok(Self {
            origin: submission.origin,
            repository,
            template,
            terms: terms.spec.unwrap_or_default(),
        })
    }

    pub async fn history(&self) -> History {
        History::new(&self.origin, self.repository.git(), &self.terms.base).await
    }

    pub fn attempts(&self) -> &[AttemptSpec] {
        attempts_of(&self.terms)
    }

    pub fn deduct(&mut self, spent: regatta_proto::Amount) {
        let budget = self.template.spec.iter_mut().flat_map(|spec| &mut spec.budget);
        budget.flat_map(|budget| &mut budget.total).for_each(|total| *total = total.minus(spent));
    }

    /// Each attempt's label, in order.
    pub fn lineup(&self) -> Vec<String> {
        self.attempts().iter().map(AttemptSpec::label).collect()
    }

    /// Whether another mission races cases of this repository on these checks, with these agents.
    pub fn is_like(&self, other: &MissionSpec) -> bool {
        other.replay() == self.terms.replay()
            && other.source().repository() == self.terms.source().repository()
            && other.checks_digest() == self.terms.checks_digest()
            && attempts_of(other) == self.attempts()
    }

    /// What the `earlier` trials of a commit have of this lineup's work, as far as the ledger still does.
    pub async fn kept(
        &self,
        client: &Client,
        earlier: impl Iterator<Item = &Trial>,
    ) -> Result<Kept> {
        let mut kept = Kept::new();
        for trial in earlier {
            let mut unused =
                Vec::from_iter(trial.attempts.iter().filter(|attempt| attempt.right.is_some()));
            for attempt in self.attempts() {
                let Some(at) = unused.iter().position(|old| old.agent == attempt.label()) else {
                    continue;
                };
                let work = unused.remove(at).work.clone().unwrap_or_default();
                if kept.contains_key(&attempt.id) {
                    continue;
                }
                let diff = match work.diff.clone() {
                    Some(diff) => client
                        .ledger()
                        .get_blob(GetBlobRequest { digest: diff.digest.clone() })
                        .await
                        .ok()
                        .map(|_| diff),
                    None => {
                        Some(client.blobs().upload(tempfile::NamedTempFile::new()?.path()).await?)
                    }
                };
                kept.extend(
                    diff.map(|diff| (attempt.id.clone(), PaidWork { diff: Some(diff), ..work })),
                );
            }
        }
        Ok(kept)
    }

    /// The fan-out that only runs these commits' tests. It has no agent, so nothing need be withheld.
    pub async fn screening(
        &self,
        client: &Client,
        commits: &[&Commit],
    ) -> Result<SubmitMissionRequest> {
        let items =
            commits.iter().map(|commit| item(commit, self.terms.source().clone(), Kept::new()));
        let objective =
            format!("Find which of {} can be replayed", text::count(commits.len(), "commit"));
        let mut request = self.of_items(client, &Vec::from_iter(items), objective).await?;
        let spec = request.spec.get_or_insert_default();
        (spec.budget, spec.policy) = (None, Some(Policy { no_judge: true, ..Policy::default() }));
        // A task needs an attempt, though a screening runs none.
        let entrant =
            Some(Entrant::Branch(Branch { name: "HEAD".to_owned(), commit: spec.base.clone() }));
        let fanout = spec.fanout.get_or_insert_default();
        fanout.attempts = vec![AttemptSpec { entrant, ..AttemptSpec::default() }];
        fanout.replay = Some(Replay { screens: true, history: None });
        Ok(request)
    }

    /// The fan-out that races these commits. Each has a source with nothing in it but its parent, so
    /// its jobs share no object, build or download with any that have seen a later commit.
    pub async fn races(
        &self,
        client: &Client,
        commits: Vec<(&Commit, Kept)>,
    ) -> Result<SubmitMissionRequest> {
        let mut items = Vec::new();
        for (commit, kept) in commits {
            let upload = origin::upload_alone(client, &self.repository, &commit.parent).await?;
            items.push(item(commit, Source { location: Some(Location::Upload(upload)) }, kept));
        }
        self.of_items(client, &items, format!("Replay {}", text::count(items.len(), "commit")))
            .await
    }

    async fn of_items(
        &self,
        client: &Client,
        items: &[Item],
        objective: String,
    ) -> Result<SubmitMissionRequest> {
        let mut request = self.template.clone();
        let spec = request.spec.get_or_insert_default();
        spec.graph = Some(Graph { objective, ..Graph::default() });
        spec.fanout.get_or_insert_default().inventory = Some(inventory(client, items).await?);
        Ok(request)
    }

    /// A race of one of its attempts, for the sake of its estimate.
    pub fn race_of(&self, attempt: &AttemptSpec) -> SubmitMissionRequest {
        let task = regatta_proto::TaskSpec {
            prompt: "Replay it".to_owned(),
            attempts: vec![attempt.clone()],
            ..Default::default()
        };
        let policy = Some(Policy { no_judge: true, ..Policy::default() });
        let spec = MissionSpec {
            tasks: vec![task],
            fanout: None,
            graph: None,
            policy,
            ..self.terms.clone()
        };
        SubmitMissionRequest { spec: Some(spec), ..SubmitMissionRequest::default() }
    }
}

fn attempts_of(spec: &MissionSpec) -> &[AttemptSpec] {
    spec.fanout.as_ref().map_or(&[], |fanout| &fanout.attempts)
}

fn item(commit: &Commit, source: Source, kept: Kept) -> Item {
    Item {
        id: commit.id.clone(),
        json: serde_json::json!({"id": commit.id}).to_string(),
        source: Some(source),
        base: commit.parent.clone(),
        case: Some(Case { commit: commit.id.clone(), prompt: commit.prompt.clone(), kept }),
    }
}

async fn inventory(client: &Client, items: &[Item]) -> Result<Inventory> {
    let mut file = tempfile::NamedTempFile::new()?;
    items.iter().try_for_each(|item| writeln!(file, "{}", serde_json::json!(item)))?;
    Ok(Inventory {
        items: Some(client.blobs().upload(file.path()).await?),
        count: items.len() as u32,
        total: items.len() as u32,
        source: "the history".to_owned(),
        read_time: Some(time::now()),
        fault: String::new(),
    })
}

/// Every folder that has the repository's files or objects, and its packages' names.
async fn withheld(repository: &Repository, head: &str) -> Result<Withheld> {
    let git = repository.git();
    let worktrees = git.command(["worktree", "list", "--porcelain", "-z"]).text().await?;
    let worktrees = worktrees.split('\0').filter_map(|line| line.strip_prefix("worktree "));
    let remotes = git
        .command(["config", "--get-regexp", r"^remote\..*\.url$"])
        .answer()
        .await?
        .unwrap_or_default();
    let remotes = remotes
        .lines()
        .filter_map(|line| Some(line.split_once(' ')?.1.trim_start_matches("file://")));
    let lenders = fs_err::read_to_string(repository.common_dir.join("objects/info/alternates"))
        .unwrap_or_default();
    let others =
        worktrees.chain(remotes).chain(lenders.lines()).map(|path| repository.root.join(path));
    let mut paths = Vec::new();
    for path in [repository.root.clone(), repository.common_dir.clone()].into_iter().chain(others) {
        // A remote's URL is no folder.
        paths.extend(fs_err::canonicalize(path).ok().map(|path| origin::utf8(&path)).transpose()?);
    }
    Ok(Withheld { paths, packages: history::packages(&git, head).await? })
}
