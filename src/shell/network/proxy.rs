//! The HTTP proxy through which commands reach the allowed hosts. It never decrypts.
//!
//! Each job gets a port of its own, which is how a refusal finds its way into the right result.

use std::{
    convert::Infallible,
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode, Uri, Version,
    body::{Bytes, Incoming},
    header::{self, HeaderValue},
    service::service_fn,
    upgrade::OnUpgrade,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpSocket, TcpStream},
    sync::Semaphore,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    allow_list::{added_hosts, admission},
    dial::{DialError, Dialer, Route, take_connection},
    host_pattern::{Admission, Destination, HostPattern},
    job_hosts::{JobHosts, RefusalReason},
    tunnel::{LastActivity, MAX_CONNECTIONS, accept_connections, tunnel},
};
use crate::workspace::StateDir;

const HTTP_BUFFER_BYTES: usize = 256 * 1024;

const DIAL_TIMEOUT: Duration = Duration::from_secs(30);

const TOO_MANY_CONNECTIONS: &[u8] =
    b"HTTP/1.1 503 Too Many Connections\r\nretry-after: 1\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";

/// These concern one connection, and are not passed on (RFC 9110, 7.6.1).
#[rustfmt::skip]
const HOP_BY_HOP_HEADERS: [&str; 8] = [
    "connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te",
    "transfer-encoding", "upgrade",
];

type ProxyResponse = Response<BoxBody<Bytes, hyper::Error>>;

#[derive(Debug)]
pub struct Proxy {
    listed: Vec<HostPattern>,
    state: Arc<StateDir>,
    dialer: Dialer,
    slots: Arc<Semaphore>,
}

/// One job's port. Dropping it closes the port and its connections.
#[derive(Debug)]
pub struct ProxyPort {
    pub address: SocketAddr,
    _task: AbortOnDropHandle<()>,
}

#[derive(Debug, thiserror::Error)]
enum ProxyError {
    #[error("This proxy takes CONNECT HOST:PORT, or a request for an http:// address without user info.")]
    BadRequest,
    #[error("{0} is refused: it is not among the hosts that the user allows (MCP_ALLOW_HOSTS).")]
    Refused(Destination),
    #[error("Cannot reach {0}: {1}.")]
    Unreachable(Destination, DialError),
}

/// One connection from a command.
struct ProxyConnection {
    proxy: Arc<Proxy>,
    hosts: Arc<JobHosts>,
    activity: LastActivity,
    /// After a `CONNECT`: the command's side, the other side, and what that has sent so far.
    accepted_tunnel: Mutex<Option<(OnUpgrade, TcpStream, Bytes)>>,
}

impl Proxy {
    pub fn new(listed: Vec<HostPattern>, state: Arc<StateDir>) -> Self {
        Self { listed, state, dialer: Dialer::from_environment(), slots: Arc::new(Semaphore::new(MAX_CONNECTIONS)) }
    }

    /// Listens on a free port of loopback. Needs a runtime.
    pub fn open_port(self: &Arc<Self>, hosts: Arc<JobHosts>) -> io::Result<ProxyPort> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = socket.local_addr()?;
        let listener = socket.listen(1024)?;
        let proxy = Arc::clone(self);
        let serve = move |client, activity| {
            let (proxy, hosts) = (Arc::clone(&proxy), Arc::clone(&hosts));
            Arc::new(ProxyConnection { proxy, hosts, activity, accepted_tunnel: Mutex::default() }).serve(client)
        };
        let task = tokio::spawn(accept_connections(listener, Arc::clone(&self.slots), TOO_MANY_CONNECTIONS, serve));
        Ok(ProxyPort { address, _task: AbortOnDropHandle::new(task) })
    }
}

impl ProxyConnection {
    async fn serve(self: Arc<Self>, client: TcpStream) -> io::Result<()> {
        let connection = Arc::clone(&self);
        let service = service_fn(move |request| Arc::clone(&connection).respond(request));
        let mut http = hyper::server::conn::http1::Builder::new();
        http.half_close(true).preserve_header_case(true).auto_date_header(false).max_buf_size(HTTP_BUFFER_BYTES);
        http.serve_connection(TokioIo::new(client), service).with_upgrades().await.map_err(io::Error::other)?;

        let Some((upgrade, mut server, from_server)) = self.accepted_tunnel.lock().take() else { return Ok(()) };
        let (mut client, from_client) = take_connection(upgrade).await?;
        client.write_all(&from_server).await?;
        server.write_all(&from_client).await?;
        tunnel(&client, &server, &self.activity).await
    }

    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Result<ProxyResponse, Infallible> {
        self.activity.touch();
        Ok(self.handle(request).await.unwrap_or_else(|error| {
            let status = match error {
                ProxyError::BadRequest => StatusCode::BAD_REQUEST,
                ProxyError::Refused(_) => StatusCode::FORBIDDEN,
                ProxyError::Unreachable(..) => StatusCode::BAD_GATEWAY,
            };
            text_response(status, format!("{error}\n"))
        }))
    }

