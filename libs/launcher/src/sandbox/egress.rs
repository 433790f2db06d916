//! The only ways out of a closed network: a web proxy for the listed hosts, and doors to ports of the host's.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::net::Ipv4Addr;
use std::process::Command;
use std::rc::Rc;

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
