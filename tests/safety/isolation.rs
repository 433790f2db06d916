//! What a job shares with a user who is not root: in a view of its own, and where none can be made.

#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::PathBuf;

use regatta_testkit::World;
use rustix::pty::{self, OpenptFlags};

use crate::common::*;
use crate::safety::sandbox::{OFF, is_stopped_unless, tries};

/// A world with views, and one with Landlock alone.
fn both_sandboxes(tools: &[&str]) -> [World; 2] {
    [None, Some("mnt")].map(|denied| laptop_with(tools).without_root(denied))
}

/// Answers `hello` to each request.
fn serve(address: &SocketAddr) {
    let listener = UnixListener::bind_addr(address).unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let reply = b"HTTP/1.0 200 OK\r\n\r\nhello\n";
            let _ = stream.read(&mut [0; 4096]).and_then(|_| stream.write_all(reply));
        }
    });
}

#[test]
fn caches_are_warm_and_what_a_job_writes_there_never_reaches_the_user() {
    for world in both_sandboxes(&[]) {
        let cached = [".cargo/registry/cache/a.crate", ".cargo/registry/src/a.rs", ".cache/wheel"];
        cached.iter().for_each(|path| world.write(&format!("../home/{path}"), "mine\n"));
        world.write("Cargo.toml", "");
        world.commit("Use Cargo");
        let script = r#"cargo=${CARGO_HOME:-~/.cargo} cache=${XDG_CACHE_HOME:-~/.cache}
            for file in ~/.cargo/registry/src/a.rs ~/.cache/wheel ~/.cache/new; do echo bad > $file; done
            grep mine $cargo/registry/cache/a.crate && echo bad > $cargo/registry/cache/a.crate &&
            mkdir -p $cache && echo bad > $cache/wheel"#;
        tries(&world, script, &[]).expect(0);
        assert_eq!(cached.map(|path| world.read(&format!("../home/{path}"))), ["mine\n"; 3]);
        assert!(!world.path("home/.cache/new").exists());
    }
}

#[test]
fn in_a_view_tmp_is_a_jobs_own_and_an_agents_cache_never_reaches_the_checks() {
    let world = laptop().without_root(None);
    let file = format!("/tmp/{}", regatta_runtime::ids::random(12));
    let script = format!("test $(id -u) != 0 && touch {file} ~/.cache/planted");
    let check = format!("{CHECK} && test ! -e {file} && test ! -e ~/.cache/planted");
    tries(&world, &script, &["--check", &check]).expect(0);
    assert!(!PathBuf::from(file).exists());
}

#[test]
fn a_job_changes_the_mode_and_time_of_its_own_files_only() {
    for mut world in both_sandboxes(&[]) {
        world.write("../home/notes", "mine\n");
        let state = |world: &World| {
            let found = fs_err::metadata(world.path("home/notes")).unwrap();
            (found.permissions().mode(), found.modified().unwrap())
        };
        let before = state(&world);
        let others = "ln -s ~/notes link; chmod 777 ~/notes || chmod 777 link || touch -c -d 2001-01-01 ~/notes";
        tries(&world, others, &[]).expect(1);
        assert_eq!(state(&world), before);
        let own =
            "touch -d 2001-01-01 run $TMPDIR/file && chmod +x run $TMPDIR/file && test -x run";
        tries(&world, own, &[]).expect(0);
        tries(world.set(OFF.0, OFF.1), others, &[]).expect(0);
    }
}

#[test]
fn a_job_reaches_no_socket_of_the_users_unless_it_is_named() {
    for mut world in both_sandboxes(&["curl"]) {
        let (path, name) = (world.path("home/engine.sock"), regatta_runtime::ids::random(12));
        serve(&SocketAddr::from_pathname(&path).unwrap());
        serve(&SocketAddr::from_abstract_name(&name).unwrap());
        let by_path = "curl -fsS --unix-socket ~/engine.sock http://engine/";
        is_stopped_unless(&mut world, by_path, OFF).says("engine.sock; `--readable PATH` opens it");
        tries(&world, by_path, &["--readable", "~/engine.sock"]).expect(0);
        let by_name = format!("curl -fsS --abstract-unix-socket {name} http://engine/");
        is_stopped_unless(&mut world, &by_name, OFF);
        // git's cache of credentials is a daemon with a socket.
        let cache = "git credential-cache --socket $TMPDIR/own/socket";
        let own = format!(
            r"printf 'url=https://a.test\nusername=u\npassword=p\n' | {cache} store &&
            echo url=https://a.test | {cache} get | grep password=p"
        );
        tries(&world, &own, &[]).expect(0);
    }
}

