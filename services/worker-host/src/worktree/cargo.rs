//! What Cargo leaves in its target folder after the source of it is gone.

use std::io;
use std::path::{Path, PathBuf};

use crate::files;

/// Removes the programs that were linked last. They are only links to other files, which the next
/// build makes again at no cost, unless their source is deleted or no longer compiles.
pub fn remove_products(target: &Path) -> io::Result<()> {
    for profile in profiles(target) {
        let examples =
            folders_in(&profile).into_iter().filter(|folder| folder.ends_with("examples"));
        for product in examples.chain([profile]).flat_map(|folder| files::children(&folder)) {
            if product.is_file() && !product.ends_with(".cargo-lock") {
                files::remove(&product)?;
            }
        }
    }
    Ok(())
}

/// Removes what the build scripts of these packages wrote, which no later run of them would.
pub fn remove_script_output(target: &Path, packages: &[String]) -> io::Result<()> {
    let is_theirs = |run: &PathBuf| {
        let name = run.file_name().unwrap_or_default().to_string_lossy();
        name.rsplit_once('-').is_some_and(|(package, _)| packages.iter().any(|own| own == package))
    };
    let scripts = profiles(target)
        .flat_map(|profile| folders_in(&profile))
        .filter(|folder| folder.ends_with("build"));
    let runs = scripts.flat_map(|folder| folders_in(&folder)).filter(is_theirs);
    runs.filter(|run| run.join("out").exists()).try_for_each(|run| files::remove(&run))
}

/// The name of the package whose build script this is.
pub fn package_of(script: &Path) -> Option<String> {
    let manifest: toml::Table =
        files::small_text(&script.with_file_name("Cargo.toml"))?.parse().ok()?;
    Some(manifest.get("package")?.get("name")?.as_str()?.to_owned())
}

/// Such as `debug`, also under the folder of another platform.
fn profiles(target: &Path) -> impl Iterator<Item = PathBuf> {
    let folders = folders_in(target)
        .into_iter()
        .flat_map(|outer| folders_in(&outer).into_iter().chain([outer]));
    folders.filter(|folder| folder.join(".cargo-lock").exists())
}

fn folders_in(folder: &Path) -> Vec<PathBuf> {
    files::children(folder).into_iter().filter(|path| path.is_dir() && !path.is_symlink()).collect()
}
