use std::io::Write;

use regatta_git::Repository;
use serde_json::json;

use crate::context::Context;
use crate::ui::text;
use regatta_client::detect::{self, Detected, Found, Search};
use regatta_client::error::{Error, Exit, Result};
use regatta_client::lineup;
use regatta_client::origin::Origin;

/// The settings that are left at their defaults.
const REST: &str = r#"
# Formats each candidate before its checks, so that none loses on layout.
# format = "npx prettier --write ."

# Files that the setup depends on, besides lockfiles and those that it is seen to read.
# setup_inputs = ["schema/*.sql"]

# Untracked folders to keep between jobs, besides Cargo's. Name one only if the
# checks bring it up to date by themselves.
# build_folders = ["build"]

# How long an agent may work, how long it may print nothing, and how long a check may take.
# timeout = "30m"
# idle_timeout = "15m"
# check_timeout = "30m"

# "manual" stops at the scoreboard, and leaves the choice to you.
# pick = "auto"

# The agent that reads the task and every survivor. By default it is one of those that race; "none" turns it off.
# judge = "codex"

# A known mistake, in a line that a candidate adds. The action is "warn" or "disqualify".
# rules = [{ pattern = 'time\.sleep\(', paths = ["tests/"], message = "Wait for the event.", action = "warn" }]
"#;

/// Write a commented regatta.toml from what the repository and this machine have
#[derive(clap::Args)]
pub struct Args {
    /// The repository [default: the one around the current folder]
    #[arg(long, value_name = "DIR")]
    repo: Option<String>,
    /// Replace a regatta.toml that is there
    #[arg(long)]
    force: bool,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let origin = Origin::open(args.repo.as_deref()).await?;
    let repository =
        origin.checkout().filter(|repository| repository.has_checkout).ok_or_else(|| {
            Error::bad_input(
                "regatta.toml belongs at the root of a checkout, and this repository has none",
            )
            .with_hint("run this in a clone of it")
        })?;
    let path = repository.root.join("regatta.toml");
    if fs_err::symlink_metadata(&path).is_ok() && !args.force {
        return Err(Error::bad_input(format!("{} is already there", path.display()))
            .with_hint("edit it, or replace it with --force"));
    }
    let detected = match origin.commit("HEAD").await {
        Some(head) => {
            let search = Search {
                checkout: Some(&repository.root),
                finds_preview: true,
                ..Search::default()
            };
            detect::detect(&repository.git(), &head, search).await?
        }
        None => Detected::default(),
    };
    let checks = Vec::from_iter(detected.checks.iter().map(|check| check.command.as_str()));
    let setup = detected.setup.as_ref().map_or("", |setup| &setup.command);
    let agents = lineup::on_hosts(&context.connect().await?).await?;
    let agents: Vec<&str> = agents.iter().map(|kind| kind.name()).collect();

    let mut draft = tempfile::NamedTempFile::new_in(&repository.root)?;
    draft.write_all(template(&agents, &detected).as_bytes())?;
    fs_err::set_permissions(draft.path(), std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    draft.persist(&path).map_err(std::io::Error::from)?;

    let mut lines = vec![
        text::safe(&format!("Wrote {}.", path.display())),
        match agents.as_slice() {
            [] => "  agents  none found; install Claude Code or Codex".to_owned(),
            agents => format!("  agents  {}", agents.join(", ")),
        },
        match checks.as_slice() {
            [] => "  checks  none found; add your test command".to_owned(),
            checks => text::safe_lines(&format!("  checks  {}", checks.join("\n          "))),
        },
    ];
    lines.extend((!setup.is_empty()).then(|| text::safe(&format!("  setup   {setup}"))));
    let preview = detected.preview.as_ref().map(|preview| &preview.command);
    lines.extend(preview.map(|command| text::safe(&format!("  preview {command}"))));
    if needs_its_env_file(repository).await? {
        lines.push("Worktrees will lack the ignored .env. If the checks need it: echo .env >> .worktreeinclude".to_owned());
    }
    lines.push("`regatta doctor` tries it out.".to_owned());

    let document = json!({"path": path.to_string_lossy(), "agents": agents, "checks": checks, "setup": setup, "preview": preview});
    context.printer.result(&document, &lines.join("\n"));
    Ok(Exit::Success)
}

async fn needs_its_env_file(repository: &Repository) -> Result<bool> {
    Ok(repository.root.join(".env").is_file()
        && repository.git().command(["check-ignore", ".env"]).answer().await?.is_some()
        && !repository.included_files().await?.contains(&".env".into()))
}

fn template(agents: &[&str], detected: &Detected) -> String {
    let agents = match agents {
        [] => r#"# agents = ["claude", "codex"]"#.to_owned(),
        agents => format!("agents = {agents:?}"),
    };
    let quoted = |found: &Found| toml::Value::from(found.command.as_str()).to_string();
    let each = |part: &dyn Fn(&Found) -> String| {
        Vec::from_iter(detected.checks.iter().map(part)).join(", ")
    };
    let checks = match detected.checks.as_slice() {
        [] => r#"# checks = ["make test"]"#.to_owned(),
        _ => format!(
            "# Chosen from {}.\nchecks = [{}]",
            each(&|found| text::safe(&found.from)),
            each(&quoted)
        ),
    };
    // One that uses this checkout's own environment would not work for the rest of the team.
    let setup = match &detected.setup {
        Some(setup) if detected.setup == detected.setup_elsewhere => {
            format!("setup = {}", quoted(setup))
        }
        Some(setup) => {
            format!("# Left out, it is chosen on each machine.\n# setup = {}", quoted(setup))
        }
        None => r#"# setup = "npm ci""#.to_owned(),
    };
    let preview = match &detected.preview {
        Some(preview) => format!("preview = {}", quoted(preview)),
        None => r#"# preview = "npm run dev -- --port $PORT""#.to_owned(),
    };
    format!(
        "# Regatta's settings for this repository. A flag or a REGATTA_* variable overrides each.\n\n\
         # Who races: \"claude\" or \"codex\", with \":MODEL\" if you like, or \"cmd:\" and a shell command.\n\
         {agents}\n\n\
         # Attempts for each agent.\n# attempts = 1\n\n\
         # Start this many attempts, in that order, and as many more only while none is tested or judged.\n\
         # Leave it out to start all at once, which is quicker and costs more.\nescalate = 1\n\n\
         # What a candidate must pass, run in order at the root of a clean worktree.\n\
         {checks}\n\n\
         # Readies a clean worktree. It runs again only when its inputs change.\n\
         {setup}\n\n\
         # Serves the project on $PORT, so that `regatta preview` and the console can show a candidate running.\n\
         {preview}\n\n\
         # The pages that you and the judge get screenshots of, for each candidate. This needs Chromium.\n\
         # screenshots = [\"/\"]\n{REST}"
    )
}
