//! The build tools' caches. A job starts from the user's, and what it writes never reaches them:
//! in a view they lie under a layer, and elsewhere the tools are pointed at caches of Regatta's own.

use std::io;
use std::path::{Path, PathBuf};

use regatta_agents::Environment;

use crate::files;

/// A larger one of the user's is not copied, since downloading what one project needs is quicker.
const MAX_COPIED_BYTES: u64 = 1 << 30;

/// A folder that a tool keeps its cache in.
struct Cache {
    /// Its name in a folder of layers, or of Regatta's own caches.
    name: &'static str,
    tool: &'static str,
    /// The variable with which a user moves it.
    variable: &'static str,
    /// From the user's home.
    default: &'static str,
}

const fn cache(
    name: &'static str,
    tool: &'static str,
    variable: &'static str,
    default: &'static str,
) -> Cache {
    Cache { name, tool, variable, default }
}

const IS_MACOS: bool = cfg!(target_os = "macos");
const CACHES: [Cache; 14] = [
    cache("cache", "sh", "XDG_CACHE_HOME", if IS_MACOS { "Library/Caches" } else { ".cache" }),
    cache("cargo", "cargo", "CARGO_HOME", ".cargo"),
    cache("npm", "npm", "", ".npm"),
    cache("pnpm", "pnpm", "PNPM_HOME", if IS_MACOS { "Library/pnpm" } else { ".local/share/pnpm" }),
    cache("yarn", "yarn", "", ".yarn/berry"),
    cache("bun", "bun", "", ".bun/install/cache"),
    cache("go", "go", "GOPATH", "go"),
    cache("go-modules", "", "GOMODCACHE", "go/pkg/mod"),
    cache("go-build", "", "GOCACHE", ".cache/go-build"),
    cache("maven", "java", "", ".m2"),
    cache("gradle", "java", "", ".gradle"),
    cache("nuget", "dotnet", "", ".nuget"),
    cache("dotnet", "dotnet", "", ".dotnet"),
    cache("ccache", "", "", ".ccache"),
];

