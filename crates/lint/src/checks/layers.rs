//! Commands that touch files of earlier layers.

use std::collections::{BTreeMap, BTreeSet};

use overply_dockerfile::Span;

use crate::follow::{Action, Touch, Trace};
use crate::{Cost, Finding, Level, Rule};

/// All that one step does of one kind, shown at its most costly command.
struct Group<'a> {
    worst: &'a Touch,
    /// "this mv" or "these 4 mv commands".
    subject: String,
    is_plural: bool,
    cost: Cost,
    changed: Cost,
}

impl<'a> Group<'a> {
    fn new(touches: &[&'a Touch]) -> Option<Self> {
        let worst = *touches.iter().max_by_key(|touch| (touch.cost.bytes, touch.cost.files))?;
        let commands = touches
            .iter()
            .map(|touch| (touch.place.span, &touch.place.script))
            .collect::<BTreeSet<_>>()
            .len();
        let programs = touches.iter().map(|touch| touch.program.as_str()).collect::<BTreeSet<_>>();
        let programs = Vec::from_iter(programs).join(" and ");
        let subject = match (commands, worst.place.in_script()) {
            (1, script) if script.is_empty() => format!("this {programs}"),
            (1, script) => format!("the {programs}{script}"),
            (_, script) if script.is_empty() => format!("these {commands} {programs} commands"),
            (_, script) => format!("{commands} {programs} commands, the worst{script},"),
        };
        let (cost, changed) =
            (touches.iter().map(|touch| touch.cost).sum(), touches.iter().map(|touch| touch.changed).sum());
        Some(Self { worst, subject, is_plural: commands > 1, cost, changed })
    }

    fn verb<'b>(&self, singular: &'b str, plural: &'b str) -> &'b str {
        if self.is_plural { plural } else { singular }
    }

    fn copied(&self, shipped: bool) -> Option<(Level, String)> {
        let copies = format!("{} {} {} on Docker", self.subject, self.verb("copies", "copy"), self.cost);
        let Some(waste) = self.changed.as_waste().filter(|_| shipped) else {
            return Some((
                self.cost.as_delay()?,
                format!("{copies}, which costs time but no space in the image"),
            ));
        };
        let what = match self.changed {
            changed if changed != self.cost => changed.to_string(),
            Cost { files: 0, .. } | Cost { files: 1, unmeasured: false, .. } => "it".to_owned(),
            _ => "them".to_owned(),
        };
        Some((waste, format!("{copies}, and {} {what} twice", self.verb("ships", "ship"))))
    }

    fn deleted(&self, shipped: bool) -> Option<(Level, String)> {
        let level = self.cost.as_waste().filter(|_| shipped)?;
        let verb = self.verb("hides", "hide");
        Some((
            level,
            format!(
                "{} {verb} {}, but an earlier layer keeps the bytes in the image",
                self.subject, self.cost
            ),
        ))
    }
}

/// `shipped` says whether the step's layer is part of the final image.
pub(crate) fn layers(trace: &Trace, shipped: bool) -> Vec<Finding> {
    let mut by_action: BTreeMap<Action, Vec<&Touch>> = BTreeMap::new();
    trace.touches.iter().for_each(|touch| by_action.entry(touch.action).or_default().push(touch));
    let finding = |(action, touches): (Action, Vec<&Touch>)| {
        let group = Group::new(&touches)?;
        let (rule, verdict) = match action {
            Action::Move => (Rule::MoveAcrossLayers, group.copied(shipped)),
            Action::SetAttributes => (Rule::ChownAcrossLayers, group.copied(shipped)),
            Action::SetTime => (Rule::TouchAcrossLayers, group.copied(shipped)),
            Action::Edit => (Rule::EditAcrossLayers, group.copied(shipped)),
            Action::Delete => (Rule::DeleteAcrossLayers, group.deleted(shipped)),
            Action::DeleteArchive => (Rule::ArchiveLeftInLayer, group.deleted(shipped)),
        };
        let (level, message) = verdict?;
        Some(Finding::new(rule, level, group.worst.place.span, message, rule.remedy()).costing(group.cost))
    };
    by_action.into_iter().filter_map(finding).collect()
}

/// What the entrypoint copies up in every container.
pub(crate) fn container_start(trace: &Trace) -> Option<Finding> {
    let copies = |touch: &&Touch| !matches!(touch.action, Action::Delete | Action::DeleteArchive);
    let group = Group::new(&trace.touches.iter().filter(copies).collect::<Vec<_>>())?;
    let (rule, level, verb) = (Rule::CopyUpAtStart, group.cost.as_waste()?, group.verb("copies", "copy"));
    let message = format!("{} {verb} {} into every new container on Docker", group.subject, group.cost);
    Some(Finding::new(rule, level, group.worst.place.span, message, rule.remedy()).costing(group.cost))
}

pub(crate) fn unparsed(trace: &Trace) -> impl Iterator<Item = Finding> {
    trace.unparsed.iter().map(|place| {
        let message = format!(
            "the shell syntax{} could not be parsed, so its script was not checked",
            place.in_script()
        );
        let help = "look for an unclosed quote, bracket or block; if the script does run, lint does not know \
                    this syntax, or the script is too deep, or has more than 128 KiB or 1,000 brackets";
        Finding::not_checked(place.span, message, help)
    })
}

/// `shell` is the first word of the SHELL that a RUN at `span` has.
pub(crate) fn other_shell(shell: &str, span: Span) -> Finding {
    let message =
        format!("lint does not know the shell `{shell}`, so the commands that it runs were not checked");
    Finding::not_checked(span, message, "lint reads sh, bash, dash, ash, ksh and zsh")
}
