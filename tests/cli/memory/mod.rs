//! Settings, trust, instructions and auto-memory.

mod agent;
mod citations;
mod commands;
mod config;
mod import;
mod init;
mod instructions;
mod reference;
mod secrets;
mod trust;
mod wording;
