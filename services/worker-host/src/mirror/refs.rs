//! The refs that a job's repositories start with, as `packed-refs` has them.

use std::collections::BTreeMap;

use regatta_git::{Error, Git};

use super::{Mirror, Origin};

impl Mirror {
    /// The source's branches and tags [as they stood](Git::refs_at) at `base`.
    pub async fn refs(&self, base: &str, commands: &str) -> Result<String, Error> {
        let list = async {
            Ok(packed(match &self.origin {
                // A graph's base may be a commit that only the mirror has.
                Origin::Local(source) => {
                    source
                        .git()
                        .with_objects(&self.git_dir().join("objects"))
                        .refs_at(base, commands)
                        .await?
                }
                Origin::Url(_) => as_in_a_clone(self.git().refs_at(base, commands).await?),
                Origin::Upload(upload) => upload.branches.clone(),
            }))
        };
        self.known.refs.get_or(base.to_owned(), list).await
    }

    /// The tags of the checkout's submodule at `path`.
    pub async fn submodule_tags(&self, path: &str) -> Result<String, Error> {
        match &self.origin {
            Origin::Local(source) if source.root.join(path).join(".git").exists() => {
                let list = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"];
                let tags = Git::user(source.root.join(path)).command(list).run().await?;
                Ok(String::from_utf8_lossy(&tags).into_owned())
            }
            _ => Ok(String::new()),
        }
    }
}

/// Has each branch under `origin/` too.
fn as_in_a_clone(mut refs: BTreeMap<String, String>) -> BTreeMap<String, String> {
    for (name, commit) in refs.clone() {
        let remote =
            name.strip_prefix("refs/heads/").map(|branch| format!("refs/remotes/origin/{branch}"));
        refs.extend(remote.map(|name| (name, commit)));
    }
    refs
}

fn packed(refs: BTreeMap<String, String>) -> String {
    refs.iter().map(|(name, object)| format!("{object} {name}\n")).collect()
}
