//! The sandbox on macOS, as a profile for the system's own. It has not been run there.
//!
//! A later rule overrides an earlier one for the same operation. A rule that names an operation
//! beats one with a wildcard whatever their order, so an exception names what its denial does.

use std::path::{Path, PathBuf};

use super::{Sandbox, resolve};

#[cfg(not(target_os = "linux"))]
pub const PROGRAM: &str = "/usr/bin/sandbox-exec";

const EVERY_JOB: &str = r#"(version 1)
(allow default)
(deny signal)
(allow signal (target same-sandbox))
; These would have a program outside the sandbox act for the job.
(deny lsopen appleevent-send job-creation user-preference-write)
(deny file-write*)
(allow file-write* (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper" "/dev/stdout" "/dev/stderr") (subpath "/dev/fd"))
; Of the terminals, only those that it has opened itself.
(deny file-read-data (regex #"^/dev/ttys"))
(allow file-read-data file-write* (require-all (regex #"^/dev/ttys") (extension "com.apple.sandbox.pty")))
(deny network-outbound (remote unix-socket))
"#;
/// The socket by which names are looked up.
const OPEN_NETWORK: &str = r#"(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
"#;
const CLOSED_NETWORK: &str = r#"(deny network-bind network-inbound (local ip "*:*"))
(deny network-outbound (remote ip "*:*"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;

/// For a process that works in `dir`.
pub fn profile(sandbox: &Sandbox, dir: &Path) -> String {
    let (readable, writable) = (resolve(&sandbox.readable), resolve(&sandbox.writable));
    let visible = [&readable[..], &writable].concat();
    let each = |paths: &[PathBuf], rule: &dyn Fn(&str) -> String| -> String {
        paths.iter().map(|path| rule(&escaped(path)) + "\n").collect()
    };
    let hide = |path: &str| match path.strip_suffix('*') {
        Some(start) => format!(r#"(deny file-read-data (prefix "{start}"))"#),
        None => format!(r#"(deny file-read-data (subpath "{path}"))"#),
    };
    // `mktemp` ignores `TMPDIR`, and makes a name that ends in eight or more random characters.
    let random = "[A-Za-z0-9]".repeat(8);
    let made_by_mktemp = format!(r"^/private/var/folders/[^/]+/[^/]+/T/[^/]+\.{random}+(/|$)");
    [
        EVERY_JOB,
        if sandbox.hosts.is_some() { CLOSED_NETWORK } else { OPEN_NETWORK },
        &format!("(allow file-write* (regex #\"{made_by_mktemp}\"))\n"),
        &each(&sandbox.hidden(), &hide),
        // Claude Code and `getcwd` list the folders above the ones that they use.
        &each(&[&visible[..], &[dir.to_owned()]].concat(), &|path| {
            format!(r#"(allow file-read-data (path-ancestors "{path}"))"#)
        }),
        &each(&visible, &|path| format!(r#"(allow file-read-data (subpath "{path}"))"#)),
        &each(&visible, &|path| {
            format!(r#"(allow network-outbound (remote unix-socket (subpath "{path}")))"#)
        }),
        &each(&writable, &|path| format!(r#"(allow file-write* (subpath "{path}"))"#)),
    ]
    .concat()
}

fn escaped(path: &Path) -> String {
    path.display().to_string().replace('\\', "\\\\").replace('"', "\\\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_inside_its_quotes() {
        let sandbox = Sandbox { hidden: vec!["/a\") (b*".into()], ..Sandbox::default() };
        let profile = profile(&sandbox, "/".as_ref());
        assert!(profile.contains("(deny file-read-data (prefix \"/a\\\") (b\"))\n"), "{profile}");
    }

    #[test]
    fn a_worktree_in_a_hidden_folder_is_opened_after_that_is_closed() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let worktree = home.join("a worktree");
        fs_err::create_dir(&worktree).unwrap();
        let (hidden, writable) = (vec![home.clone()], vec![worktree.clone()]);
        let profile = profile(&Sandbox { hidden, writable, ..Sandbox::default() }, &worktree);
        let place = |rule: &str, path: &Path| {
            profile.find(&format!("({rule} \"{}\")", path.display())).expect(rule)
        };
        let closed = place("deny file-read-data (subpath", &home);
        for rule in [
            "allow file-read-data (path-ancestors",
            "allow file-read-data (subpath",
            "allow file-write* (subpath",
            "allow network-outbound (remote unix-socket (subpath",
        ] {
            assert!(place(rule, &worktree) > closed, "{rule}");
        }
    }
}
