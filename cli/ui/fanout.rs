//! A fan-out: how far it is, and what came of it.

use std::time::{Duration, Instant};

use console::style;
use regatta_graph::item::Fields;
use regatta_proto::{
    Fanout, ItemRow, Mission, MissionState, Row, RowAction, Tally, Task, TaskPhase,
};

use super::steps::{commands, to_answer};
use super::{Table, budget, scoreboard, text};

const MAX_UNDECIDED: usize = 10;

const CELL_WIDTH: usize = 100;

/// With a `sample` of its rows, or for a preview of its items.
pub fn render(mission: &Mission, sample: &[ItemRow]) -> String {
    let tally = mission.tally.clone().unwrap_or_default();
    let fanout = mission.spec.as_ref().and_then(|spec| spec.fanout.clone()).unwrap_or_default();
    let line = |entry: &ItemRow| {
        let (item, row) =
            (entry.item.clone().unwrap_or_default(), entry.row.clone().unwrap_or_default());
        let kind =
            if row.kind == Row::HOLD { style(&row.kind).red() } else { style(&row.kind).green() };
        let said = if entry.row.is_some() { &row.reason } else { &item.json };
        vec![text::clipped(&item.id, CELL_WIDTH), kind.to_string(), text::clipped(said, CELL_WIDTH)]
    };
    let is_preview = mission.state() == MissionState::Previewed;
    let mut table = Table::with_headings(
        &["item", "row", if is_preview { "data" } else { "why" }],
        sample.iter().map(line),
    )
    .render("  ");
    match (if is_preview { tally.expected } else { tally.observed }) as usize {
        _ if sample.is_empty() => table.clear(),
        all if all > sample.len() => table += &format!("\n  and {} more", all - sample.len()),
        _ => {}
    }
    let prompt = sample
        .first()
        .filter(|_| is_preview && fanout.recipe().command.is_empty())
        .and_then(|first| {
            let prompt = Fields::of(first.item.as_ref()?)?
                .in_prompt(&fanout.recipe().prompt)
                .unwrap_or_else(|lack| lack);
            Some(format!(
                "The first prompt:\n{}",
                text::safe_lines(&prompt)
                    .trim()
                    .lines()
                    .map(|line| format!("\n  {line}"))
                    .collect::<String>()
            ))
        });
    let summary = match is_preview {
        true => vec!["This is a preview, and nothing has run. Add --execute to run it.".to_owned()],
        false => [
            vec![format!("Verdict: {}. {}.", style(&mission.verdict).bold(), counts(&tally))],
            budget::outcome(mission),
            scoreboard::whereabouts(mission),
        ]
        .concat(),
    };
    let parts = [
        scoreboard::heading(mission),
        table,
        prompt.unwrap_or_default(),
        summary.join("\n"),
        mission
            .tasks
            .iter()
            .filter_map(|task| undecided(mission, task))
            .take(MAX_UNDECIDED)
            .collect::<Vec<_>>()
            .join("\n"),
        next_steps(mission, &fanout, &tally).render("  "),
    ];
    text::paragraphs(parts)
}

/// Why an item's task waits for a person, if it does.
fn undecided(mission: &Mission, task: &Task) -> Option<String> {
    let mut specs = mission.spec.iter().flat_map(|spec| &spec.tasks);
    let item = specs.find(|spec| spec.id == task.id).and_then(|spec| spec.item.as_ref());
    let name = item.map(|item| format!(" ({})", text::safe(&item.id))).unwrap_or_default();
    let opening = format!("{}{name} waits for you.", task.id);
    let reasons = scoreboard::why_undecided(task).into_iter().chain(scoreboard::question(task));
    let lines = [opening].into_iter().chain(reasons.map(|line| format!("  {line}")));
    (task.phase() == TaskPhase::AwaitingPick).then(|| lines.collect::<Vec<_>>().join("\n"))
}

/// Such as `7 of 9 items have a row: 6 done, 1 hold`.
pub fn counts(tally: &Tally) -> String {
    let kinds: Vec<String> =
        tally.kinds.iter().map(|(kind, count)| format!("{count} {}", text::safe(kind))).collect();
    let colon = if kinds.is_empty() { "" } else { ": " };
    format!("{} of {} items have a row{colon}{}", tally.observed, tally.expected, kinds.join(", "))
}

fn next_steps(mission: &Mission, fanout: &Fanout, tally: &Tally) -> Table {
    let has = |kind: &str| tally.kinds.contains_key(kind);
    let has_others =
        mission.spec.iter().flat_map(|spec| &spec.tasks).any(|task| task.elsewhere().is_some());
    let acts = fanout.recipe().kinds.iter().any(|kind| {
        has(&kind.name)
            && kind.action() != RowAction::Unspecified
            && (kind.action() != RowAction::Publish || has_others)
    });
    let is_over = matches!(mission.state(), MissionState::Complete | MissionState::Held);
    let (answer, effect) = to_answer(mission).unwrap_or_default();
    let waiting = mission.tasks.iter().find(|task| task.phase() == TaskPhase::AwaitingPick);
    let leader = waiting.and_then(|task| Some((&task.id, &task.verdict.as_ref()?.leader)));
    let (item, choice) = leader
        .map(|(item, leader)| (item.as_str(), format!("{item}/{leader}")))
        .unwrap_or_default();
    let steps = [
        (!item.is_empty(), "show", item, "see that item's attempts and their evidence"),
        (!item.is_empty(), "pick", &choice, "choose its winner"),
        (tally.observed > 0, "rows", "", "print every row, as Markdown, CSV or JSON"),
        (
            matches!(mission.state(), MissionState::Interrupted | MissionState::Failed),
            "resume",
            "",
            "run the items that have no row",
        ),
        (!answer.is_empty(), "answer", &answer, effect),
        (is_over && has(Row::HOLD), "retry", "", "run the holds as a new fan-out"),
        (is_over && acts, "apply", "", "act on the rows"),
        (
            is_over
                && !mission.branch.is_empty()
                && mission.landing.is_none()
                && mission.pull.is_none(),
            "land",
            "",
            "commit the changes to the target",
        ),
    ];
    commands(
        mission,
        steps
            .into_iter()
            .filter(|step| step.0)
            .map(|(_, command, more, purpose)| (command, more, purpose.to_owned())),
    )
}

/// How fast rows have come since this command began to follow.
pub(super) struct Pace {
    started: Instant,
    first: u32,
}

impl Pace {
    pub fn new(tally: &Tally) -> Self {
        Self { started: Instant::now(), first: tally.observed }
    }

    /// The counts, and the time left once there is a rate to go by.
    pub fn line(&self, tally: &Tally) -> String {
        let (done, left) = (
            tally.observed.saturating_sub(self.first),
            tally.expected.saturating_sub(tally.observed),
        );
        let each = self.started.elapsed().checked_div(done).filter(|_| left > 0);
        let left =
            each.map(|each: Duration| format!("; about {} left", text::duration(each * left)));
        format!("{}{}", counts(tally), left.unwrap_or_default())
    }
}
