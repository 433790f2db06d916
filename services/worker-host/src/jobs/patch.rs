//! Reads a patch as people really save it.

use regatta_proto::{Failure, FailureKind};

/// What the file may have been before an editor or a mailer had it, likeliest first.
pub fn readings(saved: &[u8]) -> Vec<Vec<u8>> {
    let mut patch = saved.strip_prefix(b"\xef\xbb\xbf").unwrap_or(saved).to_vec();
    if !patch.contains(&b'\n') {
        patch.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
    }
    let crlf =
        lines(&patch).find(|line| is_header(line)).is_some_and(|header| header.ends_with(b"\r\n"));
    if !patch.ends_with(b"\n") {
        patch.extend_from_slice(if crlf { b"\r\n" } else { b"\n" });
    }
    // Git ends no hunk's header with a space, so something has padded every line.
    if lines(&patch).any(|line| line.starts_with(b"@@ ") && line.ends_with(b" \n")) {
        let trimmed =
            lines(&patch).flat_map(|line| [line.trim_ascii_end(), b"\n"].concat()).collect();
        return vec![trimmed, patch];
    }
    if !crlf {
        return vec![patch];
    }
    // Git ends no header with CRLF, so the file was converted. Whether the lines of the files that
    // it changes ended so before, only applying it can tell.
    let unix = |keep: fn(&[u8]) -> bool| -> Vec<u8> {
        let convert = |line: &[u8]| match line.strip_suffix(b"\r\n") {
            Some(text) if !keep(line) => [text, b"\n"].concat(),
            _ => line.to_vec(),
        };
        lines(&patch).flat_map(convert).collect()
    };
    vec![unix(|_| false), unix(|line| matches!(line[0], b' ' | b'+' | b'-') && !is_header(line))]
}

/// `-p0` for a patch made without the `a/` and `b/` prefixes, which `-p1` would silently misplace.
pub fn strip_option(patch: &[u8]) -> &'static str {
    let header = |marker: &str| {
        let line = lines(patch).find_map(|line| line.strip_prefix(marker.as_bytes()))?;
        Some(String::from_utf8_lossy(line).split('\t').next()?.trim_end().replace('"', ""))
    };
    let top = |path: &str| path.split_once('/').map(|(top, _)| top.to_owned());
    // Git's prefixes are single letters, its mnemonic ones too.
    let lettered = |path: &str| top(path).is_some_and(|top| top.len() == 1);
    let prefixed = match (header("diff --git "), header("--- "), header("+++ ")) {
        (Some(both), ..) => {
            let middle = both.len() / 2;
            lettered(&both) && both.get(..middle) != both.get(middle + 1..)
        }
        (None, Some(old), Some(new)) if old == "/dev/null" => new.starts_with("b/"),
        (None, Some(old), Some(new)) if new == "/dev/null" => old.starts_with("a/"),
        (None, Some(old), Some(new)) => {
            top(&old).zip(top(&new)).is_some_and(|(old, new)| old != new)
        }
        _ => true,
    };
    if prefixed { "-p1" } else { "-p0" }
}

/// The prose around the changes, such as a commit's message.
pub fn message(saved: &[u8]) -> String {
    let prose = lines(saved).filter(|line| !matches!(line[0], b' ' | b'+' | b'-' | b'@'));
    prose.map(String::from_utf8_lossy).collect()
}

/// Whether it is mail, as `git format-patch` writes it.
pub fn is_mail(saved: &[u8]) -> bool {
    lines(saved).take_while(|line| !is_header(line)).any(|line| line.starts_with(b"Subject: "))
        || is_encoded_mail(saved)
}

/// Whether it is mail whose body has to be decoded first.
pub fn is_encoded_mail(saved: &[u8]) -> bool {
    lines(saved).any(|line| {
        let line = line.trim_ascii_end().to_ascii_lowercase();
        matches!(
            line.strip_prefix(b"content-transfer-encoding: "),
            Some(b"quoted-printable" | b"base64")
        )
    })
}

/// Why git refused it, and what to do about that.
pub fn failure(saved: &[u8], complaint: &str) -> Failure {
    let does_not_apply = format!("the patch does not apply: {complaint}");
    let (message, hint) = match complaint {
        _ if saved.starts_with(b"\x1b[") => {
            ("the patch has colour codes in it", "make it with `git diff --no-color`")
        }
        _ if complaint.starts_with("No valid patches") => {
            ("the file holds no patch", "make one with `git diff`")
        }
        _ if complaint.contains("corrupt patch") => {
            (&*does_not_apply, "it is cut off or edited; make it again")
        }
        _ if complaint.contains("binary patch") => {
            (&*does_not_apply, "make it with `git diff --binary`")
        }
        _ => (&*does_not_apply, "give the commit that it was made against as --base"),
    };
    Failure::new(FailureKind::Conflict, message).with_hint(hint)
}

fn lines(patch: &[u8]) -> impl Iterator<Item = &[u8]> {
    patch.split_inclusive(|byte| *byte == b'\n')
}

fn is_header(line: &[u8]) -> bool {
    ["diff --git ", "--- ", "+++ "].iter().any(|marker| line.starts_with(marker.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-old\n+new\n";

    #[test]
    fn a_saved_patch_reads_like_a_clean_one() {
        let crlf = CLEAN.replace('\n', "\r\n");
        for saved in [
            CLEAN,
            CLEAN.trim_end(),
            &format!("\u{feff}{CLEAN}"),
            &crlf,
            crlf.trim_end(),
            &CLEAN.replace('\n', "\r"),
            &CLEAN.replace('\n', "  \n"),
        ] {
            assert_eq!(readings(saved.as_bytes())[0], CLEAN.as_bytes(), "{saved:?}");
        }
    }

    #[test]
    fn the_line_ends_of_a_crlf_file_are_kept() {
        let of_crlf_file = CLEAN.replace("old\n", "old\r\n").replace("new\n", "new\r\n");
        assert_eq!(readings(of_crlf_file.as_bytes()), [of_crlf_file.as_bytes()]);
        assert_eq!(readings(CLEAN.replace('\n', "\r\n").as_bytes())[1], of_crlf_file.as_bytes());
    }

    #[test]
    fn prefixes_are_told_from_folders() {
        for (headers, option) in [
            ("diff --git a/src/x b/src/x", "-p1"),
            ("diff --git \"i/a b\" \"w/a b\"", "-p1"),
            ("diff --git a/old b/new", "-p1"),
            ("diff --git src/x src/x", "-p0"),
            ("diff --git a/x a/x", "-p0"),
            ("diff --git src/old src/new", "-p0"),
            ("--- old/x\t2026-01-01\n+++ new/x\t2026-01-02", "-p1"),
            ("--- /dev/null\n+++ b/x", "-p1"),
            ("--- /dev/null\n+++ src/x", "-p0"),
            ("--- /dev/null\n+++ R/x.R", "-p0"),
            ("--- x.orig\n+++ x", "-p0"),
        ] {
            assert_eq!(strip_option(headers.as_bytes()), option, "{headers}");
        }
    }
}
