//! `overply images`.

use std::cmp::Reverse;

use overply_image::{Platform, Reference};
use overply_text::Bytes;
use serde_json::json;

use super::filter::{Filter, created};
use super::style::Style;
use crate::app::App;
use crate::commands::times;
use crate::failure::Failure;
use crate::output::{self, Table};
use crate::template::Template;

const NONE: &str = "<none>";
const HEADINGS: [(&str, &str); 3] =
    [("ID", "IMAGE ID"), ("CreatedAt", "CREATED AT"), ("CreatedSince", "CREATED")];

/// List the images in the store
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply images --filter dangling=true")]
pub struct Images {
    /// Only images of this name; * and ? are wildcards
    #[arg(value_name = "REPOSITORY[:TAG]")]
    pattern: Option<String>,

    /// Accepted for Docker's sake: there are no intermediate images to hide
    #[arg(short = 'a', long = "all")]
    _all: bool,

    /// Show the digests by which registries know the images
    #[arg(long)]
    digests: bool,

    /// dangling=true|false, label=KEY[=VALUE], reference=PATTERN, before=IMAGE or since=IMAGE
    #[arg(short, long, value_name = "CONDITION")]
    filter: Vec<String>,

    /// Print each name with a Go template, which may start with table; or json, for a line of it each
    #[arg(long, value_name = "TEMPLATE", value_parser = Template::parse_listing, conflicts_with = "json")]
    format: Option<Template>,

    #[command(flatten)]
    style: Style,
}

struct Listed {
    image: overply_images::Listed,
    tags: Vec<Reference>,
    digests: Vec<Reference>,
}

impl Images {
    pub fn run(self, app: &App) -> Result<(), Failure> {
        let images = app.images()?;
        let filter = Filter::parse(images, self.pattern.as_deref(), &self.filter)?;
        let mut listed = Vec::new();
        for image in
            images.list()?.into_iter().filter(|image| filter.admits_image(&image.config, &image.names))
        {
            let (mut tags, digests): (Vec<_>, _) =
                image.names.iter().cloned().partition(|name| name.tag().is_some());
            tags.retain(|name| filter.admits_name(name));
            listed.push(Listed { image, tags, digests });
        }
        listed.sort_by_cached_key(|entry| Reverse(created(&entry.image.config)));
        if self.style.json {
            output::json(&listed.iter().map(Listed::to_json).collect::<Vec<_>>())
        } else if self.style.quiet {
            listed.iter().try_for_each(|entry| output::line(self.style.id(entry.image.id)))
        } else if let Some(template) = self.format.as_ref().filter(|template| !template.is_default_table()) {
            template
                .print_rows(&listed.iter().flat_map(|entry| self.rows(entry)).collect::<Vec<_>>(), &HEADINGS)
        } else {
            output::line(self.table(&listed))
        }
    }

    /// With the fields of Docker's templates.
    fn rows(&self, entry: &Listed) -> Vec<serde_json::Value> {
        let config = &entry.image.config;
        let row = |[repository, tag, digest]: [String; 3]| {
            json!({
                "ID": self.style.id(entry.image.id),
                "Repository": repository,
                "Tag": tag,
                "Digest": digest,
                "CreatedAt": times::in_listing(created(config).unwrap_or_default().as_second()),
                "CreatedSince": times::age(config.created.as_deref()),
                "Size": Bytes(entry.image.size).to_string(),
            })
        };
        entry.name_cells().into_iter().map(row).collect()
    }

    fn table(&self, listed: &[Listed]) -> Table {
        let has_foreign = listed.iter().any(|entry| entry.image.config.platform() != Platform::host());
        let shown = [true, true, self.digests, true, true, true, has_foreign];
        let headings = ["REPOSITORY", "TAG", "DIGEST", "IMAGE ID", "CREATED", ">SIZE", "PLATFORM"];
        let mut table = Table::new(&keep(headings, shown));
        for entry in listed {
            let config = &entry.image.config;
            for [repository, tag, digest] in entry.name_cells() {
                let (id, size) = (self.style.id(entry.image.id), Bytes(entry.image.size).to_string());
                let age = times::age(config.created.as_deref());
                table.row(keep(
                    [repository, tag, digest, id, age, size, config.platform().to_string()],
                    shown,
                ));
            }
        }
        table
    }
}

fn keep<T, const N: usize>(cells: [T; N], shown: [bool; N]) -> Vec<T> {
    cells.into_iter().zip(shown).filter_map(|(cell, is_shown)| is_shown.then_some(cell)).collect()
}

impl Listed {
    /// Repository, tag and digest: a row for each tag, or one for an image that has none.
    fn name_cells(&self) -> Vec<[String; 3]> {
        let cells = |name: &Reference| {
            let digest = self.digests.iter().find(|other| other.name() == name.name());
            let digest = digest.and_then(Reference::digest).map_or(NONE.into(), |digest| digest.to_string());
            [name.familiar_name(), name.tag().unwrap_or(NONE).into(), digest]
        };
        if self.tags.is_empty() {
            return vec![self.digests.first().map_or([NONE; 3].map(String::from), cells)];
        }
        self.tags.iter().map(cells).collect()
    }

    fn to_json(&self) -> serde_json::Value {
        let familiar = |names: &[Reference]| names.iter().map(Reference::familiar).collect::<Vec<_>>();
        let config = &self.image.config;
        json!({
            "id": self.image.id,
            "tags": familiar(&self.tags),
            "digests": familiar(&self.digests),
            "created": config.created,
            "platform": config.platform().to_string(),
            "size": self.image.size,
            "labels": config.config.labels,
        })
    }
}
