//! The envelope of a request and of its response.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};

use crate::{RequestId, is_default};

/// The arguments of one operation, which name it and the type of its result.
pub trait Call: Serialize + DeserializeOwned {
    const OP: &'static str;
    type Output: Serialize + DeserializeOwned;
}

/// Makes a type the arguments of an operation: `call!(Type, "op" -> Output)`.
#[macro_export]
macro_rules! call {
    ($args:ty, $op:literal -> $output:ty) => {
        impl $crate::Call for $args {
            const OP: &'static str = $op;
            type Output = $output;
        }
    };
}

/// The payload of `request/<client>`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    pub op: String,
    #[serde(default)]
    pub args: Option<Box<RawValue>>,
    /// The process that a command says is its agent. Ignored from the network.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent_pid: Option<u32>,
}

impl Request {
    pub fn new<C: Call>(call: &C, agent_pid: Option<u32>) -> Request {
        let args = to_raw_value(call).expect("wire types have only string keys");
        Request { id: RequestId::random(), op: C::OP.to_owned(), args: Some(args), agent_pid }
    }
}

/// The payload of `response/<client>`. It has an `error` if the request failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Response {
    /// None if the request's id could not be read.
    pub id: Option<RequestId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Response {
    pub fn new(id: Option<RequestId>, outcome: Result<Box<RawValue>, String>) -> Response {
        match outcome {
            Ok(result) => Response { id, result: Some(result), error: None },
            Err(error) => Response { id, result: None, error: Some(error) },
        }
    }

    /// The result of the call `C`, or why there is none.
    pub fn output<C: Call>(self) -> Result<C::Output, String> {
        if let Some(error) = self.error {
            return Err(error);
        }
        serde_json::from_str(self.result.as_deref().map_or("null", RawValue::get))
            .map_err(|error| format!("unexpected response to '{}': {error}", C::OP))
    }
}
