//! The ignored files that `.worktreeinclude` names, and other things that a worktree gets from the checkout.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::{OpenOptionsExt, symlink};
use regatta_proto::IncludedFile;
use regatta_runtime::ids;

use super::Worktree;
use crate::files;
use crate::mirror::Origin;

/// The sizes and digests of the included files.
const SECRETS: &str = "included";
/// More, or larger, and they are dependencies or data rather than settings.
const MAX_SECRETS: usize = 200;
const MAX_SECRET_BYTES: u64 = 1 << 20;

/// Recognises the content of an included file under any name.
#[derive(Default)]
pub struct Secrets(String);

impl Secrets {
    pub fn holds(&self, file: &Path, size: u64) -> bool {
        self.0.lines().any(|line| line.starts_with(&format!("{size} ")))
            && describe(file).is_some_and(|line| self.0.contains(&line))
    }
}

fn describe(file: &Path) -> Option<String> {
    fs_err::symlink_metadata(file).ok().filter(|metadata| {
        metadata.is_file() && (1..=MAX_SECRET_BYTES).contains(&metadata.len())
    })?;
    let content = fs_err::read(file).ok()?;
    Some(format!("{} {}\n", content.len(), ids::sha256(&content)))
}

impl Worktree<'_> {
    pub async fn include(&self, included: Included) -> io::Result<()> {
        let (root, note) = (self.root(), self.note(SECRETS));
        let copy = move || {
            included.copy_to(&root)?;
            let paths: Vec<PathBuf> = match included {
                Included::InCheckout(_, paths) => paths,
                Included::Sent(files) => files.into_iter().map(|file| file.path.into()).collect(),
            };
            let few = paths.iter().filter(|path| paths.len() <= MAX_SECRETS && !path.is_absolute());
            fs_err::write(
                note,
                few.filter_map(|path| describe(&root.join(path))).collect::<String>(),
            )
        };
        tokio::task::spawn_blocking(copy).await?
    }

    pub(super) fn secrets(&self) -> io::Result<Secrets> {
        let note =
            self.setup_patterns().map(|_| files::read_or_empty(&self.note(SECRETS))).transpose()?;
        Ok(Secrets(String::from_utf8_lossy(&note.unwrap_or_default()).into_owned()))
    }

    /// A setup may link to the checkout's `node_modules`, where a workspace's own packages are links
    /// back into the checkout. Such a folder is made anew of links, with those led to the worktree.
    pub(super) async fn relink(&self) -> Result<(), regatta_git::Error> {
        let Origin::Local(source) = &self.mirror.origin else { return Ok(()) };
        let (root, checkout) = (self.root(), &source.root);
        for link in self
            .untracked()
            .await?
            .into_iter()
            .map(|path| root.join(path))
            .filter(|path| path.is_symlink())
        {
            let Some(folder) =
                fs_err::canonicalize(&link).ok().filter(|target| target.starts_with(checkout))
            else {
                continue;
            };
            let is_scope = |path: &Path| {
                path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"@"))
            };
            let packages = files::children(&folder).into_iter();
            let packages = packages.flat_map(|entry| {
                if is_scope(&entry) { files::children(&entry) } else { vec![entry] }
            });
            let own = |package: &Path| {
                let target = fs_err::canonicalize(package)
                    .ok()
                    .filter(|target| !target.starts_with(&folder))?;
                Some(root.join(target.strip_prefix(checkout).ok()?))
            };
            let packages: Vec<(Option<PathBuf>, PathBuf)> =
                packages.map(|package| (own(&package), package)).collect();
            if packages.iter().any(|(own, _)| own.is_some()) {
                fs_err::remove_file(&link)?;
                for (own, package) in packages {
                    let place = link.join(package.strip_prefix(&folder).unwrap_or(&package));
                    fs_err::create_dir_all(place.parent().unwrap_or(&link))?;
                    symlink(own.unwrap_or(package), place)?;
                }
            }
        }
        Ok(())
    }
}

#[derive(Clone)]
pub enum Included {
    /// Paths in a checkout on this machine.
    InCheckout(PathBuf, Vec<PathBuf>),
    /// Sent with the job.
    Sent(Vec<IncludedFile>),
}

impl Included {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::InCheckout(_, paths) => paths.is_empty(),
            Self::Sent(files) => files.is_empty(),
        }
    }

    /// Differs whenever the files do.
    pub fn fingerprint(&self) -> Vec<u8> {
        match self {
            Self::InCheckout(checkout, paths) => {
                let stamp = |path: &Path| {
                    fs_err::metadata(checkout.join(path)).map(|metadata| files::stamp(&metadata))
                };
                let line = |path: &PathBuf| {
                    [path.as_os_str().as_bytes(), stamp(path).unwrap_or_default().as_bytes()]
                        .concat()
                };
                paths.iter().flat_map(line).collect()
            }
            Self::Sent(files) => {
                files.iter().flat_map(prost::Message::encode_length_delimited_to_vec).collect()
            }
        }
    }

    /// Copies the files under `root`. Where the commit has something of its own, that stays.
    fn copy_to(&self, root: &Path) -> io::Result<()> {
        match self {
            Self::InCheckout(checkout, paths) => copy(checkout, paths, root),
            Self::Sent(sent) => sent.iter().try_for_each(|file| {
                let Some(place) = files::free_place(root, Path::new(&file.path))? else {
                    return Ok(());
                };
                let mode = if file.executable { 0o700 } else { 0o600 };
                fs_err::OpenOptions::new()
                    .write(true)
                    .create_new(true)
                    .mode(mode)
                    .open(place)?
                    .write_all(&file.content)
            }),
        }
    }
}

fn copy(checkout: &Path, paths: &[PathBuf], root: &Path) -> io::Result<()> {
    let mut links = Vec::new();
    for path in paths {
        let (original, Some(place)) = (checkout.join(path), files::free_place(root, path)?) else {
            continue;
        };
        match fs_err::read_link(&original) {
            Ok(target) => symlink(target, &place).map(|()| links.push((original, place)))?,
            Err(_) => fs_err::copy(original, place).map(drop)?,
        }
    }
    // A link that leads out of the worktree, or to nothing in it, gives way to what it stood for.
    let stays_inside =
        |link: &Path| fs_err::canonicalize(link).is_ok_and(|target| target.starts_with(root));
    for (original, place) in links.into_iter().filter(|(_, place)| !stays_inside(place)) {
        let Ok(target) = fs_err::canonicalize(original) else { continue };
        fs_err::remove_file(&place)?;
        if target.is_file() {
            fs_err::copy(target, place).map(drop)
        } else {
            symlink(target, place)
        }?;
    }
    Ok(())
}
