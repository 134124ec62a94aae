//! Passes bytes between two connections, in constant memory, until both have ended or nothing moves.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::Interest,
    net::{TcpListener, TcpStream},
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::gate::Pass;

/// Each takes two descriptors, and many systems give a process 1,024.
pub const MAX_CONNECTIONS: usize = 128;
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(50);
/// The time that abandoned connections get to free their slots.
const SLOT_TIMEOUT: Duration = Duration::from_millis(20);
const COPY_BUFFER_BYTES: usize = 64 * 1024;

/// The places for connections.
#[derive(Debug)]
pub struct Slots {
    free: Arc<Semaphore>,
    shortage: Notify,
}

impl Slots {
    pub fn new(count: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(count)), shortage: Notify::new() }
    }

    async fn take(&self) -> Option<OwnedSemaphorePermit> {
        if self.free.available_permits() == 0 {
            self.shortage.notify_waiters();
        }
        timeout(SLOT_TIMEOUT, Arc::clone(&self.free).acquire_owned()).await.ok()?.ok()
    }

    /// A client that has gone looks like one that only sends no more. So both stay until their place is needed.
    async fn until_needed(&self, activity: &LastActivity) {
        loop {
            self.shortage.notified().await;
            if activity.has_client_ended.load(Relaxed) {
                return;
            }
        }
    }
}

/// When bytes last moved on a connection.
#[derive(Debug, Clone)]
pub struct LastActivity {
    time: Arc<Mutex<Instant>>,
    has_client_ended: Arc<AtomicBool>,
}

impl LastActivity {
    pub fn touch(&self) {
        *self.time.lock() = Instant::now();
    }

    async fn idle_for(&self, timeout: Duration) {
        loop {
            let deadline = *self.time.lock() + timeout;
            if deadline <= Instant::now() {
                return;
            }
            sleep_until(deadline).await;
        }
    }
}

/// Runs `work` until it ends, or until it has not touched its [`LastActivity`] for `timeout`.
async fn until_idle<F: Future>(timeout: Duration, work: impl FnOnce(LastActivity) -> F) {
    let activity = LastActivity { time: Arc::new(Mutex::new(Instant::now())), has_client_ended: Arc::default() };
    tokio::select! {
        biased;
        _ = work(activity.clone()) => {}
        () = activity.idle_for(timeout) => {}
    }
}

/// Serves each connection that gets one of the `slots`, and sends the others `when_full`. Dropping this closes all.
pub async fn accept_connections<F: Future + Send + 'static>(
    listener: TcpListener,
    slots: Arc<Slots>,
    when_full: &[u8],
    serve: impl Fn(TcpStream, LastActivity) -> F + Clone + Send + 'static,
) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((client, _)) = listener.accept().await else {
            sleep(ACCEPT_RETRY_INTERVAL).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let Some(slot) = slots.take().await else {
            let _ = rustix::io::write(&client, when_full);
            continue;
        };
        let _ = client.set_nodelay(true);
        let (serve, slots) = (serve.clone(), Arc::clone(&slots));
        connections.spawn(async move {
            let _slot = slot;
            let work = |activity: LastActivity| async move {
                tokio::select! {
                    _ = serve(client, activity.clone()) => {}
                    () = slots.until_needed(&activity) => {}
                }
            };
            until_idle(IDLE_TIMEOUT, work).await;
        });
    }
}

/// Joins `client` to `server`, for as long as its `pass` holds. The end of one direction is passed on, and the other
/// goes on.
pub async fn tunnel(
    client: &TcpStream,
    server: &TcpStream,
    activity: &LastActivity,
    pass: Option<&Pass>,
) -> io::Result<()> {
    let outwards = async {
        copy(client, server, activity, pass).await?;
        activity.has_client_ended.store(true, Relaxed);
        Ok(())
    };
    futures_util::future::try_join(outwards, copy(server, client, activity, None)).await?;
    Ok(())
}

/// Copies until `from` ends, and then ends the output of `to`.
async fn copy(from: &TcpStream, to: &TcpStream, activity: &LastActivity, pass: Option<&Pass>) -> io::Result<()> {
    let mut buffer = vec![0; COPY_BUFFER_BYTES];
    loop {
        let count = from.async_io(Interest::READABLE, || Ok(rustix::io::read(from, &mut buffer[..])?)).await?;
        if count == 0 {
            // A peer that has gone may still have sent bytes that the other direction must deliver.
            let _ = rustix::net::shutdown(to, rustix::net::Shutdown::Write);
            return Ok(());
        }
        if let Some(pass) = pass {
            pass.check().await?;
        }
        let mut rest = &buffer[..count];
        while !rest.is_empty() {
            rest = &rest[to.async_io(Interest::WRITABLE, || Ok(rustix::io::write(to, rest)?)).await?..];
            activity.touch();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_connection_ends_one_time_out_after_its_last_activity() {
        let timeout = Duration::from_millis(20);
        let mut touched = None;
        until_idle(timeout, |activity| {
            let touched = &mut touched;
            async move {
                *touched = Some(Instant::now());
                activity.touch();
                std::future::pending::<()>().await;
            }
        })
        .await;
        assert!(touched.unwrap().elapsed() >= timeout);
    }
}
