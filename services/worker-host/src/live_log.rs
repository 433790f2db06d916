//! Reading on in the logs of a job that is still writing them, without giving a secret away.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use regatta_proto::{LogPart, LogParts, LogQuery};
use regatta_secrets::Secrets;

/// Read before a part and then dropped, so that no secret is cut too short to be known.
const LEAD_IN: u64 = 64 << 10;
/// Enough for the longest line, and little enough for one message.
const MAX_BYTES: u64 = 3 << 20;

/// What the logs in a job's folder have gained since the query's offsets.
pub fn read(folder: &Path, query: &LogQuery, secrets: &Secrets) -> io::Result<LogParts> {
    let mut logs = Vec::new();
    for entry in fs_err::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        // A job removes some of its files as it goes.
        if let (Some(name), Ok(metadata)) = (name.strip_suffix(".log"), entry.metadata())
            && metadata.is_file()
        {
            logs.push((metadata.modified()?, name.to_owned(), metadata.len(), entry.path()));
        }
    }
    logs.sort();
    let (mut read, mut room) = (LogParts::default(), MAX_BYTES);
    for (_, name, length, path) in logs {
        let tail = if query.tail_bytes == 0 { 0 } else { length.saturating_sub(query.tail_bytes) };
        let start = query.offsets.get(&name).copied().unwrap_or(tail);
        let wanted = length.saturating_sub(start);
        if wanted > room && room < MAX_BYTES {
            return Ok(LogParts { more: true, ..read });
        }
        let Ok(file) = fs_err::File::open(path) else { continue };
        let (data, end) = lines(file, start, wanted.min(room), secrets)?;
        room -= end - start;
        read.more |= wanted > MAX_BYTES;
        if end > start || !query.offsets.contains_key(&name) {
            read.parts.push(LogPart { name, data, end });
        }
    }
    Ok(read)
}

/// The whole lines among `length` bytes from `start`, without secrets, and where they end.
fn lines(
    mut file: impl Read + Seek,
    start: u64,
    length: u64,
    secrets: &Secrets,
) -> io::Result<(Vec<u8>, u64)> {
    let (lead_in, mut text) = (start.min(LEAD_IN), Vec::new());
    file.seek(SeekFrom::Start(start - lead_in))?;
    file.take(lead_in + length).read_to_end(&mut text)?;
    let Some((before, new)) = text.split_at_checked(lead_in as usize) else {
        return Ok((Vec::new(), start));
    };
    let whole = match new.iter().rposition(|byte| *byte == b'\n') {
        Some(last) => last + 1,
        None if length == MAX_BYTES => new.len(),
        None => return Ok((Vec::new(), start)),
    };
    let (mut known, mut clean) = (Vec::new(), Vec::new());
    secrets.copy(before, &mut known)?;
    secrets.copy(&text[..before.len() + whole], &mut clean)?;
    let common = known.iter().zip(&clean).take_while(|(known, clean)| known == clean).count();
    Ok((clean.split_off(common), start + whole as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_withheld_wherever_a_read_starts_or_the_writer_has_got_to() {
        let secret = "k7Qm2Zx9Lp4Rt8Vw1Yb5";
        let (secrets, log) = (
            Secrets::shaped().with(vec![secret.to_owned()]),
            format!("one\nkey {secret} two\nthree\n"),
        );
        for cut in 0..log.len() {
            let (mut seen, end) =
                lines(io::Cursor::new(&log[..cut]), 0, cut as u64, &secrets).unwrap();
            seen.extend(lines(io::Cursor::new(&log), end, 100, &secrets).unwrap().0);
            assert_eq!(String::from_utf8(seen).unwrap(), secrets.redact(&log));

            let (tail, _) = lines(io::Cursor::new(&log), cut as u64, 100, &secrets).unwrap();
            assert!(
                secrets.redact(&log).ends_with(std::str::from_utf8(&tail).unwrap()),
                "from {cut}"
            );
        }
    }
}
