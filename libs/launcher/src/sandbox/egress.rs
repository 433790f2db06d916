//! The only ways out of a closed network: a web proxy for the listed hosts, and doors to ports of the host's.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::net::Ipv4Addr;
use std::process::Command;
use std::rc::Rc;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];
const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_REFUSALS: usize = 5;

/// The sockets that a job connects to, the proxy's first.
#[derive(Default)]
pub struct Doors(Vec<std::net::TcpListener>);

/// What the proxy lets through.
pub struct Policy {
    pub hosts: Vec<String>,
    /// The host's own web proxy, as `name:port`.
    pub upstream: Option<String>,
    /// The first few that it did not.
    pub refused: RefCell<BTreeSet<String>>,
}

/// Has a command use the proxy for everything but its own loopback.
pub fn point(command: &mut Command, port: u16) {
    command.envs(VARIABLES.map(|name| (name, format!("http://127.0.0.1:{port}"))));
    command
        .envs(["NO_PROXY", "no_proxy"].map(|name| (name, "127.0.0.1,localhost,::1")))
        .env("NODE_USE_ENV_PROXY", "1");
}

impl Doors {
    pub fn open() -> io::Result<Self> {
        Ok(Self(vec![std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?]))
    }

    pub fn proxy_port(&self) -> Option<u16> {
        Some(self.0.first()?.local_addr().ok()?.port())
    }

    /// With those in a namespace, where the others lead to the same ports outside.
    #[cfg(target_os = "linux")]
    pub fn replace(&mut self, listeners: Vec<std::net::TcpListener>) {
        self.0 = listeners;
    }

    /// For as long as the supervisor's tasks run.
    pub fn serve(self, policy: &Rc<Policy>) -> io::Result<()> {
        for (number, listener) in self.0.into_iter().enumerate() {
            listener.set_nonblocking(true)?;
            let (port, listener, policy) =
                (listener.local_addr()?.port(), TcpListener::from_std(listener)?, policy.clone());
            tokio::task::spawn_local(async move {
                while let Ok((stream, _)) = listener.accept().await {
                    let policy = policy.clone();
                    tokio::task::spawn_local(async move {
                        stream.set_nodelay(true)?;
                        if number == 0 {
                            policy.proxy(stream).await
                        } else {
                            join(stream, &format!("127.0.0.1:{port}"), b"").await
                        }
                    });
                }
            });
        }
        Ok(())
    }
}

impl Policy {
    async fn proxy(&self, stream: TcpStream) -> io::Result<()> {
        let (mut job, mut head) = (BufReader::new(stream), String::new());
        let mut limited = (&mut job).take(MAX_HEAD_BYTES);
        while limited.read_line(&mut head).await? > 2 {}
        let Some((host, port, passed_on)) = request(&head) else {
            return job.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await;
        };
        if !self.hosts.iter().any(|it| allows(it, &host, port)) {
            let name = if matches!(port, 80 | 443) { host } else { format!("{host}:{port}") };
            let answer = format!(
                "HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n{}\n",
                super::explain::network(std::slice::from_ref(&name))
            );
            if self.refused.borrow().len() < MAX_REFUSALS {
                self.refused.borrow_mut().insert(name);
            }
            return job.write_all(answer.as_bytes()).await;
        }
        match &self.upstream {
            Some(upstream) => join(job, upstream, head.as_bytes()).await,
            None => {
                let mut server = TcpStream::connect((host.trim_matches(['[', ']']), port)).await?;
                match passed_on {
                    Some(head) => server.write_all(head.as_bytes()).await?,
                    None => job.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?,
                }
                tokio::io::copy_bidirectional(&mut job, &mut server).await.map(drop)
            }
        }
    }
}

async fn join(
    mut job: impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin,
    address: &str,
    first: &[u8],
) -> io::Result<()> {
    let mut server = TcpStream::connect(address).await?;
    server.set_nodelay(true)?;
    server.write_all(first).await?;
    tokio::io::copy_bidirectional(&mut job, &mut server).await.map(drop)
}

/// The host and port that a request is for, and unless it is for a tunnel, its head as a server takes it.
pub fn request(head: &str) -> Option<(String, u16, Option<String>)> {
    let (line, headers) = head.split_once('\n')?;
    let [method, target, version] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let (authority, passed_on) = match target.strip_prefix("http://") {
        Some(rest) => {
            let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
            // One request for each connection, since the next might be for another host.
            let kept = headers.split_inclusive('\n').filter(|it| {
                !["connection:", "proxy-"].iter().any(|name| it.to_lowercase().starts_with(name))
            });
            (
                authority,
                Some(format!(
                    "{method} /{path} {version}\r\nConnection: close\r\n{}",
                    kept.collect::<String>()
                )),
            )
        }
        None => (Some(target).filter(|_| method == "CONNECT")?, None),
    };
    let (host, port) = authority
        .rsplit_once(':')
        .filter(|it| !it.1.ends_with(']'))
        .map_or(Some((authority, 80)), |(host, port)| Some((host, port.parse().ok()?)))?;
    let is_name = !host.is_empty()
        && host.bytes().all(|it| it.is_ascii_alphanumeric() || b".-_:[]".contains(&it));
    is_name.then(|| (host.trim_end_matches('.').to_lowercase(), port, passed_on))
}

/// An entry's name, and its ports. Without one, it is for those of the web.
fn parts(entry: &str) -> (&str, Vec<u16>) {
    match entry.rsplit_once(':').filter(|it| !it.1.ends_with(']')) {
        Some((name, port)) => (name, port.parse().into_iter().collect()),
        None => (entry, vec![80, 443]),
    }
}

fn allows(entry: &str, host: &str, port: u16) -> bool {
    let (name, ports) = parts(entry);
    let domain = name.strip_prefix('*').filter(|it| it.starts_with('.'));
    ports.contains(&port) && domain.map_or(name == host, |domain| host.ends_with(domain))
}

/// The entries of either list that the other allows whole.
pub fn hosts_in_both(one: &[String], other: &[String]) -> Vec<String> {
    let is_within = |entry: &str, list: &[String]| {
        let (name, ports) = parts(entry);
        ports.iter().all(|port| list.iter().any(|it| allows(it, name, *port)))
    };
    let both = one.iter().chain(other).filter(|it| is_within(it, one) && is_within(it, other));
    BTreeSet::from_iter(both).into_iter().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_lists_leave_the_narrower_entries() {
        let list = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
        let both =
            hosts_in_both(&list("*.a.io b.io:443 c.io"), &list("x.a.io b.io c.io:22 *.io:81"));
        assert_eq!(both, list("b.io:443 x.a.io"));
    }

    #[test]
    fn an_entry_is_for_its_host_and_no_lookalike() {
        for (entry, target, is_allowed) in [
            ("crates.io", "CONNECT Crates.io.:443", true),
            ("crates.io", "GET http://crates.io/a:1", true),
            ("crates.io", "CONNECT crates.io:22", false),
            ("crates.io", "GET http://crates.io@evil.example/", false),
            ("*.crates.io", "CONNECT index.crates.io:443", true),
            ("*.crates.io", "CONNECT evilcrates.io:443", false),
            ("[::1]:81", "GET http://[::1]:81", true),
        ] {
            let asked = request(&format!("{target} HTTP/1.1\r\n\r\n"));
            assert_eq!(
                asked.is_some_and(|(host, port, _)| allows(entry, &host, port)),
                is_allowed,
                "{target}"
            );
        }
    }
}
