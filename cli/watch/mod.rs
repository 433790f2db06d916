//! The full-screen view: what it holds, and how keys move through it. `screen` draws it.

mod actions;
mod screen;

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{
    self, DisableBracketedPaste, EnableBracketedPaste, Event, KeyCode, KeyEvent, KeyModifiers,
};
use ratatui::crossterm::execute;
use regatta_console::{compare, logs};
use regatta_inspect::display::File;
use regatta_proto::{Attempt, JobKind, Mission, MissionState, Task};

use crate::context::Context;
use crate::interrupts::Interrupts;
use actions::{Action, Prompt};
use regatta_client::client::Client;
use regatta_client::error::Result;
use regatta_client::origin;

const REFRESH: Duration = Duration::from_millis(400);
const KEYS: Duration = Duration::from_millis(20);
const LOG_BYTES: u64 = 32 << 10;
/// On one screen.
const PANES: usize = 6;

#[derive(Clone, Copy, PartialEq)]
enum Tab {
    Attempts,
    Scoreboard,
    Diff,
}

const TABS: [Tab; 3] = [Tab::Attempts, Tab::Scoreboard, Tab::Diff];

struct View {
    mission: Mission,
    tab: Tab,
    /// Among the attempts of all tasks.
    chosen: usize,
    scroll: usize,
    /// By task and attempt, with the finished job that it is of.
    logs: HashMap<(String, String), (Option<String>, String)>,
    /// The chosen candidate's, with its commit.
    diff: Option<(String, Result<Vec<File>, String>)>,
    prompt: Option<Prompt>,
    status: String,
    has_woken_it: bool,
}

/// Until the user leaves. Returns the mission as it is then, and whether they set it going.
pub async fn run(context: &Context, client: &Client, mission: Mission) -> Result<(Mission, bool)> {
    let mut view = View {
        mission,
        tab: Tab::Attempts,
        chosen: 0,
        scroll: 0,
        logs: HashMap::new(),
        diff: None,
        prompt: None,
        status: String::new(),
        has_woken_it: false,
    };
    let (interrupts, mut terminal) = (Interrupts::catch()?, take_screen()?);
    let outcome = view.attend(context, client, &mut terminal, interrupts).await;
    leave_screen();
    outcome.map(|()| (view.mission, view.has_woken_it))
}

/// What is pasted arrives whole, so that none of it is taken for a key.
fn take_screen() -> io::Result<DefaultTerminal> {
    execute!(io::stdout(), EnableBracketedPaste)?;
    ratatui::try_init()
}

fn leave_screen() {
    let _ = execute!(io::stdout(), DisableBracketedPaste);
    ratatui::restore();
}

impl View {
    async fn attend(
        &mut self,
        context: &Context,
        client: &Client,
        terminal: &mut DefaultTerminal,
        mut interrupts: Interrupts,
    ) -> Result<()> {
        let mut due = Instant::now();
        loop {
            if due <= Instant::now() {
                let start = Instant::now();
                if let Err(error) = self.refresh(client).await {
                    self.status = error.message;
                }
                due = Instant::now() + REFRESH.max(4 * start.elapsed());
            }
            terminal.draw(|frame| screen::draw(frame, self))?;
            // A signal counts only here, so that it never cuts a landing short.
            while !event::poll(Duration::ZERO)? && Instant::now() < due {
                if tokio::time::timeout(KEYS, interrupts.next()).await.is_ok() {
                    return Ok(());
                }
            }
            while event::poll(Duration::ZERO)? {
                let key = match (event::read()?, &mut self.prompt) {
                    (Event::Key(key), _) => key,
                    (Event::Paste(pasted), Some(Prompt { text: Some(text), .. })) => {
                        *text += &pasted.replace("\r\n", "\n").replace('\r', "\n");
                        continue;
                    }
                    _ => continue,
                };
                let is_quit = key.code == KeyCode::Char('q') && self.prompt.is_none();
                if is_quit
                    || (key.code, key.modifiers) == (KeyCode::Char('c'), KeyModifiers::CONTROL)
                {
                    return Ok(());
                }
                let shown = (self.chosen, self.tab);
                if let Some(prompt) = self.press(key) {
                    let acted = self.act(context, client, terminal, prompt).await;
                    self.status = acted.unwrap_or_else(|error| error.in_one_line());
                    due = Instant::now();
                } else if shown != (self.chosen, self.tab) {
                    (self.scroll, due) = (0, Instant::now());
                }
            }
        }
    }

