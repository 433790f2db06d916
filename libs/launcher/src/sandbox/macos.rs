//! The sandbox on macOS, as a profile for the system's own. It has not been run there.

use std::path::Path;

use super::{Sandbox, resolve};

pub const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// A later rule overrides an earlier one.
pub fn profile(sandbox: &Sandbox) -> String {
    let filter = |path: &Path| {
        let text = path.display().to_string().replace('\\', "\\\\").replace('"', "\\\"");
        match text.strip_suffix('*') {
            Some(start) => format!(" (prefix \"{start}\")"),
            None => format!(" (subpath \"{text}\")"),
        }
    };
    // A rule without a filter would be for everything.
    let rule = |words: &str, paths: Vec<std::path::PathBuf>| match paths
        .iter()
        .map(|it| filter(it))
        .collect::<String>()
    {
        filters if filters.is_empty() => filters,
        filters => format!("({words}{filters})\n"),
    };
    let network = "(deny network*)\n(allow network-bind network-inbound (local ip \"localhost:*\"))\n\
                   (allow network-outbound (remote ip \"localhost:*\"))\n";
    [
        "(version 1)\n(allow default)\n(deny signal)\n(allow signal (target same-sandbox))\n(deny file-write*)\n",
        "(allow file-write* (subpath \"/dev\"))\n",
        &rule("deny file-read-data", sandbox.hidden()),
        &rule("allow file-read-data", resolve(&sandbox.readable)),
        &rule("allow file-read-data file-write*", resolve(&sandbox.writable)),
        if sandbox.hosts.is_some() { network } else { "" },
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_inside_its_quotes_and_no_rule_is_left_without_one() {
        let profile = profile(&Sandbox { hidden: vec!["/a\") (b*".into()], ..Sandbox::default() });
        assert!(profile.ends_with("(deny file-read-data (prefix \"/a\\\") (b\"))\n"), "{profile}");
    }
}
