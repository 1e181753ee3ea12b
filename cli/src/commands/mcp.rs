//! `mship mcp`: the agent's commands as MCP tools. A harness runs its MCP servers outside the
//! sandbox that keeps its shell from our socket.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context as _, Result};
use mship_protocol::{
    Decision, Kind, check_text, check_text_or_files,
    requests::{
        agent::{Ack, Answered, ClaimMode, Respond},
        scripts::{OpenQuestion, OpenThread},
    },
};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    handler::server::{tool::ToolCallContext, wrapper::Parameters},
    model::{CallToolRequestParams, CallToolResponse},
    schemars,
    service::RequestContext,
    tool, tool_handler, tool_router, transport,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{
    ask::ask_and_wait,
    inbox, messages,
    reply::{leftover_notice, tell_leftover},
    threads,
    wait::Wait,
};
use crate::{
    client::{Attacher, Client, Waiter},
    context::Context,
    harness, identity,
    output::Closed,
};

#[derive(clap::Args)]
#[command(
    after_help = "A harness starts this. 'mship hooks install' sets that up where it is needed.\n\n\
    Example:\n  mship mcp --workspace api"
)]
pub struct Args {}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let tools = Tools { context: Arc::new(context.clone()) };
        let served = runtime.block_on(async {
            tools.serve(transport::stdio()).await?.waiting().await?;
            Ok(())
        });
        // A wait that is still running has nobody left to tell.
        runtime.shutdown_background();
        served
    }
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct WaitArgs {
    /// The `cursor` of the last wait, so that mail you were shown wakes you no more.
    since: Option<String>,
    /// Seconds to wait. The default is 50; stay below your own timeout for tools.
    timeout: Option<u32>,
    /// Waits only for your own mail, which works while another agent listens.
    #[serde(default)]
    mine: bool,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct ThreadArgs {
    /// The thread's id, or a unique prefix of it.
    thread: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct ThreadsArgs {
    /// List only threads that have all of these words, in any order.
    search: Option<String>,
    /// List at most this many. The default is 50.
    limit: Option<usize>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReplyArgs {
    /// The thread's id, or a unique prefix of it.
    thread: String,
    /// Markdown, for a small screen. With files it may be left out.
    #[serde(default)]
    text: String,
    /// Absolute paths of files to attach, from the workspace or the temporary folder.
    #[serde(default)]
    files: Vec<PathBuf>,
    /// Hands the operator a task: the reply stays open as a card until they are done.
    #[serde(default)]
    needs_you: bool,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct NotifyArgs {
    /// Markdown, for a small screen. With files it may be left out.
    #[serde(default)]
    text: String,
    /// Absolute paths of files to attach, from the workspace or the temporary folder.
    #[serde(default)]
    files: Vec<PathBuf>,
    /// The default is the first line of the text.
    subject: Option<String>,
    /// Hands the operator a task: the message stays open as a card until they are done.
    #[serde(default)]
    needs_you: bool,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct AskArgs {
    /// The thread's id, or a unique prefix of it. Leave it out to ask in a new thread.
    thread: Option<String>,
    /// Markdown, for a small screen.
    question: String,
    /// Two or more choices.
    options: Vec<String>,
    /// The option that you recommend, counted from 0.
    recommend: Option<usize>,
    /// Accepts only the options, and no typed answer.
    #[serde(default)]
    no_free_text: bool,
    /// Accepts several options.
    #[serde(default)]
    multi: bool,
    /// Seconds to wait for the answer, which is then this call's result. With no answer by then, the
    /// question is withdrawn. Stay below your own timeout for tools.
    wait: Option<u32>,
}

/// The text of a tool's result, or of its failure.
type ToolResult = Result<String, String>;

struct Tools {
    context: Arc<Context>,
}

#[tool_router]
impl Tools {
    /// Shows every unanswered message from the operator, newest thread first.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn inbox(&self, call: RequestContext<RoleServer>) -> ToolResult {
        self.run(call, |client, out| {
            inbox::show(client, true, |threads| out.json(&json!({"threads": threads})))
        })
        .await
    }

    /// Waits for mail. Answer each of `threads`, then wait again with `since` set to `cursor`.
    /// On `timed_out`, wait again. On `skipped_duplicate_listener` with `holder_is_you`, a wait of
    /// yours is running already. Without that, another agent takes new threads: go on with `mine`.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn wait(
        &self,
        Parameters(args): Parameters<WaitArgs>,
        call: RequestContext<RoleServer>,
    ) -> ToolResult {
        self.run(call, move |client, out| {
            let since = args.since.map(|since| since.parse()).transpose()?;
            let timeout = Duration::from_secs(args.timeout.unwrap_or(50).into());
            let mut waiter = Waiter::new(client);
            waiter.interrupt = out.cancel.clone();
            Wait { since, mode: ClaimMode::Polite, is_own: args.mine, timeout }
                .run(waiter, |result| out.json(result))
        })
        .await
    }

    /// Shows a whole thread.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn messages(
        &self,
        Parameters(args): Parameters<ThreadArgs>,
        call: RequestContext<RoleServer>,
    ) -> ToolResult {
        self.run(call, |client, out| messages::show(client, args.thread, true, |it| out.json(it)))
            .await
    }

    /// Lists threads, newest first.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn threads(
        &self,
        Parameters(args): Parameters<ThreadsArgs>,
        call: RequestContext<RoleServer>,
    ) -> ToolResult {
        self.run(call, move |mut client, out| {
            let threads = threads::list(&mut client, args.search, args.limit.or(Some(50)))?;
            out.json(&json!({"threads": threads}))
        })
        .await
    }

    /// Replies in a thread, which answers the messages that you were shown.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn reply(
        &self,
        Parameters(args): Parameters<ReplyArgs>,
        call: RequestContext<RoleServer>,
    ) -> ToolResult {
        let ReplyArgs { thread, text, files, needs_you } = args;
        let kind = if needs_you { Kind::NeedsYou } else { Kind::Note };
        self.run(call, move |mut client, out| {
            check_text_or_files(&text, files.len())?;
            let answered = client.with_files(&files, Attacher::Agent, |client, files| {
                client.call(&Respond { thread, text, kind, decision: None, files })
            })?;
            out.answered("replied to", answered, &mut client)
        })
        .await
    }

    /// Tells the operator something in a new thread, which reaches their phone at once. What they
    /// write there comes to you as mail.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn notify(
        &self,
        Parameters(args): Parameters<NotifyArgs>,
        call: RequestContext<RoleServer>,
    ) -> ToolResult {
        let NotifyArgs { text, files, subject, needs_you } = args;
        let kind = if needs_you { Kind::NeedsYou } else { Kind::Note };
        self.run(call, move |mut client, out| {
            check_text_or_files(&text, files.len())?;
            let thread = client.with_files(&files, Attacher::Agent, |client, files| {
                client.call(&OpenThread { subject, from: None, text, kind, decision: None, files })
            })?;
            out.json(&json!({"thread_id": thread}))
        })
        .await
    }

    /// Asks the operator for a decision. Without `wait`, their choice comes later, as new mail in the
    /// thread.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn ask(
        &self,
        Parameters(args): Parameters<AskArgs>,
        call: RequestContext<RoleServer>,
    ) -> ToolResult {
        self.run(call, |client, out| ask(client, args, out)).await
    }

    /// Answers the messages that you were shown in a thread, without a reply.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn ack(
        &self,
        Parameters(args): Parameters<ThreadArgs>,
        call: RequestContext<RoleServer>,
    ) -> ToolResult {
        let ack = Ack { thread: args.thread };
        self.run(call, move |mut client, out| {
            out.answered("acknowledged", client.call(&ack)?, &mut client)
        })
        .await
    }

    /// Runs a command on a thread of its own, since a [`Client`] blocks. The workspace is looked up
    /// each time, so a server that is set up for every project starts in any folder.
    async fn run(
        &self,
        call: RequestContext<RoleServer>,
        command: impl FnOnce(Client, &mut Output) -> Result<()> + Send + 'static,
    ) -> ToolResult {
        let (context, cancel) = (self.context.clone(), call.ct);
        let mut identity = identity::of_command();
        // One server can be shared by conversations, or outlive the one that its environment names.
        for harness in harness::ALL {
            if let Some(session) =
                harness.profile().mcp_session_key.and_then(|key| call.meta.get(key)?.as_str())
            {
                identity
                    .inherited
                    .insert(0, identity::conversation(*harness, Some(session.to_owned())));
            }
        }
        let ran = tokio::task::spawn_blocking(move || {
            let mut out = Output { text: String::new(), cancel };
            command(context.agent_client_as(identity)?, &mut out).map(|()| out.text)
        });
        ran.await.context("the tool failed").flatten().map_err(|error| format!("{error:#}"))
    }
}

