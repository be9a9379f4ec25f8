//! How an adapter shows Talon a response on its way into a sandbox, and is told what to do with it.

use bytes::Bytes;
use talon_domain::call::Ending;
use talon_domain::flow::FlowDenial;
use talon_domain::ids::ApprovalId;

use crate::requests::http::DelegatedRequest;

/// The code with which a stream is cut that ends, or that Talon stops reading, before its last event.
pub const BROKEN_STREAM: &str = "upstream_stream_broken";

/// The start of a provider's response.
pub struct ResponseHead {
    /// The request's target, with the response's headers.
    pub request: DelegatedRequest,
    pub status: u16,
    /// It has no body, whatever its headers say.
    pub is_bodyless: bool,
    /// The ways in which the runtime can show this body.
    pub modes: Vec<BodyMode>,
}

/// How the runtime shows a body.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BodyMode {
    /// It gathers the body, and shows it as one unit, which can be replaced.
    Whole,
    /// It shows each part as it comes, and delivers it once that is answered.
    Stream,
    /// As `Stream`, but any unit may be replaced by more or fewer bytes, so that Talon can hold some back.
    Duplex,
}

/// What the runtime is to do with a response whose head it has shown.
pub enum HeadAnswer {
    /// Deliver it, and show no more of it.
    Skip,
    /// Show its body.
    Read(BodyMode),
    /// Deliver none of it, for the reason with this code.
    Block(&'static str),
}

/// What the runtime is to do with a part of a body.
pub enum UnitAnswer {
    /// Deliver it as it is.
    Pass,
    /// Deliver these bytes instead. In [`BodyMode::Duplex`] there may be none.
    Replace(Vec<u8>),
    /// Deliver no more, for the reason with this code.
    Block(&'static str),
    /// The same, with a code that Talon has put together.
    BlockWith(String),
}

impl UnitAnswer {
    /// Blocks with this code. A sandbox is shown nothing but the code, so that also names the approval that
    /// the reply waits for, if there is one.
    pub(super) fn block(code: &'static str, approval: Option<ApprovalId>) -> Self {
        match approval {
            Some(approval) if code == FlowDenial::CODE => {
                Self::BlockWith(format!("{code}_{approval}"))
            }
            _ => Self::Block(code),
        }
    }
}

/// The runtime's side of one response. Talon answers the head, and then each unit before it asks for
/// the next.
pub trait ResponseExchange: Send {
    /// Passes on the answer to the head. It is called once, and first.
    fn answer_head(&mut self, answer: HeadAnswer) -> impl Future<Output = ()> + Send;

    /// Gives the next bytes and whether they are the last, or why none will come.
    fn unit(&mut self) -> impl Future<Output = Result<(Bytes, bool), Ending>> + Send;

    /// Passes on the answer to the latest unit.
    fn answer_unit(&mut self, answer: UnitAnswer) -> impl Future<Output = ()> + Send;
}
