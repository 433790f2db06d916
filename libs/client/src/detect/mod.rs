//! Finds how a project is set up and tested, from the files of its base commit and a [table](table).

mod javascript;
mod project;
mod python;
mod siblings;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::Path;

use regatta_git::Git;
use regatta_graph::paths;

use crate::error::Result;
use project::{Folder, Project, matches, quoted};
use table::{ECOSYSTEMS, Ecosystem, Match, Values, fill, first_match};

/// The files that are read besides manifests and those that a row reads.
const ALSO_READ: [&str; 3] = ["tsconfig*.json", "requirements*.in", "*.props"];
/// How many projects below the root are tested, where the root has none.
const MAX_PROJECTS: usize = 4;
/// Folders whose projects are not what the repository is about.
const INCIDENTAL: [&str; 9] = [
    "doc",
    "docs",
    "example",
    "examples",
    "fixtures",
    "samples",
    "scripts",
    "third_party",
    "vendor",
];

/// A command that was found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    /// For the shell, at the repository's root.
    pub command: String,
    /// The file that gave it away.
    pub from: String,
}

/// What a commit says about how it is built.
#[derive(Clone, Debug, Default)]
pub struct Detected {
    /// Its tests, unless checks were given.
    pub checks: Vec<Found>,
    /// What installs the dependencies of the checks, be they found or given.
    pub setup: Option<Found>,
    /// The same for jobs that cannot read the user's checkout.
    pub setup_elsewhere: Option<Found>,
    /// What serves its pages.
    pub preview: Option<Found>,
    /// The folders outside the checkout that it depends on.
    pub siblings: Vec<String>,
}

/// Where to look, and what for.
#[derive(Clone, Copy, Default)]
pub struct Search<'a> {
    /// The folder that the user is in, from the root.
    pub folder: &'a str,
    /// The user's own checks, if they have set any.
    pub checks: Option<&'a [String]>,
    /// The user's checkout, if it is on this machine.
    pub checkout: Option<&'a Path>,
    /// Whether to look for a preview command too.
    pub finds_preview: bool,
}

/// Reads a commit.
pub async fn detect(git: &Git, commit: &str, search: Search<'_>) -> Result<Detected> {
    let rows = ECOSYSTEMS
        .iter()
        .flat_map(|each| each.managers.iter().chain(&each.checks).chain(&each.previews));
    let read = rows.filter(|row| row.says.is_some()).flat_map(|row| row.file.as_deref());
    let manifests = ECOSYSTEMS.iter().flat_map(|each| &each.manifests).map(String::as_str);
    let globs = BTreeSet::from_iter(
        manifests.chain(read).chain(ALSO_READ).flat_map(paths::normalize).flatten(),
    );
    let (patterns, names): (BTreeSet<_>, BTreeSet<_>) =
        globs.into_iter().partition(|glob| glob.contains('*'));
    let is_wanted = |path: &str| {
        let name = path.rsplit('/').next().unwrap_or(path);
        // A project has many tests, and one of them says as much as all.
        let is_near = !name.starts_with("test_") || path.matches('/').count() < 3;
        names.contains(name) || (is_near && patterns.iter().any(|glob| matches(glob, name)))
    };
    let mut project = Project::read(git, commit, is_wanted).await?;
    let setup_elsewhere = choose(&project, search).1;
    project.checkout = search.checkout.map(Path::to_owned);
    let (checks, setup) = choose(&project, search);
    let preview = search.finds_preview.then(|| preview_in(&project)).flatten();
    Ok(Detected { checks, setup, setup_elsewhere, preview, siblings: siblings::of(&project) })
}

/// The checks unless there are some, and the setup.
fn choose(project: &Project, search: Search) -> (Vec<Found>, Option<Found>) {
    let (mut checks, mut setups) = (Vec::new(), Vec::new());
    if let Some(given) = search.checks {
        for check in given {
            let words =
                Vec::from_iter(check.split(|c: char| c.is_whitespace() || "=;&|()'\"".contains(c)));
            let folder = project.folder(folder_named_in(&words));
            setups.extend(setups_for(&words, folder));
        }
    } else {
        let start = project.folder(search.folder);
        let nearest = start.ancestors().find_map(tests_in);
        for (check, setup) in nearest.map_or_else(|| tests_below(project), |tests| vec![tests]) {
            checks.push(check);
            setups.extend(setup);
        }
    }
    // With nothing to check, the agents still need the project's dependencies.
    if checks.is_empty() && search.checks.is_none_or(<[_]>::is_empty) {
        setups = setups_for(&[], project.folder(search.folder));
    }
    let mut seen = BTreeSet::new();
    setups.retain(|setup: &Found| seen.insert(setup.command.clone()));
    let each = |part: fn(&Found) -> String, separator| {
        Vec::from_iter(setups.iter().map(part)).join(separator)
    };
    let setup = match setups.len() {
        0 | 1 => setups.first().cloned(),
        _ => Some(Found {
            command: each(|setup| format!("({})", setup.command), " && "),
            from: each(|setup| setup.from.clone(), ", "),
        }),
    };
    (checks, setup)
}

/// The check of the project in a folder, with the setups that it needs.
fn tests_in(folder: Folder) -> Option<(Found, Vec<Found>)> {
    // Below the root, loose tests are part of a project further up.
    let projects = ECOSYSTEMS
        .iter()
        .filter(|each| folder.path.is_empty() || each.manifest_in(folder).is_some());
    projects.into_iter().find_map(|ecosystem| {
        let Managed { root, setup, mut values } = manage(ecosystem, folder);
        let member = folder.path.strip_prefix(&root.join("")).filter(|_| root.path != folder.path);
        values.extend(member.map(|path| ("member".to_owned(), quoted(path))));
        let found = first_match(&ecosystem.checks, folder, &values)?;
        let place = if found.row.run.contains("%member%") { root } else { folder };
        let setups = if ecosystem.programs.is_empty() {
            setups_for(&[], folder)
        } else {
            Vec::from_iter(setup)
        };
        Some((run_in(place, found, String::new()), setups))
    })
}

