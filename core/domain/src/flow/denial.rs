//! The denials that flow rules give, and their words.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{MisspeltRule, Origin, Trace, Violation};
use crate::action::{OperationRefusal, RuleRef, RuleSource};
use crate::denial::{CONSTRAINTS, Explanation, built_in, keyed};
use crate::ids::{ApprovalId, ToolName};

/// One reason that flow rules give to stop a reply, or a request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FlowDenial {
    /// A call breaks a rule that denies.
    Violated {
        tool: ToolName,
        violation: Violation,
    },
    /// A call needs an approval that it does not have. There is none if it could not be asked for.
    Held {
        tool: ToolName,
        violation: Violation,
        approval: Option<ApprovalId>,
        refusal: OperationRefusal,
    },
    /// A call of the tool would reach the agent, or be carried out, before Talon had judged it.
    CannotHold {
        tool: ToolName,
        rule: RuleRef,
    },
    TooManyCalls,
    /// The request starts a thread, in which no value of the tool's calls could be traced.
    StartsThread {
        tool: ToolName,
        rule: RuleRef,
    },
}

impl FlowDenial {
    /// The code of every such denial.
    pub const CODE: &str = "flow_policy_violation";

    pub(crate) fn explain(&self) -> Explanation {
        match self {
            Self::Violated { tool, violation } => keyed(
                format!("the reply calls {tool}, and {violation}"),
                key_of(&violation.rule),
                fix_for(violation),
            ),
            Self::Held { tool, violation, approval, refusal } => {
                let (state, fix) = state_of_approval(*approval, *refusal);
                let reason = format!("the reply calls {tool}, and {violation}. {state}");
                keyed(reason, key_of(&violation.rule), fix)
            }
            Self::CannotHold { tool, rule } => keyed(
                format!("a flow rule covers {tool}, and Talon cannot hold back a call of it here"),
                key_of(rule),
                "ask for a reply that Talon can hold, leave the tool out, or set the effect of {} to warn",
            ),
            Self::StartsThread { tool, rule } => keyed(
                format!(
                    "a flow rule covers {tool}, and a thread would hide the conversation from Talon"
                ),
                key_of(rule),
                "send the whole history without `thread`, or set the effect of {} to warn",
            ),
            Self::TooManyCalls => built_in(
                "the reply has too many calls of tools that flow rules cover",
                "have the model make fewer calls at once",
            ),
        }
    }
}

fn fix_for(violation: &Violation) -> &'static str {
    match violation.trace.as_ref().map(|trace| trace.origin) {
        None => "make the call in a session that has read nothing untrusted, or change {}",
        Some(Origin::Unknown) => "send the whole history with each request, or change {}",
        Some(_) => "have the user give the value, or change {}",
    }
}

/// Says how an approval stands, and what to do next.
fn state_of_approval(
    approval: Option<ApprovalId>,
    refusal: OperationRefusal,
) -> (String, &'static str) {
    let code = refusal.code();
    let Some(approval) = approval else {
        return (format!("No approval could be asked for ({code})"), "ask again, or change {}");
    };
    match refusal {
        OperationRefusal::ApprovalPending => (
            format!("It waits for approval {approval} ({code})"),
            "once that is approved, the same call passes once",
        ),
        OperationRefusal::ApprovalRejected => {
            (format!("Approval {approval} was rejected ({code})"), "do not repeat the call")
        }
        _ => (format!("Approval {approval} does not let it pass ({code})"), "ask again"),
    }
}

fn key_of(rule: &RuleRef) -> String {
    let id = rule.flow_id().unwrap_or(&rule.id);
    match rule.source {
        RuleSource::Company => format!("{CONSTRAINTS}.flow.rules.{id}"),
        RuleSource::UseCase => format!("policies.flow.rules.{id}"),
    }
}

impl fmt::Display for MisspeltRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "The tool {} has none of the arguments in {}", self.tool, key_of(&self.rule))
    }
}

impl fmt::Display for Violation {
    /// Writes a clause such as "its `recipient` comes from the result of read_mail, which is untrusted".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(Trace { key, origin, source }) = &self.trace else {
            return f.write_str("the conversation holds untrusted text");
        };
        match &key.argument {
            Some(argument) => write!(f, "its `{argument}` ")?,
            None => f.write_str("a link in its arguments ")?,
        }
        let tool = source.as_ref().map_or("a tool", ToolName::as_str);
        match origin {
            Origin::UntrustedResult => write!(f, "comes from an untrusted result of {tool}"),
            Origin::TrustedResult => {
                write!(f, "comes from a result of {tool}, and not from the user")
            }
            Origin::Model => f.write_str("has no source in the conversation but the model"),
            Origin::Absent | Origin::Allowed | Origin::User | Origin::Unknown => {
                f.write_str("could not be traced")
            }
        }
    }
}
