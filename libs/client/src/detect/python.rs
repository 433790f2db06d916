//! The values that the table needs from a Python project: chiefly, where it keeps what its tests need.

use toml::{Table, Value};

use super::project::{Folder, quoted};
use super::table::Values;

/// The usual names of the extra, the group or the requirements file for tests, best first.
const TEST_NAMES: [&str; 5] = ["tests", "test", "testing", "dev", "development"];

pub fn values(folder: Folder) -> Values {
    let pyproject =
        Value::Table(folder.text("pyproject.toml").parse::<Table>().unwrap_or_default());
    let at = |path: &str| path.split('.').try_fold(&pyproject, |table, key| table.get(key));
    let (extra, group) =
        (for_tests(at("project.optional-dependencies")), for_tests(at("dependency-groups")));
    let declares_pytest = ["dependency-groups", "project", "tool.uv"]
        .iter()
        .any(|path| at(path).is_some_and(names_pytest));

    let mut values = users_environment(folder);
    let mut set = |name: &str, value: String| values.insert(name.to_owned(), value);
    let options = |flag: &str, name: Option<&str>| {
        name.map(|name| format!(" {flag} {}", quoted(name))).unwrap_or_default()
    };
    let members = if at("tool.uv.workspace").is_some() { " --all-packages" } else { "" };
    let pytest = if declares_pytest { "" } else { " && uv pip install pytest" };
    set(
        "uv_options",
        format!(
            "{members}{}{}{pytest}",
            options("--extra", extra),
            options("--group", group.filter(|name| *name != "dev"))
        ),
    );
    let poetry_group = for_tests(at("tool.poetry.group")).or(group);
    set("poetry_options", options("--with", poetry_group) + &options("--extras", extra));
    if folder.project.has_active_environment {
        set("active_environment", String::new());
    }
    if folder.files("{pytest.ini,conftest.py,tests/conftest.py}").next().is_some()
        || names_pytest(&pyproject)
    {
        set("names_pytest", String::new());
    }

    // Setuptools refuses to guess at a project that only keeps its tools' settings in pyproject.toml.
    let is_installable = at("build-system").is_some() || folder.files("setup.py").next().is_some();
    let requirements = Vec::from_iter(requirement_files(folder));
    let mut named = Vec::from_iter(
        group.into_iter().flat_map(|name| in_group(at("dependency-groups"), name, 3)),
    );
    let own = strings(at("project.dependencies"));
    let in_extra = strings(extra.and_then(|name| at("project.optional-dependencies")?.get(name)));
    let has_needs =
        !(requirements.is_empty() && own.is_empty() && in_extra.is_empty() && named.is_empty())
            || (is_installable && folder.files("src/**/*.py").next().is_some())
            || folder.text("setup.py").contains("_require")
            || folder.text("setup.cfg").contains("_require")
            || at("tool.poetry.dependencies").is_some();
    let lacks_pytest =
        !(folder.project.has_program)("pytest") && (is_installable || at("project").is_some());
    if has_needs || lacks_pytest {
        let extra = extra.or(TEST_NAMES.into_iter().find(|name| names_extra(folder, name)));
        let itself = format!(".{}", extra.map(|name| format!("[{name}]")).unwrap_or_default());
        match is_installable {
            true => named.extend(["-e", &itself]),
            false => named.extend(own.into_iter().chain(in_extra)),
        }
        named.extend(requirements.into_iter().flat_map(|file| ["-r", file]));
        named.extend(tox_dependencies(folder.text("tox.ini")));
        named.extend(Some("pytest").filter(|pytest| !named.contains(pytest)));
        set("pip_packages", Vec::from_iter(named.into_iter().map(quoted)).join(" "));
    }
    values
}

/// A virtual environment in the user's checkout, whether or not it is active.
fn users_environment(folder: Folder) -> Values {
    let Some(checkout) = &folder.project.checkout else { return Values::new() };
    let mut places =
        folder.ancestors().flat_map(|above| [".venv", "venv", "env"].map(|name| above.join(name)));
    let Some(place) = places.find(|place| checkout.join(place).join("pyvenv.cfg").exists()) else {
        return Values::new();
    };
    let has_pytest = checkout.join(&place).join("bin/pytest").exists();
    let uses_systems = fs_err::read_to_string(checkout.join(&place).join("pyvenv.cfg"))
        .is_ok_and(|settings| settings.contains("include-system-site-packages = true"));
    let pytest =
        if has_pytest { Some("pytest") } else { uses_systems.then_some("python -m pytest") };
    let pytest = pytest.map(|program| ("users_pytest".to_owned(), program.to_owned()));
    pytest.into_iter().chain([("users_environment".to_owned(), quoted(&place))]).collect()
}

fn names_pytest(value: &Value) -> bool {
    value.to_string().contains("pytest")
}

/// Of a table's lists, the one that has pytest, or else the one with the best name.
fn for_tests(lists: Option<&Value>) -> Option<&str> {
    let rank = |(name, list): (&String, &Value)| {
        let place = TEST_NAMES.iter().position(|usual| usual == name);
        (names_pytest(list) || place.is_some_and(|place| place < 3))
            .then(|| (!names_pytest(list), place.unwrap_or(TEST_NAMES.len())))
    };
    let ranked =
        lists?.as_table()?.iter().filter_map(|entry| Some((rank(entry)?, entry.0.as_str())));
    Some(ranked.min()?.1)
}

fn strings(list: Option<&Value>) -> Vec<&str> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
}

/// A dependency group's requirements, with those of the groups that it includes up to a depth.
fn in_group<'a>(groups: Option<&'a Value>, name: &str, depth: usize) -> Vec<&'a str> {
    let list = groups.and_then(|groups| groups.get(name)).filter(|_| depth > 0);
    let included = list
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.get("include-group")?.as_str());
    included.flat_map(|name| in_group(groups, name, depth - 1)).chain(strings(list)).collect()
}

/// The project's own, and the best named of those for tests.
fn requirement_files<'a>(folder: Folder<'a>) -> impl Iterator<Item = &'a str> {
    let named = |name: &&str| {
        folder.files(&format!("{{requirements-{name},requirements_{name},{name}-requirements,requirements/{name}}}.txt")).next()
    };
    let for_tests =
        TEST_NAMES.iter().find_map(named).or(folder.files("{tests,test}/requirements.txt").next());
    folder.files("requirements.txt").chain(for_tests)
}

fn names_extra(folder: Folder, name: &str) -> bool {
    let in_script = ["'", "\""].map(|quote| format!("{quote}{name}{quote}:"));
    in_script.iter().any(|key| folder.text("setup.py").contains(key))
        || folder.text("setup.cfg").lines().any(|line| line.starts_with(&format!("{name} =")))
}

/// Those under `deps` in `[testenv]` that hold for every environment.
fn tox_dependencies(tox: &str) -> impl Iterator<Item = &str> {
    let section = tox
        .lines()
        .skip_while(|line| line.trim() != "[testenv]")
        .skip(1)
        .take_while(|line| !line.starts_with('['));
    let mut lines = section.skip_while(|line| !line.starts_with("deps"));
    let first = lines.next().and_then(|line| Some(line.split_once('=')?.1));
    let all = first
        .into_iter()
        .chain(lines.take_while(|line| line.starts_with([' ', '\t'])))
        .map(str::trim);
    all.filter(|line| line.starts_with(char::is_alphabetic) && !line.contains([':', '{', '#']))
}
