//! Holds the name of a model or a tool against the lists of all three layers of policy.

use crate::cloud_names::shorter_names;
use crate::denial::Denial;
use crate::ids::ModelName;
use crate::policy::{Agent, Layer, List, Lists, NamedTool, Organization, Provider};
use crate::snapshot::undated;

/// The layers whose lists apply to one agent at one provider.
#[derive(Clone, Copy)]
pub(super) struct NameRules<'a> {
    pub(super) organization: &'a Organization,
    pub(super) provider: Option<&'a Provider>,
    pub(super) agent: &'a Agent,
}

/// The list that forbids a tool, and the layer that it is written in.
pub(super) struct ToolRule {
    pub(super) layer: Layer,
    pub(super) list: List,
}

impl<'a> NameRules<'a> {
    /// Finds the first rule that forbids a tool.
    pub(super) fn against_tool(&self, tool: NamedTool<'_>) -> Option<ToolRule> {
        let layers = [
            (Layer::Organization, Some(&self.organization.rules.tools)),
            (Layer::Provider, self.provider.map(|provider| &provider.tools)),
            (Layer::Agent, Some(&self.agent.rules.tools)),
        ];
        for (layer, lists) in layers {
            if let Some(lists) = lists
                && let Some(list) = lists.refuses_tool(tool)
            {
                return Some(ToolRule { layer, list });
            }
        }
        None
    }

    /// One denial for each layer that refuses any of these models.
    pub(super) fn against_models(&self, models: &[ModelName], rules_version: u16) -> Vec<Denial> {
        let mut denials = Vec::new();
        for (layer, lists) in self.model_lists().filter(|(_, lists)| !lists.is_empty()) {
            denials.extend(models.iter().find_map(|asked| {
                let target = self.provider.and_then(|provider| provider.aliases.get(asked));
                let model = target.unwrap_or(asked);
                let family = self.provider.map(|provider| provider.family).unwrap_or_default();
                let mut others = vec![asked.as_str(), undated(model.as_str())];
                if rules_version >= 3 {
                    others.extend(shorter_names(family, model.as_str()));
                }
                let list = lists.refuses(model.as_str(), &others)?;
                Some(Denial::ModelNotAllowed { layer, list, model: model.clone() })
            }));
        }
        denials
    }

    pub(super) fn has_model_lists(&self) -> bool {
        self.model_lists().any(|(_, lists)| !lists.is_empty())
    }

    fn model_lists(&self) -> impl Iterator<Item = (Layer, &'a Lists)> {
        let layers = [
            Some((Layer::Organization, &self.organization.rules.models)),
            self.provider.map(|provider| (Layer::Provider, &provider.models)),
            Some((Layer::Agent, &self.agent.rules.models)),
        ];
        layers.into_iter().flatten()
    }
}
