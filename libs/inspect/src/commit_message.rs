//! A commit's message, from its author's own account of the change and in the style of the repository.

use regatta_proto::TaskKind;

use crate::paths::{is_prose, is_test, name};

const WIDTH: usize = 72;
const MAX_BODY_BYTES: usize = 4000;
/// A longer task is a specification, and no account of a change.
const MAX_QUOTED_TASK_BYTES: usize = 1000;
/// Fewer commits than this show no style.
const MIN_HISTORY: usize = 2;
/// The verbs that subjects start with, by the type of Conventional Commit that each suggests.
const VERBS: [(&str, &str); 5] = [
    ("fix", "fix correct handle prevent avoid guard resolve repair stop reject restore ensure"),
    ("feat", "add implement introduce support allow accept create enable expose extend make"),
    ("refactor", "refactor rename move simplify extract replace split inline merge convert"),
    ("docs", "document clarify describe explain"),
    ("chore", "update change remove delete drop bump upgrade use switch adjust improve return"),
];

/// What a message is written from. Each text may be empty.
#[derive(Clone, Copy, Default)]
pub struct Sources<'a> {
    /// A message that the author wrote for the change.
    pub written: &'a str,
    /// What the author said about its work.
    pub summary: &'a str,
    /// A paragraph to end the body with, whatever that is written from.
    pub footer: &'a str,
    /// What was asked for.
    pub task: &'a str,
    /// The task's.
    pub kind: TaskKind,
    /// The files that the change touches.
    pub paths: &'a [String],
    /// The subjects of the repository's latest commits.
    pub history: &'a [String],
}

