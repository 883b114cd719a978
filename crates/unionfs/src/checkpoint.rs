//! The shortest run of records that rebuilds a table, for replacing a long journal.

use overply_tree::TreeError;

use crate::ino::Ino;
use crate::inode::{Body, Inode};
use crate::record::Record;
use crate::span::Source;
use crate::table::Table;

pub(crate) fn checkpoint(table: &Table, mut emit: impl FnMut(Record<'_>)) -> Result<(), TreeError> {
    for (&first, numbered) in &table.numbered {
        emit(Record::Number { directory: numbered.directory, first });
    }
    for (&ino, inode) in table.inodes.iter().filter(|(_, inode)| inode.changed) {
        describe(ino, inode, &mut emit);
    }
    for (&directory, inode) in &table.inodes {
        let Body::Directory(listing) = &inode.body else { continue };
        for &position in &listing.removed {
            emit(Record::Unbind { directory, name: &listing.lower.children()?[position].name });
        }
        for (name, ino) in listing.added.values() {
            emit(Record::Bind { directory, name, ino: *ino });
        }
    }
    Ok(())
}

fn describe(ino: Ino, inode: &Inode, emit: &mut impl FnMut(Record<'_>)) {
    match &inode.lower {
        Some(lower) => {
            for name in lower.entry.meta.xattrs.keys() {
                emit(Record::Xattr { ino, name, value: None });
            }
        }
        None => emit(Record::Create {
            ino,
            file_type: inode.file_type(),
            device: inode.device(),
            target: if let Body::Symlink(target) = &inode.body { target } else { &[] },
        }),
    }
    emit(Record::meta(ino, &inode.meta, inode.ctime));
    for (name, value) in &inode.meta.xattrs {
        emit(Record::Xattr { ino, name, value: Some(value) });
    }
    if let Body::File { size, spans } = &inode.body {
        emit(Record::Resize { ino, size: *size });
        for span in spans.cover(0..*size).filter(|span| span.source != Source::Lower) {
            emit(Record::Map { ino, span });
        }
    }
}
