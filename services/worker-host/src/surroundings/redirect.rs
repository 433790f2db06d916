//! Points at a job's worktree whatever would lead its tools to the user's checkout, or to a build
//! folder that other jobs share.

use std::env::{join_paths, split_paths};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use regatta_agents::Environment;

use crate::files;

/// Cargo's settings for where it builds, as variables and as keys under `[build]`.
const CARGO_PLACES: [(&[&str], &str); 2] = [
    (&["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"], "target-dir"),
    (&["CARGO_BUILD_BUILD_DIR"], "build-dir"),
];

/// The name of the folder for [`python`], beside a worktree.
pub const PYTHON_FILES: &str = "sitecustomize";

/// Moves each path in `env` that is inside one of `checkouts`, if the worktree has the same.
pub fn paths(env: &mut Environment, checkouts: &[PathBuf], root: &Path) {
    let moved = |path: PathBuf| {
        let inside = checkouts.iter().find_map(|checkout| path.strip_prefix(checkout).ok());
        let same = inside.map(|inside| root.join(inside).components().collect::<PathBuf>());
        same.filter(|same| same.exists()).unwrap_or(path)
    };
    for (_, value) in env.iter_mut().filter(|(name, _)| *name != "HOME") {
        if let Ok(joined) = join_paths(split_paths(value).map(moved)) {
            *value = joined;
        }
    }
}

/// Has Python do the same for editable installs. `folder` is for the files that this takes.
pub fn python(
    env: &mut Environment,
    checkouts: &[PathBuf],
    root: &Path,
    folder: &Path,
) -> io::Result<()> {
    let given = env.get("PYTHONPATH").into_iter().flat_map(split_paths);
    let Ok(search_path) = join_paths([folder.to_owned()].into_iter().chain(given)) else {
        return Ok(());
    };
    let places = [root].into_iter().chain(checkouts.iter().map(PathBuf::as_path));
    let places: Vec<&[u8]> = places.map(|place| place.as_os_str().as_bytes()).collect();
    fs_err::create_dir_all(folder)?;
    fs_err::write(folder.join("places"), places.join(&0))?;
    fs_err::write(folder.join("sitecustomize.py"), include_str!("sitecustomize.py"))?;
    env.insert("PYTHONPATH".to_owned(), search_path);
    Ok(())
}

/// Activates the virtual environment that a setup has left in the first of these folders.
pub fn virtual_environment(env: &mut Environment, folders: &[PathBuf]) {
    let places = folders.iter().flat_map(|folder| [".venv", "venv"].map(|name| folder.join(name)));
    let Some(place) = places.into_iter().find(|place| place.join("pyvenv.cfg").exists()) else {
        return;
    };
    let given = env.get("PATH").into_iter().flat_map(split_paths);
    if let Ok(path) = join_paths([place.join("bin")].into_iter().chain(given)) {
        env.extend([("PATH".to_owned(), path), ("VIRTUAL_ENV".to_owned(), place.into())]);
    }
}

/// Has Cargo build inside the worktree, if the `host`'s settings or the repository's say elsewhere.
pub fn cargo(env: &mut Environment, host: &Environment, root: &Path) {
    let home = host.get("CARGO_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(Path::new(host.get("HOME")?).join(".cargo")));
    let folders = root.ancestors().map(|folder| folder.join(".cargo")).chain(home);
    let configs: Vec<(PathBuf, toml::Table)> = folders
        .flat_map(|folder| ["config.toml", "config"].map(|name| folder.join(name)))
        .filter_map(|file| {
            let text = files::small_text(&fs_err::canonicalize(&file).ok()?)?;
            Some((file.parent()?.parent()?.to_owned(), text.parse().ok()?))
        })
        .collect();
    for (variables, key) in CARGO_PLACES {
        let configured = configs
            .iter()
            .find_map(|(from, config)| Some((from, config.get("build")?.get(key)?.as_str()?)));
        let is_shared = configured.is_some_and(|(from, place)| {
            from != root || place.starts_with(['/', '{']) || place.contains("..")
        });
        if is_shared || variables.iter().any(|variable| host.contains_key(*variable)) {
            env.extend(
                variables
                    .iter()
                    .map(|variable| ((*variable).to_owned(), root.join("target").into())),
            );
        }
    }
}
