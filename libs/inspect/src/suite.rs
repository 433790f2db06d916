//! The test functions in a file of any language, found by their lines and without a parser.

use std::ops::Range;

use crate::lexer::{self, indent};

/// One test function, found by its first line and its indentation.
pub struct Test {
    pub name: String,
    /// With the decorators above it.
    pub lines: Range<usize>,
    /// Its lines after the first, normalised.
    body: Vec<String>,
    pub assertions: usize,
}

impl Test {
    /// Whether it is `old`, renamed or moved.
    pub fn succeeds(&self, old: &Self) -> bool {
        let kept = old.body.iter().filter(|line| self.body.contains(line)).count();
        (self.name == old.name && self.assertions > 0)
            || (2 * kept >= old.body.len() && old.checks().any(|line| self.body.contains(line)))
            || self.body == old.body
            || self.without_numbers() == old.without_numbers()
    }

    /// Whether it calls every function that `old` did, but for those that `is_gone`.
    pub fn tests_the_same_as(&self, old: &Self, is_gone: impl Fn(&str) -> bool) -> bool {
        let (mine, theirs) = (self.code(), old.code());
        let mut calls = pattern!(r"(\w+) \(").captures_iter(&theirs).map(|call| call[1].to_owned());
        let is_kept =
            |name: &str| is_gone(name) || is_assertion(name) || lexer::has_word(&mine, name);
        self.assertions > 0 && calls.all(|name| is_kept(&name))
    }

    /// Its body, without comments.
    pub fn code(&self) -> String {
        self.body.concat()
    }

    /// A test that is named after what it expects changes its name with that.
    fn without_numbers(&self) -> String {
        pattern!(r"\d+").replace_all(&format!("{} {:?}", self.name, self.body), "0").into_owned()
    }

    /// The lines of its body that assert something.
    pub fn checks(&self) -> impl Iterator<Item = &String> {
        self.body.iter().filter(|line| {
            is_assertion(&line.replace(" (", "(").replace(" . ", ".").replace(" !", "!"))
        })
    }
}

/// The test functions in a file.
pub fn tests(path: &str, text: &str) -> Vec<Test> {
    let lines: Vec<&str> = text.lines().collect();
    let by_name = pattern!(
        r#"^\s*(?:(?:async )?def (test\w*)|func (?:\(.*\) )?(Test\w*)|(?:function )?(test_\w+)\s*\(\)\s*\{|[xf]?(?:it|test)(?:\.\w+)?\(\s*["'`](.+?)["'`]\s*,)"#
    );
    let by_mark = pattern!(r"^\s*(?:#\[(?:\w+::)*(?:test|rstest)\b|@(?:Parameterized)?Test\b)");
    let function = pattern!(r"\b(?:fn|void) (\w+)\s*[(<]");
    let is_decorator =
        |line: &&&str| line.trim_start().starts_with('@') || line.trim_start().starts_with("#[");
    let mut tests = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let Some(found) = by_name.captures(line).or_else(|| function.captures(line)) else {
            continue;
        };
        let start = at - lines[..at].iter().rev().take_while(is_decorator).count();
        if !by_name.is_match(line) && !lines[start..=at].iter().any(|line| by_mark.is_match(line)) {
            continue;
        }
        let is_inside = |next: &&&str| {
            next.trim().is_empty()
                || indent(next) > indent(line)
                || next.trim_start().starts_with(')')
        };
        let end = at + 1 + lines[at + 1..].iter().take_while(is_inside).count();
        // A test of one line has its body after its name.
        let opens =
            if end == at + 1 { line.split_once(['{', ':']).map(|(_, body)| body) } else { None };
        let body = opens
            .iter()
            .chain(&lines[at + 1..end])
            .map(|line| lexer::normalized(path, &[(*line).to_owned()]));
        tests.push(Test {
            name: found.iter().skip(1).flatten().map(|name| name.as_str()).collect(),
            lines: start..end,
            body: body.filter(|line| !line.is_empty()).collect(),
            assertions: lines[at..end].iter().filter(|line| is_assertion(line)).count(),
        });
    }
    tests
}

/// Whether a line asserts something that can be false.
pub fn is_assertion(line: &str) -> bool {
    let asserts = pattern!(
        r"(?i)assert|\bexpect\w*[ (]|\braises\(|\bwarns\(|\bt\.(error|fatal|fail)|\brequire\.|\.should\b|\bverify\w*\(|\bcheck\w*\(|\.unwrap\(|\bfail\("
    );
    let is_vacuous = pattern!(
        r"(?i)^\s*(#[^\[]|//|(from|import|use) |(self\.)?assert(true)?!?[ (]*(true|1)[ );]*$|expect\((true|1)\))"
    );
    asserts.is_match(line) && !is_vacuous.is_match(line)
}
