//! Every provider, through the binary, against servers on loopback.

mod account;
mod aws;
mod cache;
mod ceiling;
mod check;
mod contract;
mod google;
mod issuer;
mod keyless;
mod models;
mod openai;
mod provider;
mod selection;
