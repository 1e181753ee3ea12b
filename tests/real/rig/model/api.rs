//! The three model APIs, as far as the agent programs need them.

use axum::{
    Json,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{Request, step::Answer};

#[derive(Clone, Copy)]
pub enum Api {
    /// Anthropic's, for Claude Code and opencode.
    Messages,
    /// OpenAI's, for Codex.
    Responses,
    /// Google's, for Gemini CLI.
    GenerateContent { is_stream: bool },
}

impl Api {
    pub fn at(path: &str) -> Option<Api> {
        match path.rsplit(['/', ':']).next()? {
            "messages" => Some(Api::Messages),
            "responses" => Some(Api::Responses),
            "generateContent" => Some(Api::GenerateContent { is_stream: false }),
            "streamGenerateContent" => Some(Api::GenerateContent { is_stream: true }),
            _ => None,
        }
    }

    /// Whether the program asks for itself, as for a title. Such a request uses up no step.
    pub fn is_side_request(self, request: &Request) -> bool {
        match self {
            Api::Responses => request.all.contains("single-line task title"),
            _ => request.body["tools"].as_array().is_none_or(Vec::is_empty),
        }
    }

    pub fn respond(self, request: &Request, answer: Answer) -> Response {
        match self {
            Api::Messages => event_stream(&message_events(request, answer)),
            Api::Responses => event_stream(&response_events(answer)),
            Api::GenerateContent { is_stream: true } => event_stream(&[generated_content(answer)]),
            Api::GenerateContent { is_stream: false } => {
                Json(generated_content(answer)).into_response()
            }
        }
    }
}

fn event_stream(events: &[Value]) -> Response {
    let format = |event: &Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    let body: String = events.iter().map(format).collect();
    ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
}

fn new_id(prefix: &str) -> String {
    format!("{prefix}_{:016x}", fastrand::u64(..))
}

fn message_events(request: &Request, answer: Answer) -> Vec<Value> {
    let tool_use = |name: &str, input: Value| {
        let block = json!({"type": "tool_use", "id": new_id("toolu"), "name": name, "input": {}});
        (block, json!({"type": "input_json_delta", "partial_json": input.to_string()}), "tool_use")
    };
    // The two programs name their tools differently.
    let mut tools = request.body["tools"].as_array().into_iter().flatten();
    let is_opencode = tools.any(|tool| tool["name"] == "bash");
    let (shell, mcp_prefix) =
        if is_opencode { ("bash", "mship_") } else { ("Bash", "mcp__mship__") };

    let (block, delta, stop_reason) = match answer {
        Answer::Text(text) => {
            let block = json!({"type": "text", "text": ""});
            (block, json!({"type": "text_delta", "text": text}), "end_turn")
        }
        Answer::Shell(command) => {
            tool_use(shell, json!({"command": command, "description": "A scripted command"}))
        }
        Answer::Tool { name, input } => tool_use(&name, input),
        Answer::Mcp { tool, input } => tool_use(&format!("{mcp_prefix}{tool}"), input),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let message = json!({
        "id": new_id("msg"), "type": "message", "role": "assistant",
        "model": request.body["model"], "content": [], "usage": usage,
    });
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn response_events(answer: Answer) -> Vec<Value> {
    // Codex runs most tools from JavaScript, which is the input of its tool `exec`.
    let exec = |script: String| {
        let id = new_id("call");
        json!({"type": "custom_tool_call", "call_id": id, "name": "exec", "input": script})
    };
    let item = match answer {
        Answer::Text(text) => json!({
            "type": "message", "id": new_id("msg"), "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
        }),
        Answer::Shell(command) => {
            let input = json!({"cmd": command, "yield_time_ms": 30_000});
            exec(format!("text((await tools.exec_command({input})).output)"))
        }
        Answer::Mcp { tool, input } => exec(format!(
            "for (const part of (await tools.mcp__mship__{tool}({input})).content) text(part.text)"
        )),
        Answer::Tool { input: Value::String(script), .. } => exec(script),
        Answer::Tool { name, input } => {
            let (namespace, name) = name.split_once('.').unwrap_or(("functions", &name));
            json!({
                "type": "function_call", "call_id": new_id("call"),
                "namespace": namespace, "name": name, "arguments": input.to_string(),
            })
        }
    };
    let response = json!({"id": new_id("resp")});
    vec![
        json!({"type": "response.created", "response": response}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": response}),
    ]
}

fn generated_content(answer: Answer) -> Value {
    let call = |name: &str, args: Value| json!({"functionCall": {"name": name, "args": args}});
    let part = match answer {
        Answer::Text(text) => json!({"text": text}),
        Answer::Shell(command) => call("run_shell_command", json!({"command": command})),
        Answer::Tool { name, input } => call(&name, input),
        Answer::Mcp { tool, input } => call(&format!("mcp_mship_{tool}"), input),
    };
    json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]})
}
