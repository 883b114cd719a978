//! The few graphs of LLB that buildx sends: a git repository, a URL, one copy of either, or another target.

use overply_builder::ContextLocation;
use overply_image::Digest;
use overply_plan::GitUrl;
use prost::Message;
use tonic::Status;

use crate::failure::refused;
use crate::wire::{CopyAction, FileAction, Graph, Nothing, Op, OpInput, SourceOp, Strings};

const BUILD_SCHEME: &str = "overply-build://";

pub enum Source {
    Files {
        location: ContextLocation,
        /// Of a download that is not to be unpacked.
        file_name: Option<String>,
    },
    /// The result of the solve with this id.
    Build(String),
}

pub fn refusal() -> Status {
    refused("raw LLB is not supported; Overply builds Dockerfiles, with the frontend dockerfile.v0")
}

/// A graph that a client can hand back to us as the input of another build.
pub fn naming_build(id: &str) -> Graph {
    let source = SourceOp { identifier: format!("{BUILD_SCHEME}{id}"), attributes: Strings::new() };
    let source = Op { source: Some(source), ..Op::default() }.encode_to_vec();
    let digest = Digest::of(&source).to_string();
    let end = Op { inputs: vec![OpInput { digest: digest.clone() }], ..Op::default() }.encode_to_vec();
    Graph { ops: vec![source, end], metadata: [(digest, Nothing {})].into() }
}

pub fn read(graph: &Graph) -> Result<Source, Status> {
    let ops: Vec<Op> =
        graph.ops.iter().map(|op| Op::decode(&op[..])).collect::<Result<_, _>>().map_err(|_| refusal())?;
    // Each operation comes after its inputs.
    let [Op { source: Some(source), .. }, copies @ .., _end] = &ops[..] else { return Err(refusal()) };
    copies.iter().try_fold(read_source(source)?, |source, op| {
        match op.file.as_ref().map(|file| &file.actions[..]) {
            Some([FileAction { copy: Some(copy) }]) if op.inputs.len() == 1 && copy.destination == "/" => {
                copied(source, copy)
            }
            _ => Err(refusal()),
        }
    })
}

fn read_source(SourceOp { identifier, attributes }: &SourceOp) -> Result<Source, Status> {
    let attribute = |key: &str| attributes.get(key).map(String::as_str);
    if let Some(id) = identifier.strip_prefix(BUILD_SCHEME) {
        return Ok(Source::Build(id.to_owned()));
    }
    if identifier.starts_with("http://") || identifier.starts_with("https://") {
        let file_name = Some(attribute("http.filename").ok_or_else(refusal)?.to_owned());
        return Ok(Source::Files { location: ContextLocation::Url(identifier.clone()), file_name });
    }
    let remote = attribute("git.fullurl").filter(|_| identifier.starts_with("git://")).ok_or_else(refusal)?;
    let fragment = identifier.split_once('#').map_or("", |(_, fragment)| fragment);
    let checksum =
        attribute("git.checksum").map(|checksum| format!("?checksum={checksum}")).unwrap_or_default();
    let url =
        GitUrl::parse(&format!("{remote}{checksum}#{fragment}")).map_err(refused)?.ok_or_else(refusal)?;
    let url = GitUrl {
        keep_git_dir: attribute("git.keepgitdir") == Some("true"),
        submodules: attribute("git.skipsubmodules") != Some("true"),
        ..url
    };
    Ok(Source::Files { location: ContextLocation::Git(url), file_name: None })
}

fn copied(source: Source, copy: &CopyAction) -> Result<Source, Status> {
    let Source::Files { mut location, file_name } = source else { return Err(refusal()) };
    match &mut location {
        ContextLocation::Url(_) if file_name.is_some() && copy.unpack => {}
        ContextLocation::Git(url) if copy.directory_contents => enter(url, &copy.source),
        _ if copy.directory_contents => {
            return Err(refused("a directory within an archive cannot be a context"));
        }
        _ => return Err(refusal()),
    }
    Ok(Source::Files { location, file_name: None })
}

/// Narrows `url` to a directory within what it gives.
pub fn enter(url: &mut GitUrl, directory: &str) {
    let inner = overply_tree::TreePath::new(directory);
    if !inner.is_root() {
        let outer = url.subdir.take().map(|outer| outer + "/").unwrap_or_default();
        url.subdir = Some(outer + &String::from_utf8_lossy(inner.as_bytes()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_graphs_are_read() {
        let own = naming_build("id");
        assert!(matches!(read(&own), Ok(Source::Build(id)) if id == "id"));
        let image = SourceOp { identifier: "docker-image://debian".into(), attributes: Strings::new() };
        let image = Op { source: Some(image), ..Op::default() }.encode_to_vec();
        let [source, end] = [&own.ops[0], &own.ops[1]];
        for ops in [vec![], vec![&image, end], vec![source, end, end], vec![&vec![0xff], end]] {
            let graph = Graph { ops: ops.into_iter().cloned().collect(), ..Graph::default() };
            assert!(read(&graph).is_err_and(|status| status.message().contains("raw LLB")));
        }
    }
}
