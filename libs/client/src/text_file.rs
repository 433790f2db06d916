//! Reads the files that people write, whichever way their editor saved them.

use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

use crate::error::{Error, Result};

/// A file's bytes, as UTF-8 if a byte order mark says what they are. `-` is standard input.
pub fn read_bytes(path: &Path, max_bytes: usize) -> Result<Vec<u8>> {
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
    Ok(match Encoding::for_bom(&bytes) {
        Some((encoding, mark)) if encoding == UTF_8 => bytes.split_off(mark),
        Some((encoding, _)) => encoding.decode(&bytes).0.into_owned().into_bytes(),
        None => bytes,
    })
}

/// A file's text, with Unix line ends.
pub fn read_text(path: &Path, max_bytes: usize) -> Result<String> {
    let bytes = read_bytes(path, max_bytes)?;
    if bytes.contains(&0) {
        return Err(Error::bad_input(format!("`{}` is not text", path.display()))
            .with_hint("save it as UTF-8"));
    }
    // Text that is not UTF-8 is most often what Windows calls ANSI.
    let text = String::from_utf8(bytes)
        .unwrap_or_else(|error| WINDOWS_1252.decode(error.as_bytes()).0.into_owned());
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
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
    fn every_usual_encoding_reads_alike() {
        let utf16: Vec<u8> = "\u{feff}café\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in ["café\n".as_bytes(), "\u{feff}café\r\n".as_bytes(), b"caf\xe9\r", &utf16] {
            assert_eq!(read(saved).unwrap(), "café\n");
        }
    }

    #[test]
    fn binary_and_oversized_files_are_refused() {
        assert!(read(b"a\0b").unwrap_err().message.ends_with("is not text"));
        assert!(
            read(&vec![b'x'; (1 << 20) + 1]).unwrap_err().message.ends_with("the limit of 1 MiB")
        );
    }
}
