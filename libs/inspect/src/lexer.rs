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

pub fn tokens(path: &str, lines: &[String]) -> Vec<Token> {
    let pattern = match paths::extension(path) {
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
            r#"(?m)(?<comment>//.*|/\*(?s:.*?)\*/|^[ \t]*\*(?:[ /].*)?$)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\w+|\S"#
        ),
    };
    let text = lines.join("\n");
    let (mut tokens, mut line, mut counted): (Vec<Token>, _, _) = (Vec::new(), 0, 0);
    for found in pattern.captures_iter(&text).filter(|found| found.name("comment").is_none()) {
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

/// The bytes of white space that a line starts with.
pub fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// Whether indentation has a meaning in a file's language.
pub fn indent_matters(path: &str) -> bool {
    matches!(paths::extension(path), "py" | "yml" | "yaml")
}
