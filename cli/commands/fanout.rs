use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use regatta_graph::item;
use regatta_proto::{Fanout, Graph};
use regatta_runtime::Problem;

use crate::context::Context;
use crate::flags::{MissionArgs, choice};
use crate::launch;
use regatta_client::config::{Config, List};
use regatta_client::draft::{self, Start};
use regatta_client::error::{Error, Exit, Result};
use regatta_client::fanout::inventory::{Gathering, InventorySource, Open};
use regatta_client::fanout::recipe::{Changes, RecipeFile, SHIPPED};
use regatta_client::lineup::{self, Entry};
use regatta_client::submission::Submission;

/// Run a command, an agent or a race for each item of an inventory, and account for every one
#[derive(clap::Args)]
pub struct Args {
    /// What agents are to do for each item; {{FIELD}} stands for a field of it
    task: Option<String>,
    /// A shell command for each item, which it gets as JSON on standard input, and its id in REGATTA_ITEM_ID
    #[arg(long, value_name = "CMD", conflicts_with_all = ["agents", "attempts"])]
    each: Option<String>,
    /// `migrate`, `green-close`, `draft-close`, or a recipe file
    #[arg(long, value_name = "NAME|FILE")]
    recipe: Option<String>,
    /// Print the recipe of that name, as a start for your own
    #[arg(long, value_name = "NAME", exclusive = true, value_parser = SHIPPED.map(|shipped| shipped.0))]
    print_recipe: Option<String>,
    /// Run the items; without this, the inventory is only frozen and shown
    #[arg(long)]
    execute: bool,
    /// How many items are under way at once
    #[arg(long, value_name = "N", default_value = "2")]
    concurrency: NonZeroU32,
    /// Only the first so many items
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Let the commands share one tree, to which they cannot write
    #[arg(long, conflicts_with = "writes")]
    read_only: bool,
    /// Keep each item's changes, if they are to these paths, which may have {{FIELD}} in them
    #[arg(long, value_name = "PATH")]
    writes: Vec<String>,
    /// An agent for each item; more than one makes it a race [default: the configured ones, or the first on PATH]
    #[arg(long = "agent", value_name = "NAME[:MODEL]")]
    agents: Vec<String>,
    /// Attempts for each agent
    #[arg(short = 'n', long, value_name = "N")]
    attempts: Option<NonZeroU32>,
    /// A shell command that each change must pass [default: the project's own tests]
    #[arg(long = "check", value_name = "CMD")]
    checks: Vec<String>,
    /// A shell command that readies a clean worktree
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// Share the items among the hosts of these names
    #[arg(long = "host", value_name = "NAME")]
    hosts: Vec<String>,
    #[command(flatten)]
    mission: MissionArgs,
    #[command(flatten)]
    from: InventoryArgs,
}

#[derive(clap::Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Inventory")]
struct InventoryArgs {
    /// A file of CSV, JSON, JSON Lines or plain lines, or `-`; an item's identity is its `id`
    #[arg(long = "inventory", value_name = "FILE")]
    file: Option<PathBuf>,
    /// The files in the base commit that match this
    #[arg(long, value_name = "PATTERN")]
    glob: Option<String>,
    /// What this shell command prints, read as a file is
    #[arg(long = "from-command", value_name = "CMD")]
    command: Option<String>,
    /// What is open on the forge
    #[arg(long, value_name = "WHAT", value_parser = choice::<Open>())]
    forge: Option<Open>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    if let Some((_, text)) =
        SHIPPED.iter().find(|(name, _)| Some(*name) == args.print_recipe.as_deref())
    {
        context.printer.result(text, text.trim_end());
        return Ok(Exit::Success);
    }
    let file = args.recipe_file()?;
    let recipe = file.recipe(args.task.as_deref().unwrap_or_default())?;
    if recipe.command.trim().is_empty() && recipe.prompt.is_empty() {
        return Err(Error::bad_input("there is nothing to do for each item")
            .with_hint("give --each CMD, --recipe NAME, or a task for agents"));
    }
    let (agents, checks) = (List::given(args.agents), List::given(args.checks));
    let layer =
        Config { agents, checks, attempts: args.attempts, setup: args.setup, ..Config::default() };
    let asked = args.mission.request(context, layer)?;
    let Start { origin, base, destination, mut config, checkout } =
        asked.start(Config::default()).await?;
    if !recipe.keeps_changes() {
        config.checks = Some(List::Many(Vec::new()));
    }
    let InventoryArgs { file: listed, glob, command, forge } = args.from;
    let given = InventorySource { file: listed, glob, command, forge };
    let from = if given == InventorySource::default() { &file.written.inventory } else { &given };
    let mut items = Gathering::read(from, &origin, &base, args.limit.map(Into::into)).await?;
    items.notes.iter().for_each(|note| context.printer.note(note));
    let client = context.connect().await?;
    let mut submission = Submission::new(origin, base, config).await?;
    submission.commits = std::mem::take(&mut items.commits);
    let mut needed = item::placeholders(&recipe.prompt);
    needed.retain(|name| name != "merge_commit");
    let inventory = items.freeze(&client, &submission.origin, &recipe.pull_field, &needed).await?;

    let names = match List::values(submission.config.agents.clone()) {
        _ if !recipe.command.is_empty() => Vec::new(),
        given if given.is_empty() => vec![lineup::installed(&client).await?.swap_remove(0)],
        given => given,
    };
    let (entries, each) = (
        names.into_iter().map(Entry::Agent).collect::<Vec<_>>(),
        submission.config.attempts.map_or(1, NonZeroU32::get),
    );
    let attempts = lineup::attempts(&entries, each as usize, &submission, &client).await?;
    let mut request =
        submission.request(&client, Vec::new(), &asked.settings, asked.options.is_remote).await?;
    let spec = request.spec.get_or_insert_default();
    destination.set(spec);
    spec.budget.take_if(|_| attempts.is_empty() && !recipe.keeps_changes());
    let what = [
        args.task.as_deref().unwrap_or_default(),
        args.recipe.as_deref().unwrap_or_default(),
        &recipe.command,
    ];
    let what = what
        .into_iter()
        .find(|text| !text.is_empty())
        .and_then(|text| text.lines().next())
        .unwrap_or_default();
    spec.graph = Some(Graph {
        objective: format!("{what}, for each item of {}", inventory.source),
        ..Graph::default()
    });
    spec.fanout = Some(Fanout {
        inventory: Some(inventory),
        recipe: Some(recipe),
        attempts,
        execute: args.execute,
        concurrency: args.concurrency.get(),
        hosts: args.hosts,
        retry_of: String::new(),
        replay: None,
    });
    client
        .scheduler()
        .preview_mission(request.clone())
        .await
        .map_err(|status| file.blame(Problem::from(status)))?;
    for warning in draft::warnings(&submission, checkout.as_ref(), "").await? {
        context.printer.warning(&warning);
    }
    launch::submit(context, client, request, &submission.detected, args.mission.detach).await
}

impl Args {
    /// The recipe, as the flags change it.
    fn recipe_file(&self) -> Result<RecipeFile> {
        let mut file =
            self.recipe.as_deref().map_or(Ok(RecipeFile::default()), RecipeFile::open)?;
        let written = &mut file.written;
        if let Some(command) = &self.each {
            written.command.clone_from(command);
        }
        if self.read_only {
            written.changes = Changes::Forbid;
        } else if !self.writes.is_empty() {
            (written.changes, written.writes) = (Changes::Keep, List::given(self.writes.clone()));
        }
        Ok(file)
    }
}
