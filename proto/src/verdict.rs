//! What a verdict says of its winner, and the question that settles a dispute.

use crate::{Agent, Choice, JobRecord, Judge, MissionSpec, Question, Standing, Task, Verdict};

/// Why a winner is thought to do the task. Messages hold it as its [name](Self::name).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assurance {
    /// A check or test that fails on the base passes on it, and nothing speaks against it.
    Tested,
    /// A judge read it against the task, and found it done.
    Judged,
    /// Neither.
    Unverified,
    /// The leaders behave differently, and the evidence does not say which is right.
    Disputed,
}

impl Assurance {
    /// All four, the surest first.
    pub const ALL: [Self; 4] = [Self::Tested, Self::Judged, Self::Unverified, Self::Disputed];

    /// As in JSON and on the scoreboard.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tested => "tested",
            Self::Judged => "judged",
            Self::Unverified => "unverified",
            Self::Disputed => "disputed",
        }
    }

    /// Whether it gives a reason to think that the task is done.
    pub fn vouches(self) -> bool {
        matches!(self, Self::Tested | Self::Judged)
    }

    /// A name that is missing or unknown vouches for nothing.
    pub fn named(name: &str) -> Self {
        Self::ALL.into_iter().find(|known| known.name() == name).unwrap_or(Self::Unverified)
    }
}

impl Verdict {
    /// One attempt's place in it.
    pub fn standing(&self, attempt_id: &str) -> Option<&Standing> {
        self.standings.iter().find(|standing| standing.attempt_id == attempt_id)
    }

    /// An attempt's assurance, and what that rests on. A person's pick settles a dispute.
    pub fn assurance(&self, attempt_id: &str, by_person: bool) -> (Assurance, &str) {
        match self.standing(attempt_id) {
            _ if !self.dispute.is_empty() && !by_person => (Assurance::Disputed, &self.dispute),
            Some(standing) => (Assurance::named(&standing.assurance), &standing.grounds),
            None => (Assurance::Unverified, ""),
        }
    }

    /// Whether a person has to look before an attempt that nobody picked may land.
    pub fn doubts(&self, attempt_id: &str) -> bool {
        match self.assurance(attempt_id, false).0 {
            _ if self
                .standing(attempt_id)
                .is_some_and(|standing| !standing.too_risky.is_empty()) =>
            {
                true
            }
            Assurance::Tested | Assurance::Judged => false,
            Assurance::Unverified => self.lacks_judge,
            Assurance::Disputed => true,
        }
    }
}

impl Task {
    /// The assurance of its winner, or until there is one of its leader, and what that rests on.
    pub fn assured(&self) -> Option<(Assurance, &str)> {
        let verdict = self.verdict.as_ref()?;
        let first = [&self.winner, &verdict.leader].into_iter().find(|id| !id.is_empty())?;
        Some(verdict.assurance(first, self.picked_by_person))
    }

    /// The verdict's question, until a person has decided.
    pub fn open_question(&self) -> Option<&Question> {
        self.verdict.as_ref()?.question.as_ref().filter(|_| !self.picked_by_person)
    }
}

impl Question {
    /// Each choice, with the shortest answer that stands for it.
    pub fn answers(&self) -> impl Iterator<Item = (String, &Choice)> {
        // Otherwise `2` could mean the second choice, or the one that gives 2.
        let has_numbers =
            self.choices.iter().any(|choice| unquoted(&choice.behaviour).parse::<u32>().is_ok());
        (1..).zip(&self.choices).map(move |(number, choice): (u32, _)| match has_numbers {
            true => (choice.behaviour.clone(), choice),
            false => (number.to_string(), choice),
        })
    }

    /// The one choice that an answer means. Case counts, since it may be all that differs.
    pub fn chosen_by(&self, answer: &str) -> Option<&Choice> {
        let means = |(short, choice): &(String, &Choice)| {
            short == answer.trim() || unquoted(&choice.behaviour) == unquoted(answer)
        };
        let exact = self.choices.iter().find(|choice| choice.behaviour == answer.trim());
        match self.answers().filter(means).collect::<Vec<_>>()[..] {
            [(_, only)] => Some(only),
            _ => exact,
        }
    }
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['`', '\'', '"'])
}

impl Judge {
    /// The part of a budget that its jobs draw on. No attempt can have this id.
    pub const PURSE: &str = "judge-readings";

    /// Every agent that may read, the first choice first.
    pub fn agents(&self) -> impl Iterator<Item = &Agent> + Clone {
        self.agent.iter().chain(&self.alternates)
    }

    /// How many readings a budget sets money aside for.
    pub fn funded_readings(&self) -> u64 {
        self.votes.max(1).into()
    }

    /// The id of the attempt in which it writes a round's test to tell the leaders apart.
    pub fn test_id(round: u32) -> String {
        if round > 1 { format!("judge-test-{round}") } else { "judge-test".to_owned() }
    }

    /// Whether an id is that of such an attempt, in any round.
    pub fn wrote_test(attempt_id: &str) -> bool {
        attempt_id.starts_with("judge-test")
    }
}

impl MissionSpec {
    /// Whether a winner is to land, or to become a pull request, with nobody asked.
    pub fn is_to_land(&self) -> bool {
        self.land || self.grant.is_some()
    }

    /// The agent that reads in a vote's job.
    pub fn judge_of<'a>(&'a self, job: &'a JobRecord) -> Option<&'a Agent> {
        let chosen = job.hearing.as_ref().and_then(|hearing| hearing.judge.as_ref());
        chosen.or_else(|| self.policy().judge.as_ref()?.agent.as_ref())
    }
}

impl Agent {
    /// Who made its model, as far as the names tell.
    pub fn maker(&self) -> &str {
        const MAKERS: [(&str, &[&str]); 3] = [
            ("anthropic", &["claude", "opus", "sonnet", "haiku"]),
            ("openai", &["codex", "gpt"]),
            ("google", &["gemini", "gemma"]),
        ];
        let of = |name: &str| {
            MAKERS.into_iter().find(|(_, words)| words.iter().any(|word| name.contains(word)))
        };
        of(&self.model).or(of(&self.name)).map_or(self.known_as(), |(maker, _)| maker)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(behaviours: [&str; 2], answer: &str) -> Option<String> {
        let choice = |text: &str| Choice { behaviour: text.into(), ..Choice::default() };
        let question = Question { choices: behaviours.map(choice).into(), ..Question::default() };
        question.chosen_by(answer).map(|choice| choice.behaviour.clone())
    }

    #[test]
    fn an_answer_is_a_behaviour_or_its_number_and_never_a_guess() {
        for (behaviours, answer, expected) in [
            (["`'A B'`", "`'A b'`"], "A b", Some("`'A b'`")),
            (["`'A B'`", "`'A b'`"], " 1 ", Some("`'A B'`")),
            (["`'A B'`", "`'A b'`"], "a b", None),
            (["`'A B'`", "`'A b'`"], "3", None),
            (["2", "1"], "1", Some("1")),
            (["7", "an error"], "2", None),
            (["'1'", "1"], "1", Some("1")),
        ] {
            assert_eq!(chosen(behaviours, answer).as_deref(), expected, "{behaviours:?} {answer}");
        }
    }
}
