//! The envelope of a request and of its response.
//!
//! A payload is JSON, and may go on with one NUL byte and raw bytes: the body.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Call, ErrorCode, Identity, RequestId, WireError, to_json, to_raw_json};

/// The version of mship. Requests that only commands make can change with any version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Splits a payload into its JSON and its body. JSON never holds a raw NUL.
pub fn split_body(payload: &[u8]) -> (&[u8], &[u8]) {
    match payload.iter().position(|byte| *byte == 0) {
        Some(end) => (&payload[..end], &payload[end + 1..]),
        None => (payload, &[]),
    }
}

fn with_body(json: Vec<u8>, body: &[u8]) -> Vec<u8> {
    if body.is_empty() { json } else { [&json[..], &[0], body].concat() }
}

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
    #[serde(skip)]
    pub body: Vec<u8>,
}

impl Request {
    pub fn new<C: Call>(call: &C, identity: Option<Identity>) -> Request {
        let args = to_raw_json(call);
        Request {
            id: RequestId::random(),
            op: C::OP.to_owned(),
            args: Some(args),
            identity,
            body: Vec::new(),
        }
    }

    /// A command's request, whose `op` ends in `@` and [`VERSION`]. A `serve` of another version
    /// knows no such operation and applies nothing, whereas it would ignore a new field.
    pub fn of_command<C: Call>(call: &C, identity: Option<Identity>) -> Request {
        Request { op: format!("{}@{VERSION}", C::OP), ..Request::new(call, identity) }
    }

    pub fn from_payload(payload: &[u8]) -> serde_json::Result<Request> {
        let (json, body) = split_body(payload);
        Ok(Request { body: body.to_vec(), ..serde_json::from_slice(json)? })
    }

    pub fn to_payload(&self) -> Vec<u8> {
        with_body(to_json(self), &self.body)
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
    #[serde(skip)]
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(id: Option<RequestId>, outcome: Result<Box<RawValue>, WireError>) -> Response {
        let body = Vec::new();
        match outcome {
            Ok(result) => Response { id, result: Some(result), error: None, code: None, body },
            Err(WireError { error, code }) => {
                Response { id, result: None, error: Some(error), code: Some(code), body }
            }
        }
    }

    pub fn from_payload(payload: &[u8]) -> serde_json::Result<Response> {
        let (json, body) = split_body(payload);
        Ok(Response { body: body.to_vec(), ..serde_json::from_slice(json)? })
    }

    pub fn to_payload(&self) -> Vec<u8> {
        with_body(to_json(self), &self.body)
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
