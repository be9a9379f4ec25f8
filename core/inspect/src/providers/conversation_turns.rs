//! Asks one model for a run's next turn, in a format that its provider takes.

use talon_domain::family::Family;
use talon_domain::ids::{ModelName, ProviderName};
use talon_domain::policy::Provider;
use talon_domain::run::{RunFormat, Transcript, TurnOrigin};

use super::conversation::{Conversation, ProviderRefusal, RunPrompt, RunReply, TurnRequest};
use super::conversation_history::{has_own_turn, items};
use super::conversation_of;

/// What providers say of reasoning that they will not take back: Anthropic and Gemini of its signature,
/// and OpenAI of its encrypted content or of an item that it has not stored.
const REFUSED_REASONING: &[&str] = &["signature", "encrypted", "not persisted", "'reasoning' item"];

/// One model, and the way in which it is asked for one turn.
pub struct RunModel<'a> {
    provider: &'a Provider,
    origin: TurnOrigin,
    refused_formats: Vec<RunFormat>,
}

impl<'a> RunModel<'a> {
    /// Takes the format in which this model last answered in the run, if the configuration still allows
    /// it, or else the likeliest to work.
    pub fn new(
        name: &ProviderName,
        provider: &'a Provider,
        model: &ModelName,
        transcript: &Transcript,
    ) -> Self {
        let formats = conversation_of(provider.family).formats(provider, model);
        let mut origins = transcript.turns().rev().filter_map(|turn| turn.origin.as_ref());
        let last = origins.find(|origin| origin.provider == *name && origin.model == *model);
        let proven = last.map(|origin| origin.format).filter(|format| formats.contains(format));
        let origin = TurnOrigin {
            provider: name.clone(),
            model: model.clone(),
            format: proven.or(formats.first().copied()).unwrap_or_default(),
            omits_earlier_reasoning: false,
        };
        Self { provider, origin, refused_formats: Vec::new() }
    }

    /// The request for the next turn. It names this model, whichever the prompt names.
    pub fn request(&self, prompt: &RunPrompt<'_>) -> TurnRequest {
        let TurnOrigin { model, format, .. } = &self.origin;
        let prompt = RunPrompt { model, ..*prompt };
        let history = items(prompt.transcript, &self.origin);
        TurnRequest {
            path: self.conversation().path(self.provider, model, *format),
            body: self.conversation().request(&prompt, history, *format),
        }
    }

    /// Reads the reply to a [`request`](Self::request). `None` if it is not in that request's format.
    pub fn reply(&self, reply: &[u8]) -> Option<RunReply> {
        let mut reply = read_reply(self.provider.family, self.origin.format, reply)?;
        reply.turn.origin = Some(self.origin.clone());
        Some(reply)
    }

    /// Changes the next request if the provider's error says what it would not take, and tells whether it
    /// has. No request is made twice, so this is true only a few times.
    pub fn adapt_to_error(&mut self, transcript: &Transcript, status: u16, body: &[u8]) -> bool {
        let refusal = ProviderRefusal::new(status, body);
        if refusal.objects_to(REFUSED_REASONING) && has_own_turn(transcript, &self.origin) {
            self.origin.omits_earlier_reasoning = true;
            return true;
        }
        let sent = self.origin.format;
        self.refused_formats.push(sent);
        let conversation = self.conversation();
        let formats = conversation.formats(self.provider, &self.origin.model).iter();
        let mut untried = formats.filter(|format| !self.refused_formats.contains(format));
        let Some(other) = untried.find(|other| conversation.suggests(&refusal, sent, **other))
        else {
            return false;
        };
        self.origin.format = *other;
        true
    }

    fn conversation(&self) -> &'static dyn Conversation {
        conversation_of(self.provider.family)
    }
}

pub(crate) fn read_reply(family: Family, format: RunFormat, reply: &[u8]) -> Option<RunReply> {
    conversation_of(family).reply(reply, format)
}
