//! The exported symbols that a change removes or alters, and the callers that it leaves behind.
//!
//! Names are matched and not resolved. A break disqualifies, so wherever a use might be of
//! something else with the same name, it is not counted.

mod symbols;
pub(crate) mod syntax;

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use regatta_proto::{Finding, Severity, Topic};

use crate::lexer::has_word;
use crate::paths::{self, Role};
use crate::{Change, Context, FileChange, finding};
use symbols::{Signature, Symbol};
use syntax::{Language, Parsed, Use};

const MAX_NOT_INSPECTED: usize = 5;

pub(crate) struct Impact {
    pub findings: Vec<Finding>,
    pub new_symbols: u32,
    pub languages: Vec<String>,
    pub not_inspected: Vec<String>,
}

/// A source file's symbols before and after.
struct Definitions<'a> {
    file: &'a FileChange,
    language: Language,
    before: Vec<Symbol>,
    after: Vec<Symbol>,
}

/// An exported symbol that is gone from its file, or is called differently.
struct AtRisk<'a> {
    file: &'a FileChange,
    language: Language,
    symbol: &'a Symbol,
    /// Its signatures now, of which Java may have several; none if it is gone.
    now: Option<Vec<&'a Signature>>,
    /// Whether another file has gained one like it.
    has_moved: bool,
}

/// The names of the symbols whose callers an inspection will want to see.
pub(crate) fn names_at_risk(change: &Change) -> BTreeSet<String> {
    at_risk(&definitions(change)).iter().map(|risk| risk.symbol.name.clone()).collect()
}

/// Each name that a file declares, in order, with its declaration on one line.
pub(crate) fn declarations(path: &str, text: &str) -> Option<Vec<(String, String)>> {
    let mut symbols = Parsed::new(path, text)?.symbols();
    symbols.sort_by_key(|symbol| symbol.head.start);
    let declaration = |symbol: Symbol| {
        // A comment before a Python function's first statement belongs to its body.
        let lines =
            text[symbol.head].lines().filter(|line| !line.trim_start().starts_with(['#', '/']));
        let head = Vec::from_iter(lines.flat_map(str::split_whitespace)).join(" ");
        (symbol.name, symbol.owner.map_or(head.clone(), |owner| format!("in {owner}, {head}")))
    };
    Some(symbols.into_iter().map(declaration).collect())
}

pub(crate) fn is_supported(path: &str) -> bool {
    Language::of(path).is_some()
}

/// The lines, from 0, of the tests that a source file has inside it, as Rust's do.
pub(crate) fn inline_tests(path: &str, text: &str) -> Vec<Range<usize>> {
    let may_have = Language::of(path) == Some(Language::Rust) && text.contains("#[cfg(test)]");
    let Some(parsed) = may_have.then(|| Parsed::new(path, text)).flatten() else {
        return Vec::new();
    };
    parsed
        .test_items()
        .iter()
        .map(|(mark, item)| mark.start_position().row..item.end_position().row + 1)
        .collect()
}

pub(crate) fn inspect(change: &Change, context: Context) -> Impact {
    let definitions = definitions(change);
    let risks = at_risk(&definitions);
    let callers = context.mentions.iter().filter(|_| !risks.is_empty());
    let callers: Vec<_> =
        callers.filter_map(|(path, text)| Some((&**path, Parsed::new(path, text)?))).collect();
    let mut findings: Vec<Finding> =
        risks.iter().filter_map(|risk| risk.finding(change, &callers, context)).collect();
    findings.dedup();

    let keys = |side: for<'a> fn(&'a Definitions) -> &'a Vec<Symbol>| -> HashSet<_> {
        definitions.iter().flat_map(side).map(|symbol| (&symbol.owner, &symbol.name)).collect()
    };
    let languages: BTreeSet<Language> = definitions.iter().map(|parsed| parsed.language).collect();
    let is_inspected =
        |file: &FileChange| definitions.iter().any(|parsed| parsed.file.path == file.path);
    let others =
        change.files.iter().filter(|file| file.role() == Role::Source && !is_inspected(file));
    Impact {
        findings,
        new_symbols: keys(|file| &file.after).difference(&keys(|file| &file.before)).count() as u32,
        languages: languages.iter().map(|language| format!("{language:?}")).collect(),
        not_inspected: others.take(MAX_NOT_INSPECTED).map(|file| file.path.clone()).collect(),
    }
}

