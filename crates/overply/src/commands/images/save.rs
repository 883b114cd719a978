//! `overply save`.

use std::io::{self, BufWriter, IsTerminal};
use std::path::PathBuf;

use overply_image::{Compression, Platform};

use crate::app::App;
use crate::failure::Failure;

/// Write images to one archive that both `docker load` and OCI tools read
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply save -o app.tar app:1.0")]
pub struct Save {
    /// Names or IDs; a name without a tag stands for all its tags
    #[arg(required = true, value_name = "IMAGE")]
    images: Vec<String>,

    /// The archive [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Only the images for this platform [default: all]
    #[arg(long, value_name = "OS/ARCH")]
    platform: Option<Platform>,

    /// For layers that were built here: gzip, zstd or uncompressed
    #[arg(long, default_value_t, value_name = "KIND")]
    compression: Compression,
}

impl Save {
    pub fn run(self, app: &App) -> Result<(), Failure> {
        let path = self.output.as_ref().filter(|path| path.as_os_str() != "-");
        if path.is_none() && io::stdout().is_terminal() {
            return Err(Failure::new("an archive is not written to a terminal")
                .hint("name a file with -o, or redirect the output"));
        }
        let exports = app.images()?.save(&self.images, self.platform.as_ref(), self.compression)?;
        match path {
            Some(path) => Ok(overply_image::save_archive(path, &exports)?),
            None => overply_image::write_archive(BufWriter::new(io::stdout().lock()), &exports)
                .map_err(|error| Failure::from(error).context("cannot write the archive to standard output")),
        }
    }
}
