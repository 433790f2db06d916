//! The system calls that Landlock does not govern, or only from Linux 7.1. The kernel stops each
//! until the supervisor has answered it.
//!
//! The supervisor reads a call's arguments and then lets it go on, so a second thread that is
//! written to change them in between can get past this.

mod caller;

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use libc::{c_long, seccomp_notif, sock_filter};
use rustix::fs::{Mode, OFlags, StatVfsMountFlags};
use rustix::io::Errno;

use crate::sandbox::{Refusals, Sandbox, resolve};
use caller::{Caller, Target};

/// What a call does, with the numbers of the arguments that tell to what.
#[derive(Clone, Copy)]
enum Call {
    Connect,
    /// Changes a file's mode, owner, times, attributes or length.
    Change(Target),
    /// Opens a file with the flags that are used for a new terminal.
    OpenTerminal {
        path: usize,
        flags: u32,
    },
}

const BY_PATH: Call = Call::Change(Target::Path);
const BY_LINK: Call = Call::Change(Target::Link);
const BY_DESCRIPTOR: Call = Call::Change(Target::Descriptor);
/// Calls that came after Linux 5.0 have one number on every processor.
const FCHMODAT2: c_long = 452;
const CALLS: &[(c_long, Call)] = &[
    (libc::SYS_connect, Call::Connect),
    (libc::SYS_openat, Call::OpenTerminal { path: 1, flags: 2 }),
    (libc::SYS_fchmod, BY_DESCRIPTOR),
    (libc::SYS_fchmodat, Call::Change(Target::At { flags: None })),
    (FCHMODAT2, Call::Change(Target::At { flags: Some(3) })),
    (libc::SYS_fchown, BY_DESCRIPTOR),
    (libc::SYS_fchownat, Call::Change(Target::At { flags: Some(4) })),
    (libc::SYS_utimensat, Call::Change(Target::At { flags: Some(3) })),
    (libc::SYS_setxattr, BY_PATH),
    (libc::SYS_lsetxattr, BY_LINK),
    (libc::SYS_fsetxattr, BY_DESCRIPTOR),
    (libc::SYS_removexattr, BY_PATH),
    (libc::SYS_lremovexattr, BY_LINK),
    (libc::SYS_fremovexattr, BY_DESCRIPTOR),
    (libc::SYS_truncate, BY_PATH),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Call::OpenTerminal { path: 0, flags: 1 }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, BY_PATH),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, BY_PATH),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, BY_LINK),
];
/// The kernel's `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`. On another processor the filter stops no call.
const PROCESSOR: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };

enum Answer {
    Allow,
    Deny(Errno),
    /// The call returns this descriptor.
    Give(OwnedFd),
}

/// Between fork and exec. There is no listener where another program already has one, as under
/// WSL, or where Yama would keep the supervisor from reading a call.
pub fn install(sandbox: &Sandbox) -> Option<OwnedFd> {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if matches!(scope.trim(), "2" | "3") {
        return None;
    }
    let mut filter = filter(sandbox.view.is_some());
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    #[expect(unsafe_code, reason = "no crate in use wraps this call")]
    // SAFETY: `program` describes `filter`, and a result that is no error is a new descriptor.
    unsafe {
        let listener =
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
        (listener >= 0).then(|| OwnedFd::from_raw_fd(listener as i32))
    }
}

/// A view's read-only mounts and terminals of its own leave only the sockets to watch.
fn filter(has_view: bool) -> Vec<sock_filter> {
    let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let skip_unless = |value, count| step(libc::BPF_JMP | libc::BPF_JEQ, value, 0, count);
    let end = |action| step(libc::BPF_RET, action, 0, 0);
    let (allow, ask) = (end(libc::SECCOMP_RET_ALLOW), end(libc::SECCOMP_RET_USER_NOTIF));
    // The offsets in `seccomp_data`.
    let (number, processor, argument) = (load(0), load(4), |index: u32| load(16 + 8 * index));
    let for_terminal = (libc::O_RDWR | libc::O_NOCTTY) as u32;

    let mut calls = vec![number];
    let mut on = |call: c_long, steps: &[sock_filter]| {
        calls.push(skip_unless(call as u32, steps.len() as u8));
        calls.extend(steps);
    };
    for (number, call) in CALLS {
        match call {
            Call::Connect => on(*number, &[ask]),
            _ if has_view => {}
            Call::Change(_) => on(*number, &[ask]),
            Call::OpenTerminal { flags, .. } => {
                let mask = step(libc::BPF_ALU | libc::BPF_AND, for_terminal, 0, 0);
                on(*number, &[argument(*flags), mask, skip_unless(for_terminal, 1), ask, allow])
            }
        }
    }
    // A process that made itself undumpable, as Codex does, could not be read. So that succeeds and does nothing.
    let is_dumpable = skip_unless(libc::PR_SET_DUMPABLE as u32, 1);
    on(libc::SYS_prctl, &[argument(0), is_dumpable, end(libc::SECCOMP_RET_ERRNO), allow]);
    [&[processor, skip_unless(PROCESSOR, calls.len() as u8)], &calls[..], &[allow]].concat()
}

