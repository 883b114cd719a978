//! The flags that `build` and `serve` share.

use overply_text::Bytes;

#[derive(clap::Args)]
pub struct CacheFlags {
    /// Skip a RUN step when no file that it read has changed, whatever else has
    #[arg(long, env = "OVERPLY_REUSE_STEPS", hide_env_values = true, value_name = "BOOL", value_parser = on_or_off)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    reuse_steps: Option<bool>,
    /// The size past which the least recently used parts of the store's cache are dropped
    #[arg(
        long,
        env = "OVERPLY_CACHE_LIMIT",
        hide_env_values = true,
        default_value = "20GB",
        value_name = "SIZE"
    )]
    pub cache_limit: Bytes,
}

impl CacheFlags {
    pub fn reuses_steps(&self) -> bool {
        self.reuse_steps.unwrap_or_default()
    }
}

/// A variable that is set but empty means off.
fn on_or_off(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "" | "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("expected true or false"),
    }
}
