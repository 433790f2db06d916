//! Reads a failed check's output for signs that its environment is at fault, and not the code.

/// The shell's statuses for a program that is not executable, and for one that is not there.
const NOT_RUN: [i32; 2] = [126, 127];
/// They only pass a script's command on, so what that command lacks, the check lacks.
const SCRIPT_RUNNERS: [&str; 4] = ["npm", "pnpm", "yarn", "bun"];
/// Programs that no change to a project supplies.
const TOOLS: &str = "bash bun bundle cargo cc clang cmake composer deno docker dotnet eslint g++ gcc go gradle java jest \
    just make mocha mvn mypy node npm npx php pip pnpm poetry pytest python python3 rake rspec ruby ruff rustc tox tsc uv \
    vitest yarn";

/// What a line of output says is missing.
#[derive(Debug, PartialEq)]
pub enum Lack<'a> {
    /// A program that is not installed.
    Program(&'a str),
    /// A Python module or an npm package. It may yet be one that the task is to write.
    Package(&'a str),
    /// A variable. It may yet be one that the code should not need.
    Variable(&'a str),
    /// A file of variables, such as `.env`.
    VariableFile(&'a str),
    /// Some other file, whose path is in the line.
    File,
    /// The version of a compiler or an interpreter that the project asks for.
    Toolchain,
    /// The registry that the project's dependencies come from.
    Registry,
    /// A database, or Docker.
    Server,
}

/// Each line of `output` that says something is missing, with what that is.
pub fn lacks(output: &str) -> impl Iterator<Item = (&str, Lack<'_>)> {
    output.lines().filter_map(|line| Some((line, lack_in(line)?)))
}

fn lack_in(line: &str) -> Option<Lack<'_>> {
    let name = |pattern: &regex::Regex| {
        Some(pattern.captures(line)?.iter().skip(1).flatten().next()?.as_str())
    };
    let is_outside = |program: &&str| {
        let is_looked_up = pattern!(r"^(g?make(\[\d+\])?|(/usr/bin/)?env): ").is_match(line);
        TOOLS.split(' ').any(|tool| tool == *program) || (is_looked_up && !program.contains('/'))
    };
    let package = pattern!(
        r#"No module named '?(\w+)'?$|Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)[^']*'|Failed to resolve import "((?:@[\w.-]+/)?\w[\w.-]*)"#
    );
    let variable = pattern!(
        r"KeyError: '([A-Z][A-Z0-9_]+)'|\b([A-Z][A-Z0-9_]+)['`]?:? (?:(?:environment variable|parameter) )?(?:is |must be )?(?:not set|null or not set|unbound variable|required|not defined|missing)|[Ee]nvironment variable[^A-Z]{1,14}([A-Z][A-Z0-9_]+)"
    );
    let variable_file = pattern!(
        r"(?i)(?:no such file|cannot open|ENOENT).*?[ /'](\.env[\w.]*)|[ /](\.env[\w.]*): (?:no such file|not found)"
    );
    let toolchain = pattern!(
        r"requires rustc \d|go\.mod requires go >=|requires a different Python|JAVA_HOME (environment variable )?is not (set|defined)|invalid (target|source) release: |release version \d+ not supported|Unsupported class file major version|Your Ruby version is .* but your Gemfile|A compatible \.NET SDK was not found|linker `\w+` not found"
    );
    let registry = pattern!(
        r#"Could not (transfer artifact|create local repository at) |: Get "https://(proxy|sum)\.golang\.org/|failed to download from `|Could not (GET|HEAD) 'https?:|UnknownHostException: services\.gradle\.org|error NU1301|in offline mode and the artifact"#
    );
    let server = pattern!(
        r"connection to server (at|on socket) .* failed: (Connection refused|No such file)|Can't connect to (local )?MySQL server|Cannot connect to the Docker daemon|Could not find a valid Docker environment|ECONNREFUSED \S+:(5432|3306|6379|27017)\b|connecting to \S+:6379\. Connection refused"
    );
    (missing_program(line).filter(is_outside).map(Lack::Program))
        .or_else(|| name(package).map(Lack::Package))
        .or_else(|| toolchain.is_match(line).then_some(Lack::Toolchain))
        .or_else(|| name(variable).map(Lack::Variable))
        .or_else(|| name(variable_file).map(Lack::VariableFile))
        .or_else(|| registry.is_match(line).then_some(Lack::Registry))
        .or_else(|| server.is_match(line).then_some(Lack::Server))
        .or_else(|| pattern!("No such file|ENOENT").is_match(line).then_some(Lack::File))
}

/// Whether a line of a project's manifest names a package as one that it depends on.
pub fn declares(line: &str, package: &str) -> bool {
    let is_about_itself = pattern!(
        r#"^\s*(#|"?(name|description|packages|py.modules|include|source|keywords|main|bin)"?\s*[=:])"#
    );
    let (line, package) = (line.to_lowercase(), package.to_lowercase().replace('_', "-"));
    let names = pattern!(r#"(?:^\s*|["'])(@?[\w./-]+)(?:["']\s*[,:\]]|["']?\s*$|\s*[<>=!~;\[])"#);
    let is_it = |name: &str| {
        [name, name.trim_start_matches("python-"), name.trim_start_matches("py")]
            .contains(&&*package)
    };
    !is_about_itself.is_match(&line)
        && names.captures_iter(&line).any(|found| is_it(&found[1].replace('_', "-")))
}

/// The line of `output` which shows that `command` never got going. Unless the checks before it
/// passed, a file that it lacks may be one that they would have built.
pub fn why_not_started<'a>(
    command: &str,
    code: i32,
    output: &'a str,
    earlier_passed: bool,
) -> Option<&'a str> {
    let words: Vec<&str> =
        command.split(|c: char| c.is_whitespace() || ";&|()'\"".contains(c)).collect();
    let runs_script = words.iter().any(|word| SCRIPT_RUNNERS.contains(word));
    let shows_it = |line: &&str| {
        if let Some(program) = missing_program(line).filter(|_| NOT_RUN.contains(&code)) {
            let named = words.contains(&program);
            return if earlier_passed {
                named || runs_script
            } else {
                named && !program.contains('/')
            };
        }
        let missing_module = line.split_once(": No module named ").map(|(_, module)| module.trim());
        let from_the_shell =
            line.starts_with("/bin/sh: ") && line.to_lowercase().contains("syntax error");
        missing_module.is_some_and(|module| words.windows(2).any(|pair| pair == ["-m", module]))
            || (runs_script && line.contains("Missing script"))
            || (code == 2 && from_the_shell && !words.contains(&"."))
    };
    let silent = NOT_RUN.contains(&code) && earlier_passed && output.trim().is_empty();
    output
        .lines()
        .filter(|_| code != 0)
        .find(shows_it)
        .or(silent.then_some("its program is missing or not executable"))
}

/// The program in a complaint such as `sh: 1: pytest: not found`.
fn missing_program(line: &str) -> Option<&str> {
    const COMPLAINTS: [&str; 4] =
        ["not found", "command not found", "Permission denied", "No such file or directory"];
    let mut parts = line.trim_end().rsplit(": ");
    parts.next().filter(|complaint| COMPLAINTS.contains(complaint))?;
    Some(parts.next()?.trim_matches(['\'', '‘', '’']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_that_never_got_going_is_told_from_one_that_failed() {
        for (command, code, output, earlier_passed, started) in [
            ("pytest -q", 127, "/bin/sh: 1: pytest: not found", true, false),
            ("cd app&&pytest", 127, "/bin/sh: line 1: pytest: command not found", false, false),
            (
                "pytest -q",
                127,
                "pyenv: pytest: command not found\n\nIt exists in: 3.9",
                true,
                false,
            ),
            ("./test.sh", 126, "/bin/sh: 1: ./test.sh: Permission denied", true, false),
            ("env A=1 tox", 127, "env: ‘tox’: No such file or directory", true, false),
            ("tox 2>/dev/null", 127, "", true, false),
            ("python3 -m pytest", 1, "/usr/bin/python3: No module named pytest", true, false),
            ("npm test", 127, "> jest\nsh: 1: jest: not found", true, false),
            ("npm test", 1, "npm error Missing script: \"test\"", true, false),
            ("echo 'oops", 2, "/bin/sh: 1: Syntax error: Unterminated quoted string", true, false),
            ("pytest", 1, "ModuleNotFoundError: No module named 'new_feature'", true, true),
            ("sh test.sh", 127, "test.sh: 3: new_function: not found", true, true),
            ("./target/app", 127, "/bin/sh: 1: ./target/app: not found", false, true),
            ("npm test", 127, "sh: 1: jest: not found", false, true),
            ("tox || true", 0, "/bin/sh: 1: tox: not found", true, true),
            ("false", 1, "", true, true),
        ] {
            assert_eq!(
                why_not_started(command, code, output, earlier_passed).is_none(),
                started,
                "{command}: {output}"
            );
        }
    }

    #[test]
    fn what_is_missing_is_read_from_each_tools_own_words() {
        use Lack::*;
        for (line, expected) in [
            ("make: pytest: No such file or directory", Some(Program("pytest"))),
            ("test.sh: 3: node: not found", Some(Program("node"))),
            ("/usr/bin/env: 'lua': No such file or directory", Some(Program("lua"))),
            ("E   ModuleNotFoundError: No module named 'yaml'", Some(Package("yaml"))),
            ("Error: Cannot find module '@scope/five/sub'", Some(Package("@scope/five"))),
            ("E   KeyError: 'DATABASE_URL'", Some(Variable("DATABASE_URL"))),
            ("sh: 1: API_URL: parameter not set", Some(Variable("API_URL"))),
            ("sh: 1: .: cannot open ./.env: No such file", Some(VariableFile(".env"))),
            ("error: rustc 1.70.0 is too old: itoa requires rustc 1.86", Some(Toolchain)),
            (
                "[ERROR] Could not transfer artifact junit:junit:pom:4 from/to central",
                Some(Registry),
            ),
            ("[ERROR] Could not create local repository at /a/.m2/repository", Some(Registry)),
            ("Error: connect ECONNREFUSED 127.0.0.1:5432", Some(Server)),
            ("Error: connect ECONNREFUSED 127.0.0.1:3000", None),
            ("make: ./app: No such file or directory", Some(File)),
            ("test.sh: 3: new_function: not found", None),
            ("ModuleNotFoundError: No module named 'app.new'", None),
            ("Error: Cannot find module './new'", None),
        ] {
            assert_eq!(lack_in(line), expected, "{line}");
        }
    }

    #[test]
    fn a_dependency_is_told_from_a_mere_mention() {
        for (line, package, expected) in [
            (r#"dependencies = ["six>=1", "PyYAML"]"#, "yaml", true),
            ("typing-extensions==4", "typing_extensions", true),
            (r#"    "@scope/five": "^5","#, "@scope/five", true),
            (r#"name = "dates""#, "dates", false),
            (r#"description = "six of them""#, "six", false),
            (r#"dependencies = ["sixty"]"#, "six", false),
        ] {
            assert_eq!(declares(line, package), expected, "{line}");
        }
    }
}
