//! Asks the identity provider again about everyone whose rights are in use, before they run out.
//!
//! Only the leader does this. A provider that sees one refresh token twice takes it for stolen.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use talon_config::Sso;
use talon_domain::access::{
    AccessCommand, Administrator, AgentKey, Confirmation, Rights, Standing,
};
use talon_domain::command::Command;
use talon_domain::ids::{Digest, PersonId};
use talon_domain::state::{Key, Rows};
use talon_domain::time::Timestamp;
use talon_engine::State;

use super::service::Access;
use super::single_sign_on::confirmation;
use crate::error::Fault;
use crate::identity::oidc::{Connection, SignInFailure};
use crate::policy::active::Active;
use crate::storage::accounts::Account;
use crate::support::{blocking, now, to_the_end};
use crate::views::StateRows;

/// Within the lifetime of rights there are so many looks, so that a short outage ends no sign-in.
const LOOKS_PER_LIFETIME: u32 = 15;
const PAUSE_MAX: Duration = Duration::from_secs(60);
const POLICY_POLL: Duration = Duration::from_millis(500);
/// A sign-in is timed by the clock of the node that took it.
const CLOCK_SKEW_MAX: Duration = Duration::from_secs(60);
const QUESTIONS_AT_ONCE: usize = 8;
const PEOPLE_PER_RECORD: usize = 256;

/// What came of asking about one person.
enum Answer {
    Rights(Rights),
    /// Their account is at a provider that Talon no longer uses.
    OtherIssuer,
    /// There is no refresh token to ask with, so their rights run out by themselves.
    NotAsked,
}

impl Access {
    /// It never ends.
    pub(crate) async fn keep_confirming_rights(self: &Arc<Self>) {
        loop {
            let Ok(active) = self.policy.active() else {
                tokio::time::sleep(POLICY_POLL).await;
                continue;
            };
            let pause = match &active.settings.sso {
                Some(sso) => {
                    self.confirm_rights(active.clone()).await;
                    (sso.rights_lifetime / LOOKS_PER_LIFETIME).min(PAUSE_MAX)
                }
                None if self.end_all_rights().await.is_ok() => Duration::MAX,
                // After a fault, the next look tries again.
                None => PAUSE_MAX,
            };
            let generation = active.generation.id();
            drop(active);
            // The next look comes after the pause, or sooner with new settings.
            tokio::time::timeout(pause, self.until_replaced(generation)).await.ok();
        }
    }

    async fn until_replaced(&self, generation: Digest) {
        while self.policy.active().is_ok_and(|active| active.generation.id() == generation) {
            tokio::time::sleep(POLICY_POLL).await;
        }
    }

    async fn confirm_rights(self: &Arc<Self>, active: Arc<Active>) {
        let access = self.clone();
        // A refresh token that has been used must be replaced, even if this node stops leading.
        let confirmed = to_the_end(async move {
            let Some(sso) = &active.settings.sso else { return Ok(()) };
            access.confirm_those_due(sso, &active).await
        });
        if let Err(failure) = confirmed.await {
            tracing::warn!(
                "cannot confirm some people's rights, which run out unless that changes: {failure}"
            );
        }
    }

    /// With no identity provider, no one vouches for the people who once signed in.
    async fn end_all_rights(&self) -> Result<(), Fault> {
        let people = self.people_with_rights_in_use(|_| true).await?;
        let answers = people.into_iter().map(|standing| (standing, None)).collect();
        self.record_answers(answers, Confirmation::default()).await
    }

    async fn record_answers(
        &self,
        answers: Vec<(Standing, Option<Rights>)>,
        confirmed: Confirmation,
    ) -> Result<(), Fault> {
        if !answers.is_empty() {
            self.ledger
                .submit_by(
                    Administrator::Talon,
                    Command::Access(AccessCommand::Confirm { answers, confirmed }),
                )
                .await?;
        }
        Ok(())
    }

