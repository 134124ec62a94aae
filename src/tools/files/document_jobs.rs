//! Has a worker process read a document, scale an image or parse source code, so that no file can cost the server.

use std::{
    fs::File,
    io::BufReader,
    panic::{AssertUnwindSafe, catch_unwind},
    process::ExitCode,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::worker::{CallWorker, WorkerLimits};
use crate::{
    documents::{
        DocumentError, Excerpt, Grammar, LineWindow, TextView,
        image::{self, MAX_IMAGE_BYTES, ScaledImage},
        syntax::{self, AddedSyntaxError},
    },
    error::{Failure, Result},
    shell::Worker,
    tools::Call,
};

const DOCUMENT_WORKER: &str = "agent-workspace-mcp-documents";

/// Source code before and after a write.
#[derive(Debug, Serialize, Deserialize)]
pub struct SourceChange {
    pub grammar: Grammar,
    /// `None` for a new file.
    pub before: Option<String>,
    pub after: String,
}

#[derive(Serialize, Deserialize)]
enum DocumentJob {
    Read(TextView, LineWindow),
    ScaleImage,
    CheckSyntax(SourceChange),
}

impl DocumentJob {
    /// What the job may take for `size` bytes of input.
    fn limits(&self, size: u64) -> WorkerLimits {
        let (cpu_seconds, base_mib, bytes_per_byte) = match self {
            Self::CheckSyntax(_) => (5, 32, 100),
            Self::Read(TextView::Outline(_), _) => (10, 32, 100),
            Self::ScaleImage | Self::Read(TextView::PdfPage(_), _) => (60, 640, 1),
            Self::Read(..) => (30, 256, 8),
        };
        WorkerLimits { cpu_seconds: cpu_seconds + (size >> 19), memory_bytes: (base_mib << 20) + size * bytes_per_byte }
    }

    /// The outer failure is the worker's, and the inner one the file's.
    async fn run<T: DeserializeOwned>(
        &self,
        call: &Call,
        what: &str,
        size: u64,
        input: Option<File>,
    ) -> Result<Result<T, DocumentError>> {
        let mut worker = CallWorker::start(call, what, DOCUMENT_WORKER, self.limits(size), self, input).await?;
        worker.answer().await?.ok_or_else(|| {
            Failure::new(format!("{what} ran out of {}: the file is too large or damaged.", worker.limits))
                .hint("Split, shrink or convert it with a command.")
        })
    }
}

/// `what` names the work in a failure, and `size` is that of `file`.
pub async fn read_view(
    call: &Call,
    what: &str,
    (file, size): (File, u64),
    view: TextView,
    window: LineWindow,
) -> Result<Result<Excerpt, DocumentError>> {
    DocumentJob::Read(view, window).run(call, what, size, Some(file)).await
}

/// As [`read_view`], for an image.
pub async fn scale_image(
    call: &Call,
    what: &str,
    (file, size): (File, u64),
) -> Result<Result<ScaledImage, DocumentError>> {
    DocumentJob::ScaleImage.run(call, what, size, Some(file)).await
}

/// The syntax error that `change` adds, if any.
pub async fn added_syntax_error(call: &Call, change: SourceChange) -> Result<Option<AddedSyntaxError>> {
    let size = change.after.len().max(change.before.as_ref().map_or(0, String::len)) as u64;
    DocumentJob::CheckSyntax(change).run(call, "The parser", size, None).await?.map_err(Failure::new)
}

/// Does the worker's part, if this process was started as one.
pub fn run_if_document_worker() -> Option<ExitCode> {
    Worker::serve(DOCUMENT_WORKER, |job, file| match job {
        DocumentJob::Read(view, window) => answer_with(|| view.read(&file, window)),
        DocumentJob::ScaleImage => answer_with(|| image::scale(BufReader::new(&file), MAX_IMAGE_BYTES)),
        DocumentJob::CheckSyntax(SourceChange { grammar, before, after }) => {
            answer_with(|| Ok(syntax::added_error(grammar, before.as_deref(), &after)));
        }
    })
}

fn answer_with<T: Serialize>(work: impl FnOnce() -> Result<T, DocumentError>) {
    let gave_up = |_| Err(DocumentError::Damaged("the parser gave up on it".to_owned()));
    Worker::send(&catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(gave_up));
}
