//! How a command ends.

use anyhow::Result;

use crate::output::Closed;

/// The result of a command that has already printed all of its output.
pub enum Exit {
    Success,
    Failure,
    /// An idle hook has mail for its agent, which exit code 2 signals to the harness.
    Wake,
}

impl Exit {
    /// Ends a command that has `printed` its result. A failure stays one if the output was closed.
    pub fn after(printed: Result<()>, has_succeeded: bool) -> Result<Exit> {
        match printed {
            Err(error) if !error.is::<Closed>() => Err(error),
            _ => Ok(if has_succeeded { Exit::Success } else { Exit::Failure }),
        }
    }
}
