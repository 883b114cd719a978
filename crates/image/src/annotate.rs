//! Annotations that a user asks for, each with the place in an image where it goes.

use std::collections::BTreeMap;

use strum_macros::EnumString;

use crate::{Error, Platform, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Annotation {
    pub place: AnnotationPlace,
    /// Only the manifest for this platform gets it.
    pub platform: Option<Platform>,
    pub key: String,
    pub value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum AnnotationPlace {
    Manifest,
    ManifestDescriptor,
    Index,
    IndexDescriptor,
}

impl Annotation {
    /// `place` is the name of one, with a platform in brackets or without.
    pub fn new(place: &str, key: &str, value: &str) -> Result<Self> {
        let (name, platform) = match place.strip_suffix(']').and_then(|place| place.split_once('[')) {
            Some((name, platform)) => (name, Some(Platform::parse(platform)?)),
            None => (place, None),
        };
        let place = name.parse().map_err(|_| {
            invalid(format!("{name:?} is not manifest, manifest-descriptor, index or index-descriptor"))
        })?;
        if key.is_empty() {
            return Err(invalid("its key is empty".into()));
        }
        Ok(Self { place, platform, key: key.into(), value: value.into() })
    }

    /// Reads `[PLACE[,PLACE]:]KEY=VALUE`, which gives one for each place.
    pub fn parse(text: &str) -> Result<Vec<Self>> {
        let (key, value) = text.split_once('=').ok_or_else(|| invalid("expected KEY=VALUE".into()))?;
        let (places, key) = key.split_once(':').unwrap_or(("manifest", key));
        places.split(',').map(|place| Self::new(place, key, value)).collect()
    }

    /// Those of `all` that go to `place` in the image for `platform`.
    pub fn select(
        all: &[Self],
        place: AnnotationPlace,
        platform: Option<&Platform>,
    ) -> BTreeMap<String, String> {
        let suits = |own: &&Self| own.place == place && platform.is_none_or(|platform| own.is_for(platform));
        all.iter().filter(suits).map(|own| (own.key.clone(), own.value.clone())).collect()
    }

    pub fn is_for(&self, platform: &Platform) -> bool {
        self.platform.as_ref().is_none_or(|own| own.normalized() == platform.normalized())
    }

    pub fn needs_index(&self) -> bool {
        matches!(self.place, AnnotationPlace::Index | AnnotationPlace::IndexDescriptor)
    }
}

fn invalid(reason: String) -> Error {
    Error::Invalid { what: "annotation", reason }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_names_places_and_platforms() {
        let all = Annotation::parse("index,manifest[linux/arm64]:url=https://a.example/?b=c").unwrap();
        let count =
            |place, platform: &str| Annotation::select(&all, place, Some(&platform.parse().unwrap())).len();
        assert_eq!(Annotation::select(&all, AnnotationPlace::Index, None)["url"], "https://a.example/?b=c");
        assert_eq!(count(AnnotationPlace::Manifest, "linux/arm64/v8"), 1);
        assert_eq!(count(AnnotationPlace::Manifest, "linux/amd64"), 0);
        for bad in ["a", "=b", "layer:a=b", "manifest[]:a=b"] {
            assert!(Annotation::parse(bad).is_err(), "{bad}");
        }
    }
}