/// The message, from the first of the sources that says what changed.
pub fn compose(sources: Sources) -> String {
    let summary =
        pattern!(r"(?ms)^ *```.*?^ *```[^\n]*").replace_all(sources.summary, "").replace("**", "");
    let (subject, body) = as_written(sources.written)
        .or_else(|| from_summary(&summary))
        .or_else(|| {
            let (subject, rest) = from_task(sources.task)?;
            let has_news = sentences(&summary).any(|(sentence, _)| !is_filler(sentence));
            Some((subject, if has_news { summary.clone() } else { rest }))
        })
        .unwrap_or_else(|| (from_paths(sources.paths), String::new()));
    let cut = |text: &str| text[..text.floor_char_boundary(MAX_BODY_BYTES)].trim().to_owned();
    let body = format!("{}\n\n{}", cut(&body), cut(sources.footer));
    let lines = body.trim().lines().filter(|line| !line.starts_with("Regatta-"));
    let wrap = |line: &str| match line.starts_with([' ', '\t']) || is_trailer(line) {
        true => line.to_owned(),
        false => {
            let indent = if line.starts_with(['-', '*']) { "  " } else { "" };
            let options =
                textwrap::Options::new(WIDTH).break_words(false).subsequent_indent(indent);
            textwrap::fill(line, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
        }
    };
    let body = Vec::from_iter(lines.map(wrap)).join("\n");
    plain(&format!("{}\n\n{body}", styled(&subject, sources)))
}

/// What the last code block with the label `commit-message` holds.
pub fn in_reply(reply: &str) -> Option<&str> {
    let blocks = pattern!(r"(?ms)^ *```+ *commit-message *\r?\n(.*?)^ *```");
    Some(blocks.captures_iter(reply).last()?.get(1)?.as_str())
}

/// Whether a line of a program's output reads as a subject.
pub fn is_subject(line: &str) -> bool {
    type_prefix(line).is_some() || (verb_of(line).is_some() && line.split(' ').count() > 2)
}

/// One message for several commits, each given with its author, oldest first. Also gives the author
/// of the first; the others become co-authors.
pub fn squash(commits: &[(&str, &str)]) -> (String, String) {
    let mut authors = Vec::new();
    for (author, _) in commits.iter().filter(|(author, _)| !author.is_empty()) {
        if !authors.contains(author) {
            authors.push(*author);
        }
    }
    let mut trailers =
        Vec::from_iter(authors.iter().skip(1).map(|author| format!("Co-authored-by: {author}")));
    let mut parts = Vec::new();
    for (_, message) in commits {
        let (text, own) = split_trailers(message);
        trailers.extend(
            own.into_iter().filter(|line| !line.starts_with("Regatta-")).map(str::to_owned),
        );
        parts.push(if parts.is_empty() { text.to_owned() } else { format!("* {text}") });
    }
    let first = authors.first().copied().unwrap_or_default();
    (first.to_owned(), with_trailers(&parts.join("\n\n"), &trailers))
}

/// The message with these trailers after its own, and each of them once.
pub fn with_trailers(message: &str, trailers: &[String]) -> String {
    let (text, own) = split_trailers(message);
    let mut all = Vec::new();
    for line in own.into_iter().chain(trailers.iter().map(String::as_str)) {
        if !all.contains(&line) {
            all.push(line);
        }
    }
    plain(&format!("{text}\n\n{}", all.join("\n")))
}

/// A message without its last paragraph if that is all trailers, and those.
pub fn split_trailers(message: &str) -> (&str, Vec<&str>) {
    let message = message.trim();
    match message.rsplit_once("\n\n").filter(|(_, last)| last.lines().all(is_trailer)) {
        Some((text, last)) => (text.trim_end(), last.lines().collect()),
        None => (message, Vec::new()),
    }
}

fn is_trailer(line: &str) -> bool {
    pattern!(r"^([A-Za-z]+(-[A-Za-z]+)+|Fixes|Closes|Refs|BREAKING CHANGE): \S").is_match(line)
}

/// Without control characters, and with one line end at its end.
fn plain(message: &str) -> String {
    let is_kept = |c: &char| !c.is_control() || matches!(c, '\n' | '\t');
    message.trim().chars().filter(is_kept).chain(['\n']).collect()
}

fn as_written(message: &str) -> Option<(String, String)> {
    let (subject, body) = message.trim().split_once('\n').unwrap_or((message.trim(), ""));
    let says_nothing = pattern!(r"(?i)^(wip\b.*|\S*)$").is_match(subject.trim());
    (!says_nothing).then(|| (subject.trim().to_owned(), body.to_owned()))
}

/// Whether a sentence is about the work being over, and not about the change.
fn is_filler(sentence: &str) -> bool {
    let filler = pattern!(
        r"(?i)^(all |done\b|here|let me|perfect|great|summary|that's|everything|no changes)|\b(tests?|checks?) (now |still |all )*(pass|are (green|passing))|\b(is|am|are) (now )?(done|complete|finished|ready)$|^(\S+ ){1,3}(the|this) (fix|changes?|task|feature|issue|bug)$|:$"
    );
    filler.is_match(sentence)
}

/// The first sentence that is about the change, and what follows it.
fn from_summary(summary: &str) -> Option<(String, String)> {
    sentences(summary).take(4).find_map(|(sentence, rest)| {
        let is_telling = sentence.split(' ').count() > 2 && !is_filler(sentence);
        let whole = is_telling.then(|| imperative(sentence))?;
        let subject = first_clause(&whole)?;
        let body = if subject == whole { rest.to_owned() } else { format!("{sentence}.{rest}") };
        Some((subject.to_owned(), body))
    })
}

fn from_task(task: &str) -> Option<(String, String)> {
    let (sentence, rest) = sentences(task).next()?;
    let whole = pattern!(r"(?i)^((can|could) you |please,? )+").replace(sentence, "");
    let start = || textwrap::wrap(&whole, WIDTH).swap_remove(0).into_owned();
    let subject = first_clause(&whole).map_or_else(start, str::to_owned);
    let body = if subject == whole { rest } else { task };
    let is_prose = body.len() <= MAX_QUOTED_TASK_BYTES && !body.contains("```");
    Some((subject, if is_prose { body.to_owned() } else { String::new() }))
}

fn from_paths(paths: &[String]) -> String {
    match paths {
        [only] => format!("Update {}", name(only)),
        _ => format!("Update {} files", paths.len()),
    }
}

/// Each sentence or line without its full stop and its Markdown marker, and the text after it.
fn sentences(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let sentence = pattern!(r"(?m)[\s#*>-]*(\S.*?)(?:[.!?]+(?: +[A-Z]|\s*$)|\s*$)");
    let mut at = 0;
    std::iter::from_fn(move || {
        let found = sentence.captures_at(text, at)?.get(1)?;
        let rest = text[found.end()..].trim_start_matches(['.', '!', '?']);
        at = text.len() - rest.len();
        Some((found.as_str(), rest))
    })
}

/// As many of its clauses as fit in a subject, if any do.
fn first_clause(sentence: &str) -> Option<&str> {
    let ends =
        pattern!(r"[,;:] | [-–—(]| (so|by|because|since|and|which|instead) ").find_iter(sentence);
    let clauses =
        ends.map(|end| &sentence[..end.start()]).filter(|clause| clause.split(' ').count() > 2);
    clauses.chain([sentence]).filter(|clause| clause.chars().count() <= WIDTH).last()
}

/// "I've fixed it" as "Fix it".
fn imperative(sentence: &str) -> String {
    let opening = pattern!(r"(?i)^(I['’]ve|I have|I|this (change|commit|patch)) (now |also )?");
    let rest = opening.replace(sentence, "");
    match (verb_of(&rest), rest.split_once(' ')) {
        (Some((_, verb)), Some((_, object))) => format!("{} {object}", with_case(verb, true)),
        _ => sentence.to_owned(),
    }
}

/// The type and the plain form of the verb that a text starts with, in whatever tense.
fn verb_of(text: &str) -> Option<(&'static str, &'static str)> {
    let word = text.split(' ').next()?.to_lowercase().replace("made", "make");
    let is_form_of = |verb: &str| {
        let (stem, last) = verb.split_at(verb.len() - 1);
        let forms =
            ["", "s", "es", "d", "ed", &format!("{last}ed")].map(|end| format!("{verb}{end}"));
        forms.contains(&word)
            || (last == "y" && [format!("{stem}ied"), format!("{stem}ies")].contains(&word))
    };
    VERBS
        .iter()
        .find_map(|(kind, verbs)| Some((*kind, verbs.split(' ').find(|verb| is_form_of(verb))?)))
}

/// The `fix(parser): ` of a Conventional Commit.
fn type_prefix(subject: &str) -> Option<&str> {
    let types = pattern!(
        r"^(feat|fix|docs|style|refactor|perf|test|build|ci|chore|revert)(\([^)]*\))?!?: "
    );
    Some(types.find(subject)?.as_str())
}

/// A subject's prefix, be that a type or an area of the code, and the rest.
fn split_prefix(subject: &str) -> (&str, &str) {
    let prefix = pattern!(r"^[\w./-]+(\([^)]*\))?!?: ").find(subject);
    subject.split_at(prefix.map_or(0, |prefix| prefix.end()))
}

/// The subject with the prefix, the case and the full stop that most of the history has.
fn styled(subject: &str, sources: Sources) -> String {
    let history = sources.history;
    let most = |has: fn(&str) -> bool| {
        history.len() >= MIN_HISTORY
            && 2 * history.iter().filter(|old| has(old)).count() > history.len()
    };
    let (own, text) = split_prefix(subject);
    let prefix = match own {
        "" if most(|old| type_prefix(old).is_some()) => format!("{}: ", type_of(text, sources)),
        "" if most(|old| !split_prefix(old).0.is_empty()) => area_of(sources.paths),
        own => own.to_owned(),
    };
    let text = match text {
        // One word such as "init" shows no habit.
        text if most(|old| {
            old.contains(' ') && split_prefix(old).1.starts_with(char::is_lowercase)
        }) =>
        {
            with_case(text, false)
        }
        text if own.is_empty()
            && most(|old| split_prefix(old).1.starts_with(char::is_uppercase)) =>
        {
            with_case(text, true)
        }
        text => text.to_owned(),
    };
    let stop = if most(|old| old.ends_with('.')) && !text.ends_with('.') { "." } else { "" };
    format!("{prefix}{text}{stop}")
}

fn type_of(subject: &str, Sources { kind, task, paths, .. }: Sources) -> &'static str {
    let all = |is: fn(&str) -> bool| paths.iter().all(|path| is(path));
    match kind {
        TaskKind::Feature => "feat",
        TaskKind::Bugfix | TaskKind::Repair => "fix",
        TaskKind::Refactor => "refactor",
        TaskKind::Docs => "docs",
        _ if all(is_prose) => "docs",
        _ if all(is_test) => "test",
        _ => from_task(task)
            .and_then(|(asked, _)| verb_of(&asked))
            .filter(|(kind, _)| *kind == "fix")
            .or(verb_of(subject))
            .map_or("fix", |(kind, _)| kind),
    }
}

