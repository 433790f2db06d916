//! The values that the table needs from a `package.json`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::project::{Folder, quoted};
use super::table::Values;

/// `script` runs the project's own tests, and the `members` those of its workspaces.
pub fn values(folder: Folder) -> Values {
    let (package, mut values) = (package_at(folder, "package.json"), Values::new());
    let mut set = |name: &str, value: String| values.insert(name.to_owned(), value);
    if let Some(test) = test_script(&package) {
        let watches = test.contains("--watch") && !test.contains("=false");
        let others = ["test:ci", "test:run", "test:once"].into_iter();
        let once = others.filter(|_| watches).find(|name| package["scripts"][name].is_string());
        set("script", once.map_or("test".to_owned(), |name| format!("run {name}")));
    }
    if folder.files("**/*.{test,spec}.{js,ts,jsx,tsx}").next().is_some() {
        set("test_files", String::new());
    }
    let globs = workspace_globs(folder, &package);
    let paths = BTreeSet::from_iter(
        globs.iter().flat_map(|glob| folder.files(&format!("{glob}/package.json"))),
    );
    let members = Vec::from_iter(paths.into_iter().map(|path| (path, package_at(folder, path))));
    let tested =
        Vec::from_iter(members.iter().filter(|(_, package)| test_script(package).is_some()));
    // Where one has only the placeholder, which fails, the others have to be named.
    let is_all = tested.len()
        == members.iter().filter(|(_, package)| package["scripts"]["test"].is_string()).count();
    let each = |flag: &str| {
        let folders = tested
            .iter()
            .map(|(path, _)| quoted(&format!("./{}", path.trim_end_matches("/package.json"))));
        Vec::from_iter(folders.map(|path| format!("{flag} {path}"))).join(" ")
    };
    if !tested.is_empty() {
        set(
            "npm_members",
            if is_all { "--workspaces --if-present".to_owned() } else { each("--workspace") },
        );
        set("pnpm_members", if is_all { "--recursive".to_owned() } else { each("--filter") });
    }
    values
}

fn package_at(folder: Folder, path: &str) -> Value {
    serde_json::from_str(folder.text(path)).unwrap_or_default()
}

/// `npm init` writes a test script that only fails.
fn test_script(package: &Value) -> Option<&str> {
    package["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"))
}

fn workspace_globs(folder: Folder, package: &Value) -> Vec<String> {
    let listed = package["workspaces"].as_array().or(package["workspaces"]["packages"].as_array());
    let in_package = listed.into_iter().flatten().filter_map(Value::as_str);
    let in_yaml = folder
        .text("pnpm-workspace.yaml")
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- "));
    let globs = in_package.chain(in_yaml.map(|item| item.trim_matches(['\'', '"'])));
    globs.flat_map(regatta_graph::paths::normalize).flatten().collect()
}
