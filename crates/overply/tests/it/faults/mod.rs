//! Crashes, full disks, crowds and hostile input: nothing is lost, and nothing leaves the store.

mod check;
mod crowd;
mod disk;
mod formats;
mod full_disk;
mod hostile_tar;
mod kill;
mod limits;
mod power_loss;
mod untrusted;
mod watched;
mod workload;
