//! What test runners print. A name never has a time, a hash or a line number in it, so that it is
//! the same in every run.

use super::Status::{Failed, Passed, Skipped};
use super::{Status, Tally};
use crate::lexer;

type Reader = fn(&str) -> Tally;

pub(super) const ALL: [(&str, Reader); 6] = [
    ("cargo", cargo),
    ("pytest", pytest),
    ("unittest", unittest),
    ("go", go),
    ("jest", jest),
    ("vitest", vitest),
];

fn cargo(output: &str) -> Tally {
    let (mut tally, mut program) = (Tally::default(), String::new());
    for line in output.lines() {
        if let Some(found) = pattern!(r"^\s+(?:Running (?:unittests )?(\S+) \(.*/(\w+)-\w+\)|Doc-tests (\S+))$").captures(line) {
            program = found.iter().skip(1).flatten().flat_map(|part| [part.as_str(), " "]).collect();
        } else if let Some(found) = pattern!(r"^test (.+?)(?: \(line \d+\))?(?: - [a-z ]+)? \.\.\. (ok|FAILED|ignored)|^(\S+) --- FAILED$").captures(line) {
            let status = match found.get(2).map(|word| word.as_str()) {
                Some("ok") => Passed,
                Some("ignored") => Skipped,
                _ => Failed,
            };
            tally.add(format!("{program}{}", found.get(1).or(found.get(3)).map_or("", |word| word.as_str())), status);
        } else if let Some(found) = pattern!(r"^\s+(PASS|FAIL|SKIP|TIMEOUT|SIG\w+) \[[^\]]*\] (?:\(.*?\) )?(.+)$").captures(line) {
            // From nextest, which also passes on the lines above for a test that fails.
            tally.named.retain(|name, _| !found[2].ends_with(&format!(" {name}")));
            tally.add(found[2].to_owned(), status_of(&found[1]));
        } else if line.starts_with("test result: ") {
            tally.passed += counted(line, "passed");
            tally.skipped += counted(line, "ignored");
        }
    }
    tally
}

fn pytest(output: &str) -> Tally {
    let mut tally = Tally::default();
    let summary = pattern!(
        r"(?m)^=* ?(?:\d+ (?:passed|failed|errors?|skipped|x\w+|deselected|warnings?|rerun|subtests \w+),? )+in [\d.]+ ?s.*$"
    );
    for line in summary.find_iter(output).map(|found| found.as_str()) {
        tally.passed += counted(line, "passed");
        tally.skipped += counted(line, "skipped") + counted(line, "xfailed");
    }
    let verbose =
        pattern!(r"^(?<name>\S+::.+?)(?: <- \S+)? (?<status>PASSED|FAILED|ERROR|SKIPPED|XFAIL)\b");
    let listed = pattern!(
        r"^(?<status>PASSED|FAILED|ERROR) (?<name>\S+\.\w+(?:::[^\s\[]+(?:\[.*?\])?)?)(?: - .*)?$"
    );
    let has_run = summary.is_match(output);
    for line in output.lines().filter(|_| has_run) {
        let Some(found) = listed.captures(line).or_else(|| verbose.captures(line)) else {
            continue;
        };
        let status = match &found["status"] {
            "PASSED" => Passed,
            "FAILED" | "ERROR" => Failed,
            _ => Skipped,
        };
        tally.add(found["name"].to_owned(), status);
    }
    tally
}

fn unittest(output: &str) -> Tally {
    let mut tally = Tally::default();
    let runs = pattern!(r"(?m)^Ran (\d+) tests? in .*\n+(?:OK|FAILED)(.*)").captures_iter(output);
    let mut ran = None;
    for run in runs {
        let figure = |key: &str| {
            run[2]
                .split_once(key)
                .and_then(|(_, rest)| rest.split([',', ')']).next()?.parse().ok())
                .unwrap_or(0)
        };
        tally.skipped += figure("skipped=") + figure("expected failures=");
        *ran.get_or_insert(0) += run[1].parse().unwrap_or(0);
    }
    let Some(ran): Option<usize> = ran else { return tally };
    // Since Python 3.11 the part in brackets ends with the test's own name.
    let name = |found: regex::Captures| {
        format!("{}.{}", found[2].trim_end_matches(&format!(".{}", &found[1])), &found[1])
    };
    let mut latest = None;
    for line in output.lines() {
        if let Some(found) =
            pattern!(r"^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\S+) \(([\w.]+)\)").captures(line)
        {
            tally.add(name(found), Failed);
            continue;
        }
        for started in
            pattern!(r"(?:^|\.\.\. )(test\w*) \(([\w.]+)\)").captures_iter(line).map(name)
        {
            tally.named.entry(latest.insert(started).clone()).or_insert(Passed);
        }
        if pattern!(r"\.\.\. (skipped|expected failure)").is_match(line) {
            tally.named.extend(latest.take().map(|name| (name, Skipped)));
        }
    }
    tally.passed = ran.saturating_sub(tally.skipped + tally.named(Failed).count());
    // A class whose set-up fails is reported as a test, and is not among those that ran.
    if tally.named(Passed).next().is_some() {
        tally.passed = 0;
    }
    tally
}

