//! A running mission, shown as its kind calls for.

use std::time::Duration;

use regatta_proto::Mission;

use super::Printer;
use super::graph_progress::GraphProgress;
use super::race_progress::RaceProgress;

const REDRAW: Duration = Duration::from_millis(200);

pub enum Progress {
    Race(RaceProgress),
    Graph(GraphProgress),
}

impl Progress {
    pub fn new(printer: Printer, mission: &Mission) -> Self {
        match mission.graph {
            Some(_) => Self::Graph(GraphProgress::new(printer, mission)),
            None => Self::Race(RaceProgress::new(printer, mission)),
        }
    }

    /// Waits until the clocks on the live lines need redrawing.
    pub async fn tick(&self) {
        let is_live = match self {
            Self::Race(race) => race.live.is_some(),
            Self::Graph(graph) => graph.live.is_some(),
        };
        if is_live { tokio::time::sleep(REDRAW).await } else { std::future::pending().await }
    }

    pub fn show(&mut self, mission: &Mission) {
        match self {
            Self::Race(race) => race.show(mission),
            Self::Graph(graph) => graph.show(mission),
        }
    }

    /// Prints a line without tearing the live ones.
    pub fn say(&self, message: &str) {
        match self {
            Self::Race(race) => race.say(message),
            Self::Graph(graph) => graph.say(message),
        }
    }
}
