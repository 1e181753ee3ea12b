//! ntfy, the second route. Its server reads all that it is sent, so text is left out by default.

use mship_bridge::push::Item;
use mship_protocol::{HostId, Kind, Report, Secret};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use url::Url;

use super::preview::{Preview, verb};

pub struct Ntfy {
    server: Url,
    topic: String,
    pub token: Option<Secret>,
    /// Whether subjects and previews are sent.
    pub with_text: bool,
    /// The app's address, which a tap opens.
    pub app: Option<Url>,
}

#[derive(Debug, thiserror::Error)]
#[error("the ntfy address must end in a topic of 1 to 64 of A-Z, a-z, 0-9, '_' and '-'")]
pub struct NoTopic;

impl Ntfy {
    /// A route to the topic at `url`, such as `https://ntfy.sh/k3f9x7`.
    pub fn new(url: &Url) -> Result<Ntfy, NoTopic> {
        let (folder, topic) = url.path().trim_end_matches('/').rsplit_once('/').ok_or(NoTopic)?;
        let is_plain = topic.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
        if !is_plain || topic.len() > 64 {
            return Err(NoTopic);
        }
        let mut server = url.clone();
        server.set_path(&format!("{folder}/"));
        Ok(Ntfy { server, topic: topic.to_owned(), token: None, with_text: false, app: None })
    }

    /// The notification of `items`. A tap opens the thread of `last`.
    pub(super) fn message(&self, host: &HostId, last: &Item, items: &[Item]) -> Value {
        let Item { workspace, reply, .. } = last;
        let (what, priority) = match (reply.message.kind, reply.message.report) {
            _ if items.len() > 1 => {
                (format!("There are {} reports from your agents", items.len()), 3)
            }
            (_, Some(Report::Finished)) => ("The agent has finished".into(), 3),
            (_, Some(report)) => (format!("The agent {}", verb(report)), 4),
            _ if reply.message.permission.is_some() => ("The agent needs an approval".into(), 4),
            (Kind::Note, None) => ("The agent replied".into(), 3),
            (Kind::NeedsYou, None) => ("The agent needs you".into(), 4),
            (Kind::Decision, None) => ("The agent needs a decision".into(), 4),
        };
        let (title, message) = match self.with_text.then(|| Preview::of_all(last, items)) {
            Some(Preview { title, body, .. }) => (title, body),
            None => (workspace.to_string(), what),
        };
        let thread = &reply.message.thread_id;
        let click = self.app.as_ref().map(|app| format!("{app}#/t/{host}/{workspace}/{thread}"));
        json!({"title": title, "message": message, "priority": priority, "click": click})
    }

    /// The message goes as JSON, so that no text is ever in a header.
    pub(super) fn request(&self, client: &Client, mut message: Value) -> RequestBuilder {
        message["topic"] = self.topic.as_str().into();
        let request = client.post(self.server.clone()).json(&message);
        match &self.token {
            Some(token) => request.bearer_auth(token.expose()),
            None => request,
        }
    }
}
