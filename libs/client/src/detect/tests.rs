use super::*;

const JEST: &str = r#"{"scripts": {"test": "jest"}, "devDependencies": {"jest": "30"}}"#;
const WORKSPACES: &str = r#"{"workspaces": ["packages/*"]}"#;
const PLACEHOLDER: &str = r#"{"scripts": {"test": "echo \"Error: no test specified\""}}"#;
const PIP: &str =
    "python3 -m venv --system-site-packages .venv && .venv/bin/python -m pip install -q";

fn project(files: &[(&str, &str)]) -> Project {
    Project {
        files: files.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect(),
        checkout: None,
        has_program: |_| true,
        has_active_environment: false,
    }
}

/// The setup, and after `=>` the checks.
fn found(project: &Project, search: Search) -> String {
    let (checks, setup) = choose(project, search);
    let checks = Vec::from_iter(checks.into_iter().map(|check| check.command)).join("; ");
    format!("{} => {checks}", setup.map(|setup| setup.command).unwrap_or_default())
        .trim()
        .to_owned()
}

#[test]
fn every_row_of_the_table_can_be_read() {
    let rows = ECOSYSTEMS.iter().flat_map(|each| {
        [&each.workspace, &each.installs, &each.managers, &each.checks, &each.previews]
    });
    for row in rows.flatten() {
        assert!(row.says.iter().all(|says| regex::Regex::new(says).is_ok()), "{:?}", row.says);
        assert!(row.file.iter().all(|glob| paths::normalize(glob).is_ok()), "{:?}", row.file);
    }
}

