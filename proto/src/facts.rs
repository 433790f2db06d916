//! Methods on messages that more than one service needs to agree on.

use std::sync::LazyLock;

use crate::attempt_spec::Entrant;
use crate::source::Location;
use crate::{
    Agent, Attempt, AttemptSpec, Blob, Candidate, CheckResult, Failure, FailureKind, Fanout,
    Inventory, JobRecord, JobResult, Judge, Mission, MissionSpec, Recipe, Role, Row, Scorecard,
    Source, Task, TaskKind, TaskSpec, Terms, Upload, Usage,
};

impl Failure {
    /// A failure without a hint.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind: kind.into(), message: message.into(), ..Self::default() }
    }

    /// The same failure, with a kind that this build does not know made unspecified: JSON, and so
    /// the ledger, has no way to write it.
    pub fn of_known_kind(self) -> Self {
        Self { kind: self.kind().into(), ..self }
    }

    /// Adds what a person can do next.
    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }
}

impl Source {
    /// What stands for its repository, from one mission to the next.
    pub fn repository(&self) -> &str {
        self.upload().map_or(self.place(), |upload| &upload.repository)
    }

    /// The repository's path, if it is on the host's own machine.
    pub fn path(&self) -> Option<&str> {
        match self.location.as_ref()? {
            Location::Path(path) => Some(path),
            _ => None,
        }
    }

    /// The repository's URL, if hosts fetch it.
    pub fn url(&self) -> Option<&str> {
        match self.location.as_ref()? {
            Location::Url(url) => Some(url),
            _ => None,
        }
    }

    /// The upload, if the client sent the repository.
    pub fn upload(&self) -> Option<&Upload> {
        match self.location.as_ref()? {
            Location::Upload(upload) => Some(upload),
            _ => None,
        }
    }

    /// Whether it names a path, and so means something only on the caller's own machine.
    pub fn is_local(&self) -> bool {
        self.path().is_some() || self.url().is_some_and(|url| url.starts_with("file://"))
    }

    /// Where a person would look for the repository.
    pub fn place(&self) -> &str {
        self.path()
            .or(self.url())
            .or(self.upload().map(|upload| upload.checkout.as_str()))
            .unwrap_or_default()
    }
}

impl MissionSpec {
    /// The source, which every admitted spec has.
    pub fn source(&self) -> &Source {
        const NOWHERE: &Source = &Source { location: None };
        self.source.as_ref().unwrap_or(NOWHERE)
    }

    /// The blobs that it refers to, besides its tasks'.
    pub fn own_blobs(&self) -> impl Iterator<Item = &Blob> {
        let packs = self.source().upload().into_iter().flat_map(Upload::blobs);
        let inventory = self.fanout.iter().flat_map(|fanout| &fanout.inventory().items);
        packs.chain(self.session.iter().flat_map(|session| &session.sealed)).chain(inventory)
    }

    /// Whether it is a fan-out that will run no item.
    pub fn is_inert(&self) -> bool {
        let has_work =
            |fanout: &Fanout| fanout.inventory().count > 0 && fanout.inventory().fault.is_empty();
        self.fanout.as_ref().is_some_and(|fanout| !(fanout.execute && has_work(fanout)))
    }

    /// Present if it is a replay.
    pub fn replay(&self) -> Option<&crate::Replay> {
        self.fanout.as_ref()?.replay.as_ref()
    }

    /// Stands for its setup and its checks.
    pub fn checks_digest(&self) -> String {
        // Admission lets no NUL into a command.
        let commands = std::iter::once(&self.setup).chain(&self.checks);
        crate::hash::sha256(commands.map(String::as_str).collect::<Vec<_>>().join("\0"))
    }

    /// The label of each agent that may judge.
    pub fn judges(&self) -> Vec<String> {
        self.policy().judge.iter().flat_map(Judge::agents).map(Agent::label).collect()
    }

    /// Every agent that it names: the entrants in order, and then the helpers.
    pub fn agents(&self) -> impl Iterator<Item = &Agent> {
        let entrants = self.tasks.iter().flat_map(|task| &task.attempts);
        let entrants = entrants.chain(self.fanout.iter().flat_map(|fanout| &fanout.attempts));
        let policy = self.policy.iter();
        let judges = policy.clone().flat_map(|policy| &policy.judge).flat_map(Judge::agents);
        let writers = policy.flat_map(|policy| &policy.test_writer);
        let reviewers = self.graph.iter().flat_map(|graph| &graph.reviewer);
        entrants.filter_map(AttemptSpec::agent).chain(writers).chain(judges).chain(reviewers)
    }
}

impl Fanout {
    /// The inventory, which every admitted fan-out has.
    pub fn inventory(&self) -> &Inventory {
        static NONE: LazyLock<Inventory> = LazyLock::new(Inventory::default);
        self.inventory.as_ref().unwrap_or(&NONE)
    }

    /// The recipe, likewise.
    pub fn recipe(&self) -> &Recipe {
        static NONE: LazyLock<Recipe> = LazyLock::new(Recipe::default);
        self.recipe.as_ref().unwrap_or(&NONE)
    }
}

