//! Reads a provider's stream in groups: all the chunks that have arrived, and never a wait for more.
//!
//! A chunk is often one event of a few words. Passing each on by itself would cost a write, a timer and
//! several wake-ups, just when Talon is behind.

use std::time::Duration;

use talon_domain::call::Ending;
use tokio::task::yield_now;
use tokio::time::timeout;

use crate::support::provider_client::{ProviderResponse, next_chunk};

/// No chunk is added to a group that has this many bytes.
const GROUP_BYTES_ENOUGH: usize = 16 * 1024;

pub(super) struct Arrivals {
    response: ProviderResponse,
    /// How long the provider may be silent.
    idle: Duration,
    /// How the body has ended. It is told only after the bytes that came before.
    end: Option<Result<(), Ending>>,
}

impl Arrivals {
    pub(super) fn new(response: ProviderResponse, idle: Duration) -> Self {
        Self { response, idle, end: None }
    }

    /// Waits for the next chunk, and adds those that came with it. Gives `None` at the end of the body.
    pub(super) async fn next_group(&mut self) -> Result<Option<Vec<u8>>, Ending> {
        if let Some(end) = self.end {
            return end.map(|()| None);
        }
        let first = timeout(self.idle, next_chunk(&mut self.response)).await;
        let Some(first) = first.unwrap_or(Err(Ending::TimedOut))? else { return Ok(None) };
        let mut group = Vec::from(first);
        while self.end.is_none() && group.len() < GROUP_BYTES_ENOUGH {
            // The connection's own task hands over one chunk at a time. Yielding gives it its turn.
            let next = tokio::select! {
                biased;
                next = next_chunk(&mut self.response) => next,
                () = yield_now() => break,
            };
            match next {
                Ok(Some(chunk)) => group.extend_from_slice(&chunk),
                Ok(None) => self.end = Some(Ok(())),
                Err(ending) => self.end = Some(Err(ending)),
            }
        }
        Ok(Some(group))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::{TcpListener, TcpStream};

    use talon_config::Network;

    use super::*;
    use crate::support::egress::Egress;
    use crate::support::provider_client::{ProviderClient, ProviderRequest};

    const LONG: Duration = Duration::from_secs(60);

    /// Gives a reply whose provider has written these chunks at once, and the provider's connection.
    async fn reply_of(chunks: &[&str], idle: Duration) -> (Arrivals, TcpStream) {
        let mut reply = String::from("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n");
        for chunk in chunks {
            reply += &format!("{:x}\r\n{chunk}\r\n", chunk.len());
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut request = ProviderRequest::default();
        *request.uri_mut() = format!("http://{}/", listener.local_addr().unwrap()).parse().unwrap();
        let provider = std::thread::spawn(move || {
            let (mut connection, _) = listener.accept().unwrap();
            BufReader::new(&connection).lines().map(Result::unwrap).find(String::is_empty).unwrap();
            connection.write_all(reply.as_bytes()).unwrap();
            connection
        });
        let client = ProviderClient::new(Egress::new(Network::default()).into(), LONG, 0);
        let response = client.send(request).await.unwrap();
        (Arrivals::new(response, idle), provider.join().unwrap())
    }

    #[tokio::test]
    async fn chunks_that_came_together_are_one_group_and_wait_for_no_more() {
        let (mut arrivals, mut provider) = reply_of(&["a", "b", "c"], LONG).await;
        assert_eq!(arrivals.next_group().await, Ok(Some(b"abc".to_vec())));
        provider.write_all(b"1\r\nd\r\n0\r\n\r\n").unwrap();
        assert_eq!(arrivals.next_group().await, Ok(Some(b"d".to_vec())));
        assert_eq!(arrivals.next_group().await, Ok(None));
    }

    #[tokio::test]
    async fn a_cut_is_told_after_the_bytes_before_it_and_groups_stay_small() {
        let chunk = "x".repeat(1024);
        let (mut arrivals, provider) = reply_of(&[chunk.as_str(); 40], LONG).await;
        drop(provider);
        let mut received = 0;
        while received < 40 * 1024 {
            let group = arrivals.next_group().await.unwrap().unwrap();
            assert!(group.len() < GROUP_BYTES_ENOUGH + chunk.len());
            received += group.len();
        }
        assert_eq!(arrivals.next_group().await, Err(Ending::ConnectionLost));
    }

    #[tokio::test]
    async fn a_silent_provider_times_out() {
        let (mut arrivals, _provider) = reply_of(&[], Duration::from_millis(1)).await;
        assert_eq!(arrivals.next_group().await, Err(Ending::TimedOut));
    }
}
