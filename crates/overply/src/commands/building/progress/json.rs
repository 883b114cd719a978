//! Progress for programs: one JSON object per line.

use std::collections::BTreeMap;
use std::time::Duration;

use overply_builder::{Built, BuiltImage, Event};
use overply_registry::{Transfer, TransferState};
use overply_runtime::Stream;
use overply_tree::{Costs, Totals};
use serde_json::{Value, json};

use super::task::Task;
use crate::output::escape_json;
use crate::snippet::SourceFile;

pub(super) fn event(event: Event<'_>, tasks: &BTreeMap<usize, Task>, source: Option<&SourceFile>) -> String {
    let about = |id: usize, name: &str, mut fields: Value| {
        let task = tasks.get(&id);
        let place = task.and_then(|task| task.place.as_ref());
        fields["event"] = format!("{}_{name}", if place.is_some() { "step" } else { "task" }).into();
        fields["id"] = id.into();
        fields["text"] = json!(task.map(|task| &task.text));
        if let Some((stage, ..)) = place {
            fields["stage"] = stage.as_str().into();
        }
        fields
    };
    line(&match event {
        Event::Dockerfile { .. } => return String::new(),
        Event::Transfer(moved) => return transfer(moved),
        Event::Started { id, .. } => about(id, "started", json!({})),
        Event::Failed { id } => about(id, "failed", json!({})),
        Event::Finished { id, cached, time, costs: sums } => about(
            id,
            "finished",
            json!({"cached": cached, "seconds": time.as_secs_f64(), "costs": costs(sums)}),
        ),
        Event::CacheMiss { id, reason } => json!({"event": "cache_miss", "id": id, "reason": reason}),
        Event::Reused { id, reason } => about(id, "reused", json!({"reason": reason})),
        Event::Output { id, stream, line } => {
            let stream = if stream == Stream::Stdout { "stdout" } else { "stderr" };
            json!({"event": "output", "id": id, "stream": stream, "line": line})
        }
        Event::Warning { message, span } => {
            let line = source.zip(span).map(|(source, span)| span.position(&source.text).0);
            json!({"event": "warning", "message": message, "line": line})
        }
        Event::ShellOpened => return String::new(),
    })
}

fn transfer(Transfer { digest, size, state }: Transfer) -> String {
    let state = match state {
        TransferState::Moving(_) => return String::new(),
        TransferState::Downloaded => "downloaded",
        TransferState::Uploaded => "uploaded",
        TransferState::Exists => "exists",
        TransferState::Mounted => "mounted",
    };
    line(&json!({"event": "transfer", "digest": digest, "bytes": size, "state": state}))
}

pub(super) fn finished(built: &Built, time: Duration) -> String {
    let image = |image: &BuiltImage| {
        json!({
            "id": image.id,
            "platform": image.platform.to_string(),
            "layers": image.layers,
            "added_bytes": image.added_bytes,
            "saved_bytes": image.saved_bytes,
        })
    };
    let images: Value = built.images.iter().map(image).collect();
    let digest = built.descriptor.as_ref().map(|descriptor| descriptor.digest);
    line(
        &json!({"event": "build_finished", "seconds": time.as_secs_f64(), "images": images, "digest": digest}),
    )
}

fn costs(costs: Costs) -> Value {
    let sum = |totals: Totals| json!({"entries": totals.entries, "bytes": totals.bytes});
    json!({
        "added": sum(costs.added),
        "moved": sum(costs.moved),
        "metadata_only": sum(costs.metadata_only),
        "copied_up": sum(costs.copied_up),
        "deleted": sum(costs.deleted),
    })
}

fn line(value: &Value) -> String {
    escape_json(&value.to_string()) + "\n"
}
