//! Requests for an `https://` address that a client hands to the proxy unencrypted, as axios does.

use std::{
    io::{self, Read},
    net::SocketAddr,
    sync::Arc,
};

use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    Request, Response,
    body::{Body, Bytes, Frame},
};
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot},
};
use ureq::{
    SendBody,
    config::AutoHeaderValue,
    tls::{RootCerts, TlsConfig},
};

pub type ProxyBody = UnsyncBoxBody<Bytes, io::Error>;

const CHUNK_BYTES: usize = 16 * 1024;

/// Makes the request over TLS. It goes through a tunnel of the job's own `proxy`, so the same rules hold for it.
pub async fn fetch(request: Request<ProxyBody>, proxy: SocketAddr) -> io::Result<Response<ProxyBody>> {
    let ((head_sender, head), (chunk_sender, mut chunks)) = (oneshot::channel(), mpsc::channel(1));
    let runtime = Handle::current();
    // Not on the pool, which a slow host would keep from the file tools.
    std::thread::Builder::new().spawn(move || match send(request, proxy, runtime) {
        Ok(response) => {
            let (parts, body) = response.into_parts();
            let _ = head_sender.send(Ok(parts));
            pass_on(body.into_reader(), &chunk_sender);
        }
        Err(error) => drop(head_sender.send(Err(error))),
    })?;
    let parts = head.await.map_err(io::Error::other)?.map_err(ureq::Error::into_io)?;
    let body = StreamBody::new(futures_util::stream::poll_fn(move |context| chunks.poll_recv(context)));
    Ok(Response::from_parts(parts, body.boxed_unsync()))
}

fn send(request: Request<ProxyBody>, proxy: SocketAddr, runtime: Handle) -> Result<Response<ureq::Body>, ureq::Error> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, and is the only provider in this binary")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .proxy(Some(ureq::Proxy::new(&format!("http://{proxy}"))?))
        .http_status_as_error(false)
        .max_redirects(0)
        .allow_non_standard_methods(true)
        .user_agent(AutoHeaderValue::None)
        .accept(AutoHeaderValue::None);
    let request = request.map(|body| match body.is_end_stream() {
        true => SendBody::none(),
        false => SendBody::from_owned_reader(BodyReader { body, unread: Bytes::new(), runtime }),
    });
    config.build().new_agent().run(request)
}

fn pass_on(mut body: impl Read, chunks: &mpsc::Sender<io::Result<Frame<Bytes>>>) {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let chunk = match body.read(&mut buffer) {
            Ok(0) => return,
            read => read.map(|count| Frame::data(Bytes::copy_from_slice(&buffer[..count]))),
        };
        let has_failed = chunk.is_err();
        if chunks.blocking_send(chunk).is_err() || has_failed {
            return;
        }
    }
}

struct BodyReader {
    body: ProxyBody,
    unread: Bytes,
    runtime: Handle,
}

impl Read for BodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let Some(frame) = self.runtime.block_on(self.body.frame()) else { return Ok(0) };
            self.unread = frame?.into_data().unwrap_or_default();
        }
        let count = buffer.len().min(self.unread.len());
        buffer[..count].copy_from_slice(&self.unread.split_to(count));
        Ok(count)
    }
}