fn definitions(change: &Change) -> Vec<Definitions<'_>> {
    change
        .files
        .iter()
        .filter(|file| file.role() == Role::Source)
        .filter_map(Definitions::of)
        .collect()
}

impl<'a> Definitions<'a> {
    fn of(file: &'a FileChange) -> Option<Self> {
        let (before, after) =
            (Parsed::new(&file.path, &file.before)?, Parsed::new(&file.path, &file.after)?);
        Some(Self {
            file,
            language: after.language,
            before: before.symbols(),
            after: after.symbols(),
        })
    }
}

fn at_risk<'a>(all: &'a [Definitions]) -> Vec<AtRisk<'a>> {
    let mut risks = Vec::new();
    for Definitions { file, language, before, after } in all {
        for symbol in before.iter().filter(|symbol| symbol.is_exported) {
            let is_it = |other: &&Symbol| {
                other.is_exported && other.name == symbol.name && other.owner == symbol.owner
            };
            let namesakes: Vec<&Symbol> = after.iter().filter(is_it).collect();
            let signatures: Vec<&Signature> =
                namesakes.iter().filter_map(|symbol| symbol.signature.as_ref()).collect();
            let now = match &symbol.signature {
                _ if symbol.owner.is_none() && has_new_module(file, *language) => {
                    risks.push(AtRisk {
                        file,
                        language: *language,
                        symbol,
                        now: None,
                        has_moved: true,
                    });
                    continue;
                }
                _ if namesakes.is_empty() => None,
                Some(old) if !signatures.is_empty() && !signatures.contains(&old) => {
                    Some(signatures)
                }
                _ => continue,
            };
            let has_moved = all.iter().any(|other| {
                other.after.iter().any(|symbol| is_it(&symbol))
                    && !other.before.iter().any(|symbol| is_it(&symbol))
            });
            risks.push(AtRisk { file, language: *language, symbol, now, has_moved });
        }
    }
    risks
}

