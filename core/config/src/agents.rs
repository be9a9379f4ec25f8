//! Validates agent files, each by itself and all against each other.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use talon_domain::{
    ActionName, Agent, AgentName, Caps, Entities, Label, Lists, Organization, PiiAction, Rules,
    RunPolicy, SecretName, Subject,
};

use crate::actions::{Catalog, WAIT_MAX};
use crate::files::agent::{AgentFile, DataClassification, RunsBlock};
use crate::gateway::if_set;
use crate::problem::Report;
use crate::watch::agent_files;
use crate::yaml::Document;
use crate::{AGENT_FILE, AgentSource, Problem, Profile, approvals, legacy, proxy, recognizers};

const CLASSIFICATION: &str = "policies.data_classification";
const TEAM_BYTES_MAX: usize = 128;

#[derive(Default)]
pub(crate) struct Fleet {
    pub(crate) agents: BTreeMap<AgentName, Agent>,
    pub(crate) profiles: BTreeMap<AgentName, Profile>,
    pub(crate) queries: BTreeMap<AgentName, BTreeMap<ActionName, String>>,
    subjects: BTreeMap<Subject, AgentName>,
    keys: BTreeMap<SecretName, AgentName>,
}

impl Fleet {
    pub(crate) fn read(source: &AgentSource, baseline: &Organization, report: &mut Report) -> Self {
        let mut fleet = Self::default();
        for file in files(source, report) {
            let added = fleet.add(&file, baseline, report);
            report.take(added);
        }
        fleet
    }

    fn add(
        &mut self,
        path: &Path,
        baseline: &Organization,
        report: &mut Report,
    ) -> Result<(), Problem> {
        let mut document = Document::read(path)?;
        legacy::remove(&mut document, legacy::AGENT, report);
        let (name, agent, profile, catalog) = agent(&document, baseline, report)?;
        if let Some(other) = self.profiles.get(&name) {
            let taken = format!("{} has this name too", other.file.display());
            return Err(document.problem("agent.name", taken));
        }
        for (at, subject) in agent.subjects.iter().enumerate() {
            let key = || format!("agent.workload_identity.bindings.{at}.subject");
            if !subject.as_str().starts_with(Subject::SANDBOX_PREFIX) {
                return Err(document.problem(&key(), "expected spiffe://openshell/sandbox/<id>"));
            }
            if let Some(other) =
                self.subjects.insert(subject.clone(), name.clone()).filter(|it| *it != name)
            {
                return Err(
                    document.problem(&key(), format!("{subject} is bound to agent {other} too"))
                );
            }
        }
        if let Some(other) = agent.key.clone().and_then(|key| self.keys.insert(key, name.clone())) {
            return Err(document.problem("agent.key", format!("agent {other} has this key too")));
        }
        self.queries.extend(if_set(catalog.queries).map(|queries| (name.clone(), queries)));
        self.profiles.insert(name.clone(), profile);
        self.agents.insert(name, agent);
        Ok(())
    }
}

fn files(source: &AgentSource, report: &mut Report) -> Vec<PathBuf> {
    let (place, found) = match source {
        AgentSource::File { path, named } => {
            (path, Some((*named || path.exists()).then(|| path.clone()).into_iter().collect()))
        }
        AgentSource::Dir(dir) if dir.is_file() => {
            (dir, report.take(Err(Problem::in_file(dir, "agents_dir is a file, not a directory"))))
        }
        AgentSource::Dir(dir) => (dir, report.take(agent_files(dir))),
    };
    let Some(mut files) = found else { return Vec::new() };
    if matches!(source, AgentSource::Dir(_)) {
        let skipped =
            |file: PathBuf| Problem::in_file(&file, format!("skipped: name it {AGENT_FILE}"));
        report.warnings.extend(files.extract_if(.., |it| !it.ends_with(AGENT_FILE)).map(skipped));
    }
    if files.is_empty() {
        report.warnings.push(Problem::in_file(place, "there is no agent; run `talon agents add`"));
    }
    files
}

