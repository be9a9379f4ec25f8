//! The operator, who changes policies, keys and bindings at any moment.

use talon_domain::access::Actor;
use talon_domain::call::AgentRoute;
use talon_domain::command::Command;
use talon_domain::denial::{ExternalDenial, IdentityFailure};
use talon_domain::event::{Rejection, ToolCallRefused};
use talon_domain::ids::{Digest, InputDigest, SessionId, Subject, TenantId};
use talon_domain::time::Timestamp;

use super::{World, approver, key_of, name, owner};
use crate::simulation::policies::{EDITIONS, READER};

impl World {
    pub(super) fn operator_command(&mut self) -> Command {
        let agent = self.any(&["a", "b", READER]);
        let subject = Subject::of_sandbox(&name("job"));
        match self.random.u8(..20) {
            0..4 => Command::Activate(self.any(&*EDITIONS)),
            4..9 => Command::Switch { agent: name(agent), enabled: self.random.u8(..8) > 0 },
            9 => Command::Bind { agent: name("a"), subject },
            10 => Command::Unbind { agent: name("a"), subject },
            11 => Command::CompleteSession {
                id: SessionId::of(&TenantId::default(), &name(agent), &self.session()),
                by: Actor::Admin,
            },
            12 => Command::RevokeCredential(approver(2).id),
            13 => Command::Reject(Rejection { digest: self.digest(), places: Vec::new() }),
            14 => Command::RefuseIdentity { failure: IdentityFailure::Expired, sandbox: None },
            15 => Command::RefuseToolCall(ToolCallRefused {
                owner: owner(agent),
                code: "action_not_found".into(),
                action: None,
            }),
            16 => Command::AdmitSelfCall {
                delegation: self.delegation("job"),
                route: Some(self.any(AgentRoute::ALL)),
            },
            17 => Command::Import(vec![self.external_denial(agent)]),
            18 => Command::DeleteSecret(key_of("b").name),
            _ => Command::SetSecret(key_of("b")),
        }
    }

    /// There are only three ids, so that most imports are repeats.
    fn external_denial(&mut self, sandbox: &str) -> ExternalDenial {
        ExternalDenial {
            id: Digest([self.random.u8(..3); 16]),
            receipt: InputDigest([0; 32]),
            runtime: None,
            sandbox: name(sandbox),
            occurred_at: Timestamp::default(),
            host: None,
            port: None,
            process: None,
            rule: None,
        }
    }
}