/// Answers on a thread of its own, so that nothing else that the supervisor does holds a call up.
pub fn answer_calls(listener: OwnedFd, sandbox: &Sandbox, refusals: Refusals) -> io::Result<()> {
    let rules = Rules {
        writable: resolve(&[&sandbox.writable[..], &["/dev/shm".into()]].concat()),
        shared_sockets: super::shared_sockets(sandbox),
        has_view: sandbox.view.is_some(),
        refusals,
    };
    let serve = move || {
        while let Some(call) = next(&listener) {
            let answer = rules.answer(&call).unwrap_or_else(|error| {
                Answer::Deny(Errno::from_io_error(&error).unwrap_or(Errno::ACCESS))
            });
            reply(&listener, call.id, answer);
        }
    };
    std::thread::Builder::new().spawn(serve).map(drop)
}

struct Rules {
    writable: Vec<PathBuf>,
    shared_sockets: Vec<PathBuf>,
    has_view: bool,
    refusals: Refusals,
}

impl Rules {
    fn answer(&self, notice: &seccomp_notif) -> io::Result<Answer> {
        let caller = Caller::of(notice);
        let call = CALLS.iter().find(|(number, _)| *number == c_long::from(notice.data.nr));
        match call.ok_or(Errno::NOSYS)?.1 {
            Call::Connect => self.connect(&caller),
            Call::Change(target) => Ok(match caller.path_of(target)? {
                Some(path) if !is_in(&self.writable, &path) => Answer::Deny(Errno::ACCESS),
                _ => Answer::Allow,
            }),
            // Landlock denies all of `/dev/pts`, so the far end of a job's own terminal is opened for it.
            Call::OpenTerminal { path, .. } => match caller.text(path)? {
                path if caller.has_made_terminal(&path) => {
                    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
                    Ok(Answer::Give(rustix::fs::open(path, flags, Mode::empty())?))
                }
                _ => Ok(Answer::Allow),
            },
        }
    }

    fn connect(&self, caller: &Caller) -> io::Result<Answer> {
        let Some(address) = caller.unix_address()? else { return Ok(Answer::Allow) };
        if let Some(name) = address.strip_prefix(b"\0") {
            let is_own = caller.job_listens_on(name);
            return Ok(if is_own { Answer::Allow } else { Answer::Deny(Errno::CONNREFUSED) });
        }
        let (socket, path) = caller.find_socket(&address)?;
        let is_own = match self.has_view {
            true => !rustix::fs::fstatvfs(&socket)?.f_flag.contains(StatVfsMountFlags::RDONLY),
            false => is_in(&self.writable, &path),
        };
        if is_own || is_in(&self.shared_sockets, &path) {
            return Ok(Answer::Allow);
        }
        self.refusals.note_socket(path);
        Ok(Answer::Deny(Errno::ACCESS))
    }
}

fn is_in(places: &[PathBuf], path: &Path) -> bool {
    places.iter().any(|place| path.starts_with(place))
}

/// None once the job's last process has ended.
#[expect(unsafe_code, reason = "no crate in use wraps this call")]
fn next(listener: &OwnedFd) -> Option<seccomp_notif> {
    loop {
        let mut waiting =
            libc::pollfd { fd: listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: each call writes to one value of its type, and all zeroes are a valid `seccomp_notif`.
        unsafe {
            let mut notice: seccomp_notif = std::mem::zeroed();
            libc::poll(&mut waiting, 1, -1);
            if waiting.revents & libc::POLLHUP != 0 {
                return None;
            } else if waiting.revents & libc::POLLIN != 0
                && libc::ioctl(waiting.fd, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice) == 0
            {
                return Some(notice);
            }
        }
    }
}

/// This fails only if the caller has been killed meanwhile.
#[expect(unsafe_code, reason = "no crate in use wraps these calls")]
fn reply(listener: &OwnedFd, id: u64, answer: Answer) {
    let (error, flags) = match answer {
        Answer::Allow => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Answer::Deny(errno) => (-errno.raw_os_error(), 0),
        Answer::Give(file) => {
            let gift = libc::seccomp_notif_addfd {
                id,
                flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
                srcfd: file.as_raw_fd() as u32,
                newfd: 0,
                newfd_flags: 0,
            };
            // SAFETY: it reads `gift`, and no more.
            if unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &gift) }
                >= 0
            {
                return;
            }
            (-libc::EMFILE, 0)
        }
    };
    let response = libc::seccomp_notif_resp { id, val: 0, error, flags };
    // SAFETY: it reads `response`, and no more.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
}
