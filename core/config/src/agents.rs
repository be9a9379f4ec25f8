//! Validates agent files, each by itself and all against each other.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use talon_domain::ids::{ActionName, AgentName, Label, SecretName, Subject};
use talon_domain::policy::{Agent, Caps, Lists, Organization, Rules};
use talon_domain::run::RunPolicy;

use crate::actions::{AllowedCommands, Catalog, WAIT_EXPECTED, is_valid_wait};
use crate::files::agent::{AgentFile, RunsBlock};
use crate::files::shared::if_set;
use crate::gateway::budgets;
use crate::problem::Report;
use crate::watch::agent_files;
use crate::yaml::Document;
use crate::{
    AGENT_FILE, AgentDeclarations, AgentSource, AllowedValues, ClaimableBy, Problem, Profile,
    SourceSettings, approvals, classification, declarations, flow, legacy, proxy,
};

pub(crate) const TEAM_BYTES_MAX: usize = 128;

/// All the agents whose files are valid.
#[derive(Default)]
pub(crate) struct Fleet {
    pub(crate) agents: BTreeMap<AgentName, Agent>,
    pub(crate) profiles: BTreeMap<AgentName, Profile>,
    pub(crate) queries: BTreeMap<AgentName, BTreeMap<ActionName, String>>,
    pub(crate) claimable_by: BTreeMap<AgentName, ClaimableBy>,
    pub(crate) sources: BTreeMap<AgentName, BTreeMap<Label, SourceSettings>>,
    pub(crate) flow_allow: BTreeMap<AgentName, AllowedValues>,
    pub(crate) compliance: BTreeMap<AgentName, AgentDeclarations>,
    subjects: BTreeMap<Subject, AgentName>,
    keys: BTreeMap<SecretName, AgentName>,
}

/// One agent's file, validated by itself.
struct ValidAgent {
    name: AgentName,
    policy: Agent,
    profile: Profile,
    queries: BTreeMap<ActionName, String>,
    claimable_by: ClaimableBy,
    sources: BTreeMap<Label, SourceSettings>,
    flow_allow: AllowedValues,
    compliance: AgentDeclarations,
}

impl Fleet {
    /// Reads every agent's file, and reports the first problem of each.
    pub(crate) fn read(
        source: &AgentSource,
        baseline: &Organization,
        allowed: &AllowedCommands,
        report: &mut Report,
    ) -> Self {
        let mut fleet = Self::default();
        for file in files(source, report) {
            let added = fleet.add(&file, baseline, allowed, report);
            report.take(added);
        }
        fleet
    }

    /// Makes the path of each agent's file relative, if it is below `base`.
    pub(crate) fn shorten_paths(&mut self, base: &Path) {
        for profile in self.profiles.values_mut() {
            if let Ok(relative) = profile.file.strip_prefix(base) {
                profile.file = relative.into();
            }
        }
    }

    fn add(
        &mut self,
        path: &Path,
        baseline: &Organization,
        allowed: &AllowedCommands,
        report: &mut Report,
    ) -> Result<(), Problem> {
        let mut document = Document::read(path)?;
        legacy::remove(&mut document, legacy::AGENT, report);
        declarations::remove_unreadable::<AgentDeclarations>(&mut document, report);
        let ValidAgent {
            name,
            policy,
            profile,
            queries,
            claimable_by,
            sources,
            flow_allow,
            compliance,
        } = agent(&document, baseline, allowed, report)?;
        if let Some(other) = self.profiles.get(&name) {
            let taken = format!("{} has this name too", other.file.display());
            return Err(document.problem("agent.name", taken));
        }
        self.claim_subjects(&name, &policy.subjects, &document)?;
        if let Some(key) = &policy.key
            && let Some(other) = self.keys.insert(key.clone(), name.clone())
        {
            return Err(document.problem("agent.key", format!("agent {other} has this key too")));
        }
        if !queries.is_empty() {
            self.queries.insert(name.clone(), queries);
        }
        if !sources.is_empty() {
            self.sources.insert(name.clone(), sources);
        }
        if !flow_allow.is_empty() {
            self.flow_allow.insert(name.clone(), flow_allow);
        }
        if claimable_by != ClaimableBy::default() {
            self.claimable_by.insert(name.clone(), claimable_by);
        }
        if compliance != AgentDeclarations::default() {
            self.compliance.insert(name.clone(), compliance);
        }
        self.profiles.insert(name.clone(), profile);
        self.agents.insert(name, policy);
        Ok(())
    }

    /// A sandbox's subject may be bound to only one agent.
    fn claim_subjects(
        &mut self,
        agent: &AgentName,
        subjects: &[Subject],
        document: &Document,
    ) -> Result<(), Problem> {
        for (index, subject) in subjects.iter().enumerate() {
            let key = || format!("agent.workload_identity.bindings.{index}.subject");
            if !subject.as_str().starts_with(Subject::SANDBOX_PREFIX) {
                return Err(document.problem(&key(), "expected spiffe://openshell/sandbox/<id>"));
            }
            if let Some(other) = self.subjects.insert(subject.clone(), agent.clone())
                && other != *agent
            {
                let taken = format!("{subject} is bound to agent {other} too");
                return Err(document.problem(&key(), taken));
            }
        }
        Ok(())
    }
}

