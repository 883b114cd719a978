//! `overply explain`, and through it the limits on images.

mod advice;
mod causes;
mod containers;
mod fixture;
mod page;
mod refusals;
mod sources;