    async fn handle(&self, request: Request<Incoming>) -> Result<ProxyResponse, ProxyError> {
        let is_tunnel = request.method() == Method::CONNECT;
        if !is_tunnel && request.uri().scheme_str() != Some("http") {
            return Err(ProxyError::BadRequest);
        }
        let authority = request.uri().authority().ok_or(ProxyError::BadRequest)?;
        let default_port = if is_tunnel { None } else { Some(80) };
        let destination = Destination::parse(authority.as_str(), default_port).map_err(|_| ProxyError::BadRequest)?;
        // Before any look-up, which would itself carry the name outside.
        let Some(admission) = self.admission(&destination) else {
            return Err(self.refuse(destination, RefusalReason::NotListed));
        };
        let scheme = if is_tunnel { "https" } else { "http" };
        let route = within_dial_timeout(self.proxy.dialer.route(scheme, &destination, admission)).await;
        if matches!(route, Err(DialError::NotPublic)) {
            return Err(self.refuse(destination, RefusalReason::NotPublic));
        }
        self.hosts.record_allowed(&destination);
        let response = match route {
            Ok(route) if is_tunnel => self.accept_tunnel(request, &route, &destination).await,
            Ok(route) => self.forward(request, &route, &destination).await,
            Err(error) => Err(error),
        };
        response.map_err(|error| ProxyError::Unreachable(destination, error))
    }

    fn admission(&self, destination: &Destination) -> Option<Admission> {
        let listed = admission(&self.proxy.listed, destination);
        if listed == Some(Admission::AnyAddress) || !self.hosts.trusts_added_hosts {
            return listed;
        }
        listed.max(admission(&added_hosts(&self.proxy.state), destination))
    }

    fn refuse(&self, destination: Destination, reason: RefusalReason) -> ProxyError {
        self.hosts.record_refused(destination.clone(), reason);
        ProxyError::Refused(destination)
    }

    async fn accept_tunnel(
        &self,
        request: Request<Incoming>,
        route: &Route,
        destination: &Destination,
    ) -> Result<ProxyResponse, DialError> {
        let (server, from_server) = within_dial_timeout(self.proxy.dialer.open_tunnel(route, destination)).await?;
        *self.accepted_tunnel.lock() = Some((hyper::upgrade::on(request), server, from_server));
        Ok(text_response(StatusCode::OK, String::new()))
    }

    async fn forward(
        &self,
        mut request: Request<Incoming>,
        route: &Route,
        destination: &Destination,
    ) -> Result<ProxyResponse, DialError> {
        let server = within_dial_timeout(self.proxy.dialer.connect(route)).await?;
        // The request goes on under the name that was checked, whatever its own `Host` said.
        let host = if destination.port == 80 { destination.host.to_string() } else { destination.to_string() };
        let (path, query) = (request.uri().path(), request.uri().query().map(|query| format!("?{query}")));
        let origin = if matches!(route, Route::Upstream(_)) { format!("http://{host}") } else { String::new() };
        *request.uri_mut() = Uri::try_from(origin + path + &query.unwrap_or_default()).map_err(io::Error::other)?;
        let headers = request.headers_mut();
        remove_hop_by_hop(headers);
        headers.insert(header::HOST, HeaderValue::try_from(host).map_err(io::Error::other)?);
        headers.extend(route.credentials().map(|value| (header::PROXY_AUTHORIZATION, value)));

        let mut http = hyper::client::conn::http1::Builder::new();
        http.preserve_header_case(true).max_buf_size(HTTP_BUFFER_BYTES);
        let (mut sender, connection) = http.handshake(TokioIo::new(server)).await?;
        // It ends when the response has been read or dropped.
        tokio::spawn(connection);
        let mut response = sender.send_request(request.map(|body| self.watched(body))).await?;
        remove_hop_by_hop(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        Ok(response.map(|body| self.watched(body)))
    }

    /// `body`, counted as activity as it flows.
    fn watched(&self, body: Incoming) -> BoxBody<Bytes, hyper::Error> {
        let activity = self.activity.clone();
        body.inspect_frame(move |_| activity.touch()).boxed()
    }
}

async fn within_dial_timeout<T>(dial: impl Future<Output = Result<T, DialError>>) -> Result<T, DialError> {
    tokio::time::timeout(DIAL_TIMEOUT, dial).await.map_err(io::Error::from)?
}

fn text_response(status: StatusCode, text: String) -> ProxyResponse {
    let mut response = Response::new(Full::from(text).map_err(|never| match never {}).boxed());
    *response.status_mut() = status;
    response
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<_> = listed.flat_map(|names| names.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in listed.iter().map(String::as_str).chain(HOP_BY_HOP_HEADERS) {
        headers.remove(name);
    }
}
