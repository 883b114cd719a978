//! The names by which a user chooses how layers are mounted. All give the same image.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum_macros::Display, strum_macros::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Engine {
    /// The kernel's OverlayFS with `redirect_dir` and `metacopy`.
    Overlay,
    /// The kernel's OverlayFS as Docker mounts it.
    Classic,
    /// Our own union filesystem.
    Fuse,
}

impl Engine {
    /// The fastest first.
    pub const ALL: [Self; 3] = [Self::Overlay, Self::Fuse, Self::Classic];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EngineChoice {
    /// The fastest that works here.
    #[default]
    Auto,
    Only(Engine),
    /// None of them: the builder runs steps on the root of the container that it is in.
    InPlace,
}

impl EngineChoice {
    /// The engines to try, in order.
    pub fn candidates(&self) -> &[Engine] {
        match self {
            Self::Auto => &Engine::ALL,
            Self::Only(engine) => std::slice::from_ref(engine),
            Self::InPlace => &[],
        }
    }
}

impl FromStr for EngineChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = Engine::ALL.into_iter().find(|engine| text.eq_ignore_ascii_case(engine.name()));
        let auto = text.eq_ignore_ascii_case("auto").then_some(Self::Auto);
        let in_place = text.eq_ignore_ascii_case("in-place").then_some(Self::InPlace);
        named.map(Self::Only).or(auto).or(in_place).ok_or("expected auto, overlay, classic, fuse or in-place")
    }
}

#[derive(Clone, Debug)]
pub struct EngineDecision {
    pub engine: Engine,
    /// The engines that `auto` tried first, each with why it does not work.
    pub passed_over: Vec<(Engine, String)>,
}
