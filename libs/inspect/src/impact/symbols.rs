//! What a file defines, and how its functions may be called.

use std::collections::HashSet;

use tree_sitter::Node;

use super::syntax::{Call, Language, Parsed, children};

const FUNCTIONS: &str = "function_item function_signature_item function_definition function_declaration \
    generator_function_declaration function_signature method_definition method_declaration constructor_declaration";
/// Definitions whose members belong to them.
const OWNERS: &str = "trait_item class_definition class_declaration abstract_class_declaration interface_declaration \
    enum_declaration record_declaration";
const OTHERS: &str = "struct_item enum_item union_item type_item const_item static_item macro_definition \
    type_alias_declaration variable_declarator type_spec type_alias const_spec var_spec";
/// Nodes that only hold definitions.
const HOLDERS: &str = "source_file module program ERROR mod_item declaration_list block decorated_definition \
    if_statement else_clause try_statement except_clause expression_statement export_statement lexical_declaration \
    variable_declaration class_body interface_body enum_body enum_body_declarations field_declaration \
    type_declaration const_declaration var_declaration var_spec_list";

#[derive(Clone, Debug)]
pub struct Symbol {
    pub name: String,
    /// The type that it is a member of.
    pub owner: Option<String>,
    pub is_exported: bool,
    pub signature: Option<Signature>,
    /// The bytes of its declaration, up to its body or its value.
    pub head: std::ops::Range<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    /// Each parameter's name, and whether it must be given.
    positional: Vec<(String, bool)>,
    keyword_only: Vec<(String, bool)>,
    takes_more_positional: bool,
    takes_more_keywords: bool,
}

impl Signature {
    pub fn accepts(&self, call: &Call) -> bool {
        let mut by_name = self.positional.iter().skip(call.positional).chain(&self.keyword_only);
        let is_known = |keyword: &String| {
            self.takes_more_keywords || by_name.clone().any(|(name, _)| name == keyword)
        };
        (self.takes_more_positional || call.positional <= self.positional.len())
            && call.keywords.iter().all(is_known)
            && by_name.all(|(name, is_required)| !is_required || call.keywords.contains(name))
    }

    /// Whether one of the first `count` arguments would now go to another of the same parameters.
    pub fn reorders(&self, old: &Self, count: usize) -> bool {
        let moved = |(at, (name, _)): (usize, &(String, bool))| {
            self.positional
                .iter()
                .position(|parameter| parameter.0 == *name)
                .is_some_and(|now| now != at)
        };
        old.positional
            .iter()
            .enumerate()
            .take(count)
            .filter(|(_, (name, _))| !matches!(&**name, "" | "_"))
            .any(moved)
    }
}

/// A type's fields and variants are part of what its users need to know.
fn head_end(node: Node) -> usize {
    let part = |name| node.child_by_field_name(name);
    match part("body").or(part("value")).or(part("right")) {
        _ if matches!(node.kind(), "struct_item" | "enum_item") => node.end_byte(),
        _ if node.kind() == "macro_definition" => {
            part("name").map_or(node.start_byte(), |name| name.end_byte())
        }
        Some(value) => value.child_by_field_name("body").unwrap_or(value).start_byte(),
        None => node.end_byte(),
    }
}

