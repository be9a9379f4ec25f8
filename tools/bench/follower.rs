//! A client of `/v1/events` that reads everything, and only counts it.

use std::convert::Infallible;

use anyhow::{Context, Result};
use memchr::{memchr, memmem, memrchr};
use talon_standins::nuisance::address_of;
use tokio::net::TcpStream;

use crate::connection::{Connection, read_more};
use crate::fleet::Fleet;

/// Each event has one line that starts like this. Its data is JSON on one line, and cannot hold it.
const ID_LINE: &[u8] = b"\nid: ";

pub(crate) struct Follower {
    /// How many events it has received.
    pub(crate) events: usize,
    /// The id of the latest of them, which is its place in the log.
    pub(crate) last_id: u64,
    stream: TcpStream,
    /// What has arrived and is not counted yet.
    unread: Vec<u8>,
}

impl Follower {
    /// Returns once the feed has started, at the present end of the log.
    pub(crate) async fn connect(fleet: &Fleet) -> Result<Self> {
        let mut connection = Connection::open(address_of(&fleet.server.rest)?).await?;
        let request = format!(
            "GET /v1/events HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}\r\n\r\n",
            fleet.admin_key
        );
        connection.write(&request).await?;
        connection.read_start("open").await?;
        let (stream, unread) = connection.into_parts();
        Ok(Self { events: 0, last_id: 0, stream, unread })
    }

    /// Reads until the feed breaks.
    pub(crate) async fn follow(&mut self) -> Result<Infallible> {
        loop {
            read_more(&mut self.stream, &mut self.unread).await?;
            self.count_whole_lines()?;
        }
    }

    fn count_whole_lines(&mut self) -> Result<()> {
        let Some(last_line_end) = memrchr(b'\n', &self.unread) else { return Ok(()) };
        let lines = &self.unread[..=last_line_end];
        for position in memmem::find_iter(lines, ID_LINE) {
            let rest = &lines[position + ID_LINE.len()..];
            let id_end = memchr(b'\n', rest).context("an id's line has no end")?;
            self.last_id = str::from_utf8(&rest[..id_end])?.parse()?;
            self.events += 1;
        }
        // The last line's end stays, since it may be the start of an `ID_LINE`.
        self.unread.drain(..last_line_end);
        Ok(())
    }
}
