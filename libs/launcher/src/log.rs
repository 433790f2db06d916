//! A process's log: its start and its end in full, with a marked cut between if it is too long.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, sleep};

/// A longer line may be split by one from the process's other stream.
pub const MAX_LINE_BYTES: usize = 2 << 20;
const HEAD_BYTES: usize = 32 << 20;
/// The end is kept too, because that is where results and errors are.
const TAIL_BYTES: usize = 1 << 20;

pub struct Log {
    file: fs_err::File,
    room: usize,
    tail: VecDeque<u8>,
    cut: u64,
    last_output: Instant,
    /// Kept until the end, since a log that stopped reading would block the process.
    error: Option<io::Error>,
}

impl Log {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = fs_err::OpenOptions::new().create(true).append(true).open(path)?;
        Ok(Self {
            file,
            room: HEAD_BYTES,
            tail: VecDeque::new(),
            cut: 0,
            last_output: Instant::now(),
            error: None,
        })
    }

    /// Adds a stream to the log in whole lines, until it ends.
    pub async fn copy(log: &RefCell<Self>, mut stream: impl AsyncRead + Unpin) {
        let mut pending = Vec::new();
        let mut buffer = vec![0; 64 << 10];
        while let Ok(read @ 1..) = stream.read(&mut buffer).await {
            log.borrow_mut().last_output = Instant::now();
            let after_last_line = buffer[..read]
                .iter()
                .rposition(|byte| *byte == b'\n')
                .map(|at| pending.len() + at + 1);
            pending.extend_from_slice(&buffer[..read]);
            if let Some(end) =
                after_last_line.or((pending.len() > MAX_LINE_BYTES).then_some(pending.len()))
            {
                log.borrow_mut().add(&pending[..end]);
                pending.drain(..end);
            }
        }
        if !pending.is_empty() {
            pending.push(b'\n');
            log.borrow_mut().add(&pending);
        }
    }

    /// Waits until nothing has been printed for `limit`, and for ever if there is none.
    pub async fn silence(log: &RefCell<Self>, limit: Option<Duration>) -> Duration {
        let Some(limit) = limit else { return std::future::pending().await };
        loop {
            let left = limit.saturating_sub(log.borrow().last_output.elapsed());
            if left.is_zero() {
                return limit;
            }
            sleep(left).await;
        }
    }

    pub fn close(mut self) -> io::Result<()> {
        if self.cut > 0 {
            writeln!(self.file, "\n[regatta: {} bytes of output were cut here]", self.cut)?;
        }
        self.file.write_all(self.tail.make_contiguous())?;
        self.error.map_or(Ok(()), Err)
    }

    fn add(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(self.room));
        self.room -= head.len();
        if let Err(error) = self.file.write_all(head) {
            self.error.get_or_insert(error);
        }
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(TAIL_BYTES);
        self.tail.drain(..excess);
        self.cut += excess as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn logged(room: usize, output: &[u8]) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = RefCell::new(Log { room, ..Log::open(file.path()).unwrap() });
        Log::copy(&log, output).await;
        log.into_inner().close().unwrap();
        fs_err::read_to_string(file.path()).unwrap()
    }

    #[tokio::test]
    async fn what_fits_is_kept_whole() {
        assert_eq!(logged(4, b"one\ntwo\nthree").await, "one\ntwo\nthree\n");
    }

    #[tokio::test]
    async fn the_middle_of_a_flood_is_cut_and_marked() {
        let flood = "x".repeat(3 * MAX_LINE_BYTES);
        let log = logged(6, format!("start\n{flood}end\n").as_bytes()).await;
        let cut = flood.len() + 4 - TAIL_BYTES;
        assert!(
            log.starts_with(&format!(
                "start\n\n[regatta: {cut} bytes of output were cut here]\nxxx"
            ))
        );
        assert!(log.ends_with("xxxend\n") && log.len() < TAIL_BYTES + 100);
    }
}
