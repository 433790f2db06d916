//! The folders outside a checkout that its manifests depend on, as in `file:../five`.

use std::collections::BTreeSet;

use regex::Regex;

use super::project::Project;

/// Those that the user's machine has, each as `../NAME` or `../../NAME` from the root.
pub fn of(project: &Project) -> Vec<String> {
    let Some(checkout) = &project.checkout else { return Vec::new() };
    let mut found = BTreeSet::new();
    let mut manifests = project.files.iter().filter(|(_, text)| text.contains("..")).peekable();
    if manifests.peek().is_some() {
        let upward = Regex::new(r#"[\s"'=:(>](?:\./)?((?:\.\.[/\\])+)([\w@][\w.@-]*)"#)
            .expect("the pattern is valid");
        for (path, text) in manifests {
            for (_, [ups, name]) in upward.captures_iter(text).map(|found| found.extract()) {
                let outside = (ups.len() / 3).saturating_sub(path.matches('/').count());
                found.insert("../".repeat(outside) + name);
            }
        }
    }
    found
        .into_iter()
        .filter(|path| regatta_admission::is_sibling(path) && checkout.join(path).exists())
        .collect()
}
