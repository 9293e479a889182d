//! What the tests share: a scratch home and project, a model server, and turns between them.

pub mod bench;
pub mod home;
pub mod mock;
pub mod output;
pub mod pty;
pub mod steps;
