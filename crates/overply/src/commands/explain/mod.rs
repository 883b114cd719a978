//! `overply explain`: what an image's layers or a container's writes cost.

mod container_text;
mod image_text;
mod own_container;
mod source;
mod stored;

use std::path::PathBuf;
use std::process::ExitCode;

use overply_explain::image::WasteLimit;
use overply_explain::{container, image, render_html};
use overply_image::{AtomicFile, Platform};
use overply_text::Bytes;

use crate::app::App;
use crate::failure::Failure;
use crate::output;

/// Not 1, so that CI can tell a wasteful image from one that could not be read.
const OVER_LIMIT: u8 = 3;

/// Show which bytes of an image are dead weight, or what a container has copied
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply explain docker-daemon:app --max-waste 10% --html report.html")]
pub struct Explain {
    /// A name in the store or in a registry, or docker://NAME, docker-daemon:NAME, docker-archive:FILE,
    /// oci-archive:FILE or oci:DIR
    #[arg(required_unless_present = "container")]
    image: Option<String>,

    /// Explain this container of Overply, Docker or Podman; overply:NAME, docker:NAME or podman:NAME asks only one
    #[arg(long, value_name = "NAME", conflicts_with_all = ["image", "platform", "max_waste", "html"])]
    container: Option<String>,

    /// The image to choose where there are several, such as linux/arm64 [default: this machine's]
    #[arg(long)]
    platform: Option<Platform>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    /// Exit with code 3 if more than this is dead: a size such as 50MB, or a share such as 10%
    #[arg(long, value_name = "LIMIT")]
    max_waste: Option<WasteLimit>,

    /// Also write the report as one self-contained page, with a treemap
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Explain {
    pub fn uses_store(&self, app: &App) -> bool {
        self.image.as_ref().is_some_and(|text| source::may_be_stored(app, text))
            || self.container.as_ref().is_some_and(|wanted| own_container::name(app, wanted).is_some())
    }

    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        match &self.container {
            Some(name) => self.container(app, name)?,
            None => self.image(app, self.image.as_deref().unwrap_or_default())?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn image(&self, app: &App, name: &str) -> Result<(), Failure> {
        let image = source::open(app, name, self.platform.as_ref())?;
        let analysis = image::analyse(&image, name).map_err(|error| Failure::from(error).context(name))?;
        let report = &analysis.report;
        if self.json { output::json(report) } else { output::line(image_text::render(report)) }?;
        if let Some(path) = &self.html {
            AtomicFile::write(path, render_html(&analysis).as_bytes())?;
        }
        let Some(limit) = self.max_waste.filter(|limit| limit.is_exceeded_by(&report.totals)) else {
            return Ok(());
        };
        let (dead, percent) = (Bytes(report.totals.dead_bytes), report.totals.dead_percent());
        let message = format!("{dead} ({percent:.1}%) is dead weight, over the limit of {limit}");
        Err(Failure::new(message).exit_code(OVER_LIMIT))
    }

    fn container(&self, app: &App, name: &str) -> Result<(), Failure> {
        let report = match own_container::explain(app, name)? {
            Some(report) => report,
            None => container::analyse(&container::locate(name)?)?,
        };
        if self.json { output::json(&report) } else { output::line(container_text::render(&report)) }
    }
}