/// As `parser: `, from the first file that is no test.
fn area_of(paths: &[String]) -> String {
    let path = paths.iter().min_by_key(|path| is_test(path) || is_prose(path));
    let mut parts = path.into_iter().flat_map(|path| path.split('/'));
    let area =
        parts.find(|part| !["src", "lib", "pkg", "packages", "crates", "internal"].contains(part));
    let stem = area.and_then(|area| area.split('.').find(|piece| !piece.is_empty()));
    stem.map(|stem| format!("{stem}: ")).unwrap_or_default()
}

/// Changes the first letter, unless the first word is a name from the code.
fn with_case(text: &str, is_upper: bool) -> String {
    match text.split_at_checked(1).filter(|_| pattern!(r"^[A-Za-z][a-z]*( |$)").is_match(text)) {
        Some((first, rest)) if is_upper => first.to_uppercase() + rest,
        Some((first, rest)) => first.to_lowercase() + rest,
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TASK: &str = "Please fix the date parser. It fails on week 53.";

    fn message(written: &str, summary: &str, history: &[&str]) -> String {
        let history = Vec::from_iter(history.iter().map(|subject| subject.to_string()));
        let paths = ["tests/test_dates.py".to_owned(), "src/dates.py".to_owned()];
        compose(Sources {
            written,
            summary,
            task: TASK,
            paths: &paths,
            history: &history,
            ..Sources::default()
        })
    }

    #[test]
    fn the_authors_own_account_comes_before_the_task() {
        let from_task = "fix the date parser\n\nIt fails on week 53.\n";
        for (written, summary, expected) in [
            (
                "Accept week 53\r\n\r\nWhy.\nRegatta-Task: other",
                "Did it all.",
                "Accept week 53\n\nWhy.\n",
            ),
            (
                "wip",
                "I've fixed `parse()` for week 53. It was off by one.",
                "Fix `parse()` for week 53\n\nIt was off by one.\n",
            ),
            (
                "",
                "Done! All tests pass.\n\n## Summary\n\n- **Added** a guard for v1.2 dates",
                "Add a guard for v1.2 dates\n",
            ),
            (
                "",
                "The parser now accepts ISO weeks.\n```regatta-result\n{}\n```",
                "The parser now accepts ISO weeks\n",
            ),
            (
                "",
                "Simplified the week parser, so that a year with fifty-three weeks no longer fails to parse.",
                "Simplify the week parser\n\nSimplified the week parser, so that a year with fifty-three weeks no\nlonger fails to parse.\n",
            ),
            ("", "I've implemented the fix.", from_task),
            ("", "The work is complete. All 12 tests pass.", from_task),
        ] {
            assert_eq!(message(written, summary, &[]), expected, "{written}{summary}");
        }
        let paths = ["src/dates.py".to_owned()];
        assert_eq!(compose(Sources { paths: &paths, ..Sources::default() }), "Update dates.py\n");
    }

    #[test]
    fn the_subject_takes_the_style_of_most_commits() {
        for (written, history, expected) in [
            (
                "Accept week 53",
                &["feat(cli): add it", "fix: mend it", "Start"][..],
                "fix: accept week 53\n",
            ),
            (
                "feat(dates): accept week 53",
                &["fix: a b", "fix: c d"],
                "feat(dates): accept week 53\n",
            ),
            ("Accept week 53", &["net/http: drop it", "cmd: add it"], "dates: accept week 53\n"),
            ("accept week 53", &["Add it.", "Drop it."], "Accept week 53.\n"),
            ("ISO weeks work", &["add it", "drop it"], "ISO weeks work\n"),
            ("Accept week 53", &["init", "more"], "Accept week 53\n"),
        ] {
            assert_eq!(message(written, "", history), expected);
        }
    }

    #[test]
    fn squashed_commits_keep_their_words_and_their_authors() {
        let (ann, bo) = ("Ann <a@example.com>", "Bo <b@example.com>");
        let commits = [
            (ann, "Parse weeks\n\nWhy.\n\nSigned-off-by: A\n"),
            (bo, "Test it\n"),
            (ann, "Tidy\n\nSigned-off-by: A"),
        ];
        let expected = format!(
            "Parse weeks\n\nWhy.\n\n* Test it\n\n* Tidy\n\nCo-authored-by: {bo}\nSigned-off-by: A\n"
        );
        assert_eq!(squash(&commits), (ann.to_owned(), expected));
    }

    #[test]
    fn only_the_last_labelled_block_is_the_message() {
        let reply = "```commit-message\nOne\n```\nOr rather:\n```commit-message\nTwo\n\nWhy.\n```\n```sh\nls\n```";
        assert_eq!([in_reply(reply), in_reply("a commit-message")], [Some("Two\n\nWhy.\n"), None]);
    }
}
