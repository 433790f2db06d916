//! Layers: checkouts that never change, each under any number of [overlay](super::overlay) worktrees.
//!
//! A worktree stays on its layer from one mission to the next, and is reset as any other is. So its
//! files change only when git writes them, which is what keeps its build folders sound.
//! Where nothing can be mounted, a plain worktree may start as a [clone](clones) of one, and then needs it no more.

use std::io;
use std::path::{Path, PathBuf};

use regatta_git::Error;
use regatta_runtime::ids;

use super::overlay::Overlay;
use super::touched::is_simple;
use super::{INDEX, TREE, Worktree, clones};
use crate::{files, mirror};

/// The mirror's lock that is held while a layer is made, chosen or deleted.
pub const LOCK: &str = "layers";
/// A worktree's note of the name of its layer.
const LAYER: &str = "layer";
/// A smaller tree is checked out about as quickly as it is mounted.
const MIN_FILES: usize = 1000;

/// One layer's folder.
pub struct Layer(PathBuf);

impl Layer {
    /// The layer under the worktree in `folder`, if it has one.
    pub fn under(folder: &Path) -> Option<Self> {
        let name = files::small_text(&folder.join(LAYER))?;
        Some(Self(layers_folder(folder.parent()?.parent()?).join(name)))
    }

    /// The mirror's layers that no worktree is on.
    pub fn unused(mirror: &Path) -> Vec<PathBuf> {
        let worktrees = mirror::worktrees(mirror);
        let used: Vec<Self> = worktrees.iter().filter_map(|folder| Self::under(folder)).collect();
        let mut layers = files::children(&layers_folder(mirror));
        layers.retain(|folder| used.iter().all(|layer| layer.0 != *folder));
        layers
    }

    /// What was checked out. It is written last, so a layer that has it is whole.
    pub fn tree(&self) -> Option<String> {
        files::small_text(&self.0.join("id"))
    }

    pub fn lower(&self) -> PathBuf {
        self.0.join("files")
    }

    /// Holds the id of the machine's run in which its files were last seen to be whole.
    fn seen(&self) -> PathBuf {
        self.0.join("boot")
    }
}

impl Worktree<'_> {
    /// Makes the files of a worktree that is on a layer appear, until it is dropped.
    pub fn mount(&self) -> io::Result<()> {
        self.layer().map_or(Ok(()), |layer| self.overlay().mount(&layer.lower()))
    }

    pub(super) fn layer(&self) -> Option<Layer> {
        Layer::under(&self.folder)
    }

    pub(super) fn overlay(&self) -> Overlay {
        Overlay::at(&self.folder)
    }

    /// Starts an empty worktree from a layer that is close to `files`, where the system allows.
    pub(super) async fn start_from_layer(&self, files: &str) -> Result<(), Error> {
        let folder = &self.mirror.folder;
        let may_mount = cfg!(target_os = "linux") && rustix::process::geteuid().is_root();
        let can_clone = clones::work_in(folder);
        if !may_mount && !can_clone {
            return Ok(());
        }
        let alone = self.mirror.lock(LOCK).await?;
        let closest = self.close_layer(files).await;
        if closest.is_none() && !self.mirror.has_files(files, MIN_FILES).await? {
            return Ok(());
        }
        let can_mount = may_mount && Overlay::works_in(folder);
        let layer = match closest {
            _ if !can_mount && !can_clone => return Ok(()),
            Some(layer) => layer,
            None => self.make_layer(files).await?,
        };
        fs_err::create_dir_all(&self.folder)?;
        fs_err::copy(layer.0.join(INDEX), self.note(INDEX))?;
        if can_mount {
            return Ok(self.put_on(&layer)?);
        }
        drop(alone);
        if let Err(error) = self.clone_from(&layer).await {
            tracing::debug!(%error, "failed to clone a layer");
            self.empty().await?;
        }
        Ok(())
    }

    fn put_on(&self, layer: &Layer) -> io::Result<()> {
        let name = layer.0.file_name().unwrap_or_default();
        files::replace(&self.note(LAYER), name.as_encoded_bytes())?;
        self.mount()?;
        self.note_baseline(&layer.tree().unwrap_or_default())
    }

    /// Git reads every clone, and the checkout that follows writes what is wrong or missing. So it
    /// does no harm if the layer is collected meanwhile.
    async fn clone_from(&self, layer: &Layer) -> Result<(), Error> {
        let (from, to) = (layer.lower().join(TREE), self.root());
        let cloned = tokio::task::spawn_blocking(move || clones::make(&from, &to));
        cloned.await.map_err(io::Error::from)??;
        let refresh = ["update-index", "-q", "--ignore-submodules", "--refresh"];
        self.git().command(refresh).run().await.map(drop)
    }

    async fn close_layer(&self, files: &str) -> Option<Layer> {
        for layer in files::children(&layers_folder(&self.mirror.folder)).into_iter().map(Layer) {
            if let Some(tree) = layer.tree()
                && self
                    .mirror
                    .differences(&tree, files)
                    .await
                    .is_ok_and(|changes| is_simple(&changes))
                && self.is_whole(&layer).await
            {
                return Some(layer);
            }
        }
        None
    }

    async fn make_layer(&self, files: &str) -> Result<Layer, Error> {
        let layer = Layer(layers_folder(&self.mirror.folder).join(ids::random(8)));
        let root = layer.lower().join(TREE);
        fs_err::create_dir_all(&root)?;
        let git = self.git_at(&root, &layer.0.join(INDEX)).with_config("checkout.workers", "0");
        if let Err(error) = git.command(["read-tree", "--reset", "-u", files]).run().await {
            files::remove_large(layer.0).await?;
            return Err(error);
        }
        fs_err::write(layer.seen(), boot_id())?;
        files::replace(&layer.0.join("id"), files.as_bytes())?;
        Ok(layer)
    }

    pub async fn has_damaged_layer(&self) -> bool {
        match self.layer() {
            Some(layer) => !self.is_whole(&layer).await,
            None => false,
        }
    }

    /// Nothing syncs a layer, so a loss of power may have cut its files short.
    async fn is_whole(&self, layer: &Layer) -> bool {
        if files::read_or_empty(&layer.seen()).is_ok_and(|seen| seen == boot_id().as_bytes()) {
            return true;
        }
        let git = self.git_at(&layer.lower().join(TREE), &layer.0.join(INDEX));
        git.command(["diff-files", "--quiet"]).run().await.is_ok()
            && fs_err::write(layer.seen(), boot_id()).is_ok()
    }
}

fn layers_folder(mirror: &Path) -> PathBuf {
    mirror.join("layers")
}

/// Where the system does not tell, no two answers are alike.
fn boot_id() -> String {
    fs_err::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| ids::random(16))
}
