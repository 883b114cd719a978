//! A new container with all that another has written.

use overply_tree::Timestamp;

use crate::container::SHORT_ID_DIGITS;
use crate::create::Created;
use crate::start::Session;
use crate::{Container, Containers, Error, Mount, Result, Source, State, names};

pub struct Cloned {
    pub container: Container,
    /// What could not be shared, for lack of reflinks.
    pub copied_bytes: u64,
}

impl Containers<'_> {
    /// The clone has not been started. It has the source's settings, and a copy of its layer and of its anonymous
    /// volumes, from one moment. So that both can run, its ports on the host are any that are free.
    pub fn clone_container(&self, source: &str, name: &str) -> Result<Cloned> {
        names::check_name("container", name)?;
        let source = self.find(source)?;
        let original = self.store.writables().open(source.layer)?;
        let mut container = describe(&source, name)?;
        let paused = self.pause(&source)?;
        let (layer, mut copied_bytes) = self.store.writables().duplicate(&original)?;
        container.layer = layer.id();
        let (records, claim) = self.claim_new(&container)?;
        let mut session = Session { container: container.clone(), layer, is_recorded: false, claim };
        let mut created = Created::default();
        let reserved = self.reserve(&mut session, &mut created, records);
        let outcome = reserved.and_then(|()| {
            for (from, to) in source.mounts.iter().zip(&container.mounts) {
                if let Some((from, to)) =
                    from.volume_name().zip(to.volume_name()).filter(|(from, to)| from != to)
                {
                    copied_bytes += self.duplicate_volume(from, to)?;
                    // A removal renames a volume before it deletes any file, and drops the record only later.
                    if !self.volume_directory(from).exists() {
                        return Err(Error::NoSuchContainer(source.name.clone()));
                    }
                }
            }
            drop(paused);
            // A source that was removed meanwhile may have lost files as they were copied.
            self.find(&source.id)?;
            self.record_created(&mut session)
        });
        match outcome {
            Ok(()) => Ok(Cloned { container: session.container, copied_bytes }),
            Err(error) => Err(self.take_back(session, created, error)),
        }
    }
}

fn describe(source: &Container, name: &str) -> Result<Container> {
    let (id, now) = (names::random_id()?, Timestamp::now());
    let mut clone = Container {
        name: name.to_owned(),
        created: now.seconds,
        created_nanos: now.nanos,
        started: 0,
        state: State::Running,
        auto_remove: false,
        ..source.clone()
    };
    if source.hostname == source.short_id() {
        clone.hostname = id[..SHORT_ID_DIGITS].to_owned();
    }
    for mount in &mut clone.mounts {
        if let Source::Volume { anonymous: true, .. } = mount.source {
            *mount = Mount { read_only: mount.read_only, ..Mount::anonymous_volume(mount.target.clone())? };
        }
    }
    clone.service.ports.iter_mut().for_each(|port| port.host = 0..=0);
    Ok(Container { id, ..clone })
}
