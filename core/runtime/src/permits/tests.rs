use talon_domain::access::{Credential, Role, Scope};
use talon_domain::ids::{CredentialId, Digest, Owner};
use talon_domain::time::Timestamp;

use super::caller::{Acting, Principal, VerifiedCaller};
use super::rules::{
    AdminPermit, AgentOrAdminPermit, AgentOrApproverPermit, AgentPermit, ApproverPermit,
    AuditPermit, Permit, ReadPermit, SignedExportPermit,
};

fn owner(tenant: &str, agent: &str) -> Owner {
    Owner { tenant: tenant.parse().unwrap(), agent: agent.parse().unwrap() }
}

fn holder(role: Role) -> VerifiedCaller {
    VerifiedCaller::checked(Principal::Holder(Credential {
        id: CredentialId(Default::default()),
        name: "ana".parse().unwrap(),
        role,
        fingerprint: Digest([0; 16]),
        issued_at: Timestamp::default(),
        revoked_at: None,
        expires_at: None,
    }))
}

fn callers() -> [(&'static str, VerifiedCaller); 5] {
    let acme = || "acme".parse().unwrap();
    let agent = Acting { owner: owner("acme", "support"), sandbox: None, key: None };
    [
        ("admin", VerifiedCaller::checked(Principal::Admin)),
        ("auditor", holder(Role::Reader { tenant: None })),
        ("reader", holder(Role::Reader { tenant: Some(acme()) })),
        ("approver", holder(Role::Approver { tenant: acme(), groups: Vec::new() })),
        ("agent", VerifiedCaller::checked(Principal::Agent(agent))),
    ]
}

fn holders_of<P: Permit>() -> Vec<&'static str> {
    assert!(P::of(None).is_err());
    let allowed = callers().into_iter().filter(|(_, caller)| caller.permit::<P>().is_ok());
    allowed.map(|(name, _)| name).collect()
}

#[test]
fn each_permit_goes_to_its_own_kinds_of_caller() {
    assert_eq!(holders_of::<ReadPermit>(), ["admin", "auditor", "reader", "approver", "agent"]);
    assert_eq!(holders_of::<AdminPermit>(), ["admin"]);
    assert_eq!(holders_of::<AuditPermit>(), ["admin", "auditor"]);
    assert_eq!(holders_of::<SignedExportPermit>(), ["admin", "auditor", "reader", "approver"]);
    assert_eq!(holders_of::<AgentPermit>(), ["agent"]);
    assert_eq!(holders_of::<ApproverPermit>(), ["approver"]);
    assert_eq!(holders_of::<AgentOrAdminPermit>(), ["admin", "agent"]);
    assert_eq!(holders_of::<AgentOrApproverPermit>(), ["approver", "agent"]);
}

#[test]
fn no_narrowing_reaches_past_a_callers_own_scope() {
    let owners = [owner("acme", "support"), owner("acme", "billing"), owner("globex", "ops")];
    let mut wishes = vec![Scope::default()];
    for Owner { tenant, agent } in &owners {
        wishes.push(Scope { tenant: Some(tenant.clone()), agent: None });
        wishes.push(Scope { tenant: None, agent: Some(agent.clone()) });
        wishes.push(Scope::of(tenant, agent));
    }
    let expected =
        [[true; 3], [true; 3], [true, true, false], [true, true, false], [true, false, false]];
    for ((name, caller), expected) in callers().into_iter().zip(expected) {
        let permit: ReadPermit = caller.permit().unwrap();
        let narrowed: Vec<_> =
            wishes.iter().filter_map(|wish| permit.narrowed_to(wish.clone())).collect();
        let reached =
            owners.each_ref().map(|owner| narrowed.iter().any(|permit| permit.covers(owner)));
        assert_eq!(reached, expected, "{name}");
    }
}
