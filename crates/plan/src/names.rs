//! What the names after FROM, `--from` and `--target` refer to.

use std::collections::HashMap;

use overply_dockerfile::{Dockerfile, Error, Instruction, Span, Stage, Word, did_you_mean};
use overply_image::{Platform, Reference};

use crate::{PlanError, ResolveError, Resolved, Resolver, mount};

#[derive(Clone)]
pub(crate) enum Referent {
    Scratch,
    /// An index into the Dockerfile's stages.
    Stage(usize),
    Source(Box<Resolved>),
}

pub(crate) struct Names<'a> {
    stage_count: usize,
    /// Several stages may have one name.
    stages: HashMap<&'a str, Vec<usize>>,
    resolver: &'a mut dyn Resolver,
    contexts: HashMap<(String, Platform), Option<Resolved>>,
    images: HashMap<(String, Platform), Resolved>,
}

impl<'a> Names<'a> {
    pub fn new(dockerfile: &'a Dockerfile, resolver: &'a mut dyn Resolver) -> Self {
        let mut stages: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, stage) in dockerfile.stages.iter().enumerate() {
            if let Some(name) = &stage.name {
                stages.entry(&name.text).or_default().push(index);
            }
        }
        let stage_count = dockerfile.stages.len();
        Self { stage_count, stages, resolver, contexts: HashMap::new(), images: HashMap::new() }
    }

    pub fn target(&self, target: Option<&str>) -> Result<usize, PlanError> {
        let Some(name) = target.filter(|name| !name.is_empty()) else {
            return Ok(self.stage_count.saturating_sub(1));
        };
        self.stage_before(name, self.stage_count).ok_or_else(|| PlanError::Options {
            message: format!("the target stage `{name}` is not in the Dockerfile"),
            hint: self.similar_stage(name),
        })
    }

    /// The named context that takes the place of a stage.
    pub fn replacement(&mut self, stage: &Stage, platform: &Platform) -> Result<Option<Resolved>, PlanError> {
        let Some(name) = stage.name.as_ref().filter(|name| !matches!(&*name.text, "scratch" | "context"))
        else {
            return Ok(None);
        };
        self.context(&name.text, name.span, platform)
    }

    /// What the FROM of stage `index` names.
    pub fn base(
        &mut self,
        name: &str,
        span: Span,
        index: usize,
        platform: &Platform,
    ) -> Result<Referent, PlanError> {
        if name.is_empty() {
            let error = Error::new(span, "the image's name is empty");
            return Err(error
                .with_hint("an ARG in FROM must be declared before the first FROM, and have a value")
                .into());
        }
        self.stage_before(name, index)
            .map_or_else(|| self.outside(name, span, platform), |stage| Ok(Referent::Stage(stage)))
    }

    /// What an instruction of stage `index` names with `--from`, or with the `from` of each mount.
    pub fn sources(
        &mut self,
        instruction: &Instruction,
        index: usize,
        platform: &Platform,
    ) -> Result<Vec<Option<Referent>>, PlanError> {
        let mut referents = Vec::new();
        for flag in &instruction.flags {
            let word = match flag.name.as_str() {
                "from" => Some(Word { text: flag.value.clone(), span: flag.span }),
                "mount" => mount::from(flag)?,
                _ => continue,
            };
            let word = word.filter(|word| !word.text.is_empty());
            referents.push(word.map(|word| self.source(&word, index, platform)).transpose()?);
        }
        Ok(referents)
    }

    fn source(&mut self, word: &Word, index: usize, platform: &Platform) -> Result<Referent, PlanError> {
        let name = &word.text;
        if name.contains('$') {
            let hint = format!("give it a stage of its own, `FROM {name} AS source`, and name that stage");
            return Err(Error::new(word.span, "`from` cannot contain variables").with_hint(hint).into());
        }
        match name.parse().ok().or_else(|| self.stage_before(name, self.stage_count)) {
            Some(stage) if stage < index => Ok(Referent::Stage(stage)),
            Some(stage) if stage == index => {
                Err(Error::new(word.span, format!("the stage `{name}` cannot use itself")).into())
            }
            Some(_) => {
                Err(Error::new(word.span, format!("the stage `{name}` must be defined before it is used"))
                    .into())
            }
            None => self.outside(name, word.span, platform),
        }
    }

    fn stage_before(&self, name: &str, end: usize) -> Option<usize> {
        self.stages.get(name.to_lowercase().as_str())?.iter().copied().rfind(|index| *index < end)
    }

    fn similar_stage(&self, name: &str) -> Option<String> {
        let mut names: Vec<&str> = self.stages.keys().copied().filter(|stage| *stage != name).collect();
        names.sort_unstable();
        did_you_mean(name, names).map(|stage| format!("did you mean the stage `{stage}`?"))
    }

    /// A named context, under the name as written or in its shortest form, or else an image.
    fn outside(&mut self, name: &str, span: Span, platform: &Platform) -> Result<Referent, PlanError> {
        if name == "scratch" {
            return Ok(Referent::Scratch);
        }
        if let Some(resolved) = self.context(name, span, platform)? {
            return Ok(Referent::Source(Box::new(resolved)));
        }
        let reference = Reference::parse(name).map_err(|error| Error {
            message: error.to_string(),
            span,
            hint: self.similar_stage(name),
        })?;
        let familiar = reference.familiar();
        let short = familiar.strip_suffix(":latest").unwrap_or(&familiar);
        let key = (familiar.clone(), platform.clone());
        let known = self.context(short, span, platform)?.or_else(|| self.images.get(&key).cloned());
        let resolved = match known {
            Some(resolved) => resolved,
            None => {
                self.resolver.image(&reference, platform).map_err(|cause| self.failure(name, span, cause))?
            }
        };
        self.images.insert(key, resolved.clone());
        Ok(Referent::Source(Box::new(resolved)))
    }

    fn context(
        &mut self,
        name: &str,
        span: Span,
        platform: &Platform,
    ) -> Result<Option<Resolved>, PlanError> {
        let key = (name.to_owned(), platform.clone());
        if let Some(known) = self.contexts.get(&key) {
            return Ok(known.clone());
        }
        let resolved =
            self.resolver.context(name, platform).map_err(|cause| self.failure(name, span, cause))?;
        self.contexts.insert(key, resolved.clone());
        Ok(resolved)
    }

    fn failure(&self, name: &str, span: Span, source: ResolveError) -> PlanError {
        PlanError::Resolve { name: name.to_owned(), span, hint: self.similar_stage(name), source }
    }
}
