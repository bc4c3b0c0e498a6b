//! The testkit, through its public API and over real sockets.

mod cache;
mod client;
mod dialects;
mod fakes;
mod faults;
mod rejections;
mod replies;
mod thinking;
