//! `find` and `xargs`. A `find` with a test that the model cannot answer is taken to find nothing.

use overply_dockerfile::{Wildcard, path};

use super::{Action, Call, File, Kind, Session};

#[derive(Default)]
struct Query<'a> {
    kind: Option<Kind>,
    name: Option<Wildcard>,
    min_depth: usize,
    max_depth: Option<usize>,
    deletes: bool,
    commands: Vec<&'a [String]>,
}

impl<'a> Query<'a> {
    fn read(mut args: &'a [String]) -> Option<Self> {
        let mut query = Self::default();
        while let [option, rest @ ..] = args {
            let value = rest.first().map(String::as_str);
            let mut taken = 1;
            match option.as_str() {
                "-type" if value? == "f" => query.kind = Some(Kind::File),
                "-type" if value? == "d" => query.kind = Some(Kind::Directory),
                "-name" if query.name.is_none() => query.name = Some(Wildcard::new(value?).ok()?),
                "-mindepth" => query.min_depth = value?.parse().ok()?,
                "-maxdepth" => query.max_depth = Some(value?.parse().ok()?),
                "-print" | "-print0" | "-xdev" | "-depth" => taken = 0,
                "-delete" => (query.deletes, taken) = (true, 0),
                "-exec" | "-execdir" => {
                    let end = rest.iter().position(|arg| arg == ";" || arg == "+")?;
                    query.commands.push(&rest[..end]);
                    taken = end + 1;
                }
                _ => return None,
            }
            args = rest.get(taken..)?;
        }
        Some(query)
    }

    fn matches(&self, path: &str, depth: usize, file: &File) -> bool {
        let kind = if file.is_regular() { Kind::File } else { file.kind };
        self.kind.is_none_or(|wanted| wanted == kind)
            && self.name.as_ref().is_none_or(|name| name.matches(path::file_name(path).as_bytes()))
            && depth >= self.min_depth
            && self.max_depth.is_none_or(|limit| depth <= limit)
    }
}

impl Session<'_> {
    pub(super) fn find(&mut self, call: &Call) {
        let is_root = |arg: &&String| !arg.starts_with(['-', '!', '(']);
        let (roots, rest) = call.args.split_at(call.args.iter().take_while(is_root).count());
        let Some(query) = Query::read(rest) else {
            self.trace.removes_unknown_files |= rest.iter().any(|arg| arg == "-delete" || arg == "rm");
            return;
        };
        let mut found = Vec::new();
        let roots = roots.iter().map(String::as_str).chain(roots.is_empty().then_some("."));
        for root in roots.filter_map(|root| call.path(root)) {
            let above = root.trim_end_matches('/').matches('/').count();
            let mut paths = self.select(&[root], true);
            paths.retain(|path| {
                self.files
                    .get(path)
                    .is_some_and(|file| query.matches(path, path.matches('/').count() - above, file))
            });
            found.append(&mut paths);
        }
        for command in &query.commands {
            self.for_each(call, command, "{}", &found);
        }
        if query.deletes {
            self.delete(&self.select(&found, false), "find", &call.place);
        }
        if query.commands.is_empty() && !query.deletes {
            self.found = found;
        }
    }

    pub(super) fn xargs(&mut self, call: &Call, found: &[String]) {
        let mut command = call.args.as_slice();
        while let [option, rest @ ..] = command
            && option.starts_with('-')
        {
            command = rest
                .get(usize::from(["-n", "-P", "-I", "-L", "-d"].contains(&option.as_str()))..)
                .unwrap_or(&[]);
        }
        self.for_each(call, command, call.value('I', "replace").unwrap_or("{}"), found);
    }

    /// Plays a command that changes files in place, once for all `paths`.
    fn for_each(&mut self, call: &Call, command: &[String], placeholder: &str, paths: &[String]) {
        let changes_in_place =
            |program| ["chown", "chgrp", "chmod", "touch", "rm"].contains(&path::file_name(program));
        if !command.first().map(String::as_str).is_some_and(changes_in_place) {
            return;
        }
        let argv: Vec<String> =
            command.iter().filter(|arg| *arg != placeholder).chain(paths).cloned().collect();
        let earlier = self.trace.touches.len();
        self.command(&argv, call.written.clone(), call.place.clone(), None);
        for touch in
            self.trace.touches.iter_mut().skip(earlier).filter(|touch| touch.action == Action::SetTime)
        {
            "find … touch".clone_into(&mut touch.program);
        }
    }
}
