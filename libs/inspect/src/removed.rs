//! The names that a change takes out of the code. A test that has one has lost its subject.

use std::collections::HashSet;

use crate::task::Task;
use crate::{Change, Context, harness, lexer, paths};

pub struct Removed(HashSet<String>);

impl Removed {
    /// A word counts if it is gone from the changed code, and was defined there or is in the task, as
    /// an option or a parameter is. A local variable is nobody's subject.
    pub fn by(change: &Change, context: Context, task: &Task) -> Self {
        let asks_to_remove = task.asks_to_remove();
        let (mut gone, mut remaining) = (HashSet::new(), HashSet::new());
        for file in harness::sources(change, context) {
            let [before, after] = file.outside_tests();
            remaining
                .extend(lexer::words(&lexer::normalized(&file.path, &after)).map(str::to_owned));
            let definition = pattern!(
                r"\b(?:def|fn|func|function|class|struct|enum|trait|type|interface|mod) (?:\([^)]*\) )?(\w+)|^(?:(?:pub|export|const|let|var|static) )*(\w+)(?:: [^=]+)? ?=[^=]|^\s*(?:[\w<>\[\]]+ )*(\w+) ?\([^()]*\) *\{|exports\.(\w+) ="
            );
            let defined = before.iter().filter_map(|line| definition.captures(line));
            gone.extend(
                defined.map(|found| {
                    found.iter().skip(1).flatten().map(|name| name.as_str()).collect()
                }),
            );
            let code = lexer::normalized(&file.path, &before);
            gone.extend(
                lexer::words(&code)
                    .filter(|word| asks_to_remove && task.names(word))
                    .map(str::to_owned),
            );
            gone.extend(file.is_deleted.then(|| paths::stem(&file.path).to_owned()));
        }
        let is_keyword = |word: &str| {
            pattern!(r"^(.?|if|in|is|as|or|and|not|for|with|from|the|to|of|it|let|new|use|while|switch|catch|self|test|index|lib|mod|main)$").is_match(word)
        };
        Self(
            gone.into_iter()
                .filter(|word| !remaining.contains(word) && !is_keyword(word))
                .collect(),
        )
    }

    /// The first of them that a text has.
    pub fn in_text<'t>(&self, text: &'t str) -> Option<&'t str> {
        lexer::words(text).find(|word| self.0.contains(*word))
    }
}
