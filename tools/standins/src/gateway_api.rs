//! The part of a gateway that takes calls to its own API through an interceptor, and holds the
//! interceptor's answers to the contract. It keeps no sandbox and no policy.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use talon_proto::interceptor::gateway_interceptor_client::GatewayInterceptorClient;
use talon_proto::interceptor::interceptor_evaluation::Phase as PhaseCall;
use talon_proto::interceptor::{GatewayInterceptorPhase as Phase, *};
use talon_proto::{interceptor_peer, json_of_value, negotiate, protobuf_of};
use tonic::transport::Channel;

use crate::contract::with_token;
use crate::{Gateway, Supervisor, random_id};

const SERVICE: &str = "openshell.v1.OpenShell";
const PATCHES_MAX: usize = 32;

/// Who calls the gateway, as it tells an interceptor.
#[derive(Debug, Clone)]
pub struct Principal(pub Vec<(&'static str, String)>);

impl Principal {
    /// A person who has signed in. `roles` has commas between them.
    pub fn user(subject: &str, roles: &str) -> Self {
        Self::of(&[("kind", "user"), ("provider", "oidc"), ("subject", subject), ("roles", roles)])
    }

    /// A principal with exactly these keys and values.
    pub fn of(pairs: &[(&'static str, &str)]) -> Self {
        Self(pairs.iter().map(|(key, value)| (*key, (*value).into())).collect())
    }
}

/// What the gateway's caller is told when the interceptor denies a call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refused {
    /// The name of a gRPC status code.
    pub status: String,
    pub reason: String,
}

/// A gateway whose calls before the commit fail closed. An error from a method is a failure of the
/// interceptor.
pub struct GatewayApi {
    client: GatewayInterceptorClient<Channel>,
    manifest: InterceptorManifest,
    /// The token of each call. It starts as a sound one.
    pub token: Option<String>,
}

impl GatewayApi {
    /// Negotiates as a starting gateway does, over the supervisor's connection.
    pub async fn start(supervisor: &Supervisor, gateway: &Gateway) -> Result<Self> {
        Self::start_with(supervisor, gateway.own_token()).await
    }

    /// Does the same with this token.
    pub async fn start_with(supervisor: &Supervisor, token: String) -> Result<Self> {
        let mut client = GatewayInterceptorClient::new(supervisor.channel.clone());
        let own = interceptor_peer("openshell/gateway", "0.1.10");
        let request = with_token(DescribeRequest { gateway: Some(own.clone()) }, Some(&token));
        let manifest = client.describe(request).await?.into_inner();
        if let Err(mismatch) = negotiate(&own, manifest.extension.as_ref()) {
            bail!("the gateway would not start: {mismatch}");
        }
        ensure!(
            manifest.expected_audience == Gateway::INTERCEPTOR_AUDIENCE,
            "the audiences differ"
        );
        Ok(Self { client, manifest, token: Some(token) })
    }

    /// Takes a request through the phases before the commit, and returns it as it is then.
    pub async fn propose(
        &self,
        method: &str,
        principal: &Principal,
        mut request: Value,
    ) -> Result<Result<Value, Refused>> {
        for phase in [Phase::ModifyOperation, Phase::Validate] {
            let Some(result) = self.evaluate(method, phase, principal, &request).await? else {
                continue;
            };
            if !result.allowed {
                ensure!(result.status_code != "OK", "a denial has the status OK");
                return Ok(Err(Refused { status: result.status_code, reason: result.reason }));
            }
            ensure!(result.patches.len() <= PATCHES_MAX, "there are too many patches");
            for patch in result.patches {
                ensure!(phase == Phase::ModifyOperation, "a patch comes too late");
                apply(patch, &mut request)?;
            }
        }
        Ok(Ok(request))
    }

    /// Tells the interceptor of a call's response. It must allow that.
    pub async fn notify(&self, method: &str, principal: &Principal, response: Value) -> Result<()> {
        let result = self.evaluate(method, Phase::PostCommit, principal, &response).await?;
        let is_sound = result.is_none_or(|result| result.allowed && result.patches.is_empty());
        ensure!(is_sound, "a notice is denied or patched");
        Ok(())
    }

    /// Creates a sandbox, and returns its id.
    pub async fn create(
        &self,
        principal: &Principal,
        request: Value,
    ) -> Result<Result<String, Refused>> {
        let request = match self.propose("CreateSandbox", principal, request).await? {
            Ok(request) => request,
            Err(refused) => return Ok(Err(refused)),
        };
        let id = random_id();
        self.notify("CreateSandbox", principal, Self::created(&id, &request)).await?;
        Ok(Ok(id))
    }

    /// The response to a request that has created the sandbox with this id.
    pub fn created(id: &str, request: &Value) -> Value {
        let name = request["name"].as_str().unwrap_or("generated-name");
        let metadata =
            json!({ "id": id, "name": name, "workspace": "default", "labels": request["labels"] });
        json!({ "sandbox": { "metadata": metadata, "spec": request["spec"] } })
    }

    /// Deletes the sandbox with this id.
    pub async fn delete(&self, principal: &Principal, id: &str) -> Result<()> {
        let response = json!({ "sandboxId": id, "outcome": "DELETION_OUTCOME_COMPLETED" });
        self.notify("DeleteSandbox", principal, response).await
    }

    /// Returns `None` if the manifest does not ask for this phase of the method.
    async fn evaluate(
        &self,
        method: &str,
        phase: Phase,
        principal: &Principal,
        payload: &Value,
    ) -> Result<Option<InterceptorResult>> {
        let rpc = format!("{SERVICE}/{method}");
        let selects = |binding: &&InterceptorBinding| {
            binding.selector.as_ref().is_some_and(|selector| selector.rpc == rpc)
                && binding.phases().any(|asked| asked == phase)
        };
        let Some(binding) = self.manifest.bindings.iter().find(selects) else { return Ok(None) };
        let Some(prost_types::value::Kind::StructValue(payload)) =
            protobuf_of(payload.clone()).kind
        else {
            bail!("a payload is an object")
        };
        let payload = Some(payload);
        let call = match phase {
            Phase::ModifyOperation => PhaseCall::ModifyOperation(ModifyOperationEvaluation {
                proposed_operation: payload,
            }),
            Phase::Validate => {
                PhaseCall::Validate(ValidateEvaluation { proposed_operation: payload })
            }
            Phase::PostCommit | Phase::Unspecified => {
                PhaseCall::PostCommit(PostCommitEvaluation { committed_response: payload })
            }
        };
        let evaluation = InterceptorEvaluation {
            interceptor_name: "talon".into(),
            binding_id: binding.id.clone(),
            service: SERVICE.into(),
            method: method.into(),
            principal: principal
                .0
                .iter()
                .map(|(key, value)| ((*key).into(), value.clone()))
                .collect(),
            phase: Some(call),
        };
        let request = with_token(evaluation, self.token.as_deref());
        Ok(Some(self.client.clone().evaluate(request).await?.into_inner()))
    }
}

/// Applies a patch that adds a member to an object, which is the only kind that Talon uses.
fn apply(patch: JsonPatch, request: &mut Value) -> Result<()> {
    ensure!(patch.op == "add", "the patch does not add");
    let (parent, key) = patch.path.rsplit_once('/').context("the path is no pointer")?;
    let parent = request.pointer_mut(parent).and_then(Value::as_object_mut);
    let value = json_of_value(patch.value.context("the patch has no value")?);
    parent.context("the patch's parent does not exist")?.insert(key.into(), value);
    Ok(())
}