    fn attempts(&self) -> Vec<(&Task, &Attempt)> {
        self.mission
            .tasks
            .iter()
            .flat_map(|task| task.attempts.iter().map(move |attempt| (task, attempt)))
            .collect()
    }

    /// The panes that share a screen with the chosen one, each with its place among all.
    fn panes(&self) -> Vec<(usize, (&Task, &Attempt))> {
        self.attempts()
            .into_iter()
            .enumerate()
            .skip(self.chosen / PANES * PANES)
            .take(PANES)
            .collect()
    }

    async fn refresh(&mut self, client: &Client) -> Result<()> {
        self.mission = client.mission_by_id(&self.mission.id).await?;
        if self.mission.state() == MissionState::Complete && self.has_woken_it {
            origin::leave_branch(client, None, &self.mission).await?;
        }
        self.chosen = self.chosen.min(self.attempts().len().saturating_sub(1));
        let chosen =
            self.attempts().get(self.chosen).map(|pair| pair.1.clone()).unwrap_or_default();
        match self.tab {
            Tab::Attempts => self.read_logs(client).await?,
            Tab::Diff if self.diff.as_ref().is_none_or(|shown| shown.0 != chosen.commit) => {
                let files = compare::diff(
                    client,
                    [None, chosen.candidate.as_ref().and_then(|candidate| candidate.diff.as_ref())],
                )
                .await;
                self.diff =
                    Some((chosen.commit, files.map_err(|error| error.message().to_owned())));
            }
            _ => {}
        }
        Ok(())
    }

    async fn read_logs(&mut self, client: &Client) -> Result<()> {
        let jobs = client.jobs(&self.mission.id).await?;
        let keys: Vec<_> = self
            .panes()
            .iter()
            .map(|(_, (task, attempt))| (task.id.clone(), attempt.id.clone()))
            .collect();
        for key in keys {
            let job = jobs.iter().rfind(|job| {
                job.kind() == JobKind::Attempt
                    && (&job.task_id, &job.attempt_id) == (&key.0, &key.1)
            });
            let Some(job) = job.filter(|job| {
                self.logs.get(&key).is_none_or(|shown| shown.0.as_ref() != Some(&job.id))
            }) else {
                continue;
            };
            let text = logs::ends(&client.0, &self.mission, job, LOG_BYTES)
                .await?
                .pop()
                .map(|log| log.text);
            self.logs.insert(
                key,
                (job.result.as_ref().map(|_| job.id.clone()), text.unwrap_or_default()),
            );
        }
        Ok(())
    }

    /// Returns the prompt that the key has confirmed.
    fn press(&mut self, KeyEvent { code, .. }: KeyEvent) -> Option<Prompt> {
        use KeyCode::{
            BackTab, Backspace, Char, Down, Enter, Esc, Left, PageDown, PageUp, Right, Up,
        };
        if let Some(prompt) = &mut self.prompt {
            match (code, &mut prompt.text) {
                (Enter, Some(_)) | (Char('y'), None) => return self.prompt.take(),
                (Char(typed), Some(text)) => text.push(typed),
                (Backspace, Some(text)) => drop(text.pop()),
                (Esc, _) | (_, None) => self.prompt = None,
                _ => {}
            }
            return None;
        }
        self.status.clear();
        let (count, tab) = (
            self.attempts().len().max(1),
            TABS.iter().position(|tab| *tab == self.tab).unwrap_or(0),
        );
        match code {
            KeyCode::Tab => self.tab = TABS[(tab + 1) % TABS.len()],
            BackTab => self.tab = TABS[(tab + TABS.len() - 1) % TABS.len()],
            Char(digit @ '1'..='3') => self.tab = TABS[digit as usize - '1' as usize],
            Right => self.chosen = (self.chosen + 1) % count,
            Left => self.chosen = (self.chosen + count - 1) % count,
            Down | Char('j') => self.scroll += 1,
            Up | Char('k') => self.scroll = self.scroll.saturating_sub(1),
            PageDown | Char(' ') => self.scroll += 20,
            PageUp => self.scroll = self.scroll.saturating_sub(20),
            Char('c') => self.ask(Action::Continue),
            Char('a') => self.ask(Action::Answer),
            Char('f') => self.ask(Action::Finish),
            Char('p') => self.ask(Action::Pick),
            Char('l') => self.ask(Action::Land),
            _ => {}
        }
        None
    }
}