fn files_in(dir: &Path, report: &mut Report) -> Result<Vec<PathBuf>, Problem> {
    if dir.is_file() {
        return Err(Problem::in_file(dir, "agents_dir is a file, not a directory"));
    }
    let mut files = agent_files(dir)?;
    for misnamed in files.extract_if(.., |file| !file.ends_with(AGENT_FILE)) {
        report.warnings.push(Problem::in_file(&misnamed, format!("skipped: name it {AGENT_FILE}")));
    }
    Ok(files)
}

fn files(source: &AgentSource, report: &mut Report) -> Vec<PathBuf> {
    let found = match source {
        AgentSource::File { path, named } if *named || path.exists() => Ok(vec![path.clone()]),
        AgentSource::File { .. } => Ok(Vec::new()),
        AgentSource::Dir(dir) => files_in(dir, report),
    };
    let Some(files) = report.take(found) else { return Vec::new() };
    if files.is_empty() {
        let (AgentSource::File { path: place, .. } | AgentSource::Dir(place)) = source;
        report.warnings.push(Problem::in_file(place, "there is no agent; run `talon agents add`"));
    }
    files
}

fn agent(
    document: &Document,
    baseline: &Organization,
    allowed: &AllowedCommands,
    report: &mut Report,
) -> Result<ValidAgent, Problem> {
    let AgentFile { agent, metadata, capabilities, actions, mut policies, compliance } =
        document.typed()?;
    let plan_review = approvals::plan_review(policies.approvals.plan_review.take(), document)?;
    let mut catalog = Catalog::read(actions, allowed, document, report)?;
    let approvals_expire_after = policies.approvals.expires_after.map(|span| span.0);
    if approvals_expire_after.is_some_and(|wait| !is_valid_wait(wait)) {
        return Err(document.problem("policies.approvals.expires_after", WAIT_EXPECTED));
    }
    if metadata.team.len() > TEAM_BYTES_MAX {
        return Err(document.problem("metadata.team", format!("at most {TEAM_BYTES_MAX} bytes")));
    }
    // A `*` anywhere in the list allows every provider, as an empty list does.
    let providers: Option<Vec<_>> =
        policies.allowed_providers.into_iter().map(|provider| provider.0).collect();
    let flow = flow::read(policies.flow, document, flow::IN_AGENT)?;
    let rules = Rules {
        flow: flow.policy,
        providers: providers.unwrap_or_default(),
        models: Lists { allowed: policies.models.allowed, blocked: policies.models.blocked },
        forbidden_service_tiers: policies.forbidden_service_tiers,
        tools: Lists { allowed: capabilities.allowed_tools, blocked: capabilities.forbidden_tools },
        tool_action: capabilities.tool_policy_action,
        egress: policies.egress.map(Into::into),
        retry: proxy::retry(policies.retries, document, "policies.retries")?,
        requests_per_min: if_set(policies.rate_limits.requests_per_minute),
        tokens_per_min: if_set(policies.rate_limits.tokens_per_minute),
        approvals: approvals::read(policies.approvals, document, approvals::IN_AGENT)?,
        ..classification::read(policies.data_classification, document, baseline, report)?
    };
    let policy = Agent {
        tenant: agent.tenant_id.unwrap_or_default(),
        team: metadata.team.as_str().into(),
        disabled: agent.enabled == Some(false),
        key: agent.key.secret_name,
        ignores_client_metadata: agent.accept_client_metadata == Some(false),
        subjects: agent
            .workload_identity
            .bindings
            .into_iter()
            .map(|binding| binding.subject)
            .collect(),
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
        sources: std::mem::take(&mut catalog.wildcard_sources),
    };
    approvals::check(baseline, &policy, &catalog, document)?;
    report.warnings.extend(flow::idle_rules(baseline, &policy, document));
    report.warnings.extend(flow::rules_on_redacted_values(baseline, &policy, document));
    report.notes.extend(budgets::notes_on_agent(baseline, &policy, document));
    report.notes.extend(compliance.notes(baseline, &policy, document));
    let claimable_by = agent.workload_identity.claimable_by;
    claimable_by.check(document)?;
    let profile = Profile {
        file: document.path.clone(),
        version: agent.version,
        description: agent.description,
        use_case: agent.use_case,
        metadata,
    };
    Ok(ValidAgent {
        name: agent.name,
        policy,
        profile,
        queries: catalog.queries,
        claimable_by,
        sources: catalog.source_settings,
        flow_allow: flow.allowed,
        compliance,
    })
}

fn runs(block: RunsBlock, document: &Document) -> Result<RunPolicy, Problem> {
    let default = RunPolicy::default();
    let policy = RunPolicy {
        provider: block.provider.map(|provider| provider.0),
        model: block.model,
        max_steps: block.max_steps.unwrap_or(default.max_steps),
        max_duration: block.max_duration.map_or(default.max_duration, |span| span.0),
        max_output_tokens: block
            .max_output_tokens
            .and_then(if_set)
            .unwrap_or(default.max_output_tokens),
    };
    if !(1..=1000).contains(&policy.max_steps) {
        return Err(document.problem("policies.runs.max_steps", "expected 1 to 1000"));
    }
    if !is_valid_wait(policy.max_duration) {
        return Err(document.problem("policies.runs.max_duration", WAIT_EXPECTED));
    }
    Ok(policy)
}
