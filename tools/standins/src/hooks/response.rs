//! One response on its way to a sandbox, through either version of the response hook.

use anyhow::{Result, ensure};
use talon_proto::{
    HttpResponseBodyMode as Mode, HttpResponsePreflight, MiddlewareSessionEndReason as End,
};
use tonic::transport::Channel;

use super::HookVersion;
use super::response_v1::Lockstep;
use super::response_v2::HookExchange;

const UNIT_BYTES_MAX: usize = 64 * 1024;

/// What a sandbox gets of a response.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Delivery {
    /// The bytes that Talon passed or put in their place.
    pub body: Vec<u8>,
    /// The reason code, if Talon blocked the response. If some of the body came first, the
    /// connection was cut.
    pub blocked: Option<String>,
}

/// What Talon has chosen to do with a response, going by its head.
pub(super) enum Choice {
    /// It takes no further part, and the response is delivered.
    Leave,
    /// It is shown the body in this mode.
    Read(Mode),
    /// It has blocked the response with this reason code.
    Block(String),
}

enum Hook {
    V1(Lockstep),
    V2(HookExchange),
}

/// One response on its way through the hook. An error from a method is a failure of the stage.
pub struct ResponseStage {
    hook: Hook,
    /// How Talon is shown the body. It is `None` once Talon takes no further part. The second
    /// version's duplex mode is `StreamBytes` here.
    pub mode: Option<Mode>,
    limit_bytes: usize,
    /// The body so far, while Talon waits to see all of it.
    held: Vec<u8>,
    /// What the sandbox has been given so far.
    pub delivery: Delivery,
}

/// Returns the value of a response's header, or an empty text.
pub(super) fn header<'p>(preflight: &'p HttpResponsePreflight, name: &str) -> &'p str {
    let found = preflight.headers.iter().find(|header| header.name == name);
    found.map_or("", |header| &header.value)
}

impl ResponseStage {
    /// Opens the hook's stream, offers the modes that the response permits, and takes Talon's choice.
    pub(crate) async fn begin(
        version: HookVersion,
        channel: Channel,
        preflight: HttpResponsePreflight,
        token: Option<&str>,
    ) -> Result<Self> {
        let limit_bytes = preflight.max_payload_bytes as usize;
        let (hook, choice) = match version {
            HookVersion::V1 => {
                let (lockstep, choice) = Lockstep::open(channel, preflight, token).await?;
                (Hook::V1(lockstep), choice)
            }
            HookVersion::V2 => {
                let (exchange, choice) = HookExchange::open(channel, preflight, token).await?;
                (Hook::V2(exchange), choice)
            }
        };
        let mut stage =
            Self { hook, mode: None, limit_bytes, held: Vec::new(), delivery: Delivery::default() };
        match choice {
            Choice::Leave => stage.end(End::StageSkipped),
            Choice::Read(mode) => stage.mode = Some(mode),
            Choice::Block(code) => stage.delivery.blocked = Some(code),
        }
        stage.end_if_blocked();
        Ok(stage)
    }

    /// Whether the head has gone to the sandbox, so that a block can only cut the connection.
    pub fn is_committed(&self) -> bool {
        match &self.hook {
            Hook::V1(lockstep) => lockstep.is_committed,
            Hook::V2(exchange) => exchange.is_committed,
        }
    }

    /// Tells Talon that the response has ended. Later bytes are not shown to it.
    pub fn end(&mut self, reason: End) {
        match &self.hook {
            Hook::V1(lockstep) => lockstep.end(reason),
            Hook::V2(exchange) => exchange.end(reason),
        }
        self.mode = None;
    }

    fn end_if_blocked(&mut self) {
        if self.delivery.blocked.is_some() {
            self.end(End::MiddlewareDenial);
        }
    }

    /// Takes the next bytes from the provider. They are dropped if the response is blocked.
    ///
    /// In duplex mode this does not wait for Talon's output. [`Self::receive`] does.
    pub async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        for unit in bytes.chunks(UNIT_BYTES_MAX.min(self.limit_bytes)) {
            match (self.mode, &mut self.hook) {
                _ if self.delivery.blocked.is_some() => {}
                (Some(Mode::StreamBytes), Hook::V1(lockstep)) => {
                    lockstep.show(unit.into(), false, &mut self.delivery).await?;
                    self.end_if_blocked();
                }
                (Some(Mode::StreamBytes), Hook::V2(exchange)) => exchange.show_chunk(unit),
                (Some(_), _) => self.held.extend(unit),
                (None, _) => self.delivery.body.extend(unit),
            }
        }
        ensure!(self.held.len() <= self.limit_bytes, "whole_body_over_capacity");
        Ok(())
    }

    /// Waits for Talon's next answer in duplex mode, and applies it. In any other mode Talon sends nothing
    /// unasked, and this never returns.
    pub async fn receive(&mut self) -> Result<()> {
        let (Some(Mode::StreamBytes), Hook::V2(exchange)) = (self.mode, &mut self.hook) else {
            return std::future::pending().await;
        };
        exchange.receive(&mut self.delivery).await?;
        self.end_if_blocked();
        Ok(())
    }

    /// Ends the body, sends the trailers, and returns what the sandbox has got.
    pub async fn finish(mut self) -> Result<Delivery> {
        self.finish_in_place().await?;
        Ok(self.delivery)
    }

    pub(crate) async fn finish_in_place(&mut self) -> Result<()> {
        let Some(mode) = self.mode else { return Ok(()) };
        let held = std::mem::take(&mut self.held);
        let delivery = &mut self.delivery;
        match (&mut self.hook, mode) {
            (Hook::V1(lockstep), _) => lockstep.finish(held, delivery).await?,
            (Hook::V2(exchange), Mode::StreamBytes) => exchange.end_input(delivery).await?,
            (Hook::V2(exchange), _) => exchange.show_whole(held, delivery).await?,
        }
        self.end(if self.delivery.blocked.is_some() { End::MiddlewareDenial } else { End::Normal });
        Ok(())
    }
}
