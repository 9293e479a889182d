//! The one warning that a server's faults cost.

use std::sync::{Arc, Mutex};

use crate::error::Error;
use crate::sync::lock;

#[derive(Clone, Default)]
pub(super) struct Complaints(Arc<Mutex<Complaint>>);

#[derive(Default)]
struct Complaint {
    text: Option<String>,
    is_told: bool,
}

impl Complaints {
    /// A fault that the server may survive. The first one counts.
    pub fn note(&self, text: String) {
        lock(&self.0).text.get_or_insert(text);
    }

    /// A failure, which matters more than what led up to it.
    pub fn fail(&self, error: &Error) {
        let hint = error.hint.as_ref().map(|hint| format!("; {hint}"));
        lock(&self.0).text = Some(error.message.clone() + &hint.unwrap_or_default());
    }

    /// What the user has yet to be told.
    pub fn take(&self) -> Option<String> {
        let mut complaint = lock(&self.0);
        let text = complaint.text.take().filter(|_| !complaint.is_told)?;
        complaint.is_told = true;
        Some(text)
    }

    /// Lets the next fault be told again.
    pub fn reset(&self) {
        *lock(&self.0) = Complaint::default();
    }
}