fn agent(
    document: &Document,
    baseline: &Organization,
    report: &mut Report,
) -> Result<(AgentName, Agent, Profile, Catalog), Problem> {
    let AgentFile { agent, metadata, capabilities, actions, mut policies } = document.typed()?;
    let plan_review = policies
        .approvals
        .plan_review
        .take()
        .map(|it| approvals::plan_review(it, document))
        .transpose()?;
    let mut catalog = Catalog::read(actions, document, report)?;
    let approvals_expire_after = policies.approvals.expires_after.map(|it| it.0);
    if approvals_expire_after.is_some_and(|it| it.is_zero() || it > WAIT_MAX) {
        return Err(document.problem(
            "policies.approvals.expires_after",
            "expected more than 0, and at most 720h",
        ));
    }
    if metadata.team.len() > TEAM_BYTES_MAX {
        return Err(document.problem("metadata.team", format!("at most {TEAM_BYTES_MAX} bytes")));
    }
    let providers: Option<Vec<_>> = policies.allowed_providers.into_iter().map(|it| it.0).collect();
    let rules = Rules {
        providers: providers.unwrap_or_default(),
        models: Lists { allowed: policies.models.allowed, blocked: policies.models.blocked },
        tools: Lists { allowed: capabilities.allowed_tools, blocked: capabilities.forbidden_tools },
        tool_action: capabilities.tool_policy_action,
        egress: policies.egress.map(Into::into),
        retry: policies
            .retries
            .map(|it| proxy::retry(it, document, "policies.retries"))
            .transpose()?,
        requests_per_min: if_set(policies.rate_limits.requests_per_minute),
        approvals: approvals::read(policies.approvals, document, approvals::IN_AGENT)?,
        ..classification(policies.data_classification, document, baseline, report)?
    };
    let policy = Agent {
        tenant: agent.tenant_id.unwrap_or_default(),
        team: metadata.team.as_str().into(),
        disabled: agent.enabled == Some(false),
        key: agent.key.secret_name,
        ignores_client_metadata: agent.accept_client_metadata == Some(false),
        subjects: agent.workload_identity.bindings.into_iter().map(|it| it.subject).collect(),
        caps: Caps {
            request: if_set(policies.cost_limits.per_request),
            session: if_set(policies.session_limits.max_cost),
            daily: if_set(policies.cost_limits.daily),
            monthly: if_set(policies.cost_limits.monthly),
            run: if_set(policies.runs.max_cost),
        },
        rules,
        actions: std::mem::take(&mut catalog.actions),
        plan_review,
        runs: runs(policies.runs, document)?,
        approvals_expire_after,
    };
    approvals::check(&baseline.rules, &policy, &catalog, document)?;
    let (file, version, description) = (document.path.clone(), agent.version, agent.description);
    Ok((
        agent.name,
        policy,
        Profile { file, version, description, use_case: agent.use_case, metadata },
        catalog,
    ))
}

fn runs(block: RunsBlock, document: &Document) -> Result<RunPolicy, Problem> {
    let default = RunPolicy::default();
    let policy = RunPolicy {
        provider: block.provider.map(|it| it.0),
        model: block.model,
        max_steps: block.max_steps.unwrap_or(default.max_steps),
        max_duration: block.max_duration.map_or(default.max_duration, |it| it.0),
        max_output_tokens: block
            .max_output_tokens
            .and_then(if_set)
            .unwrap_or(default.max_output_tokens),
    };
    if !(1..=1000).contains(&policy.max_steps) {
        return Err(document.problem("policies.runs.max_steps", "expected 1 to 1000"));
    } else if policy.max_duration.is_zero() || policy.max_duration > WAIT_MAX {
        return Err(document
            .problem("policies.runs.max_duration", "expected more than 0, and at most 720h"));
    }
    Ok(policy)
}

fn classification(
    block: DataClassification,
    document: &Document,
    baseline: &Organization,
    report: &mut Report,
) -> Result<Rules, Problem> {
    let problem =
        |key: &str, message: &str| document.problem(&format!("{CLASSIFICATION}.{key}"), message);
    let response_pii_action = match (block.output_scan, block.block_on_pii) {
        (true, true) => PiiAction::Block,
        (true, false) if block.redact_output.unwrap_or(block.redact_pii) => PiiAction::Redact,
        _ => PiiAction::Allow,
    };
    let redacts = block.redact_input.unwrap_or(block.redact_pii);
    let pii_action = match (block.block_on_pii, redacts, block.input_scan) {
        (true, ..) => PiiAction::Block,
        (false, true, true) => PiiAction::Redact,
        (false, true, false) => {
            report.warnings.push(problem("input_scan", "nothing is redacted until this is true"));
            PiiAction::Allow
        }
        (false, false, _) => PiiAction::Allow,
    };

    let (shared, key) =
        (&baseline.rules.recognizers, format!("{CLASSIFICATION}.custom_recognizers"));
    let own = recognizers::read(block.custom_recognizers, shared, document, &key)?;
    let undetected = |names: &[Label]| {
        let names: Vec<_> = names.iter().map(Label::as_str).collect();
        format!("no recognizer finds {}", names.join(", "))
    };
    let (enabled, unknown) =
        recognizers::partition(&block.enabled_entities, shared.iter().chain(&own));
    if !unknown.is_empty() {
        return Err(problem("enabled_entities", &undetected(&unknown)));
    }
    let (disabled, unknown) =
        recognizers::partition(&block.disabled_entities, shared.iter().chain(&own));
    if !unknown.is_empty() {
        report.warnings.push(problem("disabled_entities", &undetected(&unknown)));
    }
    Ok(Rules {
        pii_action,
        response_pii_action,
        max_tier: block.max_data_tier.map(|tier| tier.0),
        entities: Entities { enabled, disabled },
        recognizers: own,
        pseudonyms: block.pseudonyms,
        ..Rules::default()
    })
}
