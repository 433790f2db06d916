//! Confines a process's writes to a list of places. Linux does this with Landlock.

pub use system::Rules;

/// Whether this system can confine a process's writes.
pub fn can_confine() -> bool {
    Rules::new(&[]).is_ok()
}

#[cfg(target_os = "linux")]
mod system {
    use std::io;
    use std::path::PathBuf;

    use landlock::{
        ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
        RulesetCreatedAttr, RulesetError, RulesetStatus, path_beneath_rules,
    };

    /// Places that ordinary programs write to, and that hold nobody's files.
    const DEVICES: [&str; 9] = [
        "/dev/null",
        "/dev/zero",
        "/dev/full",
        "/dev/random",
        "/dev/urandom",
        "/dev/tty",
        "/dev/ptmx",
        "/dev/pts",
        "/dev/shm",
    ];

    pub struct Rules(RulesetCreated);

    impl Rules {
        /// A path that does not exist is left out.
        pub fn new(writable: &[PathBuf]) -> io::Result<Self> {
            let writes = AccessFs::from_write(ABI::V3);
            let build = || -> Result<_, RulesetError> {
                Ruleset::default()
                    // The first version forbids every move between folders, which breaks builds.
                    .set_compatibility(CompatLevel::HardRequirement)
                    .handle_access(AccessFs::from_write(ABI::V2))?
                    // The third adds truncation.
                    .set_compatibility(CompatLevel::BestEffort)
                    .handle_access(writes)?
                    .create()?
                    .add_rules(path_beneath_rules(DEVICES, writes))?
                    .add_rules(path_beneath_rules(writable, writes))
            };
            build().map(Self).map_err(io::Error::other)
        }

        /// Binds the calling thread, and all that it starts, for good.
        pub fn enforce(self) -> io::Result<()> {
            match self.0.restrict_self() {
                Ok(status) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
                _ => Err(rustix::io::Errno::PERM.into()),
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::io;
    use std::path::PathBuf;

    pub enum Rules {}

    impl Rules {
        pub fn new(_: &[PathBuf]) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub fn enforce(self) -> io::Result<()> {
            match self {}
        }
    }
}
