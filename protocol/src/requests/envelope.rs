//! The envelope of a request and of its response.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Call, ErrorCode, Identity, RequestId, WireError, to_raw_json};

/// The payload of `request/<client>`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Request {
    pub id: RequestId,
    pub op: String,
    #[serde(default)]
    #[cfg_attr(test, ts(type = "object"))]
    pub args: Option<Box<RawValue>>,
    /// Given by hooks and by the agent's commands. Ignored from the network.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(skip))]
    pub identity: Option<Identity>,
}

impl Request {
    pub fn new<C: Call>(call: &C, identity: Option<Identity>) -> Request {
        let args = to_raw_json(call);
        Request { id: RequestId::random(), op: C::OP.to_owned(), args: Some(args), identity }
    }
}

/// The payload of `response/<client>`. It has an `error` and a `code` if the request failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Response {
    /// None if the request's id could not be read.
    pub id: Option<RequestId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(type = "unknown"))]
    pub result: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<ErrorCode>,
}

impl Response {
    pub fn new(id: Option<RequestId>, outcome: Result<Box<RawValue>, WireError>) -> Response {
        match outcome {
            Ok(result) => Response { id, result: Some(result), error: None, code: None },
            Err(WireError { error, code }) => {
                Response { id, result: None, error: Some(error), code: Some(code) }
            }
        }
    }

    /// The result of the call `C`, or why there is none.
    pub fn output<C: Call>(self) -> Result<C::Output, WireError> {
        if let Some(error) = self.error {
            return Err(WireError { error, code: self.code.unwrap_or_default() });
        }
        serde_json::from_str(self.result.as_deref().map_or("null", RawValue::get)).map_err(
            |error| {
                let error = format!("unexpected response to '{}': {error}", C::OP);
                WireError { error, code: ErrorCode::Unknown }
            },
        )
    }
}
