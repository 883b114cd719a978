//! Stages and targets often begin alike. One does the work, and the others then find it in the cache.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use overply_image::Digest;
use parking_lot::{Mutex, MutexGuard};

use crate::Result;
use crate::key::CacheKey;
use crate::services::Services;

/// How soon a build that waits for another notices that it is cancelled.
const CANCEL_CHECK: Duration = Duration::from_millis(50);

/// The locks of a session's builds. Each lasts as long as a build that has asked for it.
#[derive(Default)]
pub(crate) struct StepLocks {
    locks: Mutex<HashMap<CacheKey, Weak<StepLock>>>,
    /// The executions that were made with the cache turned off, each with its build.
    afresh: Mutex<HashMap<Digest, Weak<Services>>>,
}

/// It guards the build that was at the step last.
#[derive(Default)]
pub(crate) struct StepLock(Mutex<Weak<Services>>);

impl StepLocks {
    pub fn get(&self, step: CacheKey) -> Arc<StepLock> {
        let mut locks = self.locks.lock();
        if locks.len() == locks.capacity() {
            locks.retain(|_, lock| lock.strong_count() > 0);
        }
        let lock = locks.get(&step).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(step, Arc::downgrade(&lock));
        lock
    }

    pub fn note_afresh(&self, execution: Digest, services: &Arc<Services>) {
        let mut afresh = self.afresh.lock();
        if afresh.len() == afresh.capacity() {
            afresh.retain(|_, build| build.strong_count() > 0);
        }
        afresh.entry(execution).or_insert_with(|| Arc::downgrade(services));
    }

    /// Whether a build that is still running made it without the cache. As in BuildKit, others without
    /// the cache then take it.
    pub fn is_afresh(&self, execution: Digest) -> bool {
        self.afresh.lock().get(&execution).is_some_and(|build| build.strong_count() > 0)
    }
}

impl StepLock {
    /// If another build was here before, its result is published, so that this build can see it.
    pub fn acquire(&self, services: &Arc<Services>) -> Result<MutexGuard<'_, Weak<Services>>> {
        let guard = loop {
            match self.0.try_lock_for(CANCEL_CHECK) {
                Some(guard) => break guard,
                None => services.check_cancelled()?,
            }
        };
        if let Some(other) = guard.upgrade().filter(|other| !Arc::ptr_eq(other, services))
            && let Err(error) = other.store.flush()
        {
            tracing::debug!(%error, "another build cannot publish its step, so it runs again");
        }
        Ok(guard)
    }
}
