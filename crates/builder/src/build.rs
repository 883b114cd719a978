//! One build under way.

use std::collections::HashSet;

use parking_lot::Mutex;

use crate::ahead::Ahead;
use crate::cache::Cache;
use crate::originals::Originals;
use crate::outline::Outlines;
use crate::reuse::Recorder;
use crate::services::Services;
use crate::{BuildOptions, Executor};

pub(crate) struct Build<'a> {
    pub services: &'a Services,
    pub options: &'a BuildOptions,
    pub executor: &'a dyn Executor,
    pub cache: Cache<'a>,
    /// A step that ignores the cache empties its cache mounts, as in BuildKit, but only once in a build.
    pub emptied_mounts: Mutex<HashSet<String>>,
    pub originals: Originals,
    pub outlines: Outlines<'a>,
    pub ahead: Ahead<'a>,
    pub recorder: Recorder<'a>,
}
