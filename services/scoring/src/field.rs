//! A task's attempts set beside each other, and in order.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use regatta_proto::{Attempt, Evidence, Exam, Judge, Mark, Purpose, Ranking, Severity};

use crate::agreement;
use crate::assessment::Assessment;
use crate::exams::{self, Proof};
use crate::form::Form;
use crate::suites::{self, Suite};
use crate::weights::{self, Fitted, Signals};

pub struct Field<'a> {
    pub evidence: &'a Evidence,
    pub fitted: Fitted,
    /// Best first. Among equals the id of the tree decides, which does not depend on who entered first.
    pub ranked: Vec<Assessment<'a>>,
    pub suites: Vec<Suite<'a>>,
    /// Those that are still needed.
    pub exams: Vec<Exam>,
}

impl<'a> Field<'a> {
    /// On all the evidence.
    pub fn of(evidence: &'a Evidence, fitted: Fitted) -> Self {
        let marks: Vec<&Mark> = evidence.ballots.iter().flat_map(|ballot| &ballot.marks).collect();
        Self::with_marks(evidence, fitted, &marks)
    }

    /// As it stands without the judge's marks.
    pub fn unjudged(evidence: &'a Evidence) -> Self {
        Self::with_marks(evidence, Fitted::default(), &[])
    }

