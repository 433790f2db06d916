//! What the commands that share a home count together. Each seat is a file lock, so a command that
//! dies frees its seats.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use regatta_runtime::{FileLock, ids};

use crate::files;

/// A command that waits renews its wish more often than this. One that is suspended is not waited for.
const WISH_LASTS: Duration = Duration::from_millis(500);

pub struct Seats {
    folder: PathBuf,
    /// Tells this process's wishes from others'.
    id: String,
}

impl Seats {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        fs_err::create_dir_all(folder.join("wishes"))?;
        Ok(Self { folder, id: ids::random(8) })
    }

    fn row(&self, row: &str) -> impl Iterator<Item = PathBuf> {
        (1..).map(move |seat| self.folder.join(format!("{row}-{seat}")))
    }

    /// How many of a row's seats are taken, by any process.
    pub fn taken(&self, row: &str) -> u32 {
        let seats = self.row(row).take_while(|seat| seat.exists());
        seats.filter(|seat| FileLock::is_held(seat).unwrap_or(true)).count() as u32
    }

    /// Takes one of a row's first `count` seats, if one is free.
    pub fn take(&self, row: &str, count: u32) -> io::Result<Option<FileLock>> {
        self.row(row)
            .take(count as usize)
            .find_map(|seat| FileLock::try_exclusive(&seat).transpose())
            .transpose()
    }

    /// Lets other processes know how few seats the neediest mission that waits here has, if one does.
    pub fn wish(&self, row: &str, held: Option<usize>) {
        let file = self.folder.join("wishes").join(format!("{row}-{}", self.id));
        // Without it they are only less fair.
        let _ = held
            .map_or_else(|| files::remove(&file), |held| fs_err::write(&file, held.to_string()));
    }

    /// Whether another process has a mission waiting that holds fewer seats than `held`, for a row whose name starts so.
    pub fn is_wanted_more(&self, row: &str, held: usize) -> bool {
        let wishes =
            if held == 0 { Vec::new() } else { files::children(&self.folder.join("wishes")) };
        wishes.iter().any(|file| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let age = fs_err::metadata(file)
                .and_then(|metadata| metadata.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age > 100 * WISH_LASTS) {
                let _ = files::remove(file);
            }
            name.starts_with(row)
                && !name.ends_with(&self.id)
                && age.is_some_and(|age| age < WISH_LASTS)
                && files::small_text(file)
                    .and_then(|text| text.parse::<usize>().ok())
                    .is_some_and(|theirs| theirs < held)
        })
    }
}
