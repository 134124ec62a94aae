//! The HTTP proxy through which commands reach other hosts by name. It never decrypts.
//!
//! Each job gets a port of its own, which is how a refusal finds its way into the right result.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use futures_util::TryStreamExt;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode, Uri, Version,
    body::{Body, Bytes, Incoming},
    header::{self, HeaderValue},
    service::service_fn,
    upgrade::OnUpgrade,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpSocket, TcpStream},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    allow_list::AllowList,
    dial::{DialError, Dialer, Route, take_connection},
    gate::{HostGate, Pass},
    host_pattern::Destination,
    job_hosts::{JobHosts, RefusalReason},
    plain_https::{self, ProxyBody},
    secret_limit::SecretLimit,
    this_machine::is_own_host,
    tunnel::{LastActivity, MAX_CONNECTIONS, Slots, accept_connections, tunnel},
};
use crate::settings::Network;

/// Under `guarded`, programs should run as they do without a proxy.
const MAX_GUARDED_CONNECTIONS: usize = 1024;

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

type ProxyResponse = Response<ProxyBody>;

#[derive(Debug)]
pub struct Proxy {
    allow_list: Arc<AllowList>,
    dialer: Arc<Dialer>,
    slots: Arc<Slots>,
}

/// One job's port. Dropping it closes the port and its connections.
#[derive(Debug)]
pub struct ProxyPort {
    pub address: SocketAddr,
    _task: AbortOnDropHandle<()>,
}

#[derive(Debug, thiserror::Error)]
enum ProxyError {
    #[error("This proxy takes CONNECT HOST:PORT, or a request for a web address without user info.")]
    BadRequest,
    #[error("{0} is refused: it is not among the hosts that the user allows.")]
    Refused(Destination),
    #[error("Cannot reach {0}: {1}.")]
    Unreachable(Destination, DialError),
}

/// One connection from a command.
struct ProxyConnection {
    proxy: Arc<Proxy>,
    gate: Arc<HostGate>,
    /// Where the command has reached the proxy.
    address: SocketAddr,
    activity: LastActivity,
    /// After a `CONNECT`: the command's side, the other side, and what that has sent so far.
    accepted_tunnel: Mutex<Option<(OnUpgrade, TcpStream, Bytes, Pass)>>,
}

impl Proxy {
    pub fn new(network: Network, allow_list: AllowList) -> Self {
        let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
        let most = if network == Network::Guarded { MAX_GUARDED_CONNECTIONS } else { MAX_CONNECTIONS };
        let slots = Slots::new(((descriptors / 4) as usize).clamp(MAX_CONNECTIONS, most));
        Self { allow_list: Arc::new(allow_list), dialer: Arc::new(Dialer::from_environment()), slots: Arc::new(slots) }
    }

    /// One job's gate. With a `limit`, it admits any host until that applies.
    pub fn gate(&self, hosts: JobHosts, limit: Option<SecretLimit>) -> Arc<HostGate> {
        Arc::new(HostGate::new(hosts, Arc::clone(&self.allow_list), Arc::clone(&self.dialer), limit))
    }

    /// False if the server's own proxy is of a kind that only commands themselves can go through.
    pub fn is_usable(&self) -> bool {
        self.dialer.is_usable
    }

    /// Listens on a free port of loopback. Needs a runtime.
    pub fn open_port(self: &Arc<Self>, gate: Arc<HostGate>) -> io::Result<ProxyPort> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = socket.local_addr()?;
        let listener = socket.listen(1024)?;
        let proxy = Arc::clone(self);
        let serve = move |client, activity| {
            let (proxy, gate) = (Arc::clone(&proxy), Arc::clone(&gate));
            Arc::new(ProxyConnection { proxy, gate, address, activity, accepted_tunnel: Mutex::default() })
                .serve(client)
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
        // The end of a client's side ends its request too, or one that was given up would keep its slot.
        http.half_close(false).preserve_header_case(true).auto_date_header(false).max_buf_size(HTTP_BUFFER_BYTES);
        http.serve_connection(TokioIo::new(client), service).with_upgrades().await.map_err(io::Error::other)?;

        let Some((upgrade, mut server, from_server, pass)) = self.accepted_tunnel.lock().take() else { return Ok(()) };
        let (mut client, from_client) = take_connection(upgrade).await?;
        client.write_all(&from_server).await?;
        pass.check().await?;
        server.write_all(&from_client).await?;
        tunnel(&client, &server, &self.activity, Some(&pass)).await
    }

    /// An error closes the connection.
    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Result<ProxyResponse, ProxyError> {
        self.activity.touch();
        let is_tunnel = request.method() == Method::CONNECT;
        let error = match self.handle(request).await {
            Ok(response) => return Ok(response),
            Err(error) => error,
        };
        let status = match error {
            ProxyError::BadRequest => StatusCode::BAD_REQUEST,
            ProxyError::Refused(_) => StatusCode::FORBIDDEN,
            ProxyError::Unreachable(..) => {
                self.gate.hosts.record_failure(error.to_string());
                // A script that waits for a server to come up would take any answer for that server's.
                if self.gate.is_guarded() && !is_tunnel {
                    return Err(error);
                }
                StatusCode::BAD_GATEWAY
            }
        };
        Ok(text_response(status, format!("{error}\n")))
    }

