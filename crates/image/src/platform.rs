//! Operating systems and processors, and which images they can run.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::json::nullable;
use crate::{Error, Result};

const SYSTEMS: [&str; 7] = ["linux", "windows", "darwin", "freebsd", "netbsd", "openbsd", "solaris"];
const ARCHITECTURES: [&str; 11] =
    ["386", "amd64", "arm", "arm64", "loong64", "mips64", "mips64le", "ppc64", "ppc64le", "riscv64", "s390x"];

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Platform {
    pub architecture: String,
    pub os: String,
    #[serde(rename = "os.version", skip_serializing_if = "Option::is_none")]
    pub os_version: Option<String>,
    /// What an image demands of the system. Only the choice from an index heeds it.
    #[serde(rename = "os.features", deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub os_features: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
}

impl Platform {
    /// A normalised platform: `aarch64` becomes `arm64`, `arm64/v8` loses its variant, `arm` gains `v7`.
    pub fn new(os: &str, architecture: &str, variant: Option<&str>) -> Self {
        let architecture = architecture.to_ascii_lowercase();
        let mut variant = variant.unwrap_or_default().to_ascii_lowercase();
        if variant.starts_with(|c: char| c.is_ascii_digit()) {
            variant.insert(0, 'v');
        }
        let (architecture, variant) = match (architecture.as_str(), variant.as_str()) {
            ("i386" | "x86", _) => ("386", ""),
            ("x86_64" | "x86-64" | "amd64", "v1") => ("amd64", ""),
            ("x86_64" | "x86-64", variant) => ("amd64", variant),
            ("aarch64" | "arm64", "v8" | "v8.0") => ("arm64", ""),
            ("aarch64" | "arm64", "v9.0") => ("arm64", "v9"),
            ("aarch64", variant) => ("arm64", variant),
            ("armhf", _) | ("arm", "") => ("arm", "v7"),
            ("armel", _) => ("arm", "v6"),
            other => other,
        };
        Self {
            architecture: architecture.to_owned(),
            os: os.to_ascii_lowercase(),
            os_version: None,
            os_features: Vec::new(),
            variant: (!variant.is_empty()).then(|| variant.to_owned()),
        }
    }

    pub fn host() -> Self {
        let architecture = match std::env::consts::ARCH {
            "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
            "powerpc64" => "ppc64",
            "loongarch64" => "loong64",
            other => other,
        };
        Self::new("linux", architecture, None)
    }

    /// That of an index's entries which are no images.
    pub fn unknown() -> Self {
        Self { os: "unknown".into(), architecture: "unknown".into(), ..Self::default() }
    }

    /// Parses `OS/ARCH[/VARIANT]`, or an operating system or an architecture alone.
    pub fn parse(text: &str) -> Result<Self> {
        let lowercase = text.trim().to_ascii_lowercase();
        let parts: Vec<&str> = lowercase.split('/').collect();
        let is_word = |part: &&str| {
            !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-".contains(&b))
        };
        let platform = match parts[..] {
            _ if !parts.iter().all(is_word) => None,
            [os] if SYSTEMS.contains(&os) => Some(Self { os: os.to_owned(), ..Self::host() }),
            [architecture] => Some(Self::new("linux", architecture, None))
                .filter(|platform| ARCHITECTURES.contains(&platform.architecture.as_str())),
            [os, architecture] => Some(Self::new(os, architecture, None)),
            [os, architecture, variant] => Some(Self::new(os, architecture, Some(variant))),
            _ => None,
        };
        platform.ok_or_else(|| Error::InvalidPlatform(text.to_owned()))
    }

    pub fn normalized(&self) -> Self {
        Self::new(&self.os, &self.architecture, self.variant.as_deref())
    }

    /// How well an image made for `offered` suits this platform: 0 is exact, higher numbers are
    /// fallbacks to older variants, and `None` does not run.
    pub fn distance(&self, offered: &Self) -> Option<u32> {
        let (wanted, offered) = (self.normalized(), offered.normalized());
        if wanted == offered {
            return Some(0);
        }
        if wanted.os != offered.os {
            return None;
        }
        match (wanted.architecture.as_str(), offered.architecture.as_str()) {
            (a, b) if a == b => wanted.level()?.checked_sub(offered.level()?),
            ("amd64", "386") => Some(1000),
            ("arm64", "arm") => Some(1000 + 80u32.checked_sub(offered.level()?)?),
            _ => None,
        }
    }

    /// Whether this platform can run an image made for `offered`.
    pub fn matches(&self, offered: &Self) -> bool {
        self.distance(offered).is_some()
    }

    /// The variant as a number: `v8.2` is 82.
    fn level(&self) -> Option<u32> {
        let oldest = if self.architecture == "arm64" { "v8" } else { "v1" };
        let version = self.variant.as_deref().unwrap_or(oldest).strip_prefix('v')?;
        let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
        Some(u32::from(major.parse::<u8>().ok()?) * 10 + u32::from(minor.parse::<u8>().ok()?))
    }
}

impl FromStr for Platform {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.os.escape_debug(), self.architecture.escape_debug())?;
        self.variant.iter().try_for_each(|variant| write!(f, "/{}", variant.escape_debug()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_normalise() {
        for (text, normal) in [
            ("Linux/x86_64", "linux/amd64"),
            ("linux/arm64/v8", "linux/arm64"),
            ("aarch64", "linux/arm64"),
            ("linux/arm64/9.0", "linux/arm64/v9"),
            ("linux/arm", "linux/arm/v7"),
            ("linux/arm/6", "linux/arm/v6"),
        ] {
            assert_eq!(Platform::parse(text).unwrap().to_string(), normal);
        }
        for bad in ["", "toaster", "linux/", "a/b/c/d", "linux/*"] {
            assert!(Platform::parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn only_older_variants_are_fallbacks() {
        let distance = |a, b| Platform::parse(a).unwrap().distance(&Platform::parse(b).unwrap());
        assert_eq!(distance("linux/amd64", "linux/amd64/v1"), Some(0));
        assert!(
            distance("linux/arm", "linux/arm/v6").unwrap() < distance("linux/arm", "linux/arm/v5").unwrap()
        );
        assert_eq!(distance("linux/amd64", "linux/amd64/v3"), None);
        assert_eq!(distance("linux/amd64", "windows/amd64"), None);
        assert_eq!(distance("linux/amd64", "linux/arm64"), None);
    }
}