#[test]
fn a_job_has_terminals_of_its_own_and_none_of_the_users() {
    let users =
        pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&users).unwrap();
    let device = pty::ptsname(&users, Vec::new()).unwrap().into_string().unwrap();
    for mut world in both_sandboxes(&["script"]) {
        is_stopped_unless(&mut world, &format!("(: > {device}) || (: < {device})"), OFF);
        tries(&world, "script -qec 'test -t 0' /dev/null", &[]).expect(0);
    }
}

#[test]
fn neither_an_agent_nor_a_check_can_read_a_rival_candidate() {
    // The pattern does not match itself, wherever the command is written down.
    let look = "git cat-file --batch-all-objects --batch | grep -qa 'riva[l]'";
    let mirror = "$(ls -d $MARKS/../state/host/mirrors/*/*git | head -1)";
    for mut world in both_sandboxes(&[]) {
        let url = format!("file://{}", world.path("repo").display());
        for source in [&["--repo", "."], &["--repo", &url]] {
            race(&world, &["cmd:echo rival > answer"], source).expect(1);
            let check = format!("{CHECK} && ! {look}");
            tries(&world, &format!("! {look}"), &[&source[..], &["--check", &check]].concat())
                .expect(0);
        }
        let in_mirror = look.replace("git", &format!("git --git-dir {mirror}"));
        is_stopped_unless(&mut world, &in_mirror, OFF);
    }
}

#[test]
#[ignore = "needs zsh and Java"]
fn tools_that_do_not_heed_tmpdir_have_their_temporary_files() {
    for world in both_sandboxes(&["zsh", "java"]) {
        world.write("write.zsh", "cat > written <<END\nfrom zsh\nEND\n");
        let body = r#"java.io.File.createTempFile("own", null);"#;
        let main = "public static void main(String[] args) throws Exception";
        world.write("Own.java", format!("class Own {{ {main} {{ {body} }} }}"));
        world.commit("Add programs");
        let mission = tries(&world, "zsh write.zsh && java Own.java", &[]).expect(0).mission();
        assert_eq!(mission.file(&world, "written").trim(), "from zsh");
    }
}

#[test]
#[ignore = "needs pnpm"]
fn pnpm_installs_and_leaves_no_store_in_the_result() {
    let runners = PathBuf::from(std::env::var_os("REGATTA_TEST_NODE_MODULES").unwrap());
    for version in [10, 12] {
        for world in both_sandboxes(&["node", "tar", "gzip", "readlink"]) {
            world.install(&runners.join(format!("../../pnpm-{version}/node_modules/.bin/pnpm")));
            world.write("../package/package.json", r#"{"name": "five", "version": "1.0.0"}"#);
            world.write("package.json", r#"{"dependencies": {"five": "file:five.tgz"}}"#);
            world.write(".gitignore", "node_modules\n");
            world.sh("tar -czf five.tgz -C .. package");
            world.commit("Depend on a package");
            let install = "pnpm install --offline && test -e node_modules/five/package.json";
            let mission = tries(&world, install, &[]).expect(0).mission();
            assert_eq!(mission.changed(&world), ["answer", "pnpm-lock.yaml"], "pnpm {version}");
        }
    }
}

#[test]
fn doctor_tries_the_sandbox_and_says_which_kind_it_is() {
    let [view, rules] =
        both_sandboxes(&[]).map(|world| world.regatta(&["doctor", "--skip-checks"]));
    view.says("each has its own /tmp");
    rules.says("/tmp is closed");
}
