//! `overply explain`, and through it the limits on images.

mod causes;
mod containers;
mod fixture;
mod page;
mod refusals;
mod sources;