    async fn handle(&self, request: Request<Incoming>) -> Result<ProxyResponse, ProxyError> {
        let is_tunnel = request.method() == Method::CONNECT;
        let default_port = match request.uri().scheme_str() {
            _ if is_tunnel => None,
            Some("http") => Some(80),
            Some("https") => Some(443),
            _ => return Err(ProxyError::BadRequest),
        };
        let authority = request.uri().authority().ok_or(ProxyError::BadRequest)?;
        let destination = Destination::parse(authority.as_str(), default_port).map_err(|_| ProxyError::BadRequest)?;
        let pass = Pass::new(&self.gate, destination.clone());
        let Some(admission) = self.gate.admit(&destination).await else { return Err(ProxyError::Refused(destination)) };
        if default_port == Some(443) {
            return self.encrypt(request).await.map_err(|error| ProxyError::Unreachable(destination, error.into()));
        }
        let scheme = if is_tunnel { "https" } else { "http" };
        let mut route = within_dial_timeout(self.proxy.dialer.route(scheme, &destination, admission)).await;
        if matches!(route, Err(DialError::NotPublic)) {
            return Err(self.refuse(destination, RefusalReason::NotPublic));
        }
        if let Some(barred) = route.as_mut().ok().and_then(|route| self.take_out_barred(route, &destination)) {
            return Err(self.refuse(barred.into(), RefusalReason::LinkLocal));
        }
        if !(self.gate.is_guarded() && is_own_host(&destination.host)) {
            self.gate.hosts.record_allowed(&destination);
        }
        let response = match route {
            Ok(route) if is_tunnel => self.accept_tunnel(request, &route, &destination, pass).await,
            Ok(route) => self.forward(request, &route, &destination, pass).await,
            Err(error) => Err(error),
        };
        response.map_err(|error| ProxyError::Unreachable(destination, error))
    }

    /// Leaves the link-local addresses out of `route`. Returns one of them if it then leads nowhere.
    fn take_out_barred(&self, route: &mut Route, destination: &Destination) -> Option<SocketAddr> {
        let Route::Direct(addresses) = route else {
            return destination.address().filter(|address| self.gate.bars(*address));
        };
        let barred = addresses.extract_if(.., |address| self.gate.bars(*address)).last();
        if addresses.is_empty() { barred } else { None }
    }

    fn refuse(&self, destination: Destination, reason: RefusalReason) -> ProxyError {
        self.gate.hosts.record_refused(destination.clone(), reason);
        ProxyError::Refused(destination)
    }

    async fn accept_tunnel(
        &self,
        request: Request<Incoming>,
        route: &Route,
        destination: &Destination,
        pass: Pass,
    ) -> Result<ProxyResponse, DialError> {
        let (server, from_server) = within_dial_timeout(self.proxy.dialer.open_tunnel(route, destination)).await?;
        *self.accepted_tunnel.lock() = Some((hyper::upgrade::on(request), server, from_server, pass));
        Ok(text_response(StatusCode::OK, String::new()))
    }

    async fn forward(
        &self,
        mut request: Request<Incoming>,
        route: &Route,
        destination: &Destination,
        pass: Pass,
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
        let mut response = sender.send_request(request.map(|body| checked(self.watched(body), pass))).await?;
        remove_hop_by_hop(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        Ok(response.map(|body| self.watched(body)))
    }

    async fn encrypt(&self, mut request: Request<Incoming>) -> io::Result<ProxyResponse> {
        remove_hop_by_hop(request.headers_mut());
        request.headers_mut().remove(header::HOST);
        let mut response = plain_https::fetch(request.map(|body| self.watched(body)), self.address).await?;
        remove_hop_by_hop(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        let activity = self.activity.clone();
        Ok(response.map(|body| body.inspect_frame(move |_| activity.touch()).boxed_unsync()))
    }

    /// `body`, counted as activity as it flows.
    fn watched(&self, body: Incoming) -> ProxyBody {
        let activity = self.activity.clone();
        body.inspect_frame(move |_| activity.touch()).map_err(io::Error::other).boxed_unsync()
    }
}

/// `body`, for as long as `pass` holds.
fn checked(body: ProxyBody, pass: Pass) -> ProxyBody {
    if body.is_end_stream() {
        return body;
    }
    let pass = Arc::new(pass);
    let check = move |frame| {
        let pass = Arc::clone(&pass);
        async move { pass.check().await.map(|()| frame) }
    };
    StreamBody::new(BodyStream::new(body).and_then(check)).boxed_unsync()
}

async fn within_dial_timeout<T>(dial: impl Future<Output = Result<T, DialError>>) -> Result<T, DialError> {
    tokio::time::timeout(DIAL_TIMEOUT, dial).await.map_err(io::Error::from)?
}

fn text_response(status: StatusCode, text: String) -> ProxyResponse {
    let mut response = Response::new(Full::from(text).map_err(|never| match never {}).boxed_unsync());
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
