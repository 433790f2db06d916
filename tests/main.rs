//! End-to-end tests through the binary, in a folder for each area and linked as one program.

#![expect(clippy::unwrap_used, reason = "helpers fail their test by panicking")]

mod agents;
mod clients;
mod common;
mod delivery;
mod git;
mod graphs;
mod money;
mod picking;
mod racing;
mod safety;
mod servers;
mod upgrade;

/// Checks that `list` declares each file and folder beside it.
fn assert_linked(list: &std::path::Path) {
    let declared = fs_err::read_to_string(list).unwrap();
    for entry in fs_err::read_dir(list.parent().unwrap()).unwrap() {
        let path = entry.unwrap().path();
        if path.join("mod.rs").exists() {
            assert_linked(&path.join("mod.rs"));
        } else if path == list || path.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let declaration = format!("mod {};", path.file_stem().unwrap().display());
        assert!(declared.contains(&declaration), "{} lacks `{declaration}`", list.display());
    }
}

#[test]
fn every_file_is_linked() {
    assert_linked(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/main.rs").as_ref());
}
