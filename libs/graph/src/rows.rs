//! What a row may say, and the verdict on all of a fan-out's. The reducer only reads.

use std::collections::BTreeMap;

use regatta_proto::{HoldCause, Inventory, Recipe, Row, RowEvidence, Tally};

/// The command or the agent ran to its end and succeeded.
pub const EXIT: &str = "exit";
/// It gave reasons, in its structured result.
pub const REVIEW: &str = "review";
/// Its change passed the checks.
pub const CHECKS: &str = "checks";
/// Its change is in a commit.
pub const COMMIT: &str = "commit";
/// The evidence that needs no probe.
pub const BUILT_IN: [&str; 4] = [EXIT, REVIEW, CHECKS, COMMIT];
/// The kind that a recipe can have for an item which needed no change.
pub const UNCHANGED: &str = "unchanged";

const MAX_TEXT_CHARS: usize = 2000;
const MAX_EVIDENCE: usize = 32;

/// One piece of evidence.
pub fn evidence(name: &str, holds: bool, detail: impl Into<String>) -> RowEvidence {
    RowEvidence { name: name.to_owned(), holds, detail: detail.into() }
}

/// The evidence that a structured result with this summary is.
pub fn review(summary: &str) -> Option<RowEvidence> {
    (!summary.trim().is_empty()).then(|| evidence(REVIEW, true, summary))
}

/// The row as it is stored: of the kind that it claims if its evidence bears that out, and otherwise a hold.
pub fn judge(recipe: &Recipe, mut row: Row) -> Row {
    row.evidence.truncate(MAX_EVIDENCE);
    match kind_of(recipe, &row) {
        Ok(kind) => row.kind = kind,
        Err(reason) => (row.kind, row.reason) = (Row::HOLD.to_owned(), reason),
    }
    for text in
        row.evidence.iter_mut().map(|evidence| &mut evidence.detail).chain([&mut row.reason])
    {
        *text = text.chars().take(MAX_TEXT_CHARS).collect();
    }
    row
}

fn kind_of(recipe: &Recipe, row: &Row) -> Result<String, String> {
    let found = |name: &str| row.evidence.iter().find(|evidence| evidence.name == name);
    let claim = row.kind.trim();
    if claim.eq_ignore_ascii_case(Row::HOLD) {
        return Err(if row.reason.is_empty() {
            "it gave no reason".to_owned()
        } else {
            row.reason.clone()
        });
    } else if !found(EXIT).is_some_and(|exit| exit.holds) {
        return Err("its job did not succeed".to_owned());
    }
    let usual: Vec<_> = recipe.kinds.iter().filter(|kind| kind.name != UNCHANGED).collect();
    let names = || usual.iter().map(|kind| kind.name.as_str()).collect::<Vec<_>>().join(", ");
    let kind = match (claim, usual.as_slice()) {
        ("", [only]) => *only,
        ("", _) => return Err(format!("it did not say which of these applies: {}", names())),
        _ => recipe
            .kinds
            .iter()
            .find(|kind| kind.name.eq_ignore_ascii_case(claim))
            .ok_or_else(|| format!("it said `{claim}`, which is none of these: {}", names()))?,
    };
    match kind.needs.iter().find(|name| !found(name).is_some_and(|evidence| evidence.holds)) {
        None => Ok(kind.name.clone()),
        Some(name) => {
            let why = found(name).map_or("there is none", |evidence| &evidence.detail);
            Err(format!("`{}` needs the evidence `{name}`, and {why}", kind.name))
        }
    }
}

/// From the number of rows of each kind.
pub fn tally(inventory: &Inventory, kinds: BTreeMap<String, u32>) -> Tally {
    let observed = kinds.values().sum();
    let cause = match inventory.count {
        _ if !inventory.fault.is_empty() => HoldCause::InventoryIncomplete,
        0 => HoldCause::InventoryEmpty,
        expected if observed != expected => HoldCause::ResultsMissing,
        _ if kinds.contains_key(Row::HOLD) => HoldCause::ItemHeld,
        _ => HoldCause::Unspecified,
    };
    Tally { expected: inventory.count, observed, kinds, cause: cause.into() }
}

/// Why the verdict is a hold, if it is.
pub fn shortfall(inventory: &Inventory, tally: &Tally) -> Option<String> {
    let Tally { expected, observed, kinds, .. } = tally;
    Some(match tally.cause() {
        HoldCause::Unspecified => return None,
        HoldCause::InventoryIncomplete => {
            format!("the inventory is incomplete: {}", inventory.fault)
        }
        HoldCause::InventoryEmpty => "the inventory is empty".to_owned(),
        HoldCause::ResultsMissing => {
            format!("results are missing for {} of {expected} items", expected.abs_diff(*observed))
        }
        HoldCause::ItemHeld => match kinds.get(Row::HOLD) {
            Some(1) => format!("1 item of {expected} is held"),
            held => format!("{} items of {expected} are held", held.unwrap_or(&0)),
        },
    })
}

#[cfg(test)]
mod tests {
    use regatta_proto::RowKind;

    use super::*;

    #[test]
    fn a_claim_stands_only_on_its_evidence() {
        let kind = |name: &str, needs: &[&str]| RowKind {
            name: name.into(),
            needs: needs.iter().map(|need| need.to_string()).collect(),
            ..RowKind::default()
        };
        let recipe = Recipe {
            kinds: vec![kind("yes", &["probe", REVIEW]), kind("no", &[REVIEW])],
            ..Recipe::default()
        };
        for (claim, holding, outcome) in [
            ("Yes", &[EXIT, "probe", REVIEW][..], "yes"),
            ("no", &[EXIT, REVIEW], "no"),
            ("yes", &[EXIT, REVIEW], "`yes` needs the evidence `probe`, and there is none"),
            ("no", &[REVIEW], "its job did not succeed"),
            ("", &[EXIT, REVIEW], "it did not say which of these applies: yes, no"),
            ("maybe", &[EXIT], "it said `maybe`, which is none of these: yes, no"),
        ] {
            let evidence = holding.iter().map(|name| evidence(name, true, "")).collect();
            let row = judge(&recipe, Row { kind: claim.into(), evidence, ..Row::default() });
            assert_eq!(if row.kind == Row::HOLD { row.reason } else { row.kind }, outcome);
        }
    }

    #[test]
    fn only_a_whole_inventory_with_a_good_row_for_each_item_is_complete() {
        let cause = |count, fault: &str, kinds: &[(&str, u32)]| {
            let kinds = kinds.iter().map(|(kind, count)| (kind.to_string(), *count)).collect();
            tally(&Inventory { count, fault: fault.into(), ..Inventory::default() }, kinds).cause()
        };
        assert_eq!(cause(2, "", &[("a", 1), ("b", 1)]), HoldCause::Unspecified);
        assert_eq!(cause(2, "a page failed", &[("a", 2)]), HoldCause::InventoryIncomplete);
        assert_eq!(cause(0, "", &[]), HoldCause::InventoryEmpty);
        assert_eq!(cause(2, "", &[("hold", 1)]), HoldCause::ResultsMissing);
        assert_eq!(cause(2, "", &[("a", 1), ("hold", 1)]), HoldCause::ItemHeld);
    }
}
