//! The file commands, and what they do to files of earlier layers.

use std::rc::Rc;

use overply_dockerfile::{Chmod, path};

use super::call::UNKNOWN;
use super::tools::is_archive;
use super::{Action, Call, File, Kind, Place, Session, Touch, child, is_within};
use crate::Cost;

impl Session<'_> {
    /// Returns false if the program is not a file command.
    pub(super) fn operate(&mut self, call: &Call) -> bool {
        let found = std::mem::take(&mut self.found);
        let paths = |with_value: &[&str]| -> Vec<String> {
            call.operands(with_value).into_iter().filter_map(|arg| call.path(arg)).collect()
        };
        let (program, place) = (call.program.as_str(), &call.place);
        match program {
            "cd" | "pushd" | "popd" => self.cwd = paths(&[]).pop(),
            "mkdir" => paths(&["-m"]).iter().for_each(|path| self.files.make_directories(path, self.step)),
            "mv" | "cp" => self.transfer(call),
            "rm" => self.delete(&self.select(&paths(&[]), call.has("rR", "recursive")), program, place),
            "chown" | "chgrp" | "chmod" => self.set_attributes(call),
            "touch" => {
                let selected = self.select(&paths(&["-d", "-t", "-r", "--date", "--reference"]), false);
                self.change(Action::SetTime, &selected, program, place, |_| true);
            }
            "sed" if call.has("i", "in-place") => self.edit(&paths(&["-e", "-f"]), program, place),
            "tee" if call.has("a", "append") => self.edit(&paths(&[]), program, place),
            "find" => self.find(call),
            "xargs" if !found.is_empty() => self.xargs(call, &found),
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
            self.download(path);
        }
    }

    /// Notes a new file, if its name says that it is large.
    pub(super) fn download(&mut self, path: String) {
        if is_archive(&path) {
            self.produce(path);
        }
    }

    pub(super) fn produce(&mut self, path: String) {
        if !self.is_covered(&path) {
            self.files.insert_with_parents(path, File::new(Kind::Unmeasured, self.step));
        }
    }

    fn is_covered(&self, path: &str) -> bool {
        self.covered.iter().any(|mount| is_within(path, mount))
    }

    /// The known paths that a command reaches. Without `recursive`, directories and trees are left alone.
    pub(super) fn select(&self, paths: &[String], recursive: bool) -> Vec<String> {
        let mut selected = Vec::new();
        for path in paths.iter().take_while(|_| self.work_left.get() > 0) {
            let is_file =
                |file: &File| file.kind == Kind::File || (file.kind == Kind::Unmeasured && is_archive(path));
            let before = selected.len();
            if recursive {
                selected.extend(self.files.subtree(path).map(|(path, _)| path.to_owned()));
            } else if self.files.get(path).is_some_and(is_file) {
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
        let is_root = value.split([':', '.']).all(|name| matches!(name, "root" | "0" | ""));
        let owner: Option<Rc<str>> = (!is_root).then(|| Rc::from(*value));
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
        let is_directory = dest.as_ref().is_some_and(|dest| self.files.is_directory(dest));
        let goes_inside = !call.has("T", "no-target-directory")
            && (directory.is_some() || is_directory || written.ends_with('/') || sources.len() > 1);
        let is_move = call.program == "mv";
        let mut cost = Cost::default();
        for written in sources {
            let Some(source) = call.path(written) else { continue };
            let name = if goes_inside && !written.ends_with("/.") { path::file_name(&source) } else { "" };
            let target =
                dest.as_ref().map(|dest| child(dest, name)).filter(|target| !self.is_covered(target));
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
