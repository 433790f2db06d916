//! A process that a person watches and types to.
//!
//! It gets a pseudo-terminal of its own, and the supervisor copies between that and the person's.
//! So it is logged, limited and ended like any other, and never holds the person's terminal.

use std::cell::Cell;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};
use serde::{Deserialize, Serialize};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncWrite, AsyncWriteExt, Interest};

/// How long a person has to go on with an agent whose turn has ended.
const GRACE: Duration = Duration::from_secs(10);
const LOOK: Duration = Duration::from_millis(200);
/// An agent at work keeps its screen moving.
const STILL: Duration = Duration::from_secs(2);

/// A person's terminal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terminal {
    /// Its device, which nothing else reads meanwhile.
    pub device: PathBuf,
    /// A file that the process touches whenever it has done all that it was asked.
    pub turn_ended: PathBuf,
}

/// The two terminals, joined.
pub struct Relay {
    theirs: AsyncFd<OwnedFd>,
    own: AsyncFd<OwnedFd>,
    turn_ended: PathBuf,
    typed: Cell<Option<SystemTime>>,
    printed: Cell<Instant>,
}

impl Relay {
    /// Also returns the process's end.
    pub fn open(terminal: &Terminal) -> io::Result<(Self, OwnedFd)> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let theirs = rustix::fs::open(&terminal.device, flags | OFlags::NONBLOCK, Mode::empty())?;
        let own = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&own, rustix::io::FdFlags::CLOEXEC)?;
        pty::grantpt(&own).and_then(|()| pty::unlockpt(&own))?;
        let end = rustix::fs::open(pty::ptsname(&own, Vec::new())?, flags, Mode::empty())?;
        rustix::io::ioctl_fionbio(&own, true)?;
        termios::tcsetwinsize(&own, termios::tcgetwinsize(&theirs)?)?;
        let mut settings = termios::tcgetattr(&theirs)?;
        settings.make_raw();
        termios::tcsetattr(&theirs, OptionalActions::Now, &settings)?;
        let (theirs, own, turn_ended) =
            (watched(theirs)?, watched(own)?, terminal.turn_ended.clone());
        Ok((
            Self { theirs, own, turn_ended, typed: None.into(), printed: Instant::now().into() },
            end,
        ))
    }

    /// Between fork and exec: makes standard output the process's controlling terminal.
    pub fn take_control() -> io::Result<()> {
        rustix::process::setsid()?;
        Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdout())?)
    }

    /// Shows what the process prints, and logs it, until all of it has ended.
    pub async fn show(&self, mut log: impl AsyncWrite + Unpin) {
        while let Some(output) = read(&self.own).await {
            self.printed.set(Instant::now());
            let _ = tokio::join!(write(&self.theirs, &output), log.write_all(&output));
        }
    }

    /// Passes keys and the window's size on, until the person closes their terminal or has no more to say.
    pub async fn listen(&self) {
        let keys = async {
            while let Some(keys) = read(&self.theirs).await {
                if is_typing(&keys) {
                    self.typed.set(Some(SystemTime::now()));
                }
                let _ = write(&self.own, &keys).await;
            }
        };
        let idle = async {
            while !self.has_been_left_alone() {
                let _ = termios::tcgetwinsize(&self.theirs)
                    .and_then(|size| termios::tcsetwinsize(&self.own, size));
                tokio::time::sleep(LOOK).await;
            }
        };
        tokio::select! {
            () = keys => {}
            () = idle => {}
        }
    }

    fn has_been_left_alone(&self) -> bool {
        let ended = self.turn_ended.metadata().and_then(|metadata| metadata.modified());
        // What was typed during a turn may have been queued, and so have started another.
        let is_answered = |end| {
            self.typed.get().is_none_or(|typed| typed < end && self.printed.get().elapsed() > STILL)
        };
        ended.is_ok_and(|end| is_answered(end) && end.elapsed().is_ok_and(|age| age > GRACE))
    }
}

/// Of the sequences, only a paste and the arrows: terminals also send answers to queries, and news of the focus.
fn is_typing(input: &[u8]) -> bool {
    match input.strip_prefix(b"\x1b") {
        Some(sequence) => {
            matches!(sequence, [b'[' | b'O', b'A'..=b'D', ..]) || sequence.starts_with(b"[200~")
        }
        None => true,
    }
}

#[expect(unsafe_code, reason = "tokio has no safe way to wait on a terminal")]
fn watched(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: it is owned, and so stays open and the same until it is dropped.
    Ok(unsafe { AsyncFd::register(descriptor) }?)
}

/// None once the other end has gone.
async fn read(from: &AsyncFd<OwnedFd>) -> Option<Vec<u8>> {
    let mut buffer = vec![0; 4096];
    let length = from
        .async_io(Interest::READABLE, |fd| Ok(rustix::io::read(fd, &mut buffer)?))
        .await
        .ok()?;
    buffer.truncate(length);
    (length > 0).then_some(buffer)
}

async fn write(to: &AsyncFd<OwnedFd>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes
            [to.async_io(Interest::WRITABLE, |fd| Ok(rustix::io::write(fd, bytes)?)).await?..];
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_paste_is_typing_and_a_terminals_answer_is_not() {
        let inputs =
            ["a", "\x1b[200~text", "\x1b[A", "\x1b[I", "\x1b[12;1R", "\x1b]11;rgb:0/0/0\x07"];
        assert_eq!(
            inputs.map(|input| is_typing(input.as_bytes())),
            [true, true, true, false, false, false]
        );
    }
}
