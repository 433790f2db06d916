//! The only ways out of a closed network: a web proxy for the listed hosts, and doors to ports of the host's.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::net::Ipv4Addr;
use std::process::Command;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::hosts::{allows, request};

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
    pub upstream: Option<Upstream>,
    /// The first few that it did not.
    pub refused: RefCell<BTreeSet<String>>,
}

/// The host's own web proxy.
pub struct Upstream {
    address: String,
    /// A header line, or nothing.
    login: String,
}

impl Upstream {
    /// From the value of `HTTPS_PROXY`, which may lack its scheme.
    pub fn of(given: &str) -> Option<Self> {
        let url =
            url::Url::parse(&format!("http://{}", given.trim_start_matches("http://"))).ok()?;
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let encoded = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&login)));
        Some(Self {
            address: format!("{}:{}", url.host_str()?, url.port_or_known_default()?),
            login: if login == ":" {
                String::new()
            } else {
                format!("Proxy-Authorization: Basic {encoded}\r\n")
            },
        })
    }

    /// Asks for this host alone, on a connection that ends with the answer.
    fn head(&self, host: &str, port: u16, passed_on: Option<String>) -> String {
        let head = match passed_on {
            Some(head) => head.replacen(" /", &format!(" http://{host}:{port}/"), 1),
            None => format!(
                "CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\nConnection: close\r\n\r\n"
            ),
        };
        head.replacen("\r\n", &format!("\r\n{}", self.login), 1)
    }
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
                loop {
                    let Ok((stream, _)) = listener.accept().await else {
                        // As when descriptors have run out, which passes.
                        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                        continue;
                    };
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
        if !self.hosts.iter().any(|allowed| allows(allowed, &host, port)) {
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
            Some(upstream) => {
                join(job, &upstream.address, upstream.head(&host, port, passed_on).as_bytes()).await
            }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hosts_own_proxy_gets_its_login_and_one_request_for_each_connection() {
        let upstream = Upstream::of("http://me:p%40ss@proxy.test:3128/").unwrap();
        let asked = request("GET http://a.test/x HTTP/1.1\r\nConnection: keep-alive\r\n\r\n");
        let (host, port, passed_on) = asked.unwrap();
        assert_eq!(upstream.address, "proxy.test:3128");
        assert_eq!(
            upstream.head(&host, port, passed_on),
            "GET http://a.test:80/x HTTP/1.1\r\nProxy-Authorization: Basic bWU6cEBzcw==\r\nConnection: close\r\n\r\n"
        );
        assert!(Upstream::of("proxy.test:3128").unwrap().login.is_empty());
        assert!(Upstream::of("").is_none());
    }
}