impl AtRisk<'_> {
    fn finding(
        &self,
        change: &Change,
        callers: &[(&str, Parsed)],
        context: Context,
    ) -> Option<Finding> {
        let Symbol { name, owner, .. } = self.symbol;
        let is_kin = |parsed: &Parsed| {
            parsed.language == self.language
                || (parsed.language.is_script() && self.language.is_script())
        };
        let callers: Vec<_> = callers.iter().filter(|(_, parsed)| is_kin(parsed)).collect();
        let defines = |parsed: &Parsed, as_member: bool| {
            parsed.symbols().iter().any(|symbol| {
                symbol.name == *name
                    && symbol.owner.is_some() == as_member
                    && (!as_member || symbol.owner != *owner)
            })
        };
        let is_reexported = |(path, parsed): &&(&str, Parsed)| {
            *path == self.file.path && parsed.uses(name).iter().any(|usage| usage.is_import)
        };
        // Another type's member of the same name may be what is called, or what is now inherited.
        if (owner.is_some() && callers.iter().any(|(_, parsed)| defines(parsed, true)))
            || (self.now.is_none() && callers.iter().any(is_reexported))
            || (owner.is_some() && self.now.is_none() && is_attribute(&self.file.after, name))
        {
            return None;
        }
        let (path, line) = callers.iter().find_map(|(path, parsed)| {
            let is_home = *path == self.file.path;
            let has_its_own =
                owner.is_none() && defines(parsed, false) && !(is_home && self.now.is_some());
            // What is only made private can still be used at home.
            let is_private = is_home
                && self.now.is_none()
                && parsed.symbols().iter().any(|symbol| symbol.name == *name);
            if has_its_own || is_private || !(is_home || self.is_in_sight(path, parsed)) {
                return None;
            }
            let edited =
                change.files.iter().filter(|file| file.path == *path).flat_map(FileChange::added);
            let (edited, uses): (HashSet<usize>, _) =
                (edited.map(|(at, _)| at).collect(), parsed.uses(name));
            if self.now.is_none()
                && uses.iter().any(|usage| usage.is_import && edited.contains(&usage.line))
            {
                return None;
            }
            let is_left = |usage: &&Use| {
                !usage
                    .call
                    .as_ref()
                    .map_or(usage.line..usage.line + 1, |call| call.lines.clone())
                    .any(|at| edited.contains(&at))
            };
            let is_imported = uses.iter().any(|usage| usage.is_import);
            Some((
                path,
                uses.iter()
                    .filter(is_left)
                    .find(|usage| self.breaks(usage, parsed, is_home || is_imported))?
                    .line
                    + 1,
            ))
        })?;

        let what = if self.now.is_some() { "changes the parameters of" } else { "removes" };
        let full_name = owner.as_ref().map_or(name.clone(), |owner| format!("{owner}.{name}"));
        let message =
            format!("{what} {full_name} in {}, which {path}:{line} still uses", self.file.old_path);
        let gives_reason = |line: &&str| {
            pattern!(r"(?i)^\W*breaking\b[^:]{0,10}:").is_match(line) && has_word(line, name)
        };
        Some(match context.remarks.lines().find(gives_reason) {
            Some(reason) => finding(
                Topic::Impact,
                Severity::Note,
                format!("{message}, and says why: {}", reason.trim()),
            ),
            None => finding(Topic::Impact, Severity::Disqualifies, message),
        })
    }

    /// Whether another file could be referring to the one that defined it.
    fn is_in_sight(&self, path: &str, parsed: &Parsed) -> bool {
        let folder =
            |path: &'_ str| path.rsplit_once('/').map_or("", |(folder, _)| folder).to_owned();
        let home = folder(&self.file.old_path);
        match &self.symbol.owner {
            Some(owner) => has_word(parsed.text, owner),
            None if matches!(self.language, Language::Go | Language::Java)
                && folder(path) == home =>
            {
                true
            }
            None => {
                self.module() == "src"
                    || has_word(parsed.text, self.module())
                    || has_word(parsed.text, paths::name(&home))
            }
        }
    }

    /// `is_in_scope` says whether the bare name means it in that file.
    fn breaks(&self, usage: &Use, parsed: &Parsed, is_in_scope: bool) -> bool {
        let line = parsed.text.lines().nth(usage.line).unwrap_or_default();
        let means_it = match (&self.symbol.owner, usage.is_qualified) {
            (Some(_), is_qualified) => is_qualified || self.language == Language::Java,
            (None, true) if self.language == Language::Rust => !usage.follows_dot,
            (None, true) => {
                usage.is_import || has_word(line, self.module()) || self.language == Language::Java
            }
            (None, false) => {
                is_in_scope
                    || !(self.language == Language::Python || self.language.is_script())
                    || parsed.text.contains("import *")
            }
        };
        means_it
            && match (&self.now, &self.symbol.signature, &usage.call) {
                (None, ..) => {
                    !self.has_moved
                        || (self.language != Language::Go
                            && self.symbol.owner.is_none()
                            && has_word(line, self.module()))
                }
                (Some(now), Some(old), Some(call)) => {
                    old.accepts(call)
                        && now
                            .iter()
                            .all(|new| !new.accepts(call) || new.reorders(old, call.positional))
                }
                _ => false,
            }
    }

    /// What other files call the one that defined it.
    fn module(&self) -> &str {
        module(&self.file.old_path, self.language)
    }
}

fn module(path: &str, language: Language) -> &str {
    let mut parts = path.rsplit('/');
    let stem = parts.next().and_then(|name| name.split('.').next()).unwrap_or_default();
    let stands_for_folder =
        matches!(stem, "__init__" | "index" | "mod" | "lib") || language == Language::Go;
    parts.next().filter(|_| stands_for_folder).unwrap_or(stem)
}

/// Whether it was renamed, in a language whose imports name files.
fn has_new_module(file: &FileChange, language: Language) -> bool {
    (language == Language::Python || language.is_script())
        && module(&file.old_path, language) != module(&file.path, language)
}

/// Whether a class in `text` assigns to a member of this name, which may have been a property.
fn is_attribute(text: &str, name: &str) -> bool {
    let assignments = pattern!(r"(?m)^\s+(?:self\.|this\.)?(\w+)\s*(?::[^=\n]+)?=[^=]");
    assignments.captures_iter(text).any(|found| found[1] == *name)
}

#[cfg(test)]
mod tests;
