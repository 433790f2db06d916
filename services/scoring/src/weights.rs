//! How much each kind of evidence counts. All of it is added up, so that no weak sign overrules
//! several strong ones.

/// A lead of fewer points is a close call. It is what missing one attempt's tests costs at least.
pub const CLEAR_LEAD: i32 = 100;
/// Between candidates that behave differently, a smaller lead settles nothing. Three attempts
/// against one reach it, and so do 25 of the judge's marks. Two against one do not.
pub const SETTLING_LEAD: i32 = 250;
/// A mark is a chance in 100, so from here on the task is more likely done than not.
pub const DONE_MARK: u32 = 50;

/// What is known of a survivor, in the terms that are weighed.
#[derive(Clone, Debug, Default)]
pub struct Signals {
    /// It passes a check or a test, whoever wrote it, that fails on the base.
    pub is_shown: bool,
    pub brings_test: bool,
    /// For each set of tests in which it fails some that a rival passes: the share of those, in 100.
    pub missed: Vec<u32>,
    pub misses_judges_test: bool,
    /// The mean of the judge's marks.
    pub mark: Option<u32>,
    /// How many of the names and values that the task spells out it adds or removes.
    pub task_terms: u32,
    /// How like the others its change is, in 100.
    pub agreement: u32,
    /// It is not the kind of change that the task asks for.
    pub is_off_task: bool,
    /// It leaves out documentation that the task asks for.
    pub is_incomplete: bool,
    /// It has weakened, rewritten or lost tests in a way that nothing explains.
    pub bends_tests: bool,
    /// It changes no behaviour where a rival is shown to, or bends tests where a rival makes them pass.
    pub is_outclassed: bool,
    pub is_flaky: bool,
    pub warnings: u32,
    pub predates_feedback: bool,
    /// In how many fewer cases of 1,000 its agent has been right in this repository than the best that races.
    pub agents_lag: i32,
}

/// A kind of evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factor {
    Outclassed,
    OffTask,
    BentTests,
    JudgesTest,
    Judge,
    MissedTests,
    Shown,
    EarlierRound,
    Incomplete,
    Flaky,
    TaskTerms,
    Agreement,
    TrackRecord,
    Warnings,
    OwnTest,
}

/// The weights that labelled patches can say something about. The others follow from what they mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fitted {
    /// For a change that is just like all the others.
    pub agreement: i32,
    /// For each set of tests that it does not wholly pass. Failing all of it costs half as much again.
    pub missed_tests: i32,
    /// For each warning.
    pub warning: i32,
}

impl Default for Fitted {
    fn default() -> Self {
        Self { agreement: 100, missed_tests: CLEAR_LEAD, warning: 20 }
    }
}

/// The points that each kind of evidence gives or takes.
pub fn weigh(signals: &Signals, fitted: Fitted) -> [(Factor, i32); 15] {
    let when = |holds: bool, points: i32| if holds { points } else { 0 };
    let missed = |share: &u32| fitted.missed_tests * (200 + *share as i32) / 200;
    [
        // More than all else together: doing nothing never beats doing something, nor does
        // rewriting a red test beat making it pass.
        (Factor::Outclassed, when(signals.is_outclassed, -10_000)),
        // Guessed from the task's wording, so a judge that is sure can make up for it.
        (Factor::OffTask, when(signals.is_off_task, -300)),
        // A little less, since such a change may still do the task.
        (Factor::BentTests, when(signals.bends_tests, -250)),
        // That test was written to decide between leaders, so it outweighs any lead among them.
        (Factor::JudgesTest, when(signals.misses_judges_test, -SETTLING_LEAD - CLEAR_LEAD)),
        // Only the judge reads the task. Ten of its marks are a clear lead.
        (Factor::Judge, signals.mark.map_or(0, |mark| 10 * (mark as i32 - DONE_MARK as i32))),
        // Running code says more than comparing it, so one miss costs all that agreement can give.
        (Factor::MissedTests, -signals.missed.iter().map(missed).sum::<i32>()),
        // For the same reason, this is worth more than full agreement.
        (Factor::Shown, when(signals.is_shown, 120)),
        // The user asked for something else. It still wins if a later round loses what it was shown to do.
        (Factor::EarlierRound, when(signals.predates_feedback, -200)),
        // Several attempts may well overlook the same thing, so agreement cannot make up for these two.
        (Factor::Incomplete, when(signals.is_incomplete, -110)),
        (Factor::Flaky, when(signals.is_flaky, -110)),
        // It is at work in the right place, which is not yet to be right. All three are no clear lead.
        (Factor::TaskTerms, 30 * signals.task_terms.min(3) as i32),
        // There are more ways to be wrong than right, but agents of one generation err alike.
        (Factor::Agreement, fitted.agreement * signals.agreement as i32 / 100),
        // It says nothing of this very change, so the best record leads the worst by no more than one missed test.
        (Factor::TrackRecord, -(2 * signals.agents_lag).min(CLEAR_LEAD)),
        // Untidiness says little about being right.
        (Factor::Warnings, -fitted.warning * signals.warnings.min(3) as i32),
        // Just enough that, of two equal changes, the one with a test is kept and not the smaller.
        (Factor::OwnTest, when(signals.brings_test, 10)),
    ]
}