/// What serves the project at the root, or else the one in a folder that is usual for a front end.
fn preview_in(project: &Project) -> Option<Found> {
    let folders = ["", "web", "frontend", "client", "ui", "site", "apps/web"]
        .map(|path| project.folder(path));
    let in_folder = |ecosystem: &Ecosystem, folder| {
        let found = first_match(&ecosystem.previews, folder, &manage(ecosystem, folder).values)?;
        Some(run_in(folder, found, String::new()))
    };
    ECOSYSTEMS
        .iter()
        .find_map(|ecosystem| folders.iter().find_map(|folder| in_folder(ecosystem, *folder)))
}

/// Those of a repository that has a folder for each of its projects, such as `api/` and `web/`.
fn tests_below(project: &Project) -> Vec<(Found, Vec<Found>)> {
    let is_own = |path: &&str| {
        !path.starts_with('.') && !path.split('/').any(|name| INCIDENTAL.contains(&name))
    };
    let holders = project
        .files
        .iter()
        .filter(|(_, text)| !text.is_empty())
        .filter_map(|(path, _)| Some(path.rsplit_once('/')?.0));
    let folders = BTreeSet::from_iter(holders.filter(is_own));
    let at_depth = |depth: usize| {
        let folders = folders.iter().filter(|path| path.matches('/').count() == depth);
        Some(Vec::from_iter(folders.filter_map(|path| tests_in(project.folder(path)))))
            .filter(|found| !found.is_empty())
    };
    // Of many, no few would stand for the whole.
    (0..2).find_map(at_depth).filter(|found| found.len() <= MAX_PROJECTS).unwrap_or_default()
}

/// The setups that a command of these words needs: those of the ecosystems whose programs it names,
/// or if it names none, those of all that are in the folder and installed here.
fn setups_for(words: &[&str], folder: Folder) -> Vec<Found> {
    let is_named = |ecosystem: &&Ecosystem| {
        let mut names = words.iter().map(|word| word.rsplit('/').next().unwrap_or(word));
        names.any(|name| ecosystem.programs.iter().any(|program| program == name))
    };
    let names_any = ECOSYSTEMS.iter().any(|ecosystem| is_named(&ecosystem));
    let is_installed = |ecosystem: &Ecosystem| {
        ecosystem.programs.iter().any(|program| (folder.project.has_program)(program))
    };
    let needed = ECOSYSTEMS
        .iter()
        .filter(|ecosystem| if names_any { is_named(ecosystem) } else { is_installed(ecosystem) });
    let setup = |ecosystem: &'static Ecosystem| {
        let nearest = folder.ancestors().find(|above| ecosystem.manifest_in(*above).is_some());
        manage(ecosystem, nearest.or(folder.ancestors().last().filter(|_| names_any))?).setup
    };
    needed.filter_map(setup).collect()
}

/// The folder that a command goes to, as in `cd web` or `npm --prefix web`.
fn folder_named_in<'a>(words: &[&'a str]) -> &'a str {
    let flags =
        ["cd", "-C", "--prefix", "--dir", "--cwd", "--directory", "--project", "--working-dir"];
    let named = words.windows(2).find(|pair| {
        flags.contains(&pair[0]) && !pair[1].starts_with(['/', '-']) && !pair[1].contains("..")
    });
    named.map_or("", |pair| pair[1].trim_start_matches("./").trim_end_matches(['/', '.']))
}

/// How a project's dependencies are managed.
struct Managed<'a> {
    /// That of its workspace, or else its own.
    root: Folder<'a>,
    setup: Option<Found>,
    values: Values,
}

fn manage<'a>(ecosystem: &Ecosystem, folder: Folder<'a>) -> Managed<'a> {
    let is_workspace =
        |above: &Folder| first_match(&ecosystem.workspace, *above, &Values::new()).is_some();
    let has_own_lock = folder.files("{*.lock,*-lock.*}").next().is_some();
    let root = folder.ancestors().find(is_workspace).filter(|_| !has_own_lock).unwrap_or(folder);
    let values_in = |folder| match ecosystem.manifests[0].as_str() {
        "package.json" => javascript::values(folder),
        "pyproject.toml" => python::values(folder),
        _ => Values::new(),
    };
    let manager = first_match(&ecosystem.managers, root, &values_in(root));
    let mut values = values_in(folder);
    let given = manager.iter().flat_map(|manager| &manager.row.values);
    values.extend(Vec::from_iter(
        given.filter_map(|(name, template)| Some((name.clone(), fill(template, &values)?))),
    ));
    let installs =
        ecosystem.installs.is_empty() || first_match(&ecosystem.installs, root, &values).is_some();
    let manifest = ecosystem.manifest_in(root).unwrap_or("your checkout".to_owned());
    let setup = manager
        .filter(|manager| installs && !manager.command.is_empty())
        .map(|manager| run_in(root, manager, manifest));
    Managed { root, setup, values }
}

/// A row's command as it is run from the root. `otherwise` says where it is from if it matched no file.
fn run_in(folder: Folder, Match { command, file, .. }: Match, otherwise: String) -> Found {
    let command = if folder.path.is_empty() {
        command
    } else {
        format!("cd {} && {command}", quoted(folder.path))
    };
    Found { command, from: file.unwrap_or(otherwise) }
}
