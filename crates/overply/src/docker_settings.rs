//! What a user has told Docker's client about builds and containers.

use overply_image::Platform;
use overply_registry::Settings;

use crate::failure::Failure;

const PLATFORM: &str = "DOCKER_DEFAULT_PLATFORM";

/// `given`, or else the default ones.
pub fn platforms(given: &[Platform]) -> Result<Vec<Platform>, Failure> {
    let default = std::env::var(PLATFORM).unwrap_or_default();
    if !given.is_empty() || default.is_empty() {
        return Ok(given.to_vec());
    }
    default
        .split(',')
        .map(|text| Platform::parse(text).map_err(|error| Failure::from(error).context(PLATFORM)))
        .collect()
}

pub fn platform(given: Option<Platform>) -> Result<Option<Platform>, Failure> {
    match &platforms(given.as_slice())?[..] {
        [_, _, ..] => {
            Err(Failure::new(format!("{PLATFORM} names several platforms"))
                .hint("choose one with --platform"))
        }
        one => Ok(one.first().cloned()),
    }
}

/// The proxy variables of `config.json`, in both cases, but for those that are `given` in either.
/// As in Docker, a file that cannot be read is only worth a warning.
pub fn proxies(given: &[&str], warn: impl FnOnce(&str)) -> Vec<(String, String)> {
    let host = std::env::var("DOCKER_HOST").ok().filter(|host| !host.is_empty());
    let found = Settings::from_env().and_then(|settings| settings.proxy_variables(host.as_deref()));
    let found = found
        .inspect_err(|error| warn(&format!("Docker's proxies are not used: {error}")))
        .unwrap_or_default();
    let missing =
        found.into_iter().filter(|(name, _)| !given.iter().any(|given| given.eq_ignore_ascii_case(name)));
    missing
        .flat_map(|(name, value)| [(name.to_owned(), value.clone()), (name.to_lowercase(), value)])
        .collect()
}
