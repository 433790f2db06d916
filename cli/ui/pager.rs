//! Long output, through the user's pager if it goes to a terminal.

use std::io::{self, IsTerminal, Write};
use std::process::{Child, Command, Stdio};

use crate::interrupts::Interrupts;

/// Standard output, or a pager that is waited for when this is dropped.
/// Ctrl-C is then the pager's, which would otherwise be left on the terminal.
pub struct Pager(Option<(Child, Interrupts)>);

impl Pager {
    /// As git chooses one. An empty variable turns it off.
    pub fn open(is_wanted: bool) -> Self {
        let named =
            ["REGATTA_PAGER", "PAGER"].into_iter().find_map(|name| std::env::var(name).ok());
        let script =
            named.unwrap_or("command -v less >/dev/null && exec less; exec cat".to_owned());
        let start = || {
            let mut pager = Command::new("sh");
            // Leave at once if all fits, show colours, and keep the text on the screen.
            pager.env("LESS", std::env::var_os("LESS").unwrap_or("FRX".into()));
            let interrupts = Interrupts::catch().ok()?;
            Some((pager.args(["-c", &script]).stdin(Stdio::piped()).spawn().ok()?, interrupts))
        };
        Self(
            (is_wanted && !script.trim().is_empty() && io::stdout().is_terminal())
                .then(start)
                .flatten(),
        )
    }
}

impl Write for Pager {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.as_mut().and_then(|(pager, _)| pager.stdin.as_mut()) {
            Some(pipe) => pipe.write(bytes),
            None => io::stdout().write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

impl Drop for Pager {
    fn drop(&mut self) {
        let _ = self.0.as_mut().map(|(pager, _)| pager.wait());
    }
}