#[tool_handler(
    name = "mship",
    instructions = "A mailbox shared with the operator, who writes from a phone and sees only what \
        you send here. Answer every thread with reply, ask or ack. Each of a message's files has a \
        path, from which you can read it."
)]
impl ServerHandler for Tools {
    /// A plugin cannot set a call's `_meta`, so it names the conversation among the arguments.
    /// Under any other harness such an argument is the model's own, and is rejected.
    async fn call_tool(
        &self,
        mut request: CallToolRequestParams,
        mut call: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let around = harness::ALL.iter().filter(|it| it.is_around()).map(|it| it.profile());
        for key in
            around.filter(|it| it.mcp_session_is_argument).filter_map(|it| it.mcp_session_key)
        {
            if let Some(session) = request.arguments.as_mut().and_then(|it| it.remove(key)) {
                call.meta.entry(key).or_insert(session);
            }
        }
        Self::tool_router().call(ToolCallContext::new(self, request, call)).await
    }
}

fn ask(mut client: Client, args: AskArgs, out: &mut Output) -> Result<()> {
    let AskArgs { thread, question: text, options, recommend, no_free_text, multi, wait } = args;
    let decision =
        Decision { options, recommended: recommend, allow_free_text: !no_free_text, multi };
    check_text(&text)?;
    decision.check()?;
    let (kind, decision) = (Kind::Decision, Some(decision));
    let files = Vec::new();
    let call = match thread {
        Some(thread) => OpenQuestion::InThread(Respond { thread, text, kind, decision, files }),
        None => {
            OpenQuestion::New(OpenThread { subject: None, from: None, text, kind, decision, files })
        }
    };
    match (&call, wait) {
        (OpenQuestion::New(open), None) => out.json(&json!({"thread_id": client.call(open)?})),
        (OpenQuestion::InThread(respond), None) => {
            out.answered("asked", client.call(respond)?, &mut client)
        }
        (_, Some(seconds)) => {
            let (timeout, mut notice) = (Duration::from_secs(seconds.into()), None);
            // This result may never be read, so the mail in the notice is not marked as shown.
            let answer =
                ask_and_wait(client, &call, timeout, out.cancel.clone(), |client, answered| {
                    notice = leftover_notice(client, answered);
                    Ok(())
                })?;
            let mut result = json!(answer);
            if let Some(notice) = notice {
                result["notice"] = notice.into();
            }
            out.json(&result)
        }
    }
}

/// Stands in for a command's standard output.
struct Output {
    text: String,
    cancel: CancellationToken,
}

impl Output {
    /// Fails once the call is cancelled, so that mail which nobody will read is not marked shown.
    /// `result` must be an object: Gemini CLI rejects a result whose text is a JSON array.
    fn json(&mut self, result: &impl Serialize) -> Result<()> {
        anyhow::ensure!(!self.cancel.is_cancelled(), Closed);
        self.text = serde_json::to_string(result)?;
        Ok(())
    }

    fn answered(&mut self, done: &str, answered: Answered, client: &mut Client) -> Result<()> {
        self.text = format!("{done} {}", answered.thread);
        tell_leftover(client, &answered, |notice| {
            anyhow::ensure!(!self.cancel.is_cancelled(), Closed);
            self.text += &format!("; {notice}");
            Ok(())
        })
    }
}
