//! JUnit XML, of which only what every dialect shares is read.

use super::{Status, Tally};

pub(super) fn read(documents: &[String]) -> Tally {
    let mut tally = Tally::default();
    for document in documents.iter().filter_map(|text| roxmltree::Document::parse(text).ok()) {
        for case in document.descendants().filter(|node| node.has_tag_name("testcase")) {
            let has = |tag: &str| case.children().any(|child| child.has_tag_name(tag));
            let group = case.attribute("classname").or_else(|| case.parent()?.attribute("name"));
            let name: Vec<&str> = group
                .into_iter()
                .chain(case.attribute("name"))
                .filter(|part| !part.is_empty())
                .collect();
            let status = match has("failure") || has("error") {
                true => Status::Failed,
                false if has("skipped") => Status::Skipped,
                false => Status::Passed,
            };
            tally.add(name.join("."), status);
        }
    }
    tally
}
