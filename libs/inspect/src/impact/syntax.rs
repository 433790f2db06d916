//! A file's syntax tree, and the uses of a name in it.

use std::ops::Range;

use tree_sitter::{Node, Parser, Tree};

use crate::paths;

const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Language {
    Go,
    Java,
    JavaScript,
    Python,
    Rust,
    TypeScript,
}

pub struct Parsed<'a> {
    pub language: Language,
    pub text: &'a str,
    pub tree: Tree,
}

/// A place where a name is used.
pub struct Use {
    /// From 0.
    pub line: usize,
    pub is_import: bool,
    /// Whether it follows a dot or `::`.
    pub is_qualified: bool,
    pub follows_dot: bool,
    pub call: Option<Call>,
}

/// A call whose arguments can be counted.
pub struct Call {
    pub positional: usize,
    pub keywords: Vec<String>,
    pub lines: Range<usize>,
}

impl Language {
    pub fn of(path: &str) -> Option<Self> {
        Some(match paths::extension(path) {
            "go" => Self::Go,
            "java" => Self::Java,
            "js" | "jsx" | "mjs" | "cjs" => Self::JavaScript,
            "py" | "pyi" => Self::Python,
            "rs" => Self::Rust,
            "ts" | "tsx" | "mts" | "cts" => Self::TypeScript,
            _ => return None,
        })
    }

    pub fn is_script(self) -> bool {
        matches!(self, Self::JavaScript | Self::TypeScript)
    }
}

impl<'a> Parsed<'a> {
    pub fn new(path: &str, text: &'a str) -> Option<Self> {
        let language = Language::of(path).filter(|_| text.len() <= MAX_BYTES)?;
        let grammar = match language {
            Language::Go => tree_sitter_go::LANGUAGE,
            Language::Java => tree_sitter_java::LANGUAGE,
            Language::JavaScript => tree_sitter_javascript::LANGUAGE,
            Language::Python => tree_sitter_python::LANGUAGE,
            Language::Rust => tree_sitter_rust::LANGUAGE,
            Language::TypeScript if path.ends_with(".tsx") => tree_sitter_typescript::LANGUAGE_TSX,
            Language::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
        };
        let mut parser = Parser::new();
        parser.set_language(&grammar.into()).ok()?;
        Some(Self { language, text, tree: parser.parse(text, None)? })
    }

    pub fn text_of(&self, node: Node) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    /// The nodes for Rust's `#[cfg(test)]` items, each with its attribute.
    pub fn test_items(&self) -> Vec<(Node<'_>, Node<'_>)> {
        let marks = children(self.tree.root_node())
            .into_iter()
            .filter(|child| self.text_of(*child) == "#[cfg(test)]");
        let item = |mark| {
            std::iter::successors(Some(mark), Node::next_named_sibling)
                .find(|sibling| sibling.kind() != "attribute_item")
        };
        marks.filter_map(|mark| Some((mark, item(mark)?))).collect()
    }

    /// Every identifier that is `name`, but not in a comment or a string, nor where it is defined.
    pub fn uses(&self, name: &str) -> Vec<Use> {
        let root = self.tree.root_node();
        let nodes = self
            .text
            .match_indices(name)
            .filter_map(|(at, _)| root.descendant_for_byte_range(at, at + name.len()));
        let is_use = |node: &Node| {
            let defines = |parent: Node| {
                let kind = parent.kind();
                let is_definition = [
                    "_definition",
                    "_declaration",
                    "_item",
                    "_spec",
                    "_declarator",
                    "keyword_argument",
                ]
                .iter()
                .any(|end| kind.ends_with(end));
                is_definition && parent.child_by_field_name("name") == Some(*node)
            };
            node.kind().contains("identifier")
                && self.text_of(*node) == name
                && !node.parent().is_some_and(defines)
        };
        let describe = |node: Node| Use {
            line: node.start_position().row,
            is_import: std::iter::successors(node.parent(), Node::parent).any(|above| {
                above.kind().starts_with("import")
                    || matches!(
                        above.kind(),
                        "use_declaration" | "export_clause" | "object_pattern"
                    )
            }),
            is_qualified: self.text[..node.start_byte()].trim_end().ends_with(['.', ':']),
            follows_dot: self.text[..node.start_byte()].trim_end().ends_with('.'),
            call: self.call_of(node),
        };
        nodes.filter(is_use).map(describe).collect()
    }

    fn call_of(&self, name: Node) -> Option<Call> {
        let above = std::iter::successors(name.parent(), Node::parent).take(3);
        let arguments = above
            .filter_map(|ancestor| ancestor.child_by_field_name("arguments"))
            .find(|list| list.start_byte() == name.end_byte())?;
        let mut call = Call {
            positional: 0,
            keywords: Vec::new(),
            lines: name.start_position().row..arguments.end_position().row + 1,
        };
        if arguments.kind() == "generator_expression" {
            return Some(Call { positional: 1, ..call });
        }
        for argument in children(arguments).into_iter().filter(|child| !child.is_extra()) {
            match argument.kind() {
                "keyword_argument" => call
                    .keywords
                    .push(self.text_of(argument.child_by_field_name("name")?).to_owned()),
                "list_splat" | "dictionary_splat" | "spread_element" | "variadic_argument" => {
                    return None;
                }
                _ => call.positional += 1,
            }
        }
        Some(call)
    }
}

pub fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}
