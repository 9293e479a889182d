//! Instruction files, and `kimbho init`.

mod files;
mod init;