impl Recipe {
    /// Whether what its items change is kept.
    pub fn keeps_changes(&self) -> bool {
        self.writes.as_ref().is_none_or(|paths| !paths.patterns.is_empty())
    }
}

impl Row {
    /// The kind of a row that says nothing of its item, but why not.
    pub const HOLD: &str = "hold";
}

impl crate::DatabaseGrant {
    /// What a person has to type in order to give it.
    pub fn acknowledgement(&self) -> String {
        let what = if self.destructive { "destroy data in" } else { "write to" };
        format!("let mission {} {what} the database", self.mission_id)
    }
}

impl Terms {
    /// Their spec's.
    pub fn digest(&self) -> &str {
        self.spec.as_ref().map_or("", |spec| &spec.digest)
    }
}

impl Role {
    /// Its name as people write it, such as `submit`.
    pub fn name(self) -> String {
        self.as_str_name().trim_start_matches("ROLE_").to_lowercase()
    }
}

impl Upload {
    /// Its packs, in order.
    pub fn packs(&self) -> impl Iterator<Item = &Blob> {
        self.bundles.iter().filter_map(|bundle| bundle.pack.as_ref())
    }

    /// Every blob that it refers to.
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.packs().chain(&self.lfs_objects)
    }
}

impl Candidate {
    /// Its message before any commit hook saw it.
    pub fn draft(&self) -> &str {
        if self.draft_message.is_empty() { &self.message } else { &self.draft_message }
    }

    /// The blobs from which it is rebuilt: all but its diff.
    pub fn objects(&self) -> impl Iterator<Item = &Blob> {
        let submodules = self.submodules.iter().map(|submodule| &submodule.pack);
        let lfs_files = self.lfs_files.iter().map(|file| &file.content);
        [&self.pack].into_iter().chain(submodules).chain(lfs_files).flatten()
    }
}

impl crate::GitSettings {
    /// The hooks that git runs on a commit, in their order.
    pub const COMMIT_HOOKS: [&str; 3] = ["pre-commit", "prepare-commit-msg", "commit-msg"];

    /// Whether the user has this hook.
    pub fn has_hook(&self, name: &str) -> bool {
        let path = std::path::Path::new(&self.hooks_folder).join(name);
        self.hooks.iter().any(|file| file.executable && path == std::path::Path::new(&file.path))
    }

    /// Whether the user has any that git runs on a commit.
    pub fn has_hooks(&self) -> bool {
        Self::COMMIT_HOOKS.iter().any(|name| self.has_hook(name))
    }

    /// The value of a setting.
    pub fn setting(&self, key: &str) -> Option<&str> {
        Some(&self.config.iter().rfind(|setting| setting.key == key)?.value)
    }
}

impl Agent {
    /// As it is given on the command line.
    pub fn label(&self) -> String {
        let command = if self.alias.is_empty() { self.command.as_str() } else { "" };
        let name = match (command, self.model.as_str()) {
            ("", "") => self.known_as().to_owned(),
            ("", detail) | (detail, _) => format!("{}:{detail}", self.known_as()),
        };
        let effort = (!self.effort.is_empty()).then(|| format!(",effort={}", self.effort));
        let permissions = (self.permissions() != crate::Permissions::Unspecified)
            .then(|| format!(",permissions={}", self.permissions().name()));
        name + &effort.unwrap_or_default() + &permissions.unwrap_or_default()
    }

    /// Whose rate limit it is under. Each model has its own, and so has each command.
    pub fn provider(&self) -> String {
        match [&self.command, &self.model].into_iter().find(|detail| !detail.is_empty()) {
            Some(detail) => format!("{}-{:.12}", self.name, crate::hash::sha256(detail)),
            None => self.name.clone(),
        }
    }

    /// The name that the user has for it.
    pub fn known_as(&self) -> &str {
        if self.alias.is_empty() { &self.name } else { &self.alias }
    }

    /// Its model, or where it chooses that itself its own name, by which a price table knows its default.
    pub fn priced_as(&self) -> &str {
        if self.model.is_empty() { &self.name } else { &self.model }
    }

    /// The agent that repairs this one's work.
    pub fn repairer(&self) -> Self {
        let model = if self.repair_model.is_empty() { &self.model } else { &self.repair_model };
        Self { model: model.clone(), ..self.clone() }
    }
}

impl crate::Permissions {
    /// As settings and flags have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::Unspecified | Self::Workspace => "workspace",
            Self::Unrestricted => "unrestricted",
        }
    }
}

impl AttemptSpec {
    /// The agent, unless the candidate is ready-made.
    pub fn agent(&self) -> Option<&Agent> {
        match &self.entrant {
            Some(Entrant::Agent(agent)) => Some(agent),
            _ => None,
        }
    }

    /// The diff, if it is a patch.
    pub fn patch_blob(&self) -> Option<&Blob> {
        match &self.entrant {
            Some(Entrant::Patch(patch)) => patch.diff.as_ref(),
            _ => None,
        }
    }