/// What points each tool at Regatta's own caches. On macOS few of them heed `XDG_CACHE_HOME`.
const VARIABLES: [(&str, &str); 24] = [
    ("XDG_CACHE_HOME", "cache"),
    ("CLANG_MODULE_CACHE_PATH", "cache/clang"),
    ("xcrun_db", "xcrun_db"),
    ("COREPACK_HOME", "cache/node/corepack"),
    ("CYPRESS_CACHE_FOLDER", "cache/Cypress"),
    ("DENO_DIR", "cache/deno"),
    ("PIP_CACHE_DIR", "cache/pip"),
    ("PLAYWRIGHT_BROWSERS_PATH", "cache/ms-playwright"),
    ("POETRY_CACHE_DIR", "cache/pypoetry"),
    ("UV_CACHE_DIR", "cache/uv"),
    ("npm_config_devdir", "cache/node-gyp"),
    ("CARGO_HOME", "cargo"),
    ("npm_config_cache", "npm"),
    ("PNPM_HOME", "pnpm"),
    ("YARN_GLOBAL_FOLDER", "yarn"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("GOPATH", "go"),
    ("GOMODCACHE", "go-modules"),
    ("GOCACHE", "go-build"),
    ("MAVEN_USER_HOME", "maven"),
    ("GRADLE_USER_HOME", "gradle"),
    ("NUGET_PACKAGES", "nuget/packages"),
    ("DOTNET_CLI_HOME", "dotnet"),
    ("CCACHE_DIR", "ccache"),
];
/// What Regatta's own caches start as a copy of, if the repository has one of these files at its root.
const COPIED: [(&str, &str); 7] = [
    ("Cargo.toml", "cargo/registry/index cargo/registry/cache cargo/git/db"),
    ("package-lock.json", "npm/_cacache"),
    ("pnpm-lock.yaml", "pnpm/store"),
    ("go.mod", "go-modules/cache/download"),
    ("pom.xml", "maven/repository maven/wrapper"),
    ("settings.gradle settings.gradle.kts", "gradle/caches/modules-2 gradle/wrapper"),
    ("uv.lock", "cache/uv"),
];
/// Settings, and programs that were installed rather than cached. A `*` stands for each entry of a folder.
const LINKED: &str = "cargo/bin cargo/config cargo/config.toml gradle/gradle.properties gradle/init.d gradle/init.gradle \
    gradle/jdks/* cache/ms-playwright/* cache/Cypress/* cache/node/corepack/v1/* cache/huggingface/hub/*";

impl Cache {
    /// Where the user has it.
    fn place(&self, host: &Environment) -> Option<PathBuf> {
        let moved = host.get(self.variable).and_then(|paths| std::env::split_paths(paths).next());
        moved
            .filter(|path| path.is_absolute())
            .or(Some(Path::new(host.get("HOME")?).join(self.default)))
    }
}

/// Where the user has what Regatta's own caches have at `path`.
fn users(host: &Environment, path: &str) -> Option<PathBuf> {
    let (name, inner) = path.split_once('/')?;
    Some(CACHES.iter().find(|cache| cache.name == name)?.place(host)?.join(inner))
}

/// The user's caches, by their names. One that an installed tool has yet to make is made here,
/// since a job cannot write to the folder above.
pub fn places(host: &Environment) -> impl Iterator<Item = (&'static str, PathBuf)> {
    CACHES.iter().filter_map(|cache| {
        let (place, is_installed) = (cache.place(host)?, || is_installed(host, cache.tool));
        let exists = place.exists() || (is_installed() && fs_err::create_dir_all(&place).is_ok());
        exists.then_some((cache.name, place))
    })
}

fn is_installed(host: &Environment, tool: &str) -> bool {
    !tool.is_empty() && which::which_in(tool, host.get("PATH"), "/").is_ok()
}

/// Points the tools of a job that works in `root` at its caches: those in `own`, or else the user's.
pub fn point_at(env: &mut Environment, host: &Environment, root: &Path, own: Option<&Path>) {
    if let Some(own) = own {
        env.extend(VARIABLES.map(|(name, path)| (name.to_owned(), own.join(path).into())));
        super::add_java_property(env, "maven.repo.local", &own.join("maven/repository"));
    }
    // pnpm keeps a store in the project if it cannot link from its own. npm warns of these variables.
    let has = |file: &str| root.join(file).exists();
    if has("pnpm-lock.yaml") || (!has("package-lock.json") && is_installed(host, "pnpm")) {
        let store = own.map(|own| own.join("pnpm/store")).or_else(|| users(host, "pnpm/store"));
        for name in ["npm_config_store_dir", "pnpm_config_store_dir"] {
            env.extend(store.clone().map(|store| (name.to_owned(), store.into())));
        }
    }
}

/// Gives the caches in `own` what they lack of the user's, for the project in `root`.
pub fn warm(host: &Environment, root: &Path, own: &Path) -> io::Result<()> {
    let is_used = |files: &str| files.split(' ').any(|file| root.join(file).exists());
    let copied = COPIED.iter().filter(|(files, _)| is_used(files));
    for path in copied.flat_map(|(_, paths)| paths.split(' ')) {
        // A job may have left something in the way, such as a link that leads elsewhere.
        if let Some(from) = users(host, path).filter(|from| from.exists())
            && let Some(place) = files::free_place(own, path.as_ref())?
        {
            copy(&from, &place)?;
        }
    }
    link_programs(host, own)
}

/// Links the user's settings and installed programs into the caches in `own`.
fn link_programs(host: &Environment, own: &Path) -> io::Result<()> {
    for pattern in LINKED.split(' ') {
        let path = pattern.trim_end_matches("/*");
        let Some(from) = users(host, path) else { continue };
        let links = match path == pattern {
            true => vec![(from, own.join(path))],
            false => {
                let entries = files::children(&from).into_iter();
                let named = entries
                    .flat_map(|entry| Some((own.join(path).join(entry.file_name()?), entry)));
                let visible = |link: &Path| {
                    !link.file_name().unwrap_or_default().to_string_lossy().starts_with('.')
                };
                named.filter(|(link, _)| visible(link)).map(|(link, entry)| (entry, link)).collect()
            }
        };
        for (from, link) in links.iter().filter(|(from, link)| from.exists() && !link.is_symlink())
        {
            if let Some(place) = files::free_place(own, link.strip_prefix(own).unwrap_or(link))? {
                fs_err::os::unix::fs::symlink(from, place)?;
            }
        }
    }
    Ok(())
}

/// The caches that a build reads its dependencies from, each with the files that show such a project.
/// They have a package under its own name.
const BY_NAME: [(&str, &str); 5] = [
    ("Cargo.toml", "cargo/registry cargo/git"),
    ("go.mod", "go-modules/"),
    ("pom.xml", "maven/repository"),
    ("settings.gradle settings.gradle.kts", "gradle/caches"),
    ("Directory.Build.props global.json", "nuget/packages"),
];
/// Those in which a package cannot be found by its name. The setup has installed from them.
const BY_CONTENT: &str = "cache/ npm/ pnpm/store yarn/ bun/ go-build/ ccache/";

/// Keeps a later release of the project in `root` from an agent. It gets empty caches in `empty`, but
/// for those that its build needs, in which only its own `packages` are hidden. Returns the paths to
/// hide, and those inside them that stay readable.
pub fn withhold(
    env: &mut Environment,
    host: &Environment,
    [root, empty]: [&Path; 2],
    own: Option<&Path>,
    packages: &[String],
) -> io::Result<[Vec<PathBuf>; 2]> {
    let places =
        |path: &'static str| users(host, path).into_iter().chain(own.map(|own| own.join(path)));
    let mut hidden = Vec::from_iter(BY_CONTENT.split(' ').flat_map(places));
    for (files, paths) in BY_NAME {
        for place in paths.split(' ').flat_map(places).filter(|place| place.is_dir()) {
            match files.split(' ').any(|file| root.join(file).exists()) {
                true => find_releases(&place, packages, &mut hidden),
                false => hidden.push(place),
            }
        }
    }
    let is_emptied =
        |path: &str| BY_CONTENT.split(' ').any(|start| format!("{path}/").starts_with(start));
    let emptied = VARIABLES.into_iter().filter(|(_, path)| is_emptied(path));
    env.extend(emptied.map(|(name, path)| (name.to_owned(), empty.join(path).into())));
    fs_err::create_dir_all(empty)?;
    link_programs(host, empty)?;
    let programs = LINKED.split(' ').filter(|path| path.starts_with("cache/"));
    Ok([hidden, programs.filter_map(|path| users(host, path.trim_end_matches("/*"))).collect()])
}

/// Adds what `folder` has of these packages, as `name`, `name-1.2.3` or `name@v1.2.3`.
fn find_releases(folder: &Path, packages: &[String], found: &mut Vec<PathBuf>) {
    let is_version =
        |text: &str| text.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    // Cargo names a clone by a hash.
    let is_hash = |text: &str| regatta_runtime::ids::is_hex(text, &[16]);
    for entry in files::children(folder).into_iter().filter(|entry| !entry.is_symlink()) {
        let name =
            entry.file_name().unwrap_or_default().to_string_lossy().to_lowercase().replace('!', "");
        let mut endings =
            packages.iter().filter_map(|package| name.strip_prefix(&package.to_lowercase()));
        let names_release = |ending: &str| {
            ending.strip_prefix(['-', '@']).is_some_and(|rest| is_version(rest) || is_hash(rest))
        };
        // Inside a release of another package there is nothing more to find.
        let is_other_release =
            name.split(['-', '@']).any(|part| is_version(part) && part.contains('.'));
        if endings.any(|ending| ending.is_empty() || names_release(ending)) {
            found.push(entry);
        } else if entry.is_dir() && !is_other_release {
            find_releases(&entry, packages, found);
        }
    }
}

/// Built aside and renamed into place, so that a crash leaves no half of a package.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let draft = tempfile::tempdir_in(to.parent().unwrap_or(to))?;
    if files::size(from) <= MAX_COPIED_BYTES {
        files::walk(&fs_err::canonicalize(from)?, Path::new(""), &mut |path, metadata| {
            let (from, to) = (from.join(path), draft.path().join(path));
            match metadata.file_type() {
                kind if kind.is_dir() => fs_err::create_dir_all(to)?,
                kind if kind.is_symlink() => {
                    fs_err::os::unix::fs::symlink(fs_err::read_link(from)?, to)?
                }
                kind if kind.is_file() => drop(reflink_copy::reflink_or_copy(from, to)?),
                _ => {}
            }
            Ok(true)
        })?;
    }
    fs_err::rename(draft.path(), to)
}
