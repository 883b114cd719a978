//! COPY and ADD.

use overply_dockerfile::{
    self as syntax, CopyArgs, Error, Ignore, Instruction, Keyword, Span, Wildcard, Word, path,
};
use overply_text::redact_url;

use crate::scope::Scope;
use crate::{CopyOp, CopySource, GitUrl, Input};

/// The step, and its entry in the history.
pub(crate) fn lower(
    instruction: &Instruction,
    args: &CopyArgs,
    from: Input,
    cwd: &str,
    scope: Scope<'_>,
) -> Result<(CopyOp, String), Error> {
    let switch = |name| instruction.flag(name).map(|flag| flag.value == "true");
    let flags = SourceFlags {
        is_add: instruction.keyword == Keyword::Add,
        parents: switch("parents") == Some(true),
        unpack: switch("unpack"),
        keep_git_dir: switch("keep-git-dir"),
        checksum: scope.flag(instruction, "checksum")?,
    };
    let chown = scope.flag(instruction, "chown")?;
    let chmod = scope.flag(instruction, "chmod")?;

    let mut history = vec![instruction.keyword.to_string()];
    history.extend(flags.parents.then(|| "--parents".to_owned()));
    history.extend(chown.as_ref().map(|word| format!("--chown={}", word.text)));
    history.extend(chmod.as_ref().map(|word| format!("--chmod={}", word.text)));

    // BuildKit copies heredocs after all other sources.
    let mut written: Vec<_> = args.sources.iter().collect();
    written.sort_by_key(|source| matches!(source, syntax::CopySource::Heredoc(_)));
    let mut sources = Vec::new();
    for source in written {
        match source {
            syntax::CopySource::Word(word) => {
                let text = scope.word(word)?;
                sources.push(flags.source(&text, word.span)?);
                history.push(if text.contains("://") { redact_url(&text) } else { text });
            }
            syntax::CopySource::Heredoc(heredoc) => {
                let body = heredoc.content();
                let content = if heredoc.expand { scope.heredoc(&body, heredoc.body_span)? } else { body };
                sources.push(CopySource::Heredoc { name: heredoc_name(heredoc)?, content });
                history.push(format!("<<{}", heredoc.name));
            }
        }
    }
    if let Some(checksum) = &flags.checksum
        && !matches!(sources.as_slice(), [CopySource::Url { .. } | CopySource::Git(_)])
    {
        return Err(Error::new(
            checksum.span,
            "`--checksum` needs exactly one source, a URL or a git repository",
        ));
    }

    let dest = scope.word(&args.dest)?;
    let chmod =
        chmod.map(|word| word.text.parse().map_err(|error| Error::new(word.span, format!("{error}"))));
    let copy = CopyOp {
        from,
        sources,
        dest: path::absolute(cwd, &dest),
        dest_is_dir: matches!(dest.rsplit('/').next(), Some("" | ".")),
        chown: chown.map(|word| word.text),
        link: switch("link") == Some(true) && chmod.is_none(),
        chmod: chmod.transpose()?,
        excludes: excludes(instruction)?,
        is_add: flags.is_add,
    };
    Ok((copy, format!("{} {dest} # buildkit", history.join(" "))))
}

/// The name of the file that a heredoc becomes.
pub(crate) fn heredoc_name(heredoc: &syntax::Heredoc) -> Result<String, Error> {
    match path::file_name(&heredoc.name) {
        "" | "." | ".." => Err(Error::new(heredoc.marker, format!("`{}` cannot name a file", heredoc.name))),
        name => Ok(name.to_owned()),
    }
}

/// BuildKit does not expand variables in these patterns.
fn excludes(instruction: &Instruction) -> Result<Vec<String>, Error> {
    let flags = instruction.flags.iter().filter(|flag| flag.name == "exclude");
    flags
        .map(|flag| match Ignore::from_patterns([&flag.value]) {
            Ok(_) => Ok(flag.value.clone()),
            Err(_) => Err(Error::new(flag.span, format!("`{}` is not a valid pattern", flag.value))),
        })
        .collect()
}

struct SourceFlags {
    is_add: bool,
    parents: bool,
    unpack: Option<bool>,
    keep_git_dir: Option<bool>,
    checksum: Option<Word>,
}

impl SourceFlags {
    fn source(&self, text: &str, span: Span) -> Result<CopySource, Error> {
        let git = GitUrl::parse(text).map_err(|error| Error::new(span, error.to_string()))?;
        let address = text.strip_prefix("http://").or(text.strip_prefix("https://"));
        match (git, address) {
            (None, None) if text.contains("://") && redact_url(text) != text => {
                Err(Error::new(span, "a URL must start with http://, https://, git:// or ssh://"))
            }
            (None, None) => self.local(text, span),
            _ if !self.is_add => Err(Error::new(span, "COPY cannot fetch a URL").with_hint("use ADD")),
            (Some(mut url), _) => {
                url.keep_git_dir = self.keep_git_dir.unwrap_or(url.keep_git_dir);
                if let Some(word) = &self.checksum {
                    url.set_checksum(&word.text).map_err(|error| Error::new(word.span, error.to_string()))?;
                }
                Ok(CopySource::Git(url))
            }
            (None, Some(address)) => Ok(CopySource::Url {
                url: text.to_owned(),
                name: download_name(address),
                checksum: self.checksum.as_ref().map(digest).transpose()?,
                unpack: self.unpack == Some(true),
            }),
        }
    }

    fn local(&self, text: &str, span: Span) -> Result<CopySource, Error> {
        let (root, rest) = text.split_once("/./").filter(|_| self.parents).unwrap_or(("/", text));
        let root = path::absolute("/", root);
        let path = path::clean(&format!("{root}/{}", path::absolute("/", rest)));
        for component in path.split('/').filter(|component| syntax::has_wildcard(component)) {
            Wildcard::new(component)
                .map_err(|cause| Error::new(span, format!("`{text}` is not a valid wildcard: {cause}")))?;
        }
        let unpack = self.unpack.unwrap_or(self.is_add);
        Ok(CopySource::Path { path, parents_from: self.parents.then_some(root), unpack })
    }
}

fn download_name(address: &str) -> String {
    let address = address.split(['?', '#']).next().unwrap_or_default();
    let decoded = percent_encoding::percent_decode_str(address.split_once('/').map_or("", |(_, path)| path))
        .decode_utf8_lossy();
    match path::file_name(&decoded) {
        "" | "." | ".." => "__unnamed__".to_owned(),
        name => name.replace('\0', "%00"),
    }
}

fn digest(word: &Word) -> Result<String, Error> {
    let text = word.text.to_ascii_lowercase();
    let is_valid = text.split_once(':').is_some_and(|(algorithm, digits)| {
        matches!((algorithm, digits.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128))
            && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
    });
    if !is_valid {
        let error = Error::new(word.span, format!("`{}` is not a valid checksum", word.text));
        return Err(error.with_hint("write `sha256:` and 64 hex digits"));
    }
    Ok(text)
}
