//! The flags that `images` and `history` share.

use overply_image::Digest;

#[derive(clap::Args)]
pub struct Style {
    /// Shorten nothing
    #[arg(long)]
    pub no_trunc: bool,

    /// Show only IDs
    #[arg(short, long, conflicts_with = "json")]
    pub quiet: bool,

    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Style {
    pub fn id(&self, id: Digest) -> String {
        if self.no_trunc { id.to_string() } else { id.short() }
    }
}
