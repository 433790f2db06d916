//! The address that a person's browser reaches a preview at. It is an origin of its own, and tells
//! when the preview was last used.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone)]
struct Proxy {
    own_port: u16,
    previews_port: u16,
    used: watch::Sender<()>,
}

/// Connects to a port on loopback, where a server may listen by either version of IP.
pub async fn connect(port: u16) -> io::Result<TcpStream> {
    let addresses: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    TcpStream::connect(&addresses.map(|address| SocketAddr::new(address, port))[..]).await
}

/// Passes requests on to a port until it is dropped, and tells `used` of each.
pub async fn serve(
    listener: TcpListener,
    previews_port: u16,
    used: watch::Sender<()>,
) -> io::Result<()> {
    let proxy = Proxy { own_port: listener.local_addr()?.port(), previews_port, used };
    axum::serve(listener, axum::Router::new().fallback(pass_on).with_state(proxy)).await
}

async fn pass_on(State(proxy): State<Proxy>, request: Request) -> Response {
    // Another site could point a name of its own at this address, and then read the pages.
    let host = request.headers().get(header::HOST);
    if !["127.0.0.1", "localhost"]
        .iter()
        .any(|name| host.is_some_and(|host| *host == format!("{name}:{}", proxy.own_port)))
    {
        return (StatusCode::FORBIDDEN, "A preview answers only at its own address.")
            .into_response();
    }
    // A connection that a browser keeps open must not lead to whichever job has the port next.
    if proxy.used.send(()).is_err() {
        return (StatusCode::GONE, "This preview has stopped.").into_response();
    }
    let failure = |error| {
        (StatusCode::BAD_GATEWAY, format!("The preview does not answer: {error}")).into_response()
    };
    forward(proxy.previews_port, request).await.unwrap_or_else(failure)
}

async fn forward(
    port: u16,
    mut request: Request,
) -> Result<Response, Box<dyn std::error::Error + Send + Sync>> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(connect(port).await?)).await?;
    tokio::spawn(connection.with_upgrades());
    let browser = hyper::upgrade::on(&mut request);
    let mut response = sender.send_request(request).await?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let preview = hyper::upgrade::on(&mut response);
        tokio::spawn(async move {
            if let Ok((browser, preview)) = tokio::try_join!(browser, preview) {
                let _ = tokio::io::copy_bidirectional(
                    &mut TokioIo::new(browser),
                    &mut TokioIo::new(preview),
                )
                .await;
            }
        });
    }
    allow_framing(response.headers_mut());
    Ok(response.map(Body::new))
}

/// The compare page shows a preview in a frame, which many frameworks forbid by default.
fn allow_framing(headers: &mut HeaderMap) {
    headers.remove(header::X_FRAME_OPTIONS);
    for (_, policy) in
        headers.iter_mut().filter(|(name, _)| *name == header::CONTENT_SECURITY_POLICY)
    {
        let rules = policy.to_str().unwrap_or_default().split(';');
        let others = Vec::from_iter(
            rules.filter(|rule| !rule.trim().to_lowercase().starts_with("frame-ancestors")),
        );
        if let Ok(others) = others.join(";").parse() {
            *policy = others;
        }
    }
}
