//! Reads the files that people write: UTF-8, or whatever a byte order mark says.

use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use crate::error::{Error, Result};

/// `-` is standard input.
fn read_bytes(path: &Path, max_bytes: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut read =
        |source: &mut dyn Read| source.take(max_bytes as u64 + 1).read_to_end(&mut bytes);
    let outcome = if path == Path::new("-") {
        read(&mut std::io::stdin())
    } else {
        fs_err::File::open(path).and_then(|mut file| read(&mut file))
    };
    outcome.map_err(|error| {
        Error::bad_input(error).with_hint("check the path, which is relative to the current folder")
    })?;
    if bytes.len() > max_bytes {
        return Err(Error::bad_input(format!(
            "`{}` is larger than the limit of {} MiB",
            path.display(),
            max_bytes >> 20
        )));
    }
    Ok(bytes)
}

/// A file's text, with Unix line ends.
pub fn read_text(path: &Path, max_bytes: usize) -> Result<String> {
    text_of(path, &read_bytes(path, max_bytes)?)
}

/// The same, of a file that has been read.
pub(crate) fn text_of(path: &Path, bytes: &[u8]) -> Result<String> {
    Ok(decode(path, bytes)?.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A patch holds the bytes of the files that it changes, so only one with a byte order mark is decoded.
pub fn read_patch(path: &Path, max_bytes: usize) -> Result<Vec<u8>> {
    let bytes = read_bytes(path, max_bytes)?;
    match Encoding::for_bom(&bytes) {
        Some((encoding, mark)) if encoding == UTF_8 => Ok(bytes[mark..].to_vec()),
        Some(_) => decode(path, &bytes).map(String::into_bytes),
        None => Ok(bytes),
    }
}

fn decode(path: &Path, bytes: &[u8]) -> Result<String> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    let is_wrong = |c: char| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER);
    let Some(at) = text.find(is_wrong) else { return Ok(text.into_owned()) };
    let line = text[..at].matches('\n').count() + 1;
    let message =
        format!("line {line} of `{}` is not valid {} text", path.display(), encoding.name());
    Err(Error::bad_input(message)
        .with_hint("save it as UTF-8; in a spreadsheet, choose \"CSV UTF-8\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs_err::write(file.path(), bytes).unwrap();
        read_text(file.path(), 1 << 20)
    }

    #[test]
    fn a_byte_order_mark_says_how_to_read() {
        let utf16: Vec<u8> = "\u{feff}café\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in
            ["café\n".as_bytes(), "\u{feff}café\r\n".as_bytes(), "café\r".as_bytes(), &utf16]
        {
            assert_eq!(read(saved).unwrap(), "café\n");
        }
    }

    #[test]
    fn what_is_not_valid_or_too_large_is_refused() {
        for (saved, cause) in [
            (&b"a\0b\0"[..], "line 1 of"),
            (b"id\ncaf\xe9\n", "line 2 of"),
            (b"\xef\xbb\xbfcaf\xe9", "is not valid UTF-8 text"),
            (b"\xff\xfea\0\0\xd8", "is not valid UTF-16LE text"),
        ] {
            assert!(read(saved).unwrap_err().message.contains(cause), "{saved:?}");
        }
        assert!(
            read(&vec![b'x'; (1 << 20) + 1]).unwrap_err().message.ends_with("the limit of 1 MiB")
        );
    }
}