    async fn confirm_those_due(&self, sso: &Sso, active: &Active) -> Result<(), SignInFailure> {
        let mut last_failure = None;
        // Someone is due once a third of the lifetime has passed, or if the lifetime has been shortened.
        let soon = now() + sso.rights_lifetime * 2 / 3;
        let too_late = now() + sso.rights_lifetime + CLOCK_SKEW_MAX;
        let due =
            self.people_with_rights_in_use(move |until| until <= soon || until > too_late).await?;
        for people in due.chunks(PEOPLE_PER_RECORD) {
            let provider = &self.connect(sso, active).await?;
            let confirmed = confirmation(sso, now());
            let questions: Vec<_> = people
                .iter()
                .map(|standing| self.ask_about(standing.person, provider, sso))
                .collect();
            let replies: Vec<_> =
                stream::iter(questions).buffered(QUESTIONS_AT_ONCE).collect().await;
            let mut answers = Vec::new();
            for (standing, reply) in people.iter().cloned().zip(replies) {
                match reply {
                    Ok(Answer::Rights(rights)) => answers.push((standing, Some(rights))),
                    Ok(Answer::OtherIssuer)
                    | Err(SignInFailure::GrantEnded | SignInFailure::Refused(_)) => {
                        answers.push((standing, None))
                    }
                    Ok(Answer::NotAsked) if standing.confirmed.sign_ins_until > too_late => {
                        answers.push((standing, None))
                    }
                    Ok(Answer::NotAsked) => {}
                    Err(failure) => last_failure = Some(failure),
                }
            }
            self.record_answers(answers, confirmed).await?;
        }
        last_failure.map_or(Ok(()), Err)
    }

    /// `is_due` is given the time at which a person's sign-ins would lose their rights.
    async fn people_with_rights_in_use(
        &self,
        is_due: impl Fn(Timestamp) -> bool + Send + 'static,
    ) -> Result<Vec<Standing>, Fault> {
        let reader = self.ledger.view().await?;
        blocking(move || {
            let now = now();
            let mut due = Vec::new();
            for standing in reader.fold::<State>().under(Key::<Standing>::all()) {
                let standing = standing?;
                if is_due(standing.confirmed.sign_ins_until)
                    && StateRows::look_up(&reader, |state| {
                        has_rights_in_use(&standing, now, state)
                    })?
                {
                    due.push(standing);
                }
            }
            Ok(due)
        })
        .await
    }

    async fn ask_about(
        &self,
        person: PersonId,
        provider: &Connection<'_>,
        sso: &Sso,
    ) -> Result<Answer, SignInFailure> {
        let accounts = self.accounts.clone();
        let Some(account) = blocking(move || accounts.find(person)).await? else {
            return Ok(Answer::NotAsked);
        };
        if account.issuer != sso.issuer {
            return Ok(Answer::OtherIssuer);
        }
        let Some(refresh_token) = &account.refresh_token else { return Ok(Answer::NotAsked) };
        let refreshed = provider.refresh(refresh_token).await?;
        let subject = account.subject.clone();
        if let Some(next) = refreshed.next_token().filter(|next| next != refresh_token) {
            let accounts = self.accounts.clone();
            let renewed = Account { refresh_token: Some(next), ..account.clone() };
            blocking(move || accounts.renew(person, &account, &renewed)).await?;
        }
        let groups = provider.groups_in(&refreshed, &subject).await?;
        Ok(Answer::Rights(sso.rights_of(&groups)))
    }
}

/// Whether a sign-in or a key of the person's own making depends on their rights. Someone whose rights
/// have ended gets them back only by signing in.
fn has_rights_in_use(standing: &Standing, now: Timestamp, state: &mut impl Rows) -> bool {
    if standing.rights.is_empty() {
        return false;
    }
    now < standing.signed_in_until
        || AgentKey::held_by(standing.person, now, state).iter().any(|key| key.self_issued)
}