impl Parsed<'_> {
    /// What it defines outside functions and tests.
    pub fn symbols(&self) -> Vec<Symbol> {
        let is = |kinds: &str, node: Node| kinds.split(' ').any(|kind| kind == node.kind());
        let tests: Vec<Node> = self.test_items().into_iter().map(|(_, item)| item).collect();
        let (listed, mut symbols) = (self.listed_exports(), Vec::new());
        let mut pending: Vec<(Node, Option<Symbol>)> = vec![(self.tree.root_node(), None)];
        while let Some((node, owner)) = pending.pop() {
            let field = |name| node.child_by_field_name(name).map(|child| self.text_of(child));
            let name = match node.kind() {
                _ if tests.contains(&node) => continue,
                _ if is(HOLDERS, node) => {
                    pending.extend(children(node).into_iter().map(|child| (child, owner.clone())));
                    continue;
                }
                "impl_item" => field("type").map(|name| name.split('<').next().unwrap_or(name)),
                "assignment" if owner.is_none() => {
                    field("left").filter(|name| pattern!(r"^\w+$").is_match(name))
                }
                "assignment_expression" => field("left").and_then(|target| {
                    target.trim_start_matches("module.").strip_prefix("exports.")
                }),
                _ if is(FUNCTIONS, node) || is(OWNERS, node) || is(OTHERS, node) => {
                    field("name").filter(|name| !name.starts_with(['{', '[']))
                }
                _ => None,
            };
            let Some(name) = name else { continue };
            let receiver = field("receiver")
                .and_then(|receiver| pattern!(r"(\w+)(\[.*\])?\)$").captures(receiver))
                .map(|found| found[1].to_owned());
            let mut symbol = Symbol {
                name: name.to_owned(),
                head: node.start_byte()..head_end(node),
                is_exported: self.is_exported(node, name, owner.as_ref(), &listed),
                signature: self.signature(node, owner.is_some()),
                owner: receiver.or(owner.map(|owner| owner.name)),
            };
            if matches!(name, "__init__" | "constructor")
                || node.kind() == "constructor_declaration"
            {
                symbol.name = symbol.owner.take().unwrap_or(symbol.name);
            }
            if is(OWNERS, node) || node.kind() == "impl_item" {
                pending.extend(
                    node.child_by_field_name("body").map(|body| (body, Some(symbol.clone()))),
                );
            }
            symbols.extend((node.kind() != "impl_item").then_some(symbol));
        }
        symbols
    }

    fn is_exported(
        &self,
        node: Node,
        name: &str,
        owner: Option<&Symbol>,
        listed: &HashSet<&str>,
    ) -> bool {
        let above = || std::iter::successors(Some(node), Node::parent).take(3);
        let before_name = |node: Node| self.text_of(node).split(name).next().unwrap_or_default();
        match self.language {
            Language::Go => name.starts_with(char::is_uppercase),
            Language::Python => !name.starts_with('_') || name == "__init__",
            Language::Rust => {
                before_name(node).starts_with("pub")
                    || above().skip(1).any(|ancestor| ancestor.kind() == "trait_item")
            }
            Language::Java => {
                let declaration = if node.kind() == "variable_declarator" {
                    node.parent().unwrap_or(node)
                } else {
                    node
                };
                !before_name(declaration).contains("private ")
            }
            Language::JavaScript | Language::TypeScript => match owner {
                Some(owner) => {
                    owner.is_exported
                        && !name.starts_with('#')
                        && !before_name(node).contains("private ")
                }
                None => {
                    listed.contains(name)
                        || above().any(|ancestor| ancestor.kind() == "export_statement")
                }
            },
        }
    }

    /// The words in statements such as `export { a }` and `module.exports = { a }`.
    fn listed_exports(&self) -> HashSet<&str> {
        let statements =
            children(self.tree.root_node()).into_iter().map(|statement| self.text_of(statement));
        let lists = statements.filter(|statement| {
            pattern!(r"^(export\s*\{|export default \w+;?$|module\.exports|exports\.)")
                .is_match(statement)
        });
        lists
            .flat_map(|list| pattern!(r"[\w$]+").find_iter(list).map(|word| word.as_str()))
            .collect()
    }

    fn signature(&self, node: Node, is_member: bool) -> Option<Signature> {
        let value = node.child_by_field_name("value").or(node.child_by_field_name("right"));
        let parameters = value.unwrap_or(node).child_by_field_name("parameters")?;
        let decorators = node
            .parent()
            .into_iter()
            .flat_map(children)
            .filter(|child| child.kind() == "decorator");
        let decorators: Vec<&str> = decorators
            .map(|decorator| self.text_of(decorator))
            .filter(|_| self.language == Language::Python)
            .collect();
        // Any other decorator may change how it is called.
        if decorators
            .iter()
            .any(|decorator| !matches!(*decorator, "@staticmethod" | "@classmethod"))
        {
            return None;
        }
        let has_receiver = self.language == Language::Python
            && is_member
            && !decorators.contains(&"@staticmethod");
        let mut signature =
            Signature { takes_more_positional: self.language.is_script(), ..Signature::default() };
        let mut by_keyword = false;
        for parameter in children(parameters)
            .into_iter()
            .filter(|child| !child.is_extra())
            .skip(has_receiver.into())
        {
            let (kind, text) = (parameter.kind(), self.text_of(parameter));
            let names: Vec<Node> = parameter
                .children_by_field_name("name", &mut parameter.walk())
                .filter(Node::is_named)
                .collect();
            let first_word = pattern!(r"(?:mut )?([\w$]*)")
                .captures(text)
                .map(|found| found[1].to_owned())
                .unwrap_or_default();
            if matches!(kind, "self_parameter" | "positional_separator" | "attribute_item")
                || first_word == "this"
            {
            } else if text.starts_with("**") {
                signature.takes_more_keywords = true;
            } else if self.language == Language::Python && text.starts_with('*') {
                (by_keyword, signature.takes_more_positional) = (true, text != "*");
            } else if text.starts_with("...")
                || matches!(kind, "variadic_parameter_declaration" | "spread_parameter")
            {
                signature.takes_more_positional = true;
            } else {
                let is_optional =
                    ["default", "optional", "assignment"].iter().any(|word| kind.contains(word))
                        || parameter.child_by_field_name("value").is_some();
                let names = if names.is_empty() {
                    vec![first_word]
                } else {
                    names.iter().map(|name| self.text_of(*name).to_owned()).collect()
                };
                let list = if by_keyword {
                    &mut signature.keyword_only
                } else {
                    &mut signature.positional
                };
                list.extend(names.into_iter().map(|name| (name, !is_optional)));
            }
        }
        Some(signature)
    }
}
