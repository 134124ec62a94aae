//! Passes a container's published ports on to commands, whose sockets hear only loopback.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    task::JoinSet,
};

use super::tunnel::{LastActivity, MAX_CONNECTIONS, Slots, accept_connections, tunnel};
use crate::{error::os_message, fs::host};

/// Listens on each port of every interface but loopback, until the tasks are dropped. A failure is logged.
pub fn start_relays(ports: &[u16]) -> JoinSet<()> {
    let (mut relays, slots) = (JoinSet::new(), Arc::new(Slots::new(MAX_CONNECTIONS)));
    for &port in ports {
        for interface in outer_interfaces() {
            match listen(&interface, port) {
                Ok(listener) => {
                    let serve = move |client, activity| relay(client, port, activity);
                    relays.spawn(accept_connections(listener, Arc::clone(&slots), b"", serve));
                }
                Err(error) => tracing::warn!("cannot relay port {port} of {interface}: {}", os_message(&error)),
            }
        }
    }
    relays
}

async fn relay(client: TcpStream, port: u16, activity: LastActivity) -> io::Result<()> {
    let loopback: [SocketAddr; 2] = [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    let server = TcpStream::connect(&loopback[..]).await?;
    server.set_nodelay(true)?;
    tunnel(&client, &server, &activity, None).await
}

fn outer_interfaces() -> Vec<String> {
    let table = host::read_text("/proc/self/net/dev").unwrap_or_default();
    let names = table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
    names.filter(|name| *name != "lo").map(str::to_owned).collect()
}

/// Sockets that are tied to different interfaces can share a port, so the command's own `bind` still succeeds.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "only Linux has the fence"))]
fn listen(interface: &str, port: u16) -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    #[cfg(target_os = "linux")]
    socket.bind_device(Some(interface.as_bytes()))?;
    socket.bind((Ipv4Addr::UNSPECIFIED, port).into())?;
    socket.listen(MAX_CONNECTIONS as u32)
}
