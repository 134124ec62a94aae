//! The log on stderr.

use std::{
    borrow::Cow,
    io::{self, Write},
    sync::{Arc, OnceLock},
};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{guard::secrets::Secrets, settings::LogFormat};

static MASKED: OnceLock<Arc<Secrets>> = OnceLock::new();

/// From now on, every line has these secrets masked.
pub fn mask_with(secrets: &Arc<Secrets>) {
    MASKED.get_or_init(|| Arc::clone(secrets));
}

pub fn start(level: LevelFilter, format: LogFormat) {
    // Dependencies stay silent: rmcp would log whole messages, file contents included.
    let only_ours = tracing_subscriber::registry().with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level));
    let layer = fmt::layer().with_writer(|| MaskedStderr).with_target(false).log_internal_errors(false);
    let _ = match format {
        LogFormat::Text => only_ours.with(layer).try_init(),
        LogFormat::Json => only_ours.with(layer.json().flatten_event(true)).try_init(),
    };
    std::panic::set_hook(Box::new(|panic| tracing::error!(panic = panic.to_string(), "internal error")));
}

/// Masks each line, which arrives in one `write_all`.
struct MaskedStderr;

impl Write for MaskedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match MASKED.get() {
            Some(secrets) => NonBlockingStderr.write_all(&secrets.known().mask_all(Cow::from(line)))?,
            None => NonBlockingStderr.write_all(line)?,
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Drops lines while stderr is full, so that a client that never reads it cannot stall the server.
struct NonBlockingStderr;

impl Write for NonBlockingStderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A pipe that polls as writable takes this much without blocking.
        const MAX_WRITE_BYTES: usize = 4096;
        let stderr = rustix::stdio::stderr();
        match poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&Timespec::default())) {
            Ok(1) => Ok(rustix::io::write(stderr, &bytes[..bytes.len().min(MAX_WRITE_BYTES)])?),
            _ => Ok(bytes.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
