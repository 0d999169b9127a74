//! Writes files so that nothing of the user's is lost.

use std::fs::{self, File};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::map;

/// A file that may be written.
pub struct Output {
    /// With links resolved, so that a link stays one.
    path: PathBuf,
}

impl Output {
    /// If `path` already has contents, `replaceable` decides whether they may go.
    pub fn check(path: &Path, replaceable: impl FnOnce(&[u8]) -> Result<()>) -> Result<Self> {
        if !path.try_exists()? {
            return Ok(Self { path: path::absolute(path)? });
        }
        let metadata = path.metadata()?;
        ensure!(metadata.is_file(), "it is not a regular file");
        ensure!(!metadata.permissions().readonly(), "it is read-only");
        if metadata.len() > 0 {
            replaceable(&map(path)?)?;
        }
        Ok(Self { path: path.canonicalize()? })
    }

    /// Lets `write` fill a temporary file, which takes the output's place only once it is whole.
    pub fn write(&self, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let folder = self.path.parent().context("it has no folder")?;
        let temporary = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        if let Ok(earlier) = self.path.metadata() {
            fs::set_permissions(&temporary, earlier.permissions())?;
        }
        write(temporary.path())?;
        temporary.as_file().sync_all()?;
        Ok(temporary.into_temp_path().persist(&self.path)?)
    }
}
