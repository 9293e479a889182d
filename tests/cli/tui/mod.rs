//! The terminal interface: its parts, its screens, and the real binary in a pseudo-terminal.

mod commands;
mod conversation;
mod editing;
mod limits;
mod plans;
mod rendering;
mod screens;
mod sessions;
mod slash;
mod tmux;
