//! One line of a diff: its tokens, the words that have changed, and what is left out of a long one.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use super::Token;
use crate::lexer;

/// Of a longer line, only the start and what is around its changes is shown.
const LONG_LINE: usize = 400;
const AROUND: usize = 60;
const MAX_SHOWN: usize = 4000;
const MAX_WHOLE: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_millis(50);

/// The line among `others` that the `nth` of `own` replaces, or is replaced by.
pub fn partner<'a>(own: &[&str], nth: usize, others: &[&'a str]) -> Option<&'a str> {
    let line = own[nth];
    if line.len() <= LONG_LINE || own.len() == others.len() {
        return others.get(nth).copied();
    }
    // Without its partner a long line would show no change, so it is looked for nearby.
    let common = |other: &&&str| {
        let is_same = |(a, b): &(u8, u8)| a == b;
        line.bytes().zip(other.bytes()).take_while(is_same).count()
            + line.bytes().rev().zip(other.bytes().rev()).take_while(is_same).count()
    };
    others.iter().skip(nth.saturating_sub(20)).take(40).max_by_key(common).copied()
}

/// A line in pieces, each with whether it has changed from `partner`. It has a token for each byte.
pub fn spans(
    line: &str,
    tokens: &[Token],
    partner: Option<&str>,
    is_whole: bool,
) -> Vec<(String, Token, bool)> {
    let changes = partner.map_or_else(Vec::new, |partner| changes(line, partner));
    let shows_all = is_whole || line.len() <= LONG_LINE;
    let (mut spans, mut omitted) = (Vec::<(String, Token, bool)>::new(), 0);
    let (mut room, mut near, mut next) = (if is_whole { MAX_WHOLE } else { MAX_SHOWN }, 0, 0);
    let gap = |count: usize| (format!(" … {count} characters … "), Token::Omitted, false);
    for (at, character) in line.char_indices() {
        near += changes[near..].iter().take_while(|change| change.end + AROUND <= at).count();
        next += changes[next..].iter().take_while(|change| change.end <= at).count();
        let is_near = changes.get(near).is_some_and(|change| change.start <= at + AROUND);
        if room == 0
            || !(shows_all || is_near || at < if changes.is_empty() { LONG_LINE } else { AROUND })
        {
            omitted += 1;
            continue;
        }
        spans.extend((omitted > 0).then(|| gap(std::mem::take(&mut omitted))));
        room -= 1;
        let style = (tokens[at], changes.get(next).is_some_and(|change| change.contains(&at)));
        match spans.last_mut().filter(|span| (span.1, span.2) == style) {
            Some(span) => span.0.push(character),
            None => spans.push((character.into(), style.0, style.1)),
        }
    }
    spans.extend((omitted > 0).then(|| gap(omitted)));
    spans
}

/// The bytes that `partner` lacks. A range is empty where it has more. There are none if two short
/// lines have little in common.
fn changes(line: &str, partner: &str) -> Vec<Range<usize>> {
    let [own, other] =
        [line, partner].map(|text| Vec::from_iter(pattern!(r"\w{1,40}|\s+|.").find_iter(text)));
    let [own_words, other_words] =
        [&own, &other].map(|found| Vec::from_iter(found.iter().map(|word| word.as_str())));
    let edits = similar::capture_diff_slices_deadline(
        Algorithm::Myers,
        &other_words,
        &own_words,
        Some(Instant::now() + PATIENCE),
    );
    let start_of = |word: usize| own.get(word).map_or(line.len(), |found| found.start());
    let edited =
        edits.iter().filter(|edit| edit.tag() != DiffTag::Equal).map(|edit| edit.new_range());
    let changes = Vec::from_iter(edited.map(|words| start_of(words.start)..start_of(words.end)));
    let is_rewritten =
        4 * changes.iter().map(Range::len).sum::<usize>() > 3 * (line.len() - lexer::indent(line));
    if is_rewritten && line.len() <= LONG_LINE { Vec::new() } else { changes }
}
