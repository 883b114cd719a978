//! `COPY` then `RUN chown` or `RUN chmod` becomes `COPY --chown` or `COPY --chmod`.

use overply_dockerfile::{Chmod, path};

use super::site::{Link, PlainCopy, Site, is_plain};
use crate::follow::{Kind, child, is_within, parent};
use crate::{Cost, Edit};

const ACCOUNT_TOOLS: [&str; 4] = ["groupadd", "useradd", "addgroup", "adduser"];
/// What those tools read or write.
const ACCOUNT_PATHS: [&str; 8] =
    ["/etc", "/home", "/root", "/usr/bin", "/usr/sbin", "/var/log", "/var/mail", "/var/spool"];

/// A chown or a chmod.
struct Setting<'a> {
    program: &'a str,
    value: &'a str,
    recursive: bool,
    targets: Vec<String>,
}

impl<'a> Site<'a> {
    pub(super) fn set_attributes_in_copy(&self, chain: &[Link]) -> Option<Vec<Edit>> {
        let makes_account =
            |link: &&Link| link.words.first().is_some_and(|program| ACCOUNT_TOOLS.contains(&&**program));
        let (accounts, rest) = chain.split_at(chain.iter().take_while(makes_account).count());
        let first = self.setting(rest.first()?)?;
        let second = rest.get(1).and_then(|link| self.setting(link)).filter(|second| {
            second.program != first.program
                && second.targets == first.targets
                && second.recursive == first.recursive
        });
        if !first.targets.iter().all(|target| self.is_apart(target, accounts)) {
            return None;
        }

        let (copies, directories, file_mode) = match first.targets.as_slice() {
            [target] if !self.files.is_directory(target) => {
                (vec![self.copy_of_file(target)?], vec![parent(target)], Some(self.files.get(target)?.mode))
            }
            targets => {
                let copies = self.copies_into(targets).filter(|_| first.recursive)?;
                // Older builders do not give `--chmod` to the directories that COPY creates.
                let destinations = copies.iter().map(|copy| copy.op.dest.as_str());
                let mut directories: Vec<&str> = destinations
                    .map(|dest| if self.files.is_directory(dest) { dest } else { parent(dest) })
                    .collect();
                directories.dedup();
                (copies, directories, None)
            }
        };
        let mut flags = vec![first.flag(file_mode)?];
        flags.extend(second.and_then(|second| second.flag(file_mode)));
        let count = accounts.len() + flags.len();

        // The commands still run on directories, for whatever was in them before.
        let moved = &chain[..if file_mode.is_some() { accounts.len() } else { count }];
        let mut commands: Vec<String> = moved.iter().map(|link| self.text(link.span).to_owned()).collect();
        let missing: Vec<&str> =
            directories.into_iter().filter(|directory| !self.must_exist(directory)).collect();
        if !missing.is_empty() {
            commands.insert(accounts.len(), format!("mkdir -p {}", missing.join(" ")));
        }

        let mut run = self.new_run(&commands, chain);
        let heading = (count == chain.len() && !moved.is_empty()).then(|| self.take_heading());
        run.insert_str(0, heading.as_ref().map_or("", |(text, _)| text));
        let mut edits = vec![self.insert_above(copies.first()?.instruction, run)];
        edits.extend(copies.iter().map(|copy| self.add_flags(copy.instruction, &flags)));
        edits.extend(heading.map(|(_, removal)| removal));
        let kept: Vec<_> = moved.iter().map(|link| link.span).collect();
        edits.extend(self.replace_commands(chain, count, &kept, ""));
        Some(edits)
    }

    fn setting<'b>(&self, link: &'b Link) -> Option<Setting<'b>> {
        let words: Vec<&str> = link.words.iter().map(String::as_str).collect();
        let (program, recursive, value, targets) = match words.as_slice() {
            [program, "-R" | "--recursive", value, targets @ ..] | [program, value, "-R", targets @ ..] => {
                (*program, true, *value, targets)
            }
            [program, value, targets @ ..] => (*program, false, *value, targets),
            _ => return None,
        };
        let targets = targets.iter().map(|target| self.path(target)).collect::<Option<_>>()?;
        (matches!(program, "chown" | "chmod") && is_plain(value)).then_some(Setting {
            program,
            value,
            recursive,
            targets,
        })
    }

    /// Whether copying to `target` has no bearing on accounts, so that the two can change places.
    fn is_apart(&self, target: &str, accounts: &[Link]) -> bool {
        let overlaps = |path: &str| is_within(path, target) || is_within(target, path);
        let is_harmless = |word: &String| {
            !word.contains(['$', '`', '*', '?', '[', '~'])
                && word
                    .find('/')
                    .is_none_or(|start| !overlaps(&path::clean(word[start..].trim_end_matches(['"', '\'']))))
        };
        !["/etc/passwd", "/etc/group"].into_iter().any(overlaps)
            && (accounts.is_empty() || !ACCOUNT_PATHS.into_iter().any(overlaps))
            && accounts.iter().flat_map(|link| &link.words).all(is_harmless)
    }

    /// The last COPY, if all that it writes is the file `target`.
    fn copy_of_file(&self, target: &str) -> Option<PlainCopy<'a>> {
        let copy = self.plain_copy(*self.copies.last()?)?;
        let name = path::file_name(copy.only_source()?);
        // Under another name, the destination might be a directory of the base image.
        let written = if copy.op.dest_is_dir { child(&copy.op.dest, name) } else { copy.op.dest.clone() };
        let is_file = self.context.get(copy.only_source()?)?.kind == Kind::File;
        (is_file && written == target && name == path::file_name(target)).then_some(copy)
    }

    /// The last COPY instructions, as far back as they write only inside `targets`.
    fn copies_into(&self, targets: &[String]) -> Option<Vec<PlainCopy<'a>>> {
        let fits = |copy: &PlainCopy<'_>| {
            let dest = &copy.op.dest;
            targets.iter().any(|target| is_within(dest, target) && self.files.is_directory(target))
                && !targets.iter().any(|target| target != dest && is_within(target, dest))
        };
        let mut copies: Vec<_> =
            self.copies.iter().rev().map_while(|copy| self.plain_copy(*copy).filter(fits)).collect();
        copies.reverse();
        let first = copies.first()?.step;
        let files = targets
            .iter()
            .flat_map(|target| self.files.beneath(target))
            .filter(|(_, file)| file.step >= first);
        files.map(|(_, file)| file.cost()).sum::<Cost>().as_waste().map(|_| copies)
    }
}

impl Setting<'_> {
    /// The flag of COPY that does the same. `file_mode` is given if the target is one file.
    fn flag(&self, file_mode: Option<u32>) -> Option<String> {
        if self.program == "chown" {
            // `chown app` keeps root's group, where `--chown=app` would not.
            let (user, group) = self.value.split_once(':').unwrap_or((self.value, "0"));
            let is_name = |name: &str| !name.is_empty() && !name.contains(['.', ':', '+']);
            return (is_name(user) && is_name(group)).then(|| format!("--chown={user}:{group}"));
        }
        // Only recent builders take a symbolic mode, and without a class it depends on the umask.
        let chmod: Chmod = self.value.parse().ok()?;
        let is_definite = self.value == "+x"
            || self.value.split(',').all(|clause| clause.starts_with(['u', 'g', 'o', 'a']));
        let mode =
            chmod.octal().or(file_mode.filter(|_| is_definite).map(|mode| chmod.apply(mode, false)))?;
        (mode <= 0o777).then(|| format!("--chmod={mode:03o}"))
    }
}