#[test]
fn each_kind_of_project_gets_its_setup_and_its_check() {
    let bundle =
        "bundle check || { bundle config set --local path .bundle/gems && bundle install; }";
    let composer = "composer install --no-interaction --no-progress";
    let cases: &[(&[(&str, &str)], &str)] = &[
        (&[("Makefile", "test:"), ("Cargo.toml", "")], "=> cargo test"),
        (&[("Cargo.toml", "[workspace]\nmembers = []")], "=> cargo test --workspace"),
        (&[("package.json", r#"{"scripts": {"test": "node t.js"}}"#)], "=> npm test"),
        (&[("package.json", JEST)], "npm install --no-package-lock => npm test"),
        (&[("package.json", JEST), ("package-lock.json", "")], "npm ci => npm test"),
        (&[("package.json", JEST), ("yarn.lock", "")], "yarn install => yarn test"),
        (
            &[("package.json", JEST), ("bun.lock", "")],
            "bun install --frozen-lockfile => bun run test",
        ),
        (
            &[("package.json", r#"{"scripts": {"test": "jest --watch", "test:ci": "jest"}}"#)],
            "=> npm run test:ci",
        ),
        (&[("package.json", PLACEHOLDER)], "=>"),
        (&[("package.json", r#"{"dependencies": {}}"#), ("package-lock.json", "")], "npm ci =>"),
        (
            &[
                ("package.json", WORKSPACES),
                ("package-lock.json", ""),
                ("packages/a/package.json", JEST),
            ],
            "npm ci => npm test --workspaces --if-present",
        ),
        (
            &[
                ("package.json", WORKSPACES),
                ("packages/a/package.json", JEST),
                ("packages/b/package.json", PLACEHOLDER),
            ],
            "npm install --no-package-lock => npm test --workspace ./packages/a",
        ),
        (
            &[
                ("pnpm-workspace.yaml", "packages:\n  - 'apps/*'"),
                ("pnpm-lock.yaml", ""),
                ("apps/a/package.json", JEST),
            ],
            "pnpm install --frozen-lockfile => pnpm --recursive test",
        ),
        (&[("pyproject.toml", "[tool.pytest.ini_options]")], "=> pytest -q"),
        (&[("tests/unit/test_dates.py", "")], "=> pytest -q"),
        (
            &[("pyproject.toml", "[dependency-groups]\ntests = ['pytest']"), ("uv.lock", "")],
            "uv sync --group tests => uv run --no-sync pytest -q",
        ),
        (
            &[
                ("pyproject.toml", "[tool.poetry.group.dev.dependencies]\npytest = '8'"),
                ("poetry.lock", ""),
            ],
            "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --with dev => .venv/bin/pytest -q",
        ),
        (
            &[(
                "pyproject.toml",
                "[build-system]\n[project.optional-dependencies]\ndocs = []\ntest = ['pytest']",
            )],
            &format!("{PIP} -e '.[test]' pytest => .venv/bin/python -m pytest -q"),
        ),
        (
            &[("requirements.txt", "django"), ("manage.py", "")],
            &format!("{PIP} -r requirements.txt pytest => .venv/bin/python manage.py test"),
        ),
        (&[("go.mod", "")], "=> go test -v ./..."),
        (&[("pom.xml", "")], "=> mvn -B test"),
        (&[("pom.xml", ""), ("mvnw", "")], "=> ./mvnw -B test"),
        (&[("settings.gradle.kts", ""), ("gradlew", "")], "=> ./gradlew --no-daemon test"),
        (&[("Gemfile", "gem 'rspec'")], &format!("{bundle} => bundle exec rspec")),
        (&[("Rakefile", "Rake::TestTask.new do |t|")], "=> rake test"),
        (&[("My App.sln", ""), ("App.csproj", "xunit")], "=> dotnet test 'My App.sln'"),
        (
            &[("composer.json", "{}"), ("phpunit.xml.dist", "")],
            &format!("{composer} => vendor/bin/phpunit"),
        ),
        (&[("Makefile", ".PHONY: test\nall check: build")], "=> make check"),
        (&[("Makefile", "test := 1\n\ttest: x"), ("pyproject.toml", "[project]")], "=>"),
        (&[("justfile", "test *args:"), ("Gemfile", "")], &format!("{bundle} => just test")),
        (&[("Taskfile.yml", "tasks:\n  test:")], "=> task test"),
        (
            &[
                ("api/go.mod", "module api"),
                ("web/package.json", JEST),
                ("web/yarn.lock", ""),
                ("docs/package.json", JEST),
            ],
            "cd web && yarn install => cd api && go test -v ./...; cd web && yarn test",
        ),
    ];
    for (files, expected) in cases {
        assert_eq!(found(&project(files), Search::default()), *expected, "{files:?}");
    }
}

#[test]
fn the_nearest_project_around_the_user_is_tested_and_its_workspace_installed() {
    let monorepo = project(&[
        ("package.json", WORKSPACES),
        ("package-lock.json", ""),
        ("packages/web/package.json", JEST),
        ("packages/web/src/a.js", ""),
        ("pom.xml", "<modules>"),
        ("core/pom.xml", ""),
        ("site/package.json", JEST),
        ("site/yarn.lock", ""),
        ("tests/test_all.py", ""),
    ]);
    for (folder, expected) in [
        ("packages/web/src", "npm ci => cd packages/web && npm test"),
        ("site", "cd site && yarn install => cd site && yarn test"),
        ("core", "=> mvn -B test -pl core -am"),
        ("tests", "npm ci => npm test --workspaces --if-present"),
    ] {
        assert_eq!(found(&monorepo, Search { folder, ..Search::default() }), expected);
    }
}

#[test]
fn a_users_own_check_gets_the_setup_that_it_needs() {
    let both = project(&[
        ("package.json", JEST),
        ("composer.json", ""),
        ("web/package.json", JEST),
        ("web/yarn.lock", ""),
    ]);
    for (check, expected) in [
        ("npm test", "npm install --no-package-lock =>"),
        ("./node_modules/.bin/jest", "npm install --no-package-lock =>"),
        ("cd web/ && yarn lint", "cd web && yarn install =>"),
        ("cargo test", "=>"),
        (
            "./ci.sh",
            "(npm install --no-package-lock) && (composer install --no-interaction --no-progress) =>",
        ),
    ] {
        assert_eq!(
            found(&both, Search { checks: Some(&[check.to_owned()]), ..Search::default() }),
            expected
        );
    }
}

#[test]
fn only_paths_that_leave_the_checkout_are_siblings() {
    let folder = tempfile::tempdir().unwrap();
    ["repo", "five", "six", "inner", ".ssh"]
        .iter()
        .for_each(|name| fs_err::create_dir(folder.path().join(name)).unwrap());
    let mut project = project(&[
        ("package.json", r#"{"a": "file:../five", "b": "file:../missing", "c": "file:../.ssh"}"#),
        ("crates/a/Cargo.toml", "b = { path = '../inner' }\nsix = { path = '../../../six/lib' }"),
    ]);
    project.checkout = Some(folder.path().join("repo"));
    assert_eq!(siblings::of(&project), ["../five", "../six"]);
}

#[test]
fn the_usual_web_projects_get_a_preview() {
    let vite = r#"{"scripts": {"dev": "vite"}}"#;
    let cases: &[(&[(&str, &str)], &str)] = &[
        (&[("package.json", vite), ("index.html", "")], "npm run dev -- --port $PORT"),
        (&[("web/package.json", vite), ("go.mod", "")], "cd web && npm run dev -- --port $PORT"),
        (
            &[(
                "package.json",
                r#"{"scripts": {"start": "node ."}, "dependencies": {"express": "5"}}"#,
            )],
            "npm start",
        ),
        (
            &[("manage.py", ""), ("uv.lock", "")],
            "uv run --no-sync python manage.py runserver --noreload 127.0.0.1:$PORT",
        ),
        (&[("index.html", "")], "python3 -m http.server --bind 127.0.0.1 $PORT"),
        (&[("package.json", r#"{"scripts": {"dev": "vitest", "start": "node cli.js"}}"#)], ""),
    ];
    for (files, expected) in cases {
        assert_eq!(
            preview_in(&project(files)).map(|found| found.command).unwrap_or_default(),
            *expected
        );
    }
}
