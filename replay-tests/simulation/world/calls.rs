//! Callers, who make model calls and settle them.

use talon_domain::call::{
    Body, Call, Channel, Claims, Delegation, Ending, Hooks, Method, Proxying, ReplyFacts,
    SessionSource,
};
use talon_domain::command::Command;
use talon_domain::content::Content;
use talon_domain::ids::{PersonId, TagId, Token};
use talon_domain::money::Usage;
use talon_domain::route::Route;

use super::{World, held_key, key_of, name};
use crate::simulation::policies::READER;

impl World {
    pub(super) fn session(&mut self) -> Token {
        name(format!("s-{}", self.batches / 40 + self.random.usize(..3)))
    }

    pub(in crate::simulation) fn claims(&mut self) -> Claims {
        let session = self.session();
        let names_a_session = self.random.u8(..4) > 0;
        let session = names_a_session.then_some((session, SessionSource::ClientAsserted));
        Claims { session, ..Claims::default() }
    }

    pub(super) fn delegation(&mut self, sandbox: &str) -> Delegation {
        let hooks = Hooks { responses: self.random.bool(), ..Hooks::default() };
        Delegation {
            issuer: "".into(),
            audience: "".into(),
            sandbox: name(sandbox),
            registration: None,
            request: Some(name(self.random.u16(..))),
            limit_bytes: 9,
            wrong_phase: false,
            hooks,
        }
    }

    /// The sandbox `job` is bound to `a` or to no one, and the guess at that may be wrong.
    pub(in crate::simulation) fn call(&mut self, caller: &str, mut claims: Claims) -> Command {
        self.add_labels(&mut claims);
        let is_proxied = caller != "job" && (claims.run().is_some() || self.random.bool());
        let channel = if is_proxied {
            Channel::Proxied(Proxying::to(name("openai")))
        } else {
            Channel::Delegated(self.delegation(caller))
        };
        let content = Content {
            models: vec![name("m")],
            output_cap: Some(self.random.u64(1..400)),
            ..Content::default()
        };
        let mut call = Call {
            flow: None,
            stored: Default::default(),
            channel,
            host: Some(name("api.openai.com")),
            method: Method::Post,
            route: Some(Route::ChatCompletions),
            claims,
            body_bytes: 1,
            body: Body::Read { digest: self.digest(), content },
            rewrite: None,
        };
        if caller == READER {
            self.add_conversation(&mut call);
        }
        let agent = if caller == "job" { self.any(&[Some("a"), None]) } else { Some(caller) };
        let key = match self.random.u8(..3) {
            person @ 0..2 if matches!(caller, "a" | "b") => held_key(caller, person).fingerprint,
            _ => key_of(caller).fingerprint,
        };
        Command::DecideCall {
            generation: self.generation.id(),
            agent: agent.map(name),
            key: Some(key),
            call: call.into(),
        }
    }

    fn add_labels(&mut self, claims: &mut Claims) {
        if self.random.bool() {
            claims.labels.add(PersonId([self.random.u8(5..8); 12]).into());
        }
        for _ in 0..self.random.u8(..3) {
            claims.labels.add(TagId([self.random.u8(..3); 12]).into());
        }
    }

    pub(super) fn settlement(&mut self) -> Command {
        let index = self.random.usize(..self.open_calls.len());
        let call = self.open_calls[index];
        let will_be_settled_again = self.random.u8(..5) == 0;
        if !will_be_settled_again {
            self.open_calls.swap_remove(index);
        }
        let usage = self.random.bool().then_some(Usage { output: 1, ..Usage::default() });
        let status = self.any(&[Some(200), Some(503), None]);
        let reply = ReplyFacts { usage, status, ..ReplyFacts::ended(self.any(Ending::ALL)) };
        Command::Settle { call, reply: reply.into() }
    }
}
