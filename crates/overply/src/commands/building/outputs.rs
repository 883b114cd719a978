//! `--output`, `--push` and `--load`.

use std::io::IsTerminal;

use overply_builder::{Attributes, Output, Parsed, Target};
use overply_image::{Annotation, Reference};

use super::values::typed;
use crate::failure::Failure;

/// `None` builds only for the cache.
#[derive(Clone)]
pub struct OutputFlag(Option<Output>);

/// A bare path is a directory for the files, and `-` a tar of them.
pub fn parse(value: &str) -> Parsed<OutputFlag> {
    if value.contains('=') {
        return typed(Attributes::parse(value)?, Output::parse).map(OutputFlag);
    }
    let target = if value == "-" { Target::FilesTar(None) } else { Target::Files(value.into()) };
    Ok(OutputFlag(Some(Output::new(target, Vec::new()))))
}

pub fn resolve(
    flags: &[OutputFlag],
    tags: &[Reference],
    annotations: &[Annotation],
    push: bool,
    load: bool,
) -> Result<Vec<Output>, Failure> {
    let mut outputs: Vec<Output> = flags.iter().filter_map(|flag| flag.0.clone()).collect();
    if push {
        let stored = outputs.iter().filter(|output| matches!(output.target, Target::Store | Target::Digest));
        let pushed: Vec<_> =
            stored.map(|stored| Output { target: Target::Registry, ..stored.clone() }).collect();
        outputs.extend(pushed);
    }
    let is_default = flags.is_empty() && !push && !load;
    for (wanted, target) in [(is_default, Target::Store), (push, Target::Registry), (load, Target::Docker)] {
        if wanted && !outputs.iter().any(|output| output.target == target) {
            outputs.push(Output::new(target, Vec::new()));
        }
    }
    for output in &mut outputs {
        // As in buildx, -t wins over name=.
        if !tags.is_empty() {
            output.names = tags.to_vec();
        }
        if output.is_image() {
            output.annotations.extend_from_slice(annotations);
        }
    }
    if outputs.iter().any(Output::is_stdout) && std::io::stdout().is_terminal() {
        return Err(
            Failure::new("refusing to write an archive to a terminal").hint("add dest=FILE to --output")
        );
    }
    Ok(outputs)
}