    /// The entrant, much as it is given on the command line.
    pub fn label(&self) -> String {
        match &self.entrant {
            Some(Entrant::Agent(agent)) => agent.label(),
            Some(Entrant::Patch(patch)) => format!("patch {}", patch.name),
            Some(Entrant::Branch(branch)) => format!("branch {}", branch.name),
            None => String::new(),
        }
    }
}

impl Mission {
    /// The attempts of every task.
    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.tasks.iter().flat_map(|task| &task.attempts)
    }

    /// A race's winning attempt. A graph has none of its own.
    pub fn winner(&self) -> Option<&Attempt> {
        self.tasks.first().filter(|_| self.graph.is_none())?.winning_attempt()
    }

    /// What its branch holds: a race's winner, or all of a graph's together.
    pub fn result(&self) -> Option<&Candidate> {
        match &self.graph {
            Some(graph) => graph.result.as_ref(),
            None => self.winner()?.candidate.as_ref(),
        }
    }
}

impl Task {
    /// The attempt that won.
    pub fn winning_attempt(&self) -> Option<&Attempt> {
        self.attempts.iter().find(|attempt| attempt.id == self.winner)
    }
}

impl TaskSpec {
    /// The id of the task that a graph's final reviewer is given.
    pub const FINAL_REVIEW: &str = "final-review";

    /// Whether it may change nothing.
    pub fn is_read_only(&self) -> bool {
        self.kind() == TaskKind::Review
            || self.writes.as_ref().is_some_and(|paths| paths.patterns.is_empty())
    }

    /// For an item that has a repository of its own: that item.
    pub fn elsewhere(&self) -> Option<&crate::Item> {
        self.item.as_ref().filter(|item| item.source.is_some())
    }

    /// The blobs that it refers to.
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let diffs = self.attempts.iter().filter_map(|attempt| match &attempt.entrant {
            Some(Entrant::Patch(patch)) => patch.diff.as_ref(),
            _ => None,
        });
        let own_source =
            self.case().and(self.item.as_ref()).and_then(|item| item.source.as_ref()?.upload());
        let inputs = self.inputs.iter().flat_map(|input| &input.content);
        diffs.chain(inputs).chain(own_source.into_iter().flat_map(Upload::blobs))
    }

    /// In a replay: the commit that it stands for.
    pub fn case(&self) -> Option<&crate::Case> {
        self.item.as_ref()?.case.as_ref()
    }
}

impl Scorecard {
    /// Whether checks ran and every one passed.
    pub fn passed(&self) -> bool {
        self.failure.is_none() && !self.checks.is_empty() && self.first_failed().is_none()
    }

    /// The first check that did not pass.
    pub fn first_failed(&self) -> Option<&CheckResult> {
        self.checks.iter().find(|check| !check.passed)
    }
}

impl JobResult {
    /// Every blob that the result refers to.
    pub fn blobs(&self) -> Vec<Blob> {
        let candidate = self
            .candidate
            .iter()
            .flat_map(|candidate| candidate.diff.iter().chain(candidate.objects()));
        candidate
            .chain(&self.link)
            .chain(self.logs.iter().flat_map(|log| &log.blob))
            .chain(self.screenshots.iter().flat_map(crate::Screenshots::blobs))
            .chain(
                self.checks.iter().flat_map(|check| &check.images).flat_map(|image| &image.content),
            )
            .chain(self.session.iter().flat_map(|session| &session.sealed))
            .cloned()
            .collect()
    }

    /// The result as anyone may see it: without the key to its session.
    pub fn public(mut self) -> Self {
        self.session.iter_mut().for_each(|session| session.key.clear());
        self
    }
}

impl crate::Screenshots {
    /// Every picture.
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.pages.iter().flat_map(|shot| shot.image.iter().chain(&shot.difference))
    }
}

impl JobRecord {
    /// The record as anyone may see it.
    pub fn public(self) -> Self {
        Self { result: self.result.map(JobResult::public), ..self }
    }
}

impl Usage {
    /// Tokens of every kind.
    pub fn tokens(&self) -> u64 {
        [self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens]
            .into_iter()
            .fold(0, u64::saturating_add)
    }

    /// The sum of two usages. Its cost is unknown if either one's is.
    pub fn plus(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }

    /// Combines each count of two usages, and their costs if both are known.
    pub fn zip(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            input_tokens: with(self.input_tokens, other.input_tokens),
            output_tokens: with(self.output_tokens, other.output_tokens),
            cache_read_tokens: with(self.cache_read_tokens, other.cache_read_tokens),
            cache_write_tokens: with(self.cache_write_tokens, other.cache_write_tokens),
            cache_write_1h_tokens: with(self.cache_write_1h_tokens, other.cache_write_1h_tokens),
            web_searches: with(self.web_searches, other.web_searches),
            cost_micro_usd: self.cost_micro_usd.zip(other.cost_micro_usd).map(|(a, b)| with(a, b)),
        }
    }
}
