//! Puts this program into a volume, for sandboxes to mount.
//!
//! A bind mount would not do: the fleet's own path means nothing to an engine on another machine, or outside the
//! container that the fleet runs in.

use bollard::{models::HostConfig, query_parameters::DownloadFromContainerOptions};
use futures_util::TryStreamExt;

use super::{
    Docker,
    container::{ResourceKind, archive},
    found,
};
use crate::{
    fleet::engine::{EngineError, PROGRAM_FOLDER, PROGRAM_IN_OUR_IMAGE, PROGRAM_NAME, ResolvedImage, Result},
    fs::host,
};

pub struct ProgramVolume {
    pub volume: String,
    pub is_static: bool,
}

impl Docker {
    /// Each run of the fleet fills a volume of its own, so none is ever half filled or out of date.
    pub(super) async fn program_volume(&self, id: &str, sandbox_image: &ResolvedImage) -> Result<String> {
        let mut program = self.program.lock().await;
        // While no sandbox used it, `docker volume prune` may have taken it.
        if let Some(ProgramVolume { volume, .. }) = &*program
            && found(self.client().await?.inspect_volume(volume).await)?
                .is_some_and(|v| ResourceKind::Program.marks(&v.labels))
        {
            return Ok(volume.clone());
        }
        let mut program_images = Vec::new();
        for reference in &self.program_images {
            program_images.extend(self.inspect_image(reference).await?);
        }
        let (archive, is_static) = self.best_program(id, &program_images).await?;
        let volume = format!("{PROGRAM_NAME}-{}-{:08x}", self.fleet, fastrand::u32(..));
        let mount = self.volume(Some(volume.clone()), PROGRAM_FOLDER, ResourceKind::Program, false);
        let mounts = HostConfig { mounts: Some(vec![mount]), ..Default::default() };
        // Every user's sandboxes get this volume, so a client's image is the last choice for filling it.
        let image = program_images.first().unwrap_or(sandbox_image);
        self.with_setup(id, &image.id, mounts, |setup| self.unpack(setup, PROGRAM_FOLDER, archive)).await?;
        *program = Some(ProgramVolume { volume: volume.clone(), is_static });
        Ok(volume)
    }

    /// As an archive: our own executable if it runs in any image, else the one in the project's image, else our own.
    async fn best_program(&self, id: &str, program_images: &[ResolvedImage]) -> Result<(Vec<u8>, bool)> {
        let architecture = self.client().await?.version().await?.arch.unwrap_or_default();
        let is_ours = matches!((&*architecture, std::env::consts::ARCH), ("amd64", "x86_64") | ("arm64", "aarch64"));
        let own = || async {
            // Unlike the executable's path, this still works after an upgrade has replaced the file.
            let read = tokio::task::spawn_blocking(|| host::read("/proc/self/exe"));
            match read.await {
                Ok(Ok(own)) if is_ours => archive([(PROGRAM_NAME, Some(own.as_slice()))], 0),
                _ => Err(EngineError::Refused(format!(
                    "it has no image {PROGRAM_NAME}, and the fleet's own binary is for another system"
                ))),
            }
        };
        if is_ours && cfg!(all(target_os = "linux", target_feature = "crt-static")) {
            return Ok((own().await?, true));
        }
        for source in program_images {
            if let Some(archive) =
                self.with_setup(id, &source.id, HostConfig::default(), |name| self.download_program(name)).await?
            {
                tracing::info!(image = source.digest, "sandboxes run the static binary of the project's image");
                return Ok((archive, true));
            }
        }
        let archive = own().await?;
        tracing::warn!("sandboxes run this dynamically linked binary, since the image {PROGRAM_NAME} is missing");
        Ok((archive, false))
    }

    async fn download_program(&self, container: String) -> Result<Option<Vec<u8>>> {
        let options = DownloadFromContainerOptions { path: PROGRAM_IN_OUR_IMAGE.to_owned() };
        let pieces = self.client().await?.download_from_container(&container, Some(options));
        found(pieces.map_ok(Vec::from).try_concat().await)
    }
}
