//! An agent or a script opens a thread, or waits for the operator's answer.

use mship_os::Process;
use mship_protocol::{
    AgentId, Kind, MessageId, ThreadId,
    requests::scripts::{Asked, OpenQuestion, OpenThread, QuestionStatus, ReadQuestion},
};

use super::{AgentView, Workspace};
use crate::{BridgeError, mailbox::Purpose, schema::Question};

impl AgentView<'_> {
    pub fn open_thread(&mut self, call: OpenThread) -> Result<ThreadId, BridgeError> {
        let (is_ask, author) = (call.kind == Kind::Decision, self.author());
        let id = self.request.clone().into();
        let thread = self.workspace.mailbox.open_thread(id, call, author, false)?;
        self.set_ends_on_answer(is_ask);
        Ok(thread)
    }

    /// `process` is the caller's.
    pub(crate) fn open_question(
        &mut self,
        call: OpenQuestion,
        process: Process,
    ) -> Result<Asked, BridgeError> {
        let (card, agent) = (MessageId::from(self.request.clone()), self.author());
        let (thread, answered) = match call {
            OpenQuestion::New(call) => {
                (self.workspace.mailbox.open_thread(card.clone(), call, agent.clone(), true)?, None)
            }
            OpenQuestion::InThread(call) => {
                let answered = self.respond_for(call, Purpose::AnswerAndWait)?;
                (answered.thread.clone(), Some(answered))
            }
        };
        // What the agent does with the answer is still news to the operator.
        self.set_ends_on_answer(false);
        let question = Question { card, thread, process, agent };
        self.workspace.mailbox.add_question(&question);
        self.workspace.agents.unwatched.push(process);
        self.workspace.update_asker(&question)?;
        Ok(Asked { card: question.card, answered })
    }

    pub fn read_question(&mut self, call: &ReadQuestion) -> Result<QuestionStatus, BridgeError> {
        let status = self.workspace.mailbox.question_status(&call.card)?;
        if matches!(status, QuestionStatus::Open) && !call.give_up {
            return Ok(status);
        }
        let pid = self.pid;
        self.workspace.end_questions(|it| it.card == call.card && it.process.pid == pid)?;
        self.workspace.mailbox.question_status(&call.card)
    }

    /// The agent that a new thread belongs to. A one-shot run gets no mail, so it counts as a script.
    fn author(&self) -> Option<AgentId> {
        self.me.clone().filter(|id| self.workspace.agents.get(id).is_some_and(|it| it.is_listed()))
    }

    fn set_ends_on_answer(&mut self, ends_on_answer: bool) {
        if let Some(turn) = self.agent().and_then(|agent| agent.row.turn.as_mut()) {
            turn.ends_on_answer = ends_on_answer;
        }
    }
}

impl Workspace<'_> {
    /// Ends the questions that `is_over` picks, and returns the processes that wait on the others.
    pub(crate) fn end_questions(
        &mut self,
        is_over: impl Fn(&Question) -> bool,
    ) -> Result<Vec<Process>, BridgeError> {
        let (over, open): (Vec<_>, _) = self.mailbox.questions()?.into_iter().partition(is_over);
        for question in &over {
            self.mailbox.end_question(question)?;
            self.update_asker(question)?;
        }
        Ok(open.into_iter().map(|question| question.process).collect())
    }

    /// Whether one of the agent's commands waits for the operator.
    pub(super) fn has_question(&self, id: &AgentId) -> Result<bool, BridgeError> {
        Ok(self.mailbox.questions()?.iter().any(|it| it.agent.as_ref() == Some(id)))
    }

    /// A command can outlive its agent.
    fn update_asker(&mut self, question: &Question) -> Result<(), BridgeError> {
        match question.agent.as_ref().filter(|id| self.agents.get(id).is_some()) {
            Some(id) => self.update_state(id),
            None => Ok(()),
        }
    }
}
