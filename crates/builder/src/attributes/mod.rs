//! Outputs, caches and attestations as buildx gives them: a type, and attributes.
//!
//! Each parser takes the attributes that it knows. The front end decides what becomes of the rest.

mod addresses;
mod attestation;
mod cache;
mod output;

use std::collections::BTreeMap;

use overply_image::Compression;
use overply_store::Recoding;

pub use self::addresses::{extra_host, remote_context};
use crate::options::boolean;

pub type Parsed<T> = Result<T, String>;

#[derive(Clone, Default)]
pub struct Attributes(BTreeMap<String, String>);

impl Attributes {
    /// Reads `key=value,key=value`, where a field in double quotes may hold commas. Keys ignore case.
    pub fn parse(value: &str) -> Parsed<Self> {
        // An argument can hold line ends, but no NUL.
        let mut format = csv::ReaderBuilder::new();
        let mut reader = format.terminator(csv::Terminator::Any(0)).from_reader(value.as_bytes());
        let field = |field: &str| {
            let field = field.replace('"', "");
            let (key, value) =
                field.split_once('=').ok_or(format!("expected KEY=VALUE in place of {field:?}"))?;
            Ok((key.trim().to_lowercase(), value.to_owned()))
        };
        reader.headers().map_err(text)?.iter().map(field).collect()
    }

    pub fn insert(&mut self, key: &str, value: impl Into<String>) {
        self.0.insert(key.into(), value.into());
    }

    pub fn take(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    pub fn require(&mut self, key: &str) -> Parsed<String> {
        self.take(key).filter(|value| !value.is_empty()).ok_or(format!("it needs {key}=…"))
    }

    /// As in BuildKit, an empty value is true.
    pub fn switch(&mut self, key: &str) -> Parsed<Option<bool>> {
        let parse = |value: String| boolean(&value).or(value.is_empty().then_some(true));
        self.take(key).map(|value| parse(value).ok_or(format!("{key} must be true or false"))).transpose()
    }

    /// Those that have not been taken.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Refuses whatever has not been taken.
    pub fn finish<T>(self, value: T) -> Parsed<T> {
        self.keys().next().map_or(Ok(value), |key| Err(format!("the option {key:?} is not supported")))
    }

    fn is_on(&mut self, key: &str) -> Parsed<bool> {
        Ok(self.switch(key)? == Some(true))
    }

    /// Accepts a switch only at the one value that describes what we do.
    fn fixed(&mut self, key: &str, value: bool) -> Parsed<()> {
        match self.switch(key)? {
            Some(given) if given != value => Err(format!("{key}={given} is not supported")),
            _ => Ok(()),
        }
    }

    fn compression(&mut self) -> Parsed<(Compression, Recoding)> {
        let name = self.take("compression");
        let compression = name.map_or(Ok(Compression::default()), |name| name.parse().map_err(text))?;
        let highest = if compression == Compression::Gzip { 9 } else { 22 };
        let level = |level: String| {
            let level = level.parse().ok().filter(|level| *level <= highest);
            level.ok_or(format!("compression-level must be from 0 to {highest} for {compression}"))
        };
        let level = self.take("compression-level").map(level).transpose()?;
        let level = level.filter(|_| compression != Compression::Uncompressed);
        Ok((compression, Recoding { level, force: self.is_on("force-compression")? }))
    }
}

impl FromIterator<(String, String)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

fn text(error: impl ToString) -> String {
    error.to_string()
}
