//! A terminal coding agent that never forgets.
//!
//! The modules are declared in layers. Each uses only those of earlier groups, and `headless` and
//! `tui` see only `protocol`, `config` and the engine's handle.

pub mod detached;
pub mod error;
pub mod stamp;
pub mod sync;

pub mod json;
pub mod text;

pub mod front_matter;
pub mod intake;

pub mod protocol;

pub mod config;

pub mod app;

pub mod permission;
pub mod provider;
pub mod search;

pub mod import;
pub mod repo;
pub mod sandbox;

pub mod hook;
pub mod recall;

pub mod workspace;

pub mod instructions;
pub mod lsp;
pub mod mcp;
pub mod memory;
pub mod roster;
pub mod skill;
pub mod telemetry;

pub mod context;
pub mod tool;

pub mod agent;

pub mod plan;

pub mod command;

pub mod engine;

pub mod headless;
pub mod tui;

pub mod acp;
pub mod server;

pub mod cli;
