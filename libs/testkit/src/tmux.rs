//! A real terminal to type to and look at.

use crate::{Running, World, wait_for};

/// A tmux server of a world's own, with a shell in one window. Dropping it ends the server.
pub struct Tmux<'a>(&'a World);

impl<'a> Tmux<'a> {
    /// With `regatta` on the shell's `PATH`.
    pub fn start(world: &'a World) -> Self {
        world.install(world.program());
        for tool in ["tmux", "tty"] {
            world.install(
                &which::which(tool).unwrap_or_else(|_| panic!("{tool} is not on the PATH")),
            );
        }
        let tmux = Self(world);
        tmux.run(&["new-session", "-d", "-x", "200", "-y", "60", "sh"]);
        tmux
    }

    /// Runs one of tmux's commands, and returns what it printed.
    pub fn run(&self, args: &[&str]) -> String {
        let socket = self.0.path("tmp/tmux");
        Running::start(
            self.0.command("tmux", &[&["-u", "-S", socket.to_str().unwrap()], args].concat()),
        )
        .finish()
        .stdout
    }

    /// Presses keys in a pane. What is not a key's name is typed.
    pub fn press(&self, pane: &str, keys: &[&str]) {
        self.run(&[&["send-keys", "-t", pane], keys].concat());
    }

    /// Types a command to the first shell.
    pub fn enter(&self, words: &[&str]) {
        let quoted: Vec<String> =
            words.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
        self.press("%0", &[&quoted.join(" "), "Enter"]);
    }

    /// The id of the pane that shows all these texts, and what it shows, once one does.
    #[track_caller]
    pub fn showing(&self, texts: &[&str]) -> (String, String) {
        wait_for(texts[0], || {
            let panes = self.run(&["list-panes", "-F", "#{pane_id}"]);
            let mut screens = panes
                .lines()
                .map(|pane| (pane.to_owned(), self.run(&["capture-pane", "-p", "-t", pane])));
            screens.find(|(_, screen)| texts.iter().all(|text| screen.contains(text)))
        })
    }
}

impl Drop for Tmux<'_> {
    #[expect(clippy::print_stderr, reason = "a test that fails shows what was on the screen")]
    fn drop(&mut self) {
        for pane in self
            .run(&["list-panes", "-F", "#{pane_id}"])
            .lines()
            .filter(|_| std::thread::panicking())
        {
            eprintln!("--- {pane}\n{}", self.run(&["capture-pane", "-p", "-t", pane]).trim_end());
        }
        self.run(&["kill-server"]);
    }
}
