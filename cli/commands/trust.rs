use crate::context::Context;
use crate::ui::text;
use regatta_client::config::{self, Config};
use regatta_client::error::{Error, Exit, Result};
use regatta_client::origin::Origin;

/// Let this repository's regatta.toml, exactly as it is now, change the sandbox
#[derive(clap::Args)]
pub struct Args {
    /// Take that back
    #[arg(long)]
    revoke: bool,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let origin = Origin::open(None).await?;
    let file = origin
        .checkout()
        .map(|repository| repository.root.join("regatta.toml"))
        .filter(|file| file.exists() || args.revoke);
    let file = file.ok_or_else(|| {
        Error::bad_input("the repository has no regatta.toml")
            .with_hint("`regatta init` writes one")
    })?;
    let words = if args.revoke {
        let mark = config::trust_file(&file)?;
        if mark.exists() {
            fs_err::remove_file(mark)?;
        }
        "It is not trusted.".to_owned()
    } else {
        format!(
            "It is trusted until it changes. That allows:\n\n{}",
            text::safe_lines(&Config::trust(&file)?.to_string())
        )
    };
    context
        .printer
        .result(&serde_json::json!({"path": file, "trusted": !args.revoke}), words.trim_end());
    Ok(Exit::Success)
}
