//! One server that plays every token and metadata endpoint, over HTTP and over HTTPS.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::child::SUPPLIED_CLIENT_HEADER;

const FAR_FUTURE: &str = "2100-01-01T00:00:00Z";

#[derive(Debug, Clone)]
pub(crate) struct Received {
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

impl Received {
    /// The path, and the way that the request came unless that was the direct one.
    pub(crate) fn summary(&self) -> String {
        let path = self.uri.path();
        if self.headers.contains_key(SUPPLIED_CLIENT_HEADER) {
            format!("{path} by the supplied client")
        } else if self.uri.scheme().is_some() {
            format!("{path} by a proxy")
        } else {
            path.into()
        }
    }
}

#[derive(Clone, Default)]
pub(crate) enum Behaviour {
    #[default]
    Work,
    /// Answers with this status and text, and quotes the request as a proxy's error page might.
    Refuse(u16, &'static str),
    Hang,
}

#[derive(Default)]
pub(crate) struct MockState {
    pub(crate) received: Vec<Received>,
    pub(crate) behaviour: Behaviour,
}

pub(crate) struct Mock {
    pub(crate) http_url: String,
    pub(crate) https_url: String,
    pub(crate) certificate_pem: String,
    pub(crate) state: Arc<Mutex<MockState>>,
}

impl Mock {
    pub(crate) async fn start() -> Self {
        let state = Arc::<Mutex<MockState>>::default();
        let router = Router::new().fallback(handle).with_state(state.clone());

        let plain = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let http_url = format!("http://{}", plain.local_addr().unwrap());
        tokio::spawn(axum::serve(plain, router.clone()).into_future());

        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key.into())
            .unwrap();
        let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let https_url = format!("https://{}", tcp.local_addr().unwrap());
        let secure = TlsListener { tcp, acceptor: Arc::new(config).into() };
        tokio::spawn(axum::serve(secure, router).into_future());

        Self { http_url, https_url, certificate_pem: identity.cert.pem(), state }
    }
}

async fn handle(
    State(state): State<Arc<Mutex<MockState>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let request = Received { uri, headers, body };
    let (ordinal, behaviour) = {
        let mut state = state.lock();
        state.received.push(request.clone());
        (state.received.len(), state.behaviour.clone())
    };
    let (status, body) = match behaviour {
        Behaviour::Work => (200, answer(&request, &format!("token-{ordinal}"))),
        Behaviour::Refuse(status, text) => (status, format!("{text} {request:?}")),
        Behaviour::Hang => std::future::pending().await,
    };
    // The metadata clients of Google and of AWS each insist on one of these.
    let headers =
        [("metadata-flavor", "Google"), ("x-aws-ec2-metadata-token-ttl-seconds", "21600")];
    (StatusCode::from_u16(status).unwrap(), headers, body).into_response()
}

fn answer(request: &Received, token: &str) -> String {
    match request.uri.path() {
        "/sts" | "/sts/" => sts_answer(request, token),
        "/latest/api/token" => "metadata-session".into(),
        "/latest/meta-data/iam/security-credentials/" => "role".into(),
        "/latest/meta-data/iam/security-credentials/role" | "/container" => json!({
            "Code": "Success", "AccessKeyId": "ASIAMOCK", "SecretAccessKey": "hunter2",
            "Token": token, "Expiration": FAR_FUTURE,
        })
        .to_string(),
        "/metadata/identity/oauth2/token" | "/app-service" => json!({
            "access_token": token, "token_type": "Bearer", "expires_on": "4102444800",
            "resource": "",
        })
        .to_string(),
        "/subject-token" => "subject-hunter2".into(),
        path if path.ends_with(":generateAccessToken") => {
            json!({"accessToken": token, "expireTime": FAR_FUTURE}).to_string()
        }
        _ => json!({
            "access_token": token, "token_type": "Bearer", "expires_in": 3600,
            "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
        })
        .to_string(),
    }
}

fn sts_answer(request: &Received, token: &str) -> String {
    let action = request.body.split('&').find_map(|pair| pair.strip_prefix("Action=")).unwrap();
    format!(
        "<{action}Response><{action}Result><Credentials>\
         <AccessKeyId>ASIAROLE</AccessKeyId><SecretAccessKey>hunter2</SecretAccessKey>\
         <SessionToken>{token}</SessionToken><Expiration>{FAR_FUTURE}</Expiration>\
         </Credentials></{action}Result></{action}Response>"
    )
}

struct TlsListener {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            let (stream, address) = Listener::accept(&mut self.tcp).await;
            if let Ok(stream) = self.acceptor.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<Self::Addr> {
        self.tcp.local_addr()
    }
}
