//! Auto-memory.

mod agent;
mod citations;
mod commands;
mod secrets;
mod wording;