fn go(output: &str) -> Tally {
    let (mut tally, mut pending) = (Tally::default(), Vec::new());
    for line in output.lines() {
        if line.starts_with("panic: ") {
            // It keeps the package's later tests from running, which must not pass for mending them.
            pending.push(("(panic)".to_owned(), Failed));
        } else if let Some(found) = pattern!(r"^\s*--- (PASS|FAIL|SKIP): (\S+) \(").captures(line) {
            pending.push((found[2].to_owned(), status_of(&found[1])));
        } else if let Some(found) = pattern!(r"^(ok  |FAIL)\t(\S+)(?:\t| \[)").captures(line) {
            let has_failed = &found[1] == "FAIL";
            // Without -v, only the package tells of the tests that passed.
            if pending.is_empty()
                || (has_failed && pending.iter().all(|(_, status)| *status != Failed))
            {
                tally.add(found[2].to_owned(), if has_failed { Failed } else { Passed });
            }
            pending
                .drain(..)
                .for_each(|(name, status)| tally.add(format!("{} {name}", &found[2]), status));
        }
    }
    tally.is_partial = !output.contains("=== RUN ");
    tally
}

fn jest(output: &str) -> Tally {
    let mut tally = Tally::default();
    let Some(summary) = pattern!(r"(?m)^Tests: .*\d+ total$").find(output) else { return tally };
    (tally.passed, tally.skipped) =
        (counted(summary.as_str(), "passed"), counted(summary.as_str(), "skipped"));
    // The file, and under it the groups that a line is in, each with its indentation.
    let (mut above, mut is_listing): (Vec<(usize, &str)>, _) = (Vec::new(), false);
    for line in output.lines() {
        let (indent, text) = (lexer::indent(line), line.trim());
        let name = |above: &[(usize, &str)], last: &str| {
            above.iter().flat_map(|(_, group)| [*group, " › "]).chain([last]).collect()
        };
        if let Some(found) =
            pattern!(r"^ ?(?:PASS|FAIL) +(.+?)(?: \([\d.]+ m?s\))?$").captures(line)
        {
            (above, is_listing) = (vec![(0, found.get(1).map_or("", |word| word.as_str()))], true);
        } else if let Some(title) = line.strip_prefix("  ● ").filter(|title| *title != "Console")
        {
            is_listing = false;
            tally.add(name(above.get(..1).unwrap_or_default(), title), Failed);
        } else if text.is_empty() || indent == 0 {
            is_listing = false;
        } else if is_listing {
            above.retain(|(outer, _)| *outer < indent);
            match pattern!(r"^([✓√✕×○✎]) (?:skipped |todo )?(.*?)(?: \(\d+ ms\))?$").captures(text)
            {
                Some(found) if "✓√".contains(&found[1]) => {
                    tally.add(name(&above, &found[2]), Passed)
                }
                Some(found) => tally.add(
                    name(&above, &found[2]),
                    if "✕×".contains(&found[1]) { Failed } else { Skipped },
                ),
                None => above.push((indent, text)),
            }
        }
    }
    tally
}

fn vitest(output: &str) -> Tally {
    let mut tally = Tally::default();
    let Some(summary) = pattern!(r"(?m)^ +Test Files .*\n +(Tests .*)$").captures(output) else {
        return tally;
    };
    (tally.passed, tally.skipped) =
        (counted(&summary[1], "passed"), counted(&summary[1], "skipped"));
    for line in output.lines() {
        if let Some(found) = pattern!(r"^ FAIL +(.+?)(?: \[ .* \])?$").captures(line) {
            tally.add(found[1].to_owned(), Failed);
        } else if let Some(found) = pattern!(r"^ ([✓↓]) (\S+ > .+?)(?: \d+ms)?$").captures(line)
        {
            tally.add(found[2].to_owned(), if &found[1] == "✓" { Passed } else { Skipped });
        }
    }
    tally
}

/// As nextest and Go write it.
fn status_of(word: &str) -> Status {
    match word {
        "PASS" => Passed,
        "SKIP" => Skipped,
        _ => Failed,
    }
}

/// The number before `word` in a summary.
fn counted(summary: &str, word: &str) -> usize {
    let found = pattern!(r"(\d+) (\w+)").captures_iter(summary).find(|found| &found[2] == word);
    found.and_then(|found| found[1].parse().ok()).unwrap_or(0)
}
