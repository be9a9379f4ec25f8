//! What a reply's headers say, where its body does not.

use talon_domain::call::Ending;
use talon_domain::money::{ServiceTier, Usage};
use talon_domain::route::Route;

use super::ReplyReader;
use crate::providers;
use crate::work::{StoredInReply, tier_named};

/// The facts in the head of a provider's reply.
#[derive(Default)]
pub struct ReplyHead {
    served_model: Option<String>,
    /// Bedrock counts the tokens here, since not every maker's own format does.
    usage: Option<Box<Usage>>,
    tier: Option<ServiceTier>,
    /// The id of the upload that Gemini has opened.
    upload: Option<String>,
}

impl ReplyHead {
    /// `header` gives the first value of a header, by its name in lower case.
    pub fn read<'h>(route: Route, header: impl Fn(&str) -> Option<&'h str>) -> Self {
        let served_model = header(providers::SERVED_MODEL_HEADER).map(String::from);
        let mut head = Self { served_model, ..Self::default() };
        match route {
            Route::InvokeModel | Route::InvokeModelStream => {
                head.usage = bedrock_usage(&header).map(Box::new);
                head.tier = header("x-amzn-bedrock-service-tier").and_then(tier_named);
            }
            Route::StartUpload => {
                let url = header(providers::UPLOAD_URL_HEADER);
                head.upload = url.and_then(|url| providers::upload_id_in(url.split_once('?')?.1));
            }
            _ => {}
        }
        head
    }
}

fn bedrock_usage<'h>(header: &impl Fn(&str) -> Option<&'h str>) -> Option<Usage> {
    let count = |kind| header(&format!("x-amzn-bedrock-{kind}-token-count"))?.parse().ok();
    Some(Usage {
        input: count("input")?,
        cache_read: count("cache-read-input").unwrap_or(0),
        cache_write: count("cache-write-input").unwrap_or(0),
        output: count("output").unwrap_or(0),
        ..Usage::default()
    })
}

impl<'a> ReplyReader<'a> {
    /// Starts from what the reply's head says. Counts in the body outrank those in the head.
    pub fn with_head(mut self, head: &'a ReplyHead) -> Self {
        if self.facts.ending == Ending::Completed {
            self.facts.usage = head.usage.as_deref().copied();
            self.facts.work.tier = head.tier;
        }
        let created = head.upload.as_deref().into_iter().collect();
        self.note_stored(StoredInReply { created, ..StoredInReply::default() });
        self.served_by(head.served_model.as_deref())
    }
}
