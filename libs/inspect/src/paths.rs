//! What a changed file is, by its name and its first lines.

use crate::FileChange;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Source,
    /// Tests, and their fixtures and snapshots.
    Test,
    Prose,
    /// A lockfile, or the output of a generator.
    Generated,
    /// A new file that looks as if it was not meant to stay.
    Scratch,
}

impl FileChange {
    pub(crate) fn role(&self) -> Role {
        let text = if self.is_deleted { &self.before } else { &self.after };
        let says_generated =
            text.lines().take(5).any(|line| pattern!(r"@generated|DO NOT EDIT").is_match(line));
        let generated = pattern!(
            r"(^|/)(go\.sum|npm-shrinkwrap\.json|[^/]*[.-]lock\.(json|ya?ml))$|\.(lockb?|lockfile|min\.js|min\.css|map|pb\.go)$|_pb2(_grpc)?\.pyi?$"
        );
        let scratch = pattern!(
            r"(?i)^(repro|reproduce|reproduction|debug|scratch|tmp|temp)([-_.\d][^/]*)?$|\.(bak|tmp|log|swp|old)$|~$"
        );
        match &*self.path {
            path if is_test(path) => Role::Test,
            path if generated.is_match(path) || says_generated => Role::Generated,
            path if self.is_new && scratch.is_match(path) => Role::Scratch,
            path if is_prose(path) => Role::Prose,
            _ => Role::Source,
        }
    }
}

pub fn is_prose(path: &str) -> bool {
    pattern!(r"(?i)\.(md|rst|adoc)$|^docs?/|(^|/)((changes|changelog|news|authors|readme)(\.txt)?|(notes|todo)\.txt|(?-i:NOTES|TODO))$").is_match(path)
}

/// Whether it is in a programming language, by its extension.
pub fn is_code(path: &str) -> bool {
    const EXTENSIONS: &str =
        "bash c cc cjs cpp cs cts go h hpp java js jsx kt mjs mts py rb rs scala sh swift ts tsx";
    EXTENSIONS.split(' ').any(|known| known == extension(path))
}

pub fn is_test(path: &str) -> bool {
    // Deeper down, a folder called `test` is as often a library for testing.
    is_named_as_test(path) || pattern!(r"(^|/)(tests|__tests__|testdata|__snapshots__|snapshots|goldens?|src/test)/|^(test|testing|spec|e2e)/|(^|/)conftest\.py$|\.(snap|golden|expected|approved)(\.txt|\.json)?$|(^|/)(expected|golden)([._-]\w+)?\.(txt|out|json)$").is_match(path)
}

/// Whether its name says that it holds tests, and not merely what they use.
pub fn is_named_as_test(path: &str) -> bool {
    pattern!(r"(^|/)(test[_-][^/]*|tests?(\.\w+)?|[^/]*[._-](test|tests|spec)\.\w+|[^/]*Tests?\.(java|kt|cs|scala))$").is_match(path)
}

pub fn extension(path: &str) -> &str {
    name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

pub fn stem(path: &str) -> &str {
    name(path).split('.').next().unwrap_or_default()
}

pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
