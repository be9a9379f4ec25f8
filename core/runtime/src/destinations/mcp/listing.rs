//! What a server says of its tools, and what a generation keeps of that.

use std::collections::BTreeMap;

use rmcp::model::Tool;
use talon_config::InputSchema;
use talon_domain::ids::ToolName;

const DESCRIPTION_BYTES_MAX: usize = 4096;
/// The schemas of one server's tools have at most so many bytes together.
const SCHEMAS_BYTES_MAX: usize = 8 * 1024 * 1024;
const TOOLS_MAX: usize = 4096;

/// A server's tools by name.
pub(crate) struct ToolList(BTreeMap<ToolName, Tool>);

/// What a generation keeps of a tool.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Pin {
    pub(crate) schema: String,
    pub(crate) description: String,
}

/// Each tool that a server lists, with its pin or why it has none.
pub(crate) type PinnedTools = BTreeMap<ToolName, Result<Pin, String>>;

impl ToolList {
    /// Leaves out a tool whose name could not go into the log.
    pub(super) fn new(tools: Vec<Tool>) -> Self {
        Self(tools.into_iter().filter_map(|tool| Some((tool.name.parse().ok()?, tool))).collect())
    }

    /// Pins every tool. That takes a while.
    pub(crate) fn pin_all(&self) -> PinnedTools {
        let mut bytes = 0;
        let mut pins = BTreeMap::new();
        for name in self.0.keys() {
            let pin = if pins.len() < TOOLS_MAX && bytes < SCHEMAS_BYTES_MAX {
                self.pin(name)
            } else {
                Err(format!("its server lists over {TOOLS_MAX} tools, or over 8 MiB of schemas"))
            };
            bytes += pin.as_ref().map_or(0, |pin| pin.schema.len());
            pins.insert(name.clone(), pin);
        }
        pins
    }

    /// An error says why the tool cannot be used.
    pub(crate) fn pin(&self, name: &ToolName) -> Result<Pin, String> {
        let Some(tool) = self.0.get(name) else {
            return Err(format!("its server has no tool named {name}"));
        };
        let schema = InputSchema::pin(tool.schema_as_json_value());
        let schema = schema.map_err(|why| format!("its server's schema cannot be used: {why}"))?;
        let description = tool.description.as_deref().unwrap_or_default();
        let kept = description.floor_char_boundary(DESCRIPTION_BYTES_MAX);
        Ok(Pin { schema, description: description[..kept].into() })
    }
}