    fn with_marks(evidence: &'a Evidence, fitted: Fitted, marks: &[&'a Mark]) -> Self {
        let mut ranked: Vec<Assessment> = evidence
            .attempts
            .iter()
            .map(|attempt| Assessment::of(attempt, evidence, marks))
            .collect();
        ranked
            .sort_by_key(|entry| (entry.attempt.tree(), entry.attempt.id.len(), &entry.attempt.id));
        let mut field = Self { evidence, fitted, ranked, suites: Vec::new(), exams: Vec::new() };
        field.note_outclassed();
        field.note_agreement();
        if field.is_weighed() {
            field.cross_examine();
        }
        field.suites.push(suites::of_the_base(evidence, &field.contenders()));
        for index in 0..field.ranked.len() {
            let signals = field.signals(&field.ranked[index]);
            let points = weights::weigh(&signals, fitted).iter().map(|(_, points)| points).sum();
            field.ranked[index].points = if field.is_weighed() { points } else { 0 };
            field.ranked[index].signals = signals;
        }
        field
            .ranked
            .sort_by_key(|entry| (entry.form.tier(), Reverse(entry.points), entry.cost.total));
        field
    }

    /// Otherwise the maintainer's cost alone orders the survivors.
    pub fn is_weighed(&self) -> bool {
        self.evidence.policy().ranking() != Ranking::Cost
    }

    /// Those that nothing rules out, best first.
    pub fn eligible(&self) -> impl Iterator<Item = &Assessment<'a>> + Clone {
        self.ranked.iter().filter(|entry| entry.form.is_eligible())
    }

    /// The survivors that are the kind of change that the task asks for, or all if none is.
    pub fn contenders(&self) -> Vec<&'a Attempt> {
        let survivors = self
            .ranked
            .iter()
            .filter(|entry| entry.form.is_survivor() && !entry.signals.is_outclassed);
        let has_on_task = survivors.clone().any(|entry| entry.off_task.is_empty());
        survivors
            .filter(|entry| entry.off_task.is_empty() == has_on_task)
            .map(|entry| entry.attempt)
            .collect()
    }

    fn note_outclassed(&mut self) {
        let sound =
            self.eligible().filter(|entry| entry.off_task.is_empty() && entry.bent.is_empty());
        let has_fixer = sound.clone().any(|entry| entry.fixes_red);
        let has_change = sound
            .filter(|entry| !entry.may_be_idle())
            .any(|entry| matches!(entry.proof, Proof::Shown(_)));
        for entry in &mut self.ranked {
            let is_idle = !entry.fixes_red && (!entry.off_task.is_empty() || entry.may_be_idle());
            entry.signals.is_outclassed =
                (is_idle && (has_change || has_fixer)) || (!entry.bent.is_empty() && has_fixer);
        }
    }

    /// Agreeing to do nothing, or to bend the same test, proves nothing.
    fn note_agreement(&mut self) {
        let has_a_say = |entry: &Assessment| {
            entry.attempt.inspection.is_some()
                && entry.off_task.is_empty()
                && !entry.signals.is_outclassed
        };
        let voices: Vec<(&Attempt, u8)> = (self.ranked.iter())
            .filter(|entry| has_a_say(entry) && entry.is_independent())
            .map(|entry| (entry.attempt, entry.form.tier()))
            .collect();
        for entry in self.ranked.iter_mut().filter(|entry| has_a_say(entry)) {
            let (attempt, tier) = (entry.attempt, entry.form.tier());
            let peers = voices.iter().filter(|(peer, its_tier)| {
                *its_tier == tier && ![&attempt.id, &attempt.made_by].contains(&&peer.id)
            });
            let sum: u32 =
                peers.clone().map(|(peer, _)| agreement::similarity(attempt, peer)).sum();
            entry.agreement = sum
                .checked_div(peers.clone().count() as u32)
                .map(|mean| mean * 100 / agreement::FULL);
            entry.equals = peers.filter(|(peer, _)| agreement::are_equal(attempt, peer)).count();
        }
    }

    /// First every attempt's tests are run on the base, and then those that fail there on the contenders.
    fn cross_examine(&mut self) {
        let (evidence, contenders) = (self.evidence, self.contenders());
        let in_play = self
            .ranked
            .iter()
            .filter(|entry| matches!(entry.form, Form::Survivor | Form::NeedsJudge(_)));
        let is_one_change =
            contenders.iter().all(|other| agreement::are_equal(other, contenders[0]));
        let is_shown =
            |entry: &Assessment| entry.fixes_red || matches!(entry.proof, Proof::Shown(_));
        // More tests could then change neither the winner nor its assurance.
        let is_decided = is_one_change
            && in_play.clone().any(|entry| contenders.contains(&entry.attempt) && is_shown(entry));
        let mut authors: Vec<&Assessment> = self
            .ranked
            .iter()
            .filter(|entry| self.has_tests_to_lend(entry) && !contenders.is_empty())
            .collect();
        // Tests that an attempt keeps from round to round count once.
        let mut lent = BTreeSet::new();
        authors.retain(|entry| lent.insert((entry.author(), exams::tests_digest(entry.attempt))));

        let unproven = |entry: &Assessment| match &entry.proof {
            Proof::NotRun(exam)
                if !Judge::wrote_test(&entry.attempt.id) && !evidence.checks.is_empty() =>
            {
                Some(exam.clone())
            }
            _ => None,
        };
        let mut wanted: Vec<Exam> = in_play.filter_map(unproven).collect();
        if wanted.is_empty() && !is_decided {
            wanted.extend(authors.iter().copied().filter_map(unproven));
        }
        let mut crossed = Vec::new();
        self.suites = authors
            .iter()
            .filter_map(|author| suites::of(evidence, author.attempt, &contenders, &mut crossed))
            .collect();
        for exam in if wanted.is_empty() && !is_decided { crossed } else { wanted } {
            if !self.exams.iter().any(|known| exams::are_the_same(evidence, known, &exam)) {
                self.exams.push(exam);
            }
        }
    }

    /// An attempt that failed its checks may still have written a good test.
    fn has_tests_to_lend(&self, entry: &Assessment) -> bool {
        let attempt = entry.attempt;
        let is_stale =
            Judge::wrote_test(&attempt.id) && attempt.id != Judge::test_id(self.evidence.round);
        let is_discredited = entry.signals.is_outclassed && entry.form.is_survivor()
            || matches!(entry.form, Form::NotDone(..) | Form::NeedsJudge(_))
            || attempt.inspection().messages(Severity::Disqualifies).next().is_some();
        attempt.failure.is_none()
            && !exams::tests_digest(attempt).is_empty()
            && !is_stale
            && !is_discredited
    }

    /// The judge's test decides only where the task says which behaviour is wanted.
    pub fn judges_test(&self) -> Option<&Suite<'a>> {
        self.suites
            .iter()
            .find(|suite| suite.is_judges())
            .filter(|_| self.evidence.question.is_none())
    }

    /// The suites that give and take points.
    pub fn counted_suites(&self) -> impl Iterator<Item = &Suite<'a>> {
        self.suites.iter().filter(|suite| !suite.is_private && !suite.is_judges())
    }

    fn signals(&self, entry: &Assessment) -> Signals {
        let attempt = entry.attempt;
        let missed = |suite: &Suite| {
            let (passed, all) = (suite.passed_by(attempt)?.len(), suite.passable().len());
            (passed < all).then(|| (100 * (all - passed) / all) as u32)
        };
        let attempts_suites =
            self.suites.iter().filter(|suite| suite.author.is_some() && !suite.is_judges());
        let mut passed = attempts_suites.filter_map(|suite| suite.passed_by(attempt));
        let is_on_task = entry.off_task.is_empty();
        Signals {
            is_shown: is_on_task
                && (entry.fixes_red
                    || passed.any(|tests| exams::shows_a_change(self.evidence, tests))),
            brings_test: is_on_task && matches!(entry.proof, Proof::Shown(_)),
            missed: self.counted_suites().filter_map(missed).collect(),
            misses_judges_test: self.judges_test().and_then(missed).is_some(),
            mark: entry.mark(),
            task_terms: if is_on_task { attempt.inspection().task_terms } else { 0 },
            agreement: entry.agreement.unwrap_or(0),
            is_off_task: !is_on_task,
            is_incomplete: !entry.lacks.is_empty(),
            bends_tests: !entry.bent.is_empty(),
            is_outclassed: entry.signals.is_outclassed,
            is_flaky: entry.is_flaky(),
            warnings: entry.warnings.len() as u32,
            predates_feedback: attempt.purpose() == Purpose::EarlierRound,
            agents_lag: self.agents_lag(entry).unwrap_or(0),
        }
    }

    fn agents_lag(&self, entry: &Assessment) -> Option<i32> {
        let agent = self.evidence.agents.get(entry.author());
        let label = agent.map_or(entry.attempt.label.clone(), regatta_proto::Agent::label);
        let leads = &self.evidence.policy().record.as_ref()?.leads;
        Some(leads.values().max()?.max(&0) - leads.get(&label).unwrap_or(&0))
    }

    /// How many of the race's new tests it passes, and how many any contender does.
    pub fn examined(&self, attempt: &Attempt) -> (u32, u32) {
        let suites = self.counted_suites().filter(|suite| suite.author.is_some());
        let counts = suites
            .filter_map(|suite| Some((suite.passed_by(attempt)?.len(), suite.passable().len())));
        counts.fold((0, 0), |sum, (passed, all)| (sum.0 + passed as u32, sum.1 + all as u32))
    }
}
