//! What each byte of some code is, for colouring it. The code may be any part of a file.

use serde::Serialize;
use tree_sitter::Node;

use crate::impact::syntax::Parsed;

/// A kind of token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names say it")]
pub enum Token {
    Plain,
    Keyword,
    String,
    Comment,
    Literal,
    Type,
    Function,
    /// It stands for text that is left out.
    Omitted,
}

/// One for each byte of `text`. In a language that has no grammar here, all are plain.
pub fn tokens(path: &str, text: &str) -> Vec<Token> {
    let mut tokens = vec![Token::Plain; text.len()];
    let Some(parsed) = Parsed::new(path, text) else { return tokens };
    let mut cursor = parsed.tree.walk();
    loop {
        let token = token_of(cursor.node(), cursor.field_name());
        if let Some((token, bytes)) = token.zip(tokens.get_mut(cursor.node().byte_range())) {
            bytes.fill(token);
        } else if cursor.goto_first_child() {
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return tokens;
            }
        }
    }
}

fn token_of(node: Node, field: Option<&str>) -> Option<Token> {
    let (kind, is_leaf) = (node.kind(), node.child_count() == 0);
    let has = |words: &[&str]| words.iter().any(|word| kind.contains(word));
    let is_defined = || {
        node.parent().is_some_and(|parent| {
            parent.kind().contains("function") || parent.kind().contains("method")
        })
    };
    Some(match kind {
        _ if !node.is_named() => {
            kind.bytes().all(|byte| byte.is_ascii_lowercase()).then_some(Token::Keyword)?
        }
        _ if has(&["comment"]) => Token::Comment,
        _ if has(&["string", "char_literal", "rune_literal"]) => Token::String,
        "true" | "false" | "none" | "nil" | "null" | "number" | "integer" | "float" => {
            Token::Literal
        }
        _ if is_leaf && has(&["_literal"]) => Token::Literal,
        "type_identifier" | "primitive_type" | "predefined_type" => Token::Type,
        _ if is_leaf && (field == Some("function") || (field == Some("name") && is_defined())) => {
            Token::Function
        }
        _ => return None,
    })
}
