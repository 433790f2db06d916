//! Finds a project's own check, in the base commit and not in what lies around it.

use regatta_git::{Git, nul_separated};

use crate::error::Result;

/// A check, and the setup without which it could not run in a clean worktree.
#[derive(Debug, PartialEq, Eq)]
pub struct Detected {
    /// The command.
    pub check: &'static str,
    /// What installs its dependencies.
    pub setup: Option<&'static str>,
    /// The file that gave it away.
    pub from: String,
}

/// The files whose content matters, and not just that they are there.
const READ: [&str; 7] = [
    "package.json",
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "GNUmakefile",
    "makefile",
    "Makefile",
];

/// The check of the project at a commit, if one is recognised.
pub async fn check(git: &Git, base: &str) -> Result<Option<Detected>> {
    let listing =
        git.command(["ls-tree", "-z", "--name-only", base, ".", "tests/", "test/"]).run().await?;
    let mut files = Vec::new();
    for name in nul_separated(&listing).map(|name| name.to_string_lossy().into_owned()) {
        let content = match READ.contains(&name.as_str()) {
            true => git.command(["cat-file", "-p", &format!("{base}:{name}")]).text().await?,
            false => String::new(),
        };
        files.push((name, content));
    }
    Ok(choose(&files))
}

/// The first that fits of Cargo, npm, pytest, Go and make.
fn choose(files: &[(String, String)]) -> Option<Detected> {
    let find = |check, fits: &dyn Fn(&str, &str) -> bool| {
        let (name, _) = files.iter().find(|(name, content)| fits(name, content))?;
        Some(Detected { check, setup: None, from: name.clone() })
    };
    let make = |check, target| {
        find(check, &|name, content| {
            name.to_lowercase().ends_with("makefile") && has_target(content, target)
        })
    };
    find("cargo test", &|name, _| name == "Cargo.toml")
        .or_else(|| npm(files))
        .or_else(|| find("pytest -q", &suggests_pytest))
        .or_else(|| find("go test -v ./...", &|name, _| name == "go.mod"))
        .or_else(|| make("make test", "test"))
        .or_else(|| make("make check", "check"))
}

fn npm(files: &[(String, String)]) -> Option<Detected> {
    let content =
        |wanted: &str| files.iter().find(|(name, _)| name == wanted).map(|(_, content)| content);
    let package: serde_json::Value =
        serde_json::from_str(content("package.json")?.trim_start_matches('\u{feff}')).ok()?;
    // `npm init` writes a test script that only fails.
    package["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"))?;
    let managers = [
        ("pnpm-lock.yaml", "pnpm test", "pnpm install --frozen-lockfile"),
        ("yarn.lock", "yarn test", "yarn install"),
        ("package-lock.json", "npm test", "npm ci"),
    ];
    let locked = managers.into_iter().find(|(lockfile, ..)| content(lockfile).is_some());
    let (_, check, install) = locked.unwrap_or(("", "npm test", "npm install --no-package-lock"));
    let has_packages = ["dependencies", "devDependencies", "workspaces"]
        .iter()
        .any(|key| package.get(key).is_some());
    Some(Detected {
        check,
        setup: has_packages.then_some(install),
        from: "package.json".to_owned(),
    })
}

fn suggests_pytest(path: &str, content: &str) -> bool {
    match path.rsplit('/').next().unwrap_or(path) {
        "pytest.ini" | "pytest.toml" | "conftest.py" => true,
        "pyproject.toml" | "setup.cfg" | "tox.ini" => content.contains("pytest"),
        name => name.ends_with("_test.py") || (name.starts_with("test_") && name.ends_with(".py")),
    }
}

fn has_target(makefile: &str, target: &str) -> bool {
    makefile
        .lines()
        .filter(|line| !line.starts_with(['\t', '#']))
        .filter_map(|line| line.split_once(':'))
        .any(|(targets, rest)| {
            !rest.starts_with('=')
                && !targets.contains('=')
                && targets.split_whitespace().any(|name| name == target)
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_project_gets_its_own_check() {
        let jest = r#"{"scripts": {"test": "jest"}, "devDependencies": {"jest": "30"}}"#;
        let chooses = |files: &[(&str, &str)], expected: Option<(&str, Option<&str>)>| {
            let owned: Vec<_> = files
                .iter()
                .map(|(name, content)| (name.to_string(), content.to_string()))
                .collect();
            assert_eq!(
                choose(&owned).map(|found| (found.check, found.setup)),
                expected,
                "{files:?}"
            );
        };
        chooses(&[("Makefile", "test:"), ("Cargo.toml", "")], Some(("cargo test", None)));
        chooses(
            &[("package.json", r#"{"scripts": {"test": "node t.js"}}"#)],
            Some(("npm test", None)),
        );
        chooses(
            &[("package.json", jest), ("package-lock.json", "")],
            Some(("npm test", Some("npm ci"))),
        );
        chooses(
            &[("package.json", jest), ("yarn.lock", "")],
            Some(("yarn test", Some("yarn install"))),
        );
        chooses(&[("pyproject.toml", "[tool.pytest.ini_options]")], Some(("pytest -q", None)));
        chooses(&[("tests/test_dates.py", "")], Some(("pytest -q", None)));
        chooses(&[("go.mod", "")], Some(("go test -v ./...", None)));
        chooses(&[("Makefile", ".PHONY: test\nall check: build")], Some(("make check", None)));
        chooses(
            &[("package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\""}}"#)],
            None,
        );
        chooses(&[("Makefile", "test := 1\n\ttest: x"), ("pyproject.toml", "[project]")], None);
    }
}
