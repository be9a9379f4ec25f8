//! nginx as a floor: a plain pass-through, or a server that answers by itself.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::Result;
use talon_standins::Site;

use crate::child::{Running, free_address};
use crate::proxy_load::{CHAT_PATH, Endpoint};

/// This is so many requests that no connection is ever closed for having made them.
const KEEP_ALIVE: &str = "keepalive_requests 100000000;";

/// Starts an nginx that passes every request to the provider, on connections that it keeps.
pub(crate) async fn pass_through(site: &Site, provider: SocketAddr) -> Result<(Running, Endpoint)> {
    let address = free_address()?;
    let servers = format!(
        "upstream provider {{ server {provider}; keepalive 128; {KEEP_ALIVE} }}
        server {{
          listen {address} reuseport;
          location / {{ proxy_pass http://provider; proxy_http_version 1.1; proxy_set_header Connection ''; }}
        }}"
    );
    let running = start(site, &servers, address).await?;
    Ok((running, Endpoint { address, path: CHAT_PATH }))
}

/// Starts an nginx that answers every HTTP/2 request with an empty 200, under the certificate of
/// the site's middleware. Also returns its URL.
pub(crate) async fn answering(site: &Site) -> Result<(Running, String)> {
    let address = free_address()?;
    let servers = format!(
        "server {{
          listen {address} ssl http2 reuseport;
          ssl_protocols TLSv1.3;
          ssl_certificate openshell/server.pem;
          ssl_certificate_key openshell/server-key.pem;
          location / {{ return 200; }}
        }}"
    );
    let running = start(site, &servers, address).await?;
    Ok((running, format!("https://{address}")))
}

async fn start(site: &Site, servers: &str, address: SocketAddr) -> Result<Running> {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path nginx-tmp;"))
        .concat();
    let config = format!(
        "daemon off; worker_processes auto; pid nginx.pid; events {{}}
        http {{ access_log off; {KEEP_ALIVE} {temporary} {servers} }}"
    );
    site.write("nginx.conf", config)?;
    let mut command = Command::new("nginx");
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(site.path(""));
    Running::listening(&mut command, address).await
}
