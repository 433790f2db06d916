//! Repositories of any size in the shape of Django 5.2's, which has 6,869 files of 6 kB in 3,246 folders.

use std::io::{BufWriter, Write};

use regatta_testkit::{Running, World};

use crate::{REGATTA, Result};

/// A file that each has, for attempts to edit.
pub const EDITED: &str = "answer";
const MEAN_BYTES: usize = 6000;
const WORDS: &str = "def class return self import from if else for in not None True model field value name \
                     request query assert raise with as try except = == ( ) : , . 0 1 \n \n \n";

/// A world whose repository has so many made-up files, packed and checked out.
pub fn generated(files: usize) -> Result<World> {
    let (world, mut random) = (World::as_shipped(REGATTA), fastrand::Rng::with_seed(1));
    let words = Vec::from_iter(WORDS.split(' '));
    let text = Vec::from_iter((0..200_000).map(|_| words[random.usize(..words.len())])).join(" ");
    let mut stream = BufWriter::new(fs_err::File::create(world.path("import"))?);
    writeln!(stream, "commit refs/heads/main\ncommitter Bench <bench@example.com> 0 +0000")?;
    writeln!(stream, "data 0\nfrom refs/heads/main^0")?;
    for number in 0..files {
        // Seventeen files to a package and its seven folders, 12 packages to an app, 12 apps to a project.
        let (package, file) = (number / 17, number % 17);
        let folder =
            ["", "api/", "api/v1/", "db/", "db/sql/", "docs/", "tests/", "tests/data/"][file % 8];
        let path = format!(
            "project{}/app{}/package{}/{folder}file{file}.py",
            package / 144,
            package / 12 % 12,
            package % 12
        );
        let (start, length) = (random.usize(..text.len() / 2), random.usize(..2 * MEAN_BYTES));
        let content = format!("# {path}\n{}\n", &text[start..start + length]);
        writeln!(stream, "M 100644 inline {path}\ndata {}\n{content}", content.len())?;
    }
    stream.flush()?;
    settle(
        world,
        "git fast-import --quiet --depth=0 < ../import; rm ../import; git reset -q --hard",
    )
}

/// One whose repository has a copy of a folder's files.
pub fn copied(folder: &str) -> Result<World> {
    let mut world = World::as_shipped(REGATTA);
    world.set("FOLDER", fs_err::canonicalize(folder)?);
    let import = r#"for it in "$FOLDER"/* "$FOLDER"/.[!.]*; do
        [ ! -e "$it" ] || [ "$it" = "$FOLDER/.git" ] || cp -R "$it" .; done
        git add -A -f; git -c gc.auto=0 commit -qm Import; git gc -q"#;
    settle(world, import)
}

/// Git reads again the files that are as new as the index, which in a checkout in use are few.
fn settle(world: World, script: &str) -> Result<World> {
    let script = format!("{script}; sleep 1; git status > /dev/null");
    Running::start(world.command("sh", &["-ec", &script])).finish_within(5).expect(0);
    Ok(world)
}
