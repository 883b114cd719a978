//! `COPY` then `RUN mv` becomes COPY straight to the final place.

use overply_dockerfile::path;

use super::site::{Link, PlainCopy, Site};
use crate::follow::{Kind, child, is_usual_directory, is_within, parent};
use crate::{Cost, Edit};

/// The first version of the Dockerfile syntax, 1.x, that has `COPY --exclude` outside its labs channel.
const FIRST_MINOR_WITH_EXCLUDE: u32 = 19;

/// What one source of a mv takes, and where it goes.
#[derive(Clone)]
struct Move {
    from: String,
    to: String,
    /// Written `from/*`.
    takes_contents: bool,
    /// There are hidden names, which such a wildcard leaves behind.
    leaves_hidden: bool,
}

/// The understood start of a chain.
#[derive(Clone, Default)]
struct Reading {
    /// Each directory that is made, and whether mkdir fails if it exists.
    made: Vec<(String, bool)>,
    mkdirs: Vec<usize>,
    moves: Vec<Move>,
    /// Everything that the moves create.
    placed: Vec<String>,
    /// The paths that must be free for the rewrite to be right.
    assumed_free: Vec<String>,
}

impl Site<'_> {
    pub(super) fn copy_to_final_place(&self, chain: &[Link]) -> Option<Vec<Edit>> {
        let copy = self.plain_copy(*self.copies.last()?).filter(|copy| copy.instruction.flags.is_empty())?;
        let (source, dest) = (copy.only_source()?, copy.op.dest.as_str());
        // A file's place depends on whether its destination is a directory already.
        let root = match self.context.is_directory(source) {
            true => dest.to_owned(),
            false if copy.op.dest_is_dir => child(dest, path::file_name(source)),
            false => Some(dest.to_owned())
                .filter(|dest| !is_usual_directory(dest) && !self.files.is_directory(dest))?,
        };
        let (reading, count) = self.read(chain, &copy, &root)?;
        let moved = reading.moves.iter().flat_map(|step| self.files.subtree(&step.from));
        moved.map(|(_, file)| file.cost()).sum::<Cost>().as_waste()?;

        let (mut tests, mut excludes, mut copies, mut leftover) =
            (Vec::new(), Vec::new(), String::new(), None);
        for Move { from, to, takes_contents, leaves_hidden } in &reading.moves {
            let relative = from.get(root.len()..)?.trim_start_matches('/');
            tests.push(match relative.is_empty() && *takes_contents {
                true => format!("test -z \"$(ls {from} 2>/dev/null)\""),
                false => format!("test ! -e {from}"),
            });
            let wildcard = if *leaves_hidden { "[^.]*" } else { "*" };
            match (relative, takes_contents) {
                ("", false) => leftover = Some(parent(&root)),
                ("", true) if !leaves_hidden => leftover = Some(&root),
                ("", true) => excludes.push(format!("--exclude={wildcard}")),
                (_, true) => excludes.push(format!("--exclude={relative}/{wildcard}")),
                (_, false) => excludes.push(format!("--exclude={relative}")),
            }
            let flag = if *leaves_hidden { "--exclude=.* " } else { "" };
            let slash = if self.files.is_directory(from) { "/" } else { "" };
            let from = path::clean(child(source, relative).trim_start_matches('/'));
            copies += &self.instruction_like(copy.instruction, &format!("{flag}{from}{slash} {to}{slash}"));
        }
        if !excludes.is_empty() && !self.syntax_has_exclude() {
            return None;
        }

        let mut commands = tests;
        commands.extend(reading.assumed_free.iter().map(|path| format!("test ! -e {path}")));
        commands
            .extend(leftover.filter(|path| !self.must_exist(path)).map(|path| format!("mkdir -p {path}")));
        let kept: Vec<_> = reading.mkdirs.iter().map(|index| chain[*index].span).collect();
        commands.extend(kept.iter().map(|span| self.text(*span).to_owned()));
        let mut edits = vec![
            self.insert_above(copy.instruction, self.new_run(&commands, chain)),
            if leftover.is_some() {
                self.remove(copy.instruction)
            } else {
                self.add_flags(copy.instruction, &excludes)
            },
        ];
        edits.extend(self.replace_commands(chain, count, &kept, &copies));
        Some(edits)
    }

    /// The longest start of `chain` that is made of mkdir and mv and ends in a mv, and its length.
    fn read(&self, chain: &[Link], copy: &PlainCopy<'_>, root: &str) -> Option<(Reading, usize)> {
        let (mut reading, mut best) = (Reading::default(), None);
        for (index, link) in chain.iter().enumerate() {
            let words: Vec<&str> = link.words.iter().map(String::as_str).collect();
            let understood = match words.as_slice() {
                ["mkdir", "-p", paths @ ..] => self.read_mkdir(&mut reading, paths, false, root),
                ["mkdir", paths @ ..] => self.read_mkdir(&mut reading, paths, true, root),
                ["mv", sources @ .., dest] if !sources.is_empty() => sources.iter().try_for_each(|source| {
                    let goes_inside = sources.len() > 1 || dest.ends_with('/');
                    self.read_move(&mut reading, source, &self.path(dest)?, goes_inside, copy, root)
                }),
                _ => None,
            };
            match (understood, words.first()) {
                (None, _) => break,
                (_, Some(&"mv")) => best = Some((reading.clone(), index + 1)),
                _ => reading.mkdirs.push(index),
            }
        }
        best
    }

    fn read_mkdir(&self, reading: &mut Reading, paths: &[&str], is_strict: bool, root: &str) -> Option<()> {
        for word in paths {
            let path = self.path(word)?;
            // It moves above the COPY, so it may rely on nothing that the COPY or a move makes.
            let is_new = |directory: &str| !self.must_exist(directory) && is_within(root, directory);
            let needs_copy =
                is_within(&path, root) || (is_strict && (is_new(parent(&path)) || is_new(&path)));
            if needs_copy || reading.placed.iter().any(|placed| is_within(&path, placed)) {
                return None;
            }
            reading.made.push((path, is_strict));
        }
        Some(())
    }

    fn read_move(
        &self,
        reading: &mut Reading,
        source: &str,
        dest: &str,
        goes_inside: bool,
        copy: &PlainCopy<'_>,
        root: &str,
    ) -> Option<()> {
        let directory = source.strip_suffix("/*").or((source == "*").then_some("."));
        let from = self.path(directory.unwrap_or(source)).filter(|from| is_within(from, root))?;
        let top = self.files.get(&from)?;
        let overlaps = |other: &str| is_within(other, &from) || is_within(&from, other);
        let is_untouched = self.files.beneath(&from).all(|(_, file)| file.step == copy.step)
            && !reading.moves.iter().any(|earlier| overlaps(&earlier.from))
            && !reading.placed.iter().any(|placed| overlaps(placed));
        if !is_untouched || is_within(dest, &from) {
            return None;
        }

        let made = reading.made.iter().find(|(path, _)| path == dest).map(|(_, is_strict)| *is_strict);
        let names = self.files.names(&from);
        let (to, placed) = if directory.is_some() {
            let visible = names.iter().filter(|name| !name.starts_with('.'));
            made.filter(|_| top.kind == Kind::Directory)?;
            (dest.to_owned(), visible.map(|name| child(dest, name)).collect())
        } else {
            // COPY gives a directory that it creates the mode 0755.
            let keeps_mode = top.step == copy.step && (top.kind == Kind::File || top.mode == 0o755);
            if !keeps_mode || matches!(path::file_name(source), ".") || is_usual_directory(&from) {
                return None;
            }
            let goes_inside = goes_inside || made.is_some() || self.files.is_directory(dest);
            // Without such a directory, `mv a b/` renames.
            if goes_inside && made.is_none() && !self.must_exist(dest) && !is_usual_directory(dest) {
                return None;
            }
            let to = if goes_inside { child(dest, path::file_name(&from)) } else { dest.to_owned() };
            (to.clone(), vec![to])
        };

        let is_taken = |path: &String| {
            self.files.get(path).is_some()
                || reading.placed.iter().any(|other| is_within(path, other) || is_within(other, path))
                || reading.made.iter().any(|(made, _)| is_within(made, path))
        };
        if placed.is_empty()
            || placed.iter().any(is_taken)
            || is_usual_directory(&to)
            || self.files.get(&to).is_some()
        {
            return None;
        }
        if made != Some(true) && !reading.assumed_free.contains(&to) {
            reading.assumed_free.push(to.clone());
        }
        let leaves_hidden = directory.is_some() && placed.len() < names.len();
        reading.placed.extend(placed);
        reading.moves.push(Move { from, to, takes_contents: directory.is_some(), leaves_hidden });
        Some(())
    }

    fn syntax_has_exclude(&self) -> bool {
        let tag = self.dockerfile.syntax.as_ref().and_then(|word| word.text.split_once("dockerfile:1."));
        let minor =
            tag.and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok());
        minor.is_none_or(|minor| minor >= FIRST_MINOR_WITH_EXCLUDE)
    }
}
