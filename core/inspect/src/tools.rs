//! The tools that a request names, and the edits that take some out and leave it valid.

use std::collections::{BTreeMap, BTreeSet};

use talon_domain::content::{BodyFault, Content};
use talon_domain::ids::ToolName;

use crate::json::{Document, Kind, Value, ValueId};
use crate::providers::{self, DependentFields};
use crate::role::ToolUse;
use crate::splice::{self, Edit};

/// A place in a body that names a tool.
pub(crate) struct Mention {
    pub(crate) name: ToolName,
    /// The provider's tool or toolset that it is, or is a member of. A caller's function has none.
    pub(crate) provider_tool: Option<ToolName>,
    pub(crate) value_id: ValueId,
    pub(crate) tool_use: ToolUse,
    /// The place is inside signed content, which is never edited.
    pub(crate) signed: bool,
}

/// What a walk has learnt about a body's tools.
#[derive(Default)]
pub(crate) struct Tools {
    pub(crate) mentions: Vec<Mention>,
    /// The names of called tools that are no valid names, as the model wrote them.
    pub(crate) garbled_calls: Vec<GarbledCall>,
    /// The lists that stay when their last tool is removed, in ascending order.
    pub(crate) may_be_empty: Vec<ValueId>,
}

/// A reply's call of a tool by a name that is not valid.
pub(crate) struct GarbledCall {
    pub(crate) name: String,
    pub(crate) toolset: Option<ToolName>,
    pub(crate) value_id: ValueId,
}

impl Tools {
    /// Fills `tools`, `fixed_tools` and `provider_tools`.
    ///
    /// `root` is `None` for a body from which no tool can be taken out, such as a batch.
    pub(crate) fn list(
        &self,
        root: Option<Value<'_>>,
        content: &mut Content,
    ) -> Result<(), BodyFault> {
        let offered =
            || self.mentions.iter().filter(|mention| mention.tool_use != ToolUse::Mentioned);
        // A forced tool counts as declared: its declaration may be stored at the provider.
        let declared = offered().filter(|mention| mention.tool_use == ToolUse::Declared);
        content.tools = distinct(declared.chain(offered()));
        let has_no_choice =
            root.is_none_or(|root| content.tools.len() == 1 && providers::requires_tool_call(root));
        content.fixed_tools = distinct(offered().filter(|mention| {
            has_no_choice || mention.signed || mention.tool_use == ToolUse::Forced
        }));
        for mention in offered() {
            if let Some(provider_tool) = &mention.provider_tool {
                content.provider_tools.insert(mention.name.clone(), provider_tool.clone());
            }
        }
        let of_providers = content.provider_tools.iter().flat_map(|(name, group)| [name, group]);
        let names = content.tools.iter().chain(&content.fixed_tools).chain(of_providers);
        let bytes: usize = names.map(|name| name.as_str().len()).sum();
        if content.tools.len() > Content::TOOLS_MAX || bytes > Content::TOOL_NAME_BYTES_MAX {
            return Err(BodyFault::TooManyNames);
        }
        Ok(())
    }

    /// The edits that take these tools out, with whatever cannot stay without them.
    pub(crate) fn removal(&self, document: &Document<'_>, names: &[ToolName]) -> Vec<Edit> {
        if names.is_empty() {
            return Vec::new();
        }
        let names: BTreeSet<_> = names.iter().collect();
        let mut removal = Removal {
            document,
            may_be_empty: &self.may_be_empty,
            parents: document.parents(),
            removed: BTreeSet::new(),
            elements_left: BTreeMap::new(),
        };
        for mention in &self.mentions {
            if !mention.signed && names.contains(&mention.name) {
                removal.remove_entry(mention.value_id);
            }
        }
        let mut edits = Vec::from_iter(removal.close_emptied_choice());
        for DependentFields { declaring, dependent } in providers::fields_that_need_tools() {
            if removal.takes_every_tool_of(declaring, &self.mentions) {
                removal.remove_fields(dependent);
            }
        }
        let holders: BTreeSet<_> = removal.removed.iter().map(|&id| removal.parents[id]).collect();
        for holder in holders {
            let is_removed = |entry: Value<'_>| removal.removed.contains(&entry.id);
            splice::remove_entries(document.value(holder), is_removed, &mut edits);
        }
        edits
    }
}

/// Stops one past the limit, which is enough to report it.
fn distinct<'m>(mentions: impl Iterator<Item = &'m Mention>) -> Vec<ToolName> {
    let mut seen = BTreeSet::new();
    let names = mentions.map(|mention| &mention.name).filter(|name| seen.insert(*name));
    names.take(Content::TOOLS_MAX + 1).cloned().collect()
}

/// Works out what goes with the tools that are taken out. The root's id is 0.
struct Removal<'r> {
    document: &'r Document<'r>,
    may_be_empty: &'r [ValueId],
    parents: Vec<ValueId>,
    /// Elements of arrays, and values of the root's members.
    removed: BTreeSet<ValueId>,
    elements_left: BTreeMap<ValueId, usize>,
}

impl Removal<'_> {
    /// Removes the nearest array element or top-level field that holds the value.
    fn remove_entry(&mut self, mut value_id: ValueId) {
        let is_array = |id| self.document.value(id).kind() == Kind::Array;
        while self.parents[value_id] != 0 && !is_array(self.parents[value_id]) {
            value_id = self.parents[value_id];
        }
        let list = self.parents[value_id];
        if !self.removed.insert(value_id) || list == 0 {
            return;
        }
        let elements = || self.document.value(list).children().count();
        let left = self.elements_left.entry(list).or_insert_with(elements);
        *left -= 1;
        // An empty list is refused by providers or, as an MCP filter, read as "every tool".
        if *left == 0 && self.may_be_empty.binary_search(&list).is_err() {
            self.remove_entry(list);
        }
    }

    /// Whether these top-level fields declared some tools, and none of them is left.
    fn takes_every_tool_of(&self, fields: &[&str], mentions: &[Mention]) -> bool {
        let root = self.document.root();
        let lists: Vec<_> = fields.iter().filter_map(|name| root.get(name)).collect();
        let is_declared_there = |mention: &&Mention| {
            mention.tool_use == ToolUse::Declared
                && lists.iter().any(|list| list.holds(mention.value_id))
        };
        let mut declared = mentions.iter().filter(is_declared_there).peekable();
        declared.peek().is_some() && declared.all(|mention| self.is_gone(mention.value_id))
    }

    fn remove_fields(&mut self, names: &[&str]) {
        let named = self.document.root().members().filter(|(key, _)| names.contains(&key.text()));
        self.removed.extend(named.map(|(_, value)| value.id));
    }

    fn is_gone(&self, mut value_id: ValueId) -> bool {
        while value_id != 0 && !self.removed.contains(&value_id) {
            value_id = self.parents[value_id];
        }
        value_id != 0
    }

    /// Dropping an emptied list of allowed tools would allow the tools that it left out.
    fn close_emptied_choice(&mut self) -> Option<Edit> {
        let choice = self.document.root().get("tool_choice")?;
        self.elements_left.iter().find(|&(&list, &left)| left == 0 && choice.holds(list))?;
        self.removed.remove(&choice.id);
        Some(Edit { span: choice.span(), text: "\"none\"".into() })
    }
}
