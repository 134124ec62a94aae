//! `launch`: starts a server for a client, where a fixed command line cannot.

use std::{
    net::{Ipv4Addr, TcpListener, UdpSocket},
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
};

use rustix::io::{FdFlags, fcntl_setfd};

use super::{
    config::Client,
    install::{Installation, command},
};
use crate::{
    error::{Failure, Result},
    settings::Settings,
    text::escape::escape_name,
};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Start what `install` set up for this client, in this project
    #[arg(long, value_name = "NAME", required_unless_present = "docker", conflicts_with = "docker")]
    client: Option<Client>,
    /// Run this `docker run` line without the ports that are taken
    #[arg(last = true)]
    docker: Vec<String>,
}

pub fn run(settings: &Settings, arguments: &Arguments) -> Result<ExitCode> {
    let (mut server, _claims) = match arguments.client {
        Some(client) => (installed(settings, client)?, Vec::new()),
        None => with_free_ports(&arguments.docker),
    };
    let error = server.exec();
    Err(Failure::io("start", escape_name(server.get_program()), &error))
}

fn installed(settings: &Settings, client: Client) -> Result<Command> {
    let installation = Installation::find(settings)?;
    let Some(installed) = installation.as_ref().and_then(|installation| installation.client(client)) else {
        return Err(Failure::new(format!("This project is not set up for {} on this machine.", client.title()))
            .hint(format!("Run `{} install --client {client}` in it.", env!("CARGO_PKG_NAME"))));
    };
    let mut server = command(&installed.server.command);
    server.args(&installed.server.args);
    server.envs(installed.server.env.iter().filter_map(|(name, value)| Some((name, value.as_str()?))));
    Ok(server)
}

/// Docker would refuse to start a second client's container. Also gives the claims on the ports that stay.
fn with_free_ports(line: &[String]) -> (Command, Vec<UdpSocket>) {
    let mut words = line.iter().peekable();
    let (mut docker, mut claims) = (command(words.next().map_or("docker", String::as_str)), Vec::new());
    while let Some(word) = words.next() {
        let published = words.peek().and_then(|next| next.strip_prefix("127.0.0.1:")?.split(':').next()?.parse().ok());
        if let ("-p", Some(port)) = (word.as_str(), published) {
            let Ok(claim) = claim(port) else {
                eprintln!("Port {port} is taken, so this server does not publish it.");
                words.next();
                continue;
            };
            claims.extend(claim);
        }
        docker.arg(word);
    }
    (docker, claims)
}

/// Docker binds the port only later, so of two that start at once, the one that has the UDP port of that number gets
/// it. `docker` inherits that socket, and holds it until it ends. A low port, which only Docker may bind, has no claim.
fn claim(port: u16) -> std::io::Result<Option<UdpSocket>> {
    let socket = match UdpSocket::bind((Ipv4Addr::LOCALHOST, port)) {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => return Ok(None),
        socket => socket?,
    };
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    fcntl_setfd(&socket, FdFlags::empty())?;
    Ok(Some(socket))
}
