//! A disk that can clone files, for programs that cannot mount, as most users' cannot. It needs root, on Linux.

use std::path::Path;
use std::process::Command;

/// The image is sparse.
const BYTES: u64 = 4 << 30;

struct Mounted<'a>(&'a Path);

impl Drop for Mounted<'_> {
    fn drop(&mut self) {
        // A failure here must not hide the test's own.
        let _ = Command::new("umount").arg("--lazy").arg(self.0).status();
    }
}

/// Runs `work` with an empty XFS at `folder`. No program that it starts has the right to mount.
pub fn on_xfs<T: Send>(folder: &Path, work: impl FnOnce() -> T + Send) -> T {
    let run = |command: &mut Command| assert!(command.status().unwrap().success(), "{command:?}");
    let image = folder.with_extension("image");
    fs_err::File::create(&image).unwrap().set_len(BYTES).unwrap();
    fs_err::create_dir_all(folder).unwrap();
    run(Command::new("mkfs.xfs").arg("-q").arg(&image));
    run(Command::new("mount").args(["-o", "loop"]).args([&image, folder]));
    let _mounted = Mounted(folder);
    std::thread::scope(|scope| {
        // Each thread has a set of its own.
        let unprivileged = scope.spawn(|| {
            #[cfg(target_os = "linux")]
            rustix::thread::remove_capability_from_bounding_set(
                rustix::thread::CapabilitySet::SYS_ADMIN,
            )
            .unwrap();
            work()
        });
        unprivileged.join().unwrap()
    })
}
