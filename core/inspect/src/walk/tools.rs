//! The part of a walk that notes the tools which a body names.

use talon_domain::content::Zone;
use talon_domain::ids::ToolName;

use super::{Walk, Walked, invalid};
use crate::json::{Kind, Value};
use crate::role::{Field, Role, ToolUse};
use crate::tools::{GarbledCall, Mention};

impl Walk<'_> {
    pub(super) fn tool(&mut self, tool: Value<'_>, role: Role) -> Walked {
        let mentions_before = self.tools.mentions.len();
        // A model takes `Bash` for a person, and a changed description or schema breaks its tool.
        let lookups = self.lookups.filter(|_| self.zone == Zone::ToolContent);
        self.with_lookups(lookups, |walk| walk.visit(tool, role))?;
        // A tool without a name would pass every tool policy.
        if self.tools.mentions.len() == mentions_before && tool.string("type") != "namespace" {
            return Err(invalid(tool));
        }
        Ok(())
    }

    /// Removing a tool removes the object that holds it, so one that shares it cannot be removed.
    pub(super) fn keyed_tools(&mut self, object: Value<'_>, fields: &'static [Field]) -> Walked {
        let set = || object.members().filter(|(_, value)| value.kind() != Kind::Null);
        let tool_use = if set().count() > 1 { ToolUse::Forced } else { ToolUse::Declared };
        for (key, value) in set() {
            let lists_tools =
                |(name, role): &Field| *name == key.text() && matches!(role, Role::Tool(_));
            if fields.iter().any(lists_tools) {
                continue;
            }
            let name: ToolName = self.name(key, &snake_case(key.text()))?;
            self.tools.mentions.push(Mention {
                provider_tool: Some(name.clone()),
                name,
                value_id: value.id,
                tool_use,
                signed: false,
            });
        }
        self.object(object, fields)
    }

    /// Visits an object whose tools are members of a toolset, unless its name is empty.
    pub(super) fn in_toolset(&mut self, object: Value<'_>, toolset: &str, role: Role) -> Walked {
        if toolset.is_empty() {
            return self.visit(object, role);
        }
        let toolset = self.name(object, toolset)?;
        let outer = self.toolset.replace(toolset);
        self.visit(object, role)?;
        self.toolset = outer;
        Ok(())
    }

    /// Notes a tool. A model may call one by a name that no request could declare.
    pub(super) fn mention(&mut self, value: Value<'_>, name: &str) -> Walked {
        match self.name(value, name) {
            Ok(name) => self.add_mention(value, name, self.toolset.clone()),
            Err(_) if self.tool_use == ToolUse::Called => {
                let toolset = self.toolset.clone();
                self.tools.garbled_calls.push(GarbledCall {
                    name: name.into(),
                    toolset,
                    value_id: value.id,
                });
            }
            Err(fault) => return Err(fault),
        }
        Ok(())
    }

    pub(super) fn mention_provider_tool(&mut self, value: Value<'_>, name: &str) -> Walked {
        let name: ToolName = self.name(value, name)?;
        self.add_mention(value, name.clone(), Some(name));
        Ok(())
    }

    fn add_mention(&mut self, value: Value<'_>, name: ToolName, provider_tool: Option<ToolName>) {
        self.tools.mentions.push(Mention {
            name,
            provider_tool,
            value_id: value.id,
            tool_use: self.tool_use,
            signed: self.zone == Zone::Signed,
        });
    }
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for character in name.chars() {
        if character.is_ascii_uppercase() {
            snake.push('_');
        }
        snake.extend(character.to_lowercase());
    }
    snake
}
