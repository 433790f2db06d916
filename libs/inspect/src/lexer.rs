//! Splits lines of any language into tokens, without comments, spacing or trailing commas.
//!
//! It sees a few lines at a time, for which a parser would be of no use.

use crate::paths;

/// A word, a sign, or a string with its quotes made double.
#[derive(Clone, Debug)]
pub struct Token {
    pub text: String,
    /// Among the lines given, from 0.
    pub line: usize,
}

fn syntax(path: &str) -> &'static regex::Regex {
    match paths::extension(path) {
        // A string that is a statement of its own is documentation.
        "py" | "pyi" | "pyx" => pattern!(
            r#"(?m)(?<comment>#.*|^[ \t]*[rR]?(?:"""(?s:.*?)"""|'''(?s:.*?)''')[ \t]*$)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\w+|\S"#
        ),
        "sh" | "bash" | "rb" | "pl" | "toml" | "yml" | "yaml" | "cfg" | "ini" | "r" | "R" | "" => {
            pattern!(r#"(?m)(?<comment>(?:^|[ \t])#.*)|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|\w+|\S"#)
        }
        "rs" => pattern!(
            r#"(?<comment>//.*|/\*(?s:.*?)\*/)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|\w+|\S"#
        ),
        _ => pattern!(
            r#"(?m)(?<comment>//.*|/\*(?s:.*?)\*/|^[ \t]*\*(?:[ /].*)?$)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`\n]*`|\w+|\S"#
        ),
    }
}

/// Whether comments and spacing are known to mean nothing in a file.
pub fn knows(path: &str) -> bool {
    paths::is_code(path) || matches!(paths::extension(path), "toml" | "yml" | "yaml")
}

pub fn comments(path: &str, lines: &[String]) -> Vec<String> {
    let text = lines.join("\n");
    let found = syntax(path).captures_iter(&text).filter_map(|found| found.name("comment"));
    found.map(|comment| comment.as_str().trim().to_owned()).collect()
}

pub fn without_comments(path: &str, lines: &[String]) -> String {
    let keep = |found: &regex::Captures| {
        found.name("comment").filter(|_| knows(path)).map_or(found[0].to_owned(), |_| String::new())
    };
    syntax(path).replace_all(&lines.join("\n"), keep).into_owned()
}

pub fn tokens(path: &str, lines: &[String]) -> Vec<Token> {
    let text = lines.join("\n");
    let (mut tokens, mut line, mut counted): (Vec<Token>, _, _) = (Vec::new(), 0, 0);
    for found in syntax(path).captures_iter(&text).filter(|found| found.name("comment").is_none()) {
        let found = found.get_match();
        line += text[std::mem::replace(&mut counted, found.start())..found.start()]
            .matches('\n')
            .count();
        let token = found.as_str();
        if matches!(token, ")" | "]" | "}") {
            tokens.pop_if(|last| last.text == ",");
        }
        let quoted = token.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
        tokens.push(Token {
            text: quoted.map_or(token.to_owned(), |inside| format!("\"{inside}\"")),
            line,
        });
    }
    tokens
}

/// The tokens of some lines as one text, to compare them by.
pub fn normalized(path: &str, lines: &[String]) -> String {
    tokens(path, lines).iter().flat_map(|token| [&token.text, " "]).collect()
}

/// The same for two texts that differ only in comments, and in spacing that means nothing.
pub fn meaning(path: &str, lines: &[String]) -> (Vec<String>, Vec<usize>) {
    let tokens = tokens(path, lines);
    let depths = nesting(path, lines, &tokens).iter().map(|(depth, _)| *depth).collect();
    (tokens.into_iter().map(|token| token.text).collect(), depths)
}

/// Each statement's indentation and first token, in the languages in which indentation has a meaning.
pub fn nesting<'a>(path: &str, lines: &[String], tokens: &'a [Token]) -> Vec<(usize, &'a str)> {
    let (mut statements, mut brackets, mut last) = (Vec::new(), 0, None);
    for token in tokens.iter().filter(|_| indent_matters(path)) {
        if last.replace(token.line) != Some(token.line) && brackets <= 0 {
            statements.push((indent(&lines[token.line]), token.text.as_str()));
        }
        brackets += i32::from("([{".contains(&token.text)) - i32::from(")]}".contains(&token.text));
    }
    statements
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    pattern!(r"\w+").find_iter(text).map(|word| word.as_str())
}

pub fn has_word(text: &str, word: &str) -> bool {
    places_of(text, word).next().is_some()
}

pub fn count_word(text: &str, word: &str) -> usize {
    places_of(text, word).count()
}

fn places_of(text: &str, word: &str) -> impl Iterator<Item = usize> {
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    let places = text.match_indices(word).map(|(at, _)| at);
    places.filter(move |at| {
        !word.is_empty()
            && !text[..*at].ends_with(is_part)
            && !text[at + word.len()..].starts_with(is_part)
    })
}

/// The bytes of white space that a line starts with.
pub fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// Whether indentation has a meaning in a file's language.
pub fn indent_matters(path: &str) -> bool {
    matches!(paths::extension(path), "py" | "yml" | "yaml")
}
