//! Prices a batch before it is sent: all of its requests, each at its model's batch price.

use super::Verdict;
use super::pricing::Pricing;
use crate::content::{BatchPart, Content};
use crate::denial::Denial;
use crate::money::{AskedPrice, Quote, ServiceTier};

impl<'a> Pricing<'a> {
    /// Gives the verdict the sum of the batch's parts. The first part's model stands for the batch.
    pub(super) fn reserve_batch(
        &self,
        content: &'a Content,
        verdict: &mut Verdict,
    ) -> Result<(), Denial> {
        let model_of = |part: &'a BatchPart| {
            let model = part.model.as_ref().or(content.models.first())?;
            Some(self.priced_name(model))
        };
        let quote_of = |part: &'a BatchPart| {
            let assumed_output_tokens = self.organization.assumed_output_tokens;
            let tariff = self.provider.tariff();
            let quote = tariff.quote_batch(model_of(part), part, assumed_output_tokens);
            let mut quote = self.accept(quote, model_of(part))?;
            for tool in &part.billed_tools {
                quote.add_fee(self.fee(model_of(part), *tool, part.requests));
            }
            Ok::<_, Denial>(quote)
        };
        // Only the writer knows the requests of a batch that names a file.
        let Some((first_part, other_parts)) = content.batch.split_first() else {
            self.take(Quote::free(), verdict);
            return Ok(());
        };

        let first = quote_of(first_part)?;
        let mut sum = first.estimate;
        for part in other_parts {
            let estimate = quote_of(part)?.estimate;
            sum.input_tokens = sum.input_tokens.saturating_add(estimate.input_tokens);
            sum.output_tokens = sum.output_tokens.saturating_add(estimate.output_tokens);
            sum.cost += estimate.cost;
            sum.ceiling += estimate.ceiling;
            sum.basis = sum.basis.max(estimate.basis);
        }
        self.take(Quote { estimate: sum, price: first.price }, verdict);
        verdict.resolved_model = model_of(first_part).cloned();
        verdict.asked_price = Some(Box::new(AskedPrice {
            model: model_of(first_part).cloned(),
            tier: ServiceTier::Batch,
            price: first.price,
            basis: first.estimate.basis,
            has_alternatives: content.models.len() > 1,
            longest_input: content.batch.iter().map(BatchPart::longest_input).max().unwrap_or(0),
            has_tool_fees: content.batch.iter().any(|part| !part.billed_tools.is_empty()),
        }));
        Ok(())
    }
}
