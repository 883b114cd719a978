//! The file commands, and what they do to files of earlier layers.

use overply_dockerfile::{Chmod, path};

use super::call::UNKNOWN;
use super::files::owner;
use super::tools::{is_archive, looks_small, unpacked_marker};
use super::{
    Action, Call, File, Kind, Place, Session, Touch, ancestors, child, is_usual_directory, is_within, parent,
};
use crate::Cost;

/// Programs that bring no file of their own.
const MAKE_NO_FILES: [&str; 8] = ["cd", "chmod", "chown", "ls", "mkdir", "mv", "rm", "set"];

impl Session<'_> {
    /// Returns false if the program is not a file command.
    pub(super) fn operate(&mut self, call: &Call) -> bool {
        let found = std::mem::take(&mut self.found);
        let paths = |with_value: &[&str]| -> Vec<String> {
            call.operands(with_value).into_iter().filter_map(|arg| call.path(arg)).collect()
        };
        let (program, place) = (call.program.as_str(), &call.place);
        if matches!(program, "rm" | "unlink" | "mv") {
            self.allow_for_unknown_files(call);
        }
        match program {
            "cd" | "pushd" | "popd" => self.cwd = paths(&[]).pop(),
            "mkdir" => paths(&["-m"]).iter().for_each(|path| self.files.make_directories(path, self.step)),
            "mv" | "cp" => self.transfer(call),
            "rm" | "unlink" => {
                self.delete(&self.select(&paths(&[]), call.has("rR", "recursive")), program, place)
            }
            "gunzip" | "bunzip2" | "unxz" if !call.has("ck", "keep") && !call.has("", "stdout") => {
                self.delete(&self.select(&paths(&[]), false), program, place);
            }
            "chown" | "chgrp" | "chmod" => self.set_attributes(call),
            "touch" => {
                let selected = self.select(&paths(&["-d", "-t", "-r", "--date", "--reference"]), false);
                self.change(Action::SetTime, &selected, program, place, |_| true);
            }
            "sed" if call.has("i", "in-place") => self.edit(&paths(&["-e", "-f"]), program, place),
            "tee" if call.has("a", "append") => self.edit(&paths(&[]), program, place),
            "find" => self.find(call),
            "xargs" if !found.is_empty() => self.xargs(call, &found),
            "xargs" => self.trace.removes_unknown_files |= call.args.iter().any(|arg| arg == "rm"),
            _ => return false,
        }
        true
    }

    /// `>` or `>>`.
    pub(super) fn write(&mut self, path: String, appends: bool, place: Place) {
        let paths = [path];
        if appends {
            self.edit(&paths, ">>", &place);
        } else {
            self.delete(&self.select(&paths, false), ">", &place);
            let [path] = paths;
            match self.trace.calls.last().filter(|call| call.prints_download()) {
                Some(call) => {
                    let url = call.url().map(str::to_owned);
                    self.download(path, url.as_deref());
                }
                None if is_archive(&path) => self.create(path, Kind::Download),
                None => {}
            }
        }
    }

    /// Notes a tree of unknown size.
    pub(super) fn produce(&mut self, path: String) {
        self.create(path, Kind::Unmeasured);
    }

    pub(super) fn create(&mut self, path: String, kind: Kind) {
        if !self.is_covered(&path) && !self.files.is_directory(&path) {
            self.files
                .insert_with_parents(path, File { owner: owner(&self.user), ..File::new(kind, self.step) });
        }
    }

    pub(super) fn is_covered(&self, path: &str) -> bool {
        self.covered.iter().any(|mount| is_within(path, mount))
    }

    /// A name that the model lacks may be what a marker stands for, and one that it cannot tell may be anything.
    fn allow_for_unknown_files(&mut self, call: &Call) {
        let mut operands = call.operands(&[]);
        operands.truncate(operands.len().saturating_sub(usize::from(call.program == "mv")));
        for operand in operands {
            let Some(path) =
                call.path(operand.trim_start_matches(UNKNOWN)).filter(|path| !path.contains('{'))
            else {
                self.trace.removes_unknown_files = true;
                continue;
            };
            let marker = unpacked_marker(parent(&path));
            if self.files.get(&path).is_none()
                && self.files.get(&marker).is_some_and(|file| file.step == self.step)
            {
                self.files.remove(&marker);
            }
        }
    }

    /// Whether `path`, which the model lacks, is a program or a directory that an earlier step unpacked or built.
    fn is_unpacked_earlier(&self, path: &str) -> bool {
        let ending = path::file_name(path).rsplit_once('.').map(|parts| parts.1);
        let is_earlier = |directory| {
            self.files.get(&unpacked_marker(directory)).is_some_and(|file| file.step != self.step)
        };
        self.files.get(path).is_none()
            && !(looks_small(path) || ending.is_some_and(|ending| ending.starts_with(char::is_alphabetic)))
            && !self.is_covered(path)
            && ancestors(parent(path)).take(3).any(is_earlier)
            && self.trace.calls.iter().all(|call| MAKE_NO_FILES.contains(&call.program.as_str()))
    }

    /// The known paths that a command reaches. Without `recursive`, directories and trees are left alone.
    pub(super) fn select(&self, paths: &[String], recursive: bool) -> Vec<String> {
        let mut selected = Vec::new();
        for path in paths.iter().take_while(|_| self.work_left.get() > 0) {
            let before = selected.len();
            if recursive {
                selected.extend(self.files.subtree(path).map(|(path, _)| path.to_owned()));
            } else if self.files.get(path).is_some_and(File::is_regular) {
                selected.push(path.clone());
            }
            self.spend(selected.len() - before);
        }
        selected.retain(|path| !self.is_covered(path));
        selected
    }

    fn record(&mut self, action: Action, program: &str, place: &Place, cost: Cost, changed: Cost) {
        if cost != Cost::default() {
            self.trace.touches.push(Touch {
                action,
                program: program.to_owned(),
                place: place.clone(),
                cost,
                changed,
            });
        }
    }

    /// Brings files into this step's layer. `apply` says whether it made a difference to one.
    fn change(
        &mut self,
        action: Action,
        paths: &[String],
        program: &str,
        place: &Place,
        apply: impl Fn(&mut File) -> bool,
    ) {
        let (mut cost, mut changed) = (Cost::default(), Cost::default());
        for path in paths {
            let Some(file) = self.files.get_mut(path) else { continue };
            let differs = apply(file);
            if std::mem::replace(&mut file.step, self.step) != self.step {
                cost += file.cost();
                changed += if differs { file.cost() } else { Cost::default() };
            }
        }
        self.record(action, program, place, cost, changed);
    }

    fn edit(&mut self, paths: &[String], program: &str, place: &Place) {
        self.change(Action::Edit, &self.select(paths, false), program, place, |_| true);
    }

    pub(super) fn delete(&mut self, paths: &[String], program: &str, place: &Place) {
        let (mut archives, mut others) = (Cost::default(), Cost::default());
        for file in
            paths.iter().filter_map(|path| self.files.remove(path)).filter(|file| file.step != self.step)
        {
            *if file.unpacked { &mut archives } else { &mut others } += file.cost();
        }
        self.record(Action::DeleteArchive, program, place, archives, archives);
        self.record(Action::Delete, program, place, others, others);
    }

    fn set_attributes(&mut self, call: &Call) {
        let operands = call.operands(&[]);
        let [value, operands @ ..] = operands.as_slice() else { return };
        if call.has("", "from") || call.has("", "reference") {
            return;
        }
        let paths: Vec<String> = operands.iter().filter_map(|arg| call.path(arg)).collect();
        let selected = self.select(&paths, call.has("R", "recursive"));
        let chmod = value.parse::<Chmod>().ok();
        let owner = owner(value);
        self.change(Action::SetAttributes, &selected, &call.program, &call.place, |file| {
            if call.program != "chmod" {
                return std::mem::replace(&mut file.owner, owner.clone()) != owner || value.contains(UNKNOWN);
            }
            let mode = chmod.as_ref().map(|chmod| chmod.apply(file.mode, file.kind == Kind::Directory));
            let before = file.mode;
            file.mode = mode.unwrap_or(before);
            mode != Some(before) || file.kind == Kind::Unmeasured
        });
    }

    /// mv and cp.
    fn transfer(&mut self, call: &Call) {
        let mut sources = call.operands(&["-t", "--target-directory"]);
        let directory = call.value('t', "target-directory");
        let Some(written) = directory.or_else(|| sources.pop()) else { return };
        let dest = call.path(written);
        let is_directory =
            dest.as_ref().is_some_and(|dest| self.files.is_directory(dest) || is_usual_directory(dest));
        let goes_inside = !call.has("T", "no-target-directory")
            && (directory.is_some() || is_directory || written.ends_with('/') || sources.len() > 1);
        let is_move = call.program == "mv";
        let mut cost = Cost::default();
        for written in sources {
            let Some(source) = call.path(written) else { continue };
            let name = if goes_inside && !written.ends_with("/.") { path::file_name(&source) } else { "" };
            let target =
                dest.as_ref().map(|dest| child(dest, name)).filter(|target| !self.is_covered(target));
            cost.unmeasured |= is_move && self.is_unpacked_earlier(&source);
            for path in self.select(std::slice::from_ref(&source), is_move || call.has("rRa", "recursive")) {
                let file = if is_move { self.files.remove(&path) } else { self.files.get(&path).cloned() };
                let Some(file) = file else { continue };
                if is_move && file.step != self.step {
                    cost += file.cost();
                }
                if let Some((target, rest)) = target.as_ref().zip(path.get(source.len()..)) {
                    self.files.insert_with_parents(child(target, rest), File { step: self.step, ..file });
                }
            }
        }
        self.record(Action::Move, &call.program, &call.place, cost, cost);
    }
}
