//! Has the user edit a commit's message, as `git commit` does.

use regatta_client::error::{Error, Result};
use regatta_client::home::Home;
use regatta_client::text_file;
use regatta_git::Git;
use regatta_proto::Mission;

const MAX_BYTES: usize = 1 << 20;
const HELP: &str = "Edit the message of the commit that is to land. Lines like this one are left out,\n\
    and an empty message stops the landing.\n";

/// Starts from `given`, or else from the last edit for this winner, or else from its own message.
pub async fn edit_message(mission: &Mission, given: &str) -> Result<String> {
    let (winner, git) =
        (mission.result().ok_or_else(|| Error::no_winner(mission))?, Git::user("."));
    // It is kept, so that no words are lost if a hook refuses them. Editors know the name.
    let file = Home::open()?.path().join("landings").join(&winner.commit).join("COMMIT_EDITMSG");
    let stripped = async |text: String| {
        git.command(["stripspace", "--strip-comments"]).input(text).text().await
    };
    let earlier = stripped(fs_err::read_to_string(&file).unwrap_or_default()).await?;
    let start = [given, &earlier, winner.draft()].into_iter().find(|text| !text.trim().is_empty());
    let help = git.command(["stripspace", "--comment-lines"]).input(HELP).text().await?;
    fs_err::create_dir_all(file.with_file_name(""))?;
    fs_err::write(&file, format!("{}\n\n{help}\n", start.unwrap_or(&mission.title).trim_end()))?;

    let hint = "set GIT_EDITOR or core.editor, or give the message with -m";
    let editor = git.command(["var", "GIT_EDITOR"]).text().await;
    let editor =
        editor.map_err(|_| Error::bad_input("git has no editor to start here").with_hint(hint))?;
    let mut shell = tokio::process::Command::new("sh");
    let status =
        shell.args(["-c", &format!("{editor} \"$@\""), &editor]).arg(&file).status().await?;
    if !status.success() {
        return Err(Error::bad_input(format!(
            "the editor `{editor}` failed, so nothing was landed"
        ))
        .with_hint(hint));
    }
    Ok(stripped(text_file::read_text(&file, MAX_BYTES)?).await?)
}
