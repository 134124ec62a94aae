//! The proxy's way out: straight to a checked address, or through the proxy that the server itself was given.

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    sync::Arc,
    time::Duration,
};

use futures_util::future::select_ok;
use http_body_util::Empty;
use hyper::{
    Request, StatusCode, Uri,
    body::Bytes,
    header::{HOST, HeaderValue, PROXY_AUTHORIZATION},
    upgrade::{OnUpgrade, Parts},
};
use hyper_util::{
    client::proxy::matcher::{Intercept, Matcher},
    rt::TokioIo,
};
use tokio::{net::TcpStream, sync::Semaphore, time::sleep};

use super::host_pattern::{Admission, Destination, is_public};
use crate::error::os_message;

/// A look-up takes a blocking thread, which the file tools need too.
const MAX_LOOKUPS_AT_ONCE: usize = 4;
const MAX_DIALLED_ADDRESSES: usize = 8;
/// An address that does not answer delays the next by this much (RFC 8305).
const NEXT_ADDRESS_DELAY: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("a wildcard admits public addresses only")]
    NotPublic,
    #[error("{}", os_message(.0))]
    Io(#[from] io::Error),
    #[error("{0}")]
    Http(#[from] hyper::Error),
    #[error("the server's own proxy is not an http:// one")]
    UnsupportedUpstream,
    #[error("the server's own proxy answered {0}")]
    UpstreamRefused(StatusCode),
}

/// How to reach an admitted destination.
pub enum Route {
    Direct(Vec<SocketAddr>),
    Upstream(Box<Intercept>),
}

#[derive(Debug)]
pub struct Dialer {
    upstream: Matcher,
    /// False if the server was given a proxy of a kind that it cannot go through, such as SOCKS.
    pub is_usable: bool,
    lookups: Arc<Semaphore>,
}

impl Dialer {
    pub fn from_environment() -> Self {
        // Unlike `Matcher::from_env`, this takes an empty variable for an unset one, as curl does.
        let variable = |name: &str| {
            let values =
                [name.to_ascii_lowercase(), name.to_owned()].map(|name| std::env::var(name).unwrap_or_default());
            values.into_iter().find(|value| !value.is_empty()).unwrap_or_default()
        };
        let upstream = Matcher::builder()
            .all(variable("ALL_PROXY"))
            .http(variable("HTTP_PROXY"))
            .https(variable("HTTPS_PROXY"))
            .no(variable("NO_PROXY"));
        let is_http = |url: String| url.split_once("://").is_none_or(|(scheme, _)| scheme.eq_ignore_ascii_case("http"));
        let is_usable = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"].map(variable).into_iter().all(is_http);
        Self { upstream: upstream.build(), is_usable, lookups: Arc::new(Semaphore::new(MAX_LOOKUPS_AT_ONCE)) }
    }

    /// `scheme` chooses between the server's `HTTP_PROXY` and `HTTPS_PROXY`.
    pub async fn route(
        &self,
        scheme: &str,
        destination: &Destination,
        admission: Admission,
    ) -> Result<Route, DialError> {
        let uri = format!("{scheme}://{destination}/").parse::<Uri>().map_err(io::Error::other)?;
        let upstream = self.upstream.intercept(&uri).map(|proxy| Route::Upstream(Box::new(proxy)));
        if admission == Admission::AnyAddress {
            // Behind a proxy, this machine may not be able to resolve the name at all.
            return Ok(match upstream {
                Some(upstream) => upstream,
                None => Route::Direct(self.resolve(destination).await?),
            });
        }
        let (public, others): (Vec<_>, Vec<_>) =
            self.resolve(destination).await?.into_iter().partition(|address| is_public(address.ip()));
        match upstream {
            // That proxy picks the address, so all must be public.
            Some(upstream) if others.is_empty() => Ok(upstream),
            None if !public.is_empty() => Ok(Route::Direct(public)),
            _ => Err(DialError::NotPublic),
        }
    }

    /// Connects to the route's first hop.
    pub async fn connect(&self, route: &Route) -> Result<TcpStream, DialError> {
        match route {
            Route::Direct(addresses) => Ok(connect_to_any(addresses).await?),
            Route::Upstream(proxy) if proxy.uri().scheme_str() != Some("http") => Err(DialError::UnsupportedUpstream),
            Route::Upstream(proxy) => {
                let authority = proxy.uri().authority();
                let address = authority.and_then(|authority| Destination::parse(authority.as_str(), Some(80)).ok());
                Ok(connect_to_any(&self.resolve(&address.ok_or(DialError::UnsupportedUpstream)?).await?).await?)
            }
        }
    }

    /// A connection that leads to `destination` itself, and the bytes that have already come from there.
    pub async fn open_tunnel(&self, route: &Route, destination: &Destination) -> Result<(TcpStream, Bytes), DialError> {
        let stream = self.connect(route).await?;
        let Route::Upstream(_) = route else { return Ok((stream, Bytes::new())) };
        let request = Request::connect(destination.to_string()).header(HOST, destination.to_string());
        let mut request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
        request.headers_mut().extend(route.credentials().map(|value| (PROXY_AUTHORIZATION, value)));
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection.with_upgrades());
        let response = sender.send_request(request).await?;
        if !response.status().is_success() {
            return Err(DialError::UpstreamRefused(response.status()));
        }
        Ok(take_connection(hyper::upgrade::on(response)).await?)
    }

    pub async fn resolve(&self, destination: &Destination) -> io::Result<Vec<SocketAddr>> {
        if let Some(address) = destination.address() {
            return Ok(vec![address]);
        }
        let (name, port) = (destination.host.to_string(), destination.port);
        let permit = Arc::clone(&self.lookups).acquire_owned().await.map_err(io::Error::other)?;
        let lookup = move || {
            let _permit = permit;
            Ok((name, port).to_socket_addrs()?.collect())
        };
        tokio::task::spawn_blocking(lookup).await?
    }
}

impl Route {
    /// The `Proxy-Authorization` for the first hop, if it needs one.
    pub fn credentials(&self) -> Option<HeaderValue> {
        match self {
            Self::Direct(_) => None,
            Self::Upstream(proxy) => proxy.basic_auth().cloned(),
        }
    }
}

/// Takes a connection back from hyper after a `CONNECT`, with the bytes that hyper had read ahead.
pub async fn take_connection(upgrade: OnUpgrade) -> io::Result<(TcpStream, Bytes)> {
    let upgraded = upgrade.await.map_err(io::Error::other)?;
    let Parts::<TokioIo<TcpStream>> { io, read_buf, .. } =
        upgraded.downcast().map_err(|_| io::ErrorKind::Unsupported)?;
    Ok((io.into_inner(), read_buf))
}

async fn connect_to_any(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    if addresses.is_empty() {
        return Err(io::ErrorKind::AddrNotAvailable.into());
    }
    let attempts = addresses.iter().take(MAX_DIALLED_ADDRESSES).zip(0..).map(|(address, turn)| {
        Box::pin(async move {
            if turn > 0 {
                sleep(NEXT_ADDRESS_DELAY * turn).await;
            }
            TcpStream::connect(address).await
        })
    });
    let (stream, _) = select_ok(attempts.collect::<Vec<_>>()).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}
